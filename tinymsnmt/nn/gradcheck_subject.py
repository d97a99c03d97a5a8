"""The code under a gradient check, seen as a function from named arrays to one vector."""

import copy
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from tinymsnmt.backend.arrays import Array, namespace, to_numpy
from tinymsnmt.messages import InputError, note
from tinymsnmt.nn.parameters import Backward, Layer, Parameter, find_all, find_parameters

_ADAPTERS = """the function must return (output, backward). Code in another style needs an adapter.
If forward returns (output, cache):
    check_gradients(forward, x, backward=backward)
For an object with .forward and .backward:
    check_gradients(lambda layer, x: (layer.forward(x), layer.backward), layer, x)
For a plain f that returns one number, and its gradient:
    check_gradients(lambda x: (f(x), lambda dy: dy * gradient(x)), x)"""


class Subject:
    """Calls `function(*args)` on float64 copies, so that no call affects another.

    `values` has every input and parameter to check. `unchecked` has the constants, and `integers`
    the inputs that are no floats but got a gradient. `output` has the output's arrays by name.
    """

    def __init__(self, function: Any, args: tuple[Any, ...], backward: Backward | None) -> None:
        if not callable(function):
            raise InputError(_ADAPTERS)
        _refuse_outside_layers(function)
        self._code = _copy((function, backward, dict(zip(_names(function), args, strict=False))))
        function, _, arguments = self._code
        self._inputs = dict(_leaves(arguments))
        owners = _owners(function, arguments)
        self._parameters = {
            f"self.{name}" if name in self._inputs else name: parameter
            for name, parameter in _find(owners, lambda x: isinstance(x, Parameter)).items()
        }
        given = {name: x for name, x in self._inputs.items() if _is_float(x)}
        self.values = {name: _host(x) for name, x in given.items()}
        for name, parameter in self._parameters.items():
            self.values[name] = _host(parameter.value)
            parameter.value = _like(parameter.value, self.values[name])
            parameter.grad = _like(parameter.value, np.zeros_like(self.values[name]))
        self._floats = {name: self.values[name] for name in given}

        self._template = self._run({})[0]
        self.output = {n: _host(y) for n, y in _leaves(self._template, "output") if _is_float(y)}
        if not any(y.size for y in self.output.values()):
            raise InputError("the output has no floating-point array")

        returned = self._backward(np.zeros_like(self.forward({})))
        self.integers = [n for n, dx in returned.items() if dx is not None and n not in given]
        self.unchecked = {
            name: "its gradient is None" if name in returned else "backward gives it no gradient"
            for name in given
            if returned.get(name) is None
        }
        self.values = {n: x for n, x in self.values.items() if n not in self.unchecked}
        for name, x in _find(owners, lambda x: isinstance(x, Parameter) or _is_array(x)).items():
            if _is_float(x) and not any(x is other for other in given.values()):
                self.unchecked[name] = "it is a plain array, not a Parameter"
        if not (self.values or self.integers):
            raise InputError(
                "nothing to check: give floating-point arrays, or a Layer with Parameters"
            )

    def forward(self, changes: dict[str, Array]) -> Array:
        """All the outputs end to end, when some of `values` are replaced."""
        changed = {self._parameters[n]: x for n, x in changes.items() if n in self._parameters}
        before = {parameter: parameter.value for parameter in changed}
        try:
            for parameter, x in changed.items():
                parameter.value = _like(parameter.value, x)
            output = self._run(changes)[0]
            return np.concatenate([_host(y).ravel() for _, y in _leaves(output) if _is_float(y)])
        finally:
            for parameter, x in before.items():
                parameter.value = x

    def gradients(self, dy: Array) -> dict[str, Array]:
        """The gradient of each of `values`, for a dy that is laid out like `forward`'s result."""
        for name, parameter in self._parameters.items():
            parameter.grad = _like(parameter.value, np.zeros_like(self.values[name]))
        found = self._backward(dy) | {name: p.grad for name, p in self._parameters.items()}
        for name, x in self.values.items():
            if (shape := np.shape(found[name])) != x.shape:
                raise InputError(f"{name} has shape {x.shape}, but its gradient has {shape}")
        return {name: _host(found[name]) for name in self.values}

    def warn_if_overwritten(self, dy: Array) -> None:
        """The same backward pass once more must double each parameter's gradient."""
        once = self.gradients(dy)
        self._backward(dy)
        for name, parameter in self._parameters.items():
            if once[name].any() and np.array_equal(once[name], _host(parameter.grad)):
                problem = f"backward overwrites the grad of {name}"
                note(f"warning: {problem}. Use +=, or sharing it will fail")

    def _run(self, changes: dict[str, Array]) -> tuple[Any, tuple[Any, ...]]:
        """The output, and (backward,) or (backward, cache). Only the parameters are not copied."""
        function, backward, arguments = _copy(self._code, self._parameters.values())
        floats = self._floats | changes
        result = function(*_map_floats(lambda name, x: _like(x, floats[name]), arguments).values())
        if backward and isinstance(result, tuple) and len(result) >= 2:
            *outputs, cache = result
            return outputs[0] if len(outputs) == 1 else tuple(outputs), (backward, cache)
        if not (isinstance(result, tuple) and len(result) == 2 and callable(result[1])):
            raise InputError(_ADAPTERS)
        return result[0], (result[1],)

    def _backward(self, dy: Array) -> dict[str, Any]:
        """What the backward pass returns for each input. It adds into the parameters' grads."""
        parts = iter(np.split(dy, np.cumsum([y.size for y in self.output.values()])))
        doutput = _map_floats(
            lambda _, y: namespace(y).asarray(next(parts).reshape(np.shape(y)).copy()),
            self._template,
        )
        backward, *cache = self._run({})[1]
        apart = [doutput]
        if isinstance(doutput, tuple):  # one by one, unless `backward` takes them as one
            apart = [d for d in doutput if _is_float(d) or not _is_array(d)]
        for attempt in (apart, [doutput]):
            try:
                inspect.signature(backward).bind(*attempt, *cache)
            except TypeError:
                continue
            return _pair_up(self._inputs, backward(*attempt, *cache))
        wanted = f"the forward pass returned {len(apart)}{'. Then comes the cache' * len(cache)}"
        raise InputError(f"backward must take the gradient of each output: {wanted}")


