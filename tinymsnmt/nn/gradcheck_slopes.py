"""Measures a function's slopes by finite differences, and says how far each may be off."""

from collections.abc import Iterator

import numpy as np

from tinymsnmt.backend.arrays import Array
from tinymsnmt.nn.gradcheck_subject import Subject

# Of an array's size. It balances the formula's error (step^2) against rounding (1e-16 / step).
_STEP = 1e-5
_MOST_COLUMNS = 128  # for the outputs of one array and one magnitude


class Outputs:
    """The K columns of the Jacobian: as a rule, one for each element of the output.

    In a large array, several elements of like magnitude share a column, with random weights. An
    infinite element is a masked score, on which no finite loss depends, so its weight is 0.
    """

    def __init__(self, subject: Subject) -> None:
        self._subject, self.y = subject, subject.forward({})
        # No seed that a user would choose: weights equal to x could hide a fault.
        self.rng = np.random.default_rng(0x9E3779B97F4A7C15)
        self._places = [(n, at) for n, y in subject.output.items() for at in np.ndindex(y.shape)]
        array = np.concatenate([np.full(y.size, k) for k, y in enumerate(subject.output.values())])
        magnitude = np.frexp(self.y)[1] // 8
        keys = np.stack([array, np.arange(len(array)) % _MOST_COLUMNS, magnitude], axis=1)
        _, self._first, column = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        self._column, self.array = column.ravel(), array[self._first]
        self._weights = self.rng.uniform(0.5, 1.5, len(array))
        self._weights[self._first] = 1
        self._weights[np.isinf(self.y)] = 0
        noise = self._find_noise()
        self.noise = self._fold(noise)  # (K,)
        self.is_coarse = noise.max() > 1e-9 * abs(self.y[np.isfinite(self.y)]).max(initial=0) > 0
        # A saturated output is tiny here, but not at smaller inputs. Made like 1 + tanh(x),
        # it rounds at that larger size, in stairs too wide for the noise to show.
        usual = abs(self._moved({name: x / 10 for name, x in subject.values.items()}))
        self.stairs = self._fold(np.where(abs(self.y) < 1e-3 * usual, 1e-9 * usual, 0))

    def describe(self, k: int) -> str:
        name, at = self._places[self._first[k]]
        return f"{name}{list(at) or ''}{' and others' * int((self._column == k).sum() > 1)}"

    def dy(self, factors: Array) -> Array:
        """The gradient of the sum of the columns, each times its factor."""
        return factors[self._column] * self._weights + 0.0  # with no -0.0

    def change(self, values: dict[str, Array]) -> Array:
        """(K,) how far each column moves when the function gets these values."""
        return self._fold(self._moved(values))

    def _moved(self, values: dict[str, Array]) -> Array:
        # Subtracting before any sum keeps a large output from blurring a small one.
        try:
            return np.where(self._weights, self._subject.forward(values) - self.y, 0)
        except Exception:  # the step left the function's domain, and a smaller one may not
            return np.full_like(self.y, np.nan)

    def _fold(self, elements: Array) -> Array:
        return np.bincount(self._column, self._weights * elements)

    def _find_noise(self) -> Array:
        """A bound on each output's rounding error (after Moré and Wild 2011).

        Along a very short line a smooth function is a polynomial, so what a fit leaves over is
        rounding. A kink may lie on the line, but hardly on both sides of x.
        """
        values, strides = self._subject.values, {}
        for name, x in values.items():
            length = np.where(x == 0, size_of(x), np.minimum(abs(x), _spread(x)))
            stride = 1e-8 * length * self.rng.uniform(0.5, 1, x.shape) + abs(np.spacing(x))
            stride *= self.rng.choice([-1, 1], x.shape)
            strides[name] = np.nan_to_num((x + stride) - x)  # so that x + t stride is exact
        sides = []
        for sign in (1, -1):
            ts = sign * self.rng.integers(1, 1000, 16)  # even spacing could round evenly
            line = [self._moved({n: x + t * strides[n] for n, x in values.items()}) for t in ts]
            powers = np.linalg.qr(np.vander(ts / 1000, 6))[0]
            sides.append(abs(line - powers @ (powers.T @ line)).max(axis=0))
        last_digit = np.spacing(abs(self.y))
        return np.nan_to_num(np.fmax(3 * np.fmin(*sides), last_digit))


