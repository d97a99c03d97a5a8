"""Checks a hand-written backward pass against central differences."""

import copy
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from tinymsnmt.backend.arrays import Array, namespace, to_numpy
from tinymsnmt.messages import InputError, note
from tinymsnmt.nn.parameters import Layer, Parameter, find_all, find_parameters

# The step balances truncation (step^2) against rounding (1e-16 / step). A near miss is tried again
# with the fine one, which a sharply curved function needs. A wrong gradient misses by as much with
# any step, so if the coarse one does far better, the function rounds more than float64 does.
_STEP, _FINE_STEP, _COARSE_STEP = 1e-5, 1e-7, 2e-3


@dataclass(frozen=True, repr=False)
class GradientReport:
    """By name, the relative error of each input and parameter, and why any array has none."""

    errors: dict[str, float]
    tolerance: float
    _hints: dict[str, str] = field(default_factory=dict, compare=False)
    unchecked: dict[str, str] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        return all(error <= self.tolerance for error in self.errors.values())  # NaN fails

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        lines = {
            name: f"{error:.1e}  "
            + ("ok" if error <= self.tolerance else f"{self._hints.get(name, '')}WRONG")
            for name, error in self.errors.items()
        }
        lines |= {name: f"not checked: {reason}" for name, reason in self.unchecked.items()}
        return "\n".join(f"{name:{max(map(len, lines))}}  {line}" for name, line in lines.items())

    def __repr__(self) -> str:
        """pytest shows only a few lines of this, so a failure leaves out those that are ok."""
        return "\n".join(x for x in str(self).split("\n") if self.ok or not x.endswith("  ok"))


def check_gradients(
    function: Callable[..., Any], *args: Any, tolerance: float = 1e-6
) -> GradientReport:
    """Compares the gradients of `output, backward = function(*args)` with numerical ones.

    `function` is a function or a Layer. Every floating-point array in `args`, also inside lists
    and dicts, and every parameter of a Layer is checked element by element, so keep them small.
    `backward` gets one argument for each output, and returns the inputs' gradients in order. None
    marks an input as a constant. The report lists those, and a layer's plain arrays, as unchecked.

    All happens on float64 copies. The layer and the arguments are copied again for each call, so
    a random generator or a Dropout among them draws the same numbers every time.
    """
    function, arguments = _copy((function, dict(zip(_names(function), args, strict=False))))
    arguments = {name: _map_arrays(_to_float64, value) for name, value in arguments.items()}
    owners = _owners(function, arguments)
    parameters = {name: p for owner in owners for name, p in find_parameters(owner).items()}
    for parameter in parameters.values():
        parameter.value = _to_float64(parameter.value)
        parameter.grad = namespace(parameter.value).zeros_like(parameter.value)

    def run() -> tuple[Any, Callable[..., Any]]:
        fresh_function, fresh = _copy((function, arguments), shared=parameters.values())
        result = fresh_function(*fresh.values())
        if not (isinstance(result, tuple) and len(result) == 2 and callable(result[1])):
            raise InputError("the function must return (output, backward)")
        return result

    # Random weights turn the outputs into one number, whose gradient is backward(weights).
    (output, backward), rng = run(), np.random.default_rng(0)
    doutput = _map_arrays(lambda y: namespace(y).asarray(rng.standard_normal(np.shape(y))), output)
    spare_doutput = _copy(doutput)  # `backward` may change its arguments
    weights = [to_numpy(w).copy() for _, w in _leaves(doutput) if _is_float(w)]

    def terms(output: Any) -> Array:
        ys = [to_numpy(y) for _, y in _leaves(output) if _is_float(y)]
        products = np.concatenate([np.ravel(y * w) for y, w in zip(ys, weights, strict=True)])
        return products[~np.isinf(products)]  # a masked score stays infinite

    if not weights:
        raise InputError("the output has no floating-point array")
    # Rounding blurs a difference by about 1e-16 size / step, so a gradient that is far below
    # the size of the terms is measured against this floor instead of itself.
    floor = 1e-3 * float(np.abs(terms(output)).sum())
    inputs = _pair_up(arguments, _call(backward, doutput))
    checks = {name: (x, dx) for name, (x, dx) in inputs.items() if dx is not None}
    unchecked = {name: "its gradient is None" for name in inputs if name not in checks}
    given = [id(x) for x, _ in inputs.values()]
    for owner in owners:
        for name, x in find_all(owner, lambda x: isinstance(x, Parameter) or _is_array(x)).items():
            if _is_float(x) and id(x) not in given:
                unchecked[name] = "it is a plain array, not a Parameter"
    for name, parameter in parameters.items():
        checks[f"self.{name}" if name in checks else name] = parameter.value, parameter.grad
    if not checks:
        raise InputError("nothing to check: give floating-point arrays, or a Layer with Parameters")

    def miss(x: Array, analytic: Array, step: float) -> tuple[float, Array]:
        numerical = _central_differences(lambda: float(terms(run()[0]).sum()), x, step)
        size = max(float(np.linalg.norm(numerical)), floor, 1e-300)
        return float(np.linalg.norm(analytic - numerical)) / size, numerical

    errors, hints = {}, {}
    for name, (x, dx) in checks.items():
        if np.shape(dx) != x.shape:
            raise InputError(f"{name} has shape {x.shape}, but its gradient has {np.shape(dx)}")
        analytic = to_numpy(dx).copy()
        error, numerical = miss(x, analytic, _STEP)
        if tolerance < error < 0.01:
            error = min(error, miss(x, analytic, _FINE_STEP)[0])
        errors[name], hints[name] = error, _worst_element(analytic, numerical)
        if error > tolerance and miss(x, analytic, _COARSE_STEP)[0] < error / 10:
            hints[name] = "(it looks like rounding: is something cast to float32?)  "
    _warn_if_overwritten(parameters, lambda: _call(run()[1], spare_doutput))
    return GradientReport(errors, tolerance, hints, unchecked)