def _pair_up(inputs: dict[str, Any], result: Any) -> dict[str, Any]:
    """The gradients by their inputs' names. Integers and plain numbers may have one, or not."""
    gradients = [] if result is None else [gradient for _, gradient in _leaves(result)]
    arrays = [name for name, x in inputs.items() if _is_array(x)]
    floats = [name for name, x in inputs.items() if _is_float(x)]
    required = [name for name in arrays if name in floats]
    either = [name for name in inputs if name in arrays or name in floats]
    numbers = [name for name, x in inputs.items() if name in either or isinstance(x, int)]
    pairings = [
        dict(zip(names, gradients, strict=True))
        for names in (required, floats, arrays, either, numbers)
        if len(names) == len(gradients)
    ]
    if not pairings:
        raise InputError(
            f"backward returned {len(gradients)} gradients for {len(required)} floating-point "
            f"arrays ({', '.join(required)}): return one for each, in order. "
            "A parameter's gradient is not returned, but added into its grad"
        )

    def misfits(pairing: dict[str, Any]) -> int:
        return sum(d is not None and np.shape(d) != np.shape(inputs[n]) for n, d in pairing.items())

    return min(pairings, key=misfits)


def _owners(function: Any, arguments: dict[str, Any]) -> list[object]:
    """Where parameters may be: among the arguments, and in the layer or the owner of the method."""
    if isinstance(function, partial):
        bound = dict(zip(_names(function.func), function.args, strict=False)) | function.keywords
        return _owners(function.func, bound | arguments)
    return [arguments, getattr(function, "__self__", function)]


def _refuse_outside_layers(function: Any) -> None:
    hidden = [cell.cell_contents for cell in getattr(function, "__closure__", None) or []]
    if inspect.isfunction(function):
        hidden += [function.__globals__.get(name) for name in function.__code__.co_names]
    if any(find_parameters(x) for _, x in _leaves(hidden) if isinstance(x, Layer | Parameter)):
        raise InputError(
            "the function uses a layer from outside, whose parameters cannot be checked. "
            "Pass the layer itself, or make it one of the arguments"
        )


def _find(owners: list[object], is_wanted: Callable[[object], bool]) -> dict[str, Any]:
    return {name: x for owner in owners for name, x in find_all(owner, is_wanted).items()}


def _copy(thing: Any, shared: Iterable[object] = ()) -> Any:
    """A deep copy, except of `shared` and of the array libraries, which a layer may hold."""
    kept = [*shared, np, sys.modules.get("cupy")]
    return copy.deepcopy(thing, {id(one): one for one in kept})


def _is_array(thing: Any) -> bool:
    return isinstance(thing, namespace(thing).ndarray)


def _is_float(thing: Any) -> bool:
    return isinstance(thing, float | np.floating) or (_is_array(thing) and thing.dtype.kind == "f")


def _host(x: Any) -> Array:
    return to_numpy(x).astype(np.float64)


def _like(old: Any, x: Array) -> Any:
    """A copy of x, on the device of `old`. A plain number stays a number."""
    return namespace(old).asarray(x.copy()) if _is_array(old) else np.float64(x)


def _map_floats(change: Callable[[str, Any], Any], thing: Any, name: str = "") -> Any:
    """`thing`, with every floating-point array or number in its lists and dicts changed."""
    if not isinstance(thing, dict | list | tuple):
        return change(name, thing) if _is_float(thing) else thing
    parts = [_map_floats(change, inner, own) for own, inner in _items(thing, name)]
    if isinstance(thing, dict):
        return dict(zip(thing, parts, strict=True))
    return getattr(thing, "_make", type(thing))(parts)  # a NamedTuple has _make


def _leaves(thing: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(thing, dict | list | tuple):
        for own, inner in _items(thing, name):
            yield from _leaves(inner, own)
    else:
        yield name, thing


def _items(thing: Any, name: str) -> Iterator[tuple[str, Any]]:
    for key, inner in thing.items() if isinstance(thing, dict) else enumerate(thing):
        yield f"{name}[{key}]" if name else str(key), inner


def _names(function: Callable[..., Any]) -> Iterator[str]:
    """Of the positional arguments. Surplus ones get a name too, so that the call refuses them."""
    rest = "args"
    for name, argument in inspect.signature(function).parameters.items():
        if argument.kind is argument.VAR_POSITIONAL:
            rest = name
            break
        yield name
    yield from (f"{rest}[{i}]" for i in count())
