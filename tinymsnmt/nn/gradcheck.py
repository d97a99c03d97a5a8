"""Checks a hand-written backward pass against central differences."""

import copy
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from tinymsnmt.backend.arrays import Array, namespace, to_numpy
from tinymsnmt.messages import InputError
from tinymsnmt.nn.parameters import Layer

_STEP = 1e-5  # balances truncation (step^2) against rounding (1e-16 / step)


@dataclass(frozen=True)
class GradientReport:
    """`errors` has the relative error of each input and parameter, by name."""

    errors: dict[str, float]
    tolerance: float

    @property
    def ok(self) -> bool:
        return all(error <= self.tolerance for error in self.errors.values())  # NaN fails

    def __str__(self) -> str:
        width = max(map(len, self.errors))
        return "\n".join(
            f"{name:{width}}  {error:.1e}  {'ok' if error <= self.tolerance else 'WRONG'}"
            for name, error in self.errors.items()
        )


def check_gradients(
    function: Callable[..., Any], *args: Any, tolerance: float = 1e-6
) -> GradientReport:
    """Compares the gradients of `output, backward = function(*args)` with numerical ones.

    `function` is a function or a Layer. Every floating-point array in `args`, also inside a list,
    and every parameter of a Layer is checked element by element, so keep them small. `backward`
    gets one argument for each output, and returns the inputs' gradients in order.

    All happens on float64 copies. The layer and the arguments are copied again for each call, so
    a random generator or a Dropout among them draws the same numbers every time.
    """
    owner = getattr(function, "__self__", function)  # a layer's method is checked like the layer
    owner, function, args = _copy((owner, function, args))
    parameters = owner.parameters() if isinstance(owner, Layer) else {}
    for parameter in parameters.values():
        parameter.value = parameter.value.astype(np.float64)
        parameter.grad = namespace(parameter.value).zeros_like(parameter.value)
    args = _to_float64(args)
    arrays = dict(_named_arrays(dict(zip(_argument_names(function), args, strict=False))))
    inputs = {name: x for name, x in arrays.items() if x.dtype.kind == "f"}
    if not inputs and not parameters:
        raise InputError("nothing to check: give floating-point arrays, or a Layer with Parameters")

    def run() -> tuple[list[Any], Callable[..., Any]]:
        fresh_function, fresh_args = _copy((function, args), shared=parameters.values())
        result = fresh_function(*fresh_args)
        if not (isinstance(result, tuple) and len(result) == 2 and callable(result[1])):
            raise InputError("the function must return (output, backward)")
        return _leaves(result[0]), result[1]

    # Random weights turn the outputs into one number, whose gradient is backward(weights).
    outputs, backward = run()
    rng = np.random.default_rng(0)
    weights = [namespace(y).asarray(rng.standard_normal(np.shape(y))) for y in outputs]

    def objective() -> float:
        return sum(float((y * w).sum()) for y, w in zip(run()[0], weights, strict=True))

    # Rounding blurs a difference by about 1e-16 size / step, so a gradient that is far below
    # the size of the objective's terms is measured against this floor instead of itself.
    floor = 1e-3 * sum(float(abs(y * w).sum()) for y, w in zip(outputs, weights, strict=True))
    gradients = _leaves(backward(*copy.deepcopy(weights)))
    if len(gradients) != len(inputs):
        raise InputError(
            f"backward returned {len(gradients)} gradients for {len(inputs)} floating-point "
            f"arrays ({', '.join(inputs)}): return one for each, in order"
        )
    checks = {name: (x, dx) for (name, x), dx in zip(inputs.items(), gradients, strict=True)}
    for name, parameter in parameters.items():
        checks[f"self.{name}" if name in inputs else name] = parameter.value, parameter.grad
    errors = {}
    for name, (x, dx) in checks.items():
        if np.shape(dx) != x.shape:
            raise InputError(f"{name} has shape {x.shape}, but its gradient has {np.shape(dx)}")
        analytic, numerical = to_numpy(dx).copy(), _central_differences(objective, x)
        size = max(float(np.linalg.norm(numerical)), floor, 1e-300)
        errors[name] = float(np.linalg.norm(analytic - numerical)) / size
    return GradientReport(errors, tolerance)


def _central_differences(objective: Callable[[], float], x: Array) -> Array:
    gradient = np.empty(x.shape)
    for index in np.ndindex(x.shape):
        original = float(x[index])
        x[index] = original + _STEP
        above = objective()
        x[index] = original - _STEP
        below = objective()
        x[index] = original
        gradient[index] = (above - below) / (2 * _STEP)
    return gradient


def _copy(thing: Any, shared: Iterable[object] = ()) -> Any:
    """A deep copy, except of `shared` and of the array libraries, which a layer may hold."""
    kept = [*shared, np, sys.modules.get("cupy")]
    return copy.deepcopy(thing, {id(one): one for one in kept})


def _is_array(thing: Any) -> bool:
    return isinstance(thing, namespace(thing).ndarray)


def _to_float64(thing: Any) -> Any:
    if type(thing) in (list, tuple):
        return type(thing)(_to_float64(inner) for inner in thing)
    return thing.astype(np.float64) if _is_array(thing) and thing.dtype.kind == "f" else thing


def _named_arrays(things: dict[str, Any]) -> Iterator[tuple[str, Array]]:
    for name, thing in things.items():
        if type(thing) in (list, tuple):
            yield from _named_arrays({f"{name}[{i}]": inner for i, inner in enumerate(thing)})
        elif _is_array(thing):
            yield name, thing


def _leaves(thing: Any) -> list[Any]:
    """Flattens tuples and lists. None, the gradient of an integer array, is dropped."""
    if isinstance(thing, list | tuple):
        return [leaf for inner in thing for leaf in _leaves(inner)]
    return [] if thing is None else [thing]


def _argument_names(function: Callable[..., Any]) -> Iterator[str]:
    for name, argument in inspect.signature(function).parameters.items():
        if argument.kind is argument.VAR_POSITIONAL:
            yield from (f"{name}[{i}]" for i in count())
        yield name