def _worst_element(analytic: Array, numerical: Array) -> str:
    """Shows a wrong sign or factor at a glance."""
    if not analytic.size:
        return ""
    at = np.unravel_index(np.abs(analytic - numerical).argmax(), analytic.shape)
    return f"(at {list(map(int, at))}: {analytic[at]:.4g}, should be {numerical[at]:.4g})  "


def _warn_if_overwritten(parameters: dict[str, Parameter], again: Callable[[], Any]) -> None:
    """The same backward pass once more must double each gradient."""
    once = {name: to_numpy(parameter.grad).copy() for name, parameter in parameters.items()}
    again()
    for name, parameter in parameters.items():
        if once[name].any() and np.array_equal(once[name], to_numpy(parameter.grad)):
            note(
                f"warning: backward overwrites the grad of {name}. Use +=, or sharing it will fail"
            )


def _owners(function: Any, arguments: dict[str, Any]) -> list[object]:
    """Where parameters may be: among the arguments, and in the layer or the owner of the method."""
    hidden = [cell.cell_contents for cell in getattr(function, "__closure__", None) or []]
    if inspect.isfunction(function):
        hidden += [function.__globals__.get(name) for name in function.__code__.co_names]
    if any(find_parameters(thing) for thing in hidden if isinstance(thing, Layer | Parameter)):
        raise InputError(
            "the function uses a layer from outside, whose parameters cannot be checked. "
            "Pass the layer itself, or make it one of the arguments"
        )
    owner = getattr(function, "func", function)  # of a functools.partial
    return [arguments, getattr(owner, "__self__", owner)]


def _call(backward: Callable[..., Any], doutput: Any) -> Any:
    """Several outputs' gradients go in one by one, unless `backward` takes them as one."""
    parts = [d for d in doutput if not _is_integer(d)] if isinstance(doutput, tuple) else [doutput]
    for attempt in (parts, [doutput]):
        try:
            inspect.signature(backward).bind(*attempt)
        except TypeError:
            continue
        return backward(*attempt)
    raise InputError(f"backward must take the gradient of each output: {len(parts)} arguments")


def _pair_up(arguments: dict[str, Any], result: Any) -> dict[str, tuple[Array, Any]]:
    """Each input with its gradient. Integers and plain numbers may have an entry, or none."""
    gradients = [gradient for _, gradient in _leaves(result)]
    numbers = [(n, x) for n, x in _leaves(arguments) if _is_array(x) or isinstance(x, float)]
    arrays = [(name, x) for name, x in numbers if _is_array(x)]
    floats = [(name, x) for name, x in arrays if _is_float(x)]
    if result is None and not floats:
        return {}
    for inputs in (floats, arrays, numbers):
        if len(inputs) == len(gradients) and result is not None:
            pairs = zip(inputs, gradients, strict=True)
            return {n: (x, dx) for (n, x), dx in pairs if n in dict(floats)}
    raise InputError(
        f"backward returned {0 if result is None else len(gradients)} gradients for {len(floats)} "
        f"floating-point arrays ({', '.join(dict(floats))}): return one for each, in order. "
        "A parameter's gradient is not returned, but added into its grad"
    )


def _central_differences(objective: Callable[[], float], x: Array, step: float) -> Array:
    gradient = np.empty(x.shape)
    for index in np.ndindex(x.shape):
        original = float(x[index])
        x[index] = original + step
        above = objective()
        x[index] = original - step
        below = objective()
        x[index] = original
        gradient[index] = (above - below) / (2 * step)
    return gradient


def _copy(thing: Any, shared: Iterable[object] = ()) -> Any:
    """A deep copy, except of `shared` and of the array libraries, which a layer may hold."""
    kept = [*shared, np, sys.modules.get("cupy")]
    return copy.deepcopy(thing, {id(one): one for one in kept})


def _is_array(thing: Any) -> bool:
    return isinstance(thing, namespace(thing).ndarray)


def _is_float(thing: Any) -> bool:
    return isinstance(thing, float | np.floating) or (_is_array(thing) and thing.dtype.kind == "f")


def _is_integer(thing: Any) -> bool:
    return _is_array(thing) and not _is_float(thing)


def _to_float64(x: Any) -> Any:
    return x.astype(np.float64) if hasattr(x, "astype") else x


def _map_arrays(change: Callable[[Any], Any], thing: Any) -> Any:
    """`thing`, with every floating-point array or number in its lists and dicts changed."""
    if isinstance(thing, dict):
        return {key: _map_arrays(change, inner) for key, inner in thing.items()}
    if isinstance(thing, list | tuple):
        parts = [_map_arrays(change, inner) for inner in thing]
        return getattr(thing, "_make", type(thing))(parts)  # a NamedTuple has _make
    return change(thing) if _is_float(thing) else thing


def _leaves(thing: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(thing, dict | list | tuple):
        for key, inner in thing.items() if isinstance(thing, dict) else enumerate(thing):
            yield from _leaves(inner, f"{name}[{key}]" if name else str(key))
    else:
        yield name, thing


def _names(function: Callable[..., Any]) -> Iterator[str]:
    """Of the positional arguments. Surplus ones get a name too, so that the call refuses them."""
    rest = "args"
    for name, argument in inspect.signature(function).parameters.items():
        if argument.kind is argument.VAR_POSITIONAL:
            rest = name
            break
        yield name
    yield from (f"{rest}[{i}]" for i in count())