class Slopes:
    """The slopes of all K columns with respect to one array x, an element i at a time.

    Each comes with its doubt: the most by which the measurement may be off.
    """

    def __init__(self, outputs: Outputs, name: str, x: Array) -> None:
        self._outputs, self._name, self.x, self.size = outputs, name, x, size_of(x)

    def quick(self, i: int) -> tuple[Array, Array]:
        """One central difference. Its doubt allows for rounding, but not for a sharp curve."""
        step = self._step(i, self.size)
        return self._central(i, step), self._outputs.noise / step

    def careful(self, i: int, is_sharp: bool) -> Iterator[tuple[Array, Array]]:
        """Better and better slopes, from steps that grow fourfold.

        A longer step suffers less from rounding, and more from the curve. So a column takes
        longer ones only while each agrees with the best before it.
        """
        step = self._finest_step(i) if is_sharp else self._step(i, self.size)
        previous = short = self._central(i, step)
        best, doubt = short, np.full_like(short, np.inf)
        is_open = np.ones(len(short), bool)
        while True:
            long, rounding = self._central(i, 4 * step), self._outputs.noise / step
            slope = short + (short - long) / 15  # Richardson: the errors in step^2 cancel
            own_doubt = rounding + abs(slope - previous)
            is_open &= (abs(slope - best) <= doubt + rounding) | np.isinf(doubt)
            is_better = is_open & (own_doubt < doubt)
            best, doubt = np.where(is_better, slope, best), np.where(is_better, own_doubt, doubt)
            yield best, doubt
            if not (is_open.any() and step < 16 * max(self.size, 1)):
                return
            previous, short, step = slope, long, 4 * step

    def kink(self, i: int) -> Array:
        """(K,) by how much the slopes to the left and to the right differ, beyond rounding."""
        step = 4 * self._finest_step(i)
        near, far = (abs(self._change(i, h) + self._change(i, -h)) / h for h in (step, 4 * step))
        # On a smooth curve the difference shrinks with the step.
        return np.where(near > far / 2, near - 4 * self._outputs.noise / step, 0)

    def are_ignored(self) -> Array:
        """(K,) which columns do not depend on x at all, as far as large changes of x can tell."""
        direction = max(self.size, 1) * self._outputs.rng.uniform(-2, 2, self.x.shape)
        up, down, far, farther = (
            self._outputs.change({self._name: self.x + distance * direction})
            for distance in (1, -1, 1e12, np.pi * 1e12)
        )
        is_still = np.maximum(abs(up), abs(down)) <= 16 * self._outputs.noise
        is_drowned = abs(farther - np.pi * far) < 1e-6 * abs(farther)  # as x is in x + 1e17
        return is_still & ~is_drowned

    def _step(self, i: int, size: float) -> float:
        return float(np.fmax(_STEP * size, 64 * np.spacing(abs(self.x.flat[i]))))

    def _finest_step(self, i: int) -> float:
        return self._step(i, min(self.size, abs(self.x.flat[i]) or self.size) / 4096)

    def _change(self, i: int, step: float) -> Array:
        x = self.x.copy()
        x.flat[i] += step
        return self._outputs.change({self._name: x})

    def _central(self, i: int, step: float) -> Array:
        at = self.x.flat[i]
        width = (at + step) - (at - step) if np.isfinite(at) else 1  # 2 step, as it was rounded
        return (self._change(i, step) - self._change(i, -step)) / width


def size_of(x: Array) -> float:
    """A typical element's size, unswayed by masks, zeros or an offset that all elements share."""
    sizes = abs(x[np.isfinite(x) & (x != 0)])
    return min(float(np.quantile(sizes, 0.25)), _spread(x)) if sizes.size else 1.0


def _spread(x: Array) -> float:
    finite = x[np.isfinite(x)]
    return float(np.ptp(finite) if finite.size else 0) or np.inf
