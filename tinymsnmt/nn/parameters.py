"""Parameters, the layers that own them, and the flat buffers that hold them all."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Number
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from tinymsnmt.backend.arrays import Array, namespace

Backward: TypeAlias = Callable[..., Any]
Rng: TypeAlias = "np.random.Generator | None"  # None gives zeros, for weights about to be loaded


class Parameter:
    """An array to learn, and the gradient that backward passes add into."""

    def __init__(self, value: Any) -> None:
        self.value: Array = np.array(value) if isinstance(value, list | Number) else value
        self.grad: Array = namespace(self.value).zeros(self.value.shape, self.value.dtype)


class Layer:
    """Anything with parameters. They are found by attribute, also in lists and inner layers."""

    def parameters(self) -> dict[str, Parameter]:
        """Each parameter by its dotted name. A tied one is listed once."""
        return find_parameters(self)


def identity(x: Array) -> tuple[Array, Backward]:
    """Stands in for a layer that is left out."""
    return x, lambda dy: dy


def find_parameters(root: object) -> dict[str, Parameter]:
    return find_all(root, lambda thing: isinstance(thing, Parameter))


def find_all(root: object, is_wanted: Callable[[object], bool]) -> dict[str, Any]:
    """What is wanted among the attributes and items of `root`, at any depth, by dotted name."""
    found, seen = {}, set()

    def visit(thing: object, path: tuple[str, ...]) -> None:
        if id(thing) in seen or isinstance(thing, ModuleType | type):
            return
        seen.add(id(thing))
        if is_wanted(thing):
            found[".".join(path)] = thing
        elif isinstance(thing, list | tuple):
            for index, inner in enumerate(thing):
                visit(inner, (*path, str(index)))
        else:
            parts = thing if isinstance(thing, dict) else getattr(thing, "__dict__", {})
            for key, inner in parts.items():
                visit(inner, (*path, str(key)))

    visit(root, ())
    return found


def zeros(*shape: int) -> Parameter:
    return Parameter(np.zeros(shape, np.float32))


def uniform(rng: Rng, *shape: int, std: float | None = None) -> Parameter:
    """Random weights. The default `std`, 1 / sqrt(inputs), lets x @ W keep the variance of x."""
    if rng is None:
        return zeros(*shape)
    bound = 3**0.5 * (shape[0] ** -0.5 if std is None else std)
    return Parameter((rng.random(shape, np.float32) * 2 - 1) * bound)


def flatten(layer: Layer) -> Array:
    """A copy of every parameter's value, end to end."""
    values = [parameter.value.reshape(-1) for parameter in find_parameters(layer).values()]
    return namespace(values[0]).concatenate(values)


def views(layer: Layer, flat: Array) -> dict[str, Array]:
    """Cuts a flat buffer into a named view for each parameter."""
    named, start = {}, 0
    for name, parameter in find_parameters(layer).items():
        named[name] = flat[start : start + parameter.value.size].reshape(parameter.value.shape)
        start += parameter.value.size
    return named


def bind(layer: Layer, values: Array, grads: Array) -> None:
    """Makes the parameters views into two flat buffers, so that one operation reaches them all."""
    named_values, named_grads = views(layer, values), views(layer, grads)
    for name, parameter in find_parameters(layer).items():
        parameter.value, parameter.grad = named_values[name], named_grads[name]
