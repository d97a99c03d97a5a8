"""A model's replaceable parts: the stock combiner, and checks on what a user's layer returns."""

from collections.abc import Callable
from typing import Any

from tinymsnmt.backend.arrays import Array, namespace
from tinymsnmt.messages import InputError
from tinymsnmt.nn.parameters import Backward, Layer, Rng


class SideBySide(Layer):
    """The sources' contexts (N, sources, D) -> (N, sources D). It ignores the decoder's state s."""

    def __init__(self, sources: int, context_size: int, query_size: int, rng: Rng) -> None:
        self.size = sources * context_size

    def __call__(self, contexts: Array, s: Array) -> tuple[Array, Backward]:
        def backward(dy: Array) -> tuple[Array, Array]:
            return dy.reshape(contexts.shape), namespace(s).zeros_like(s)

        return contexts.reshape(len(contexts), self.size), backward


def checked(layer: Any, *shapes: tuple[int, ...]) -> Callable[..., tuple[Any, Backward]]:
    """`layer`, whose outputs must have these shapes, and its gradients those of its inputs.

    Without this, NumPy would broadcast a wrong shape, or refuse it somewhere far away.
    """
    name = type(layer).__name__

    def call(*arguments: Any) -> tuple[Any, Backward]:
        result, dtype = layer(*arguments), arguments[0].dtype
        if not (isinstance(result, tuple) and len(result) == 2 and callable(result[1])):
            raise InputError(f"{name} must return (output, backward)")
        inputs = [x.shape for x in arguments if hasattr(x, "dtype") and x.dtype.kind == "f"]

        def backward(*doutputs: Array) -> Any:
            what = f"the backward pass of {name} must return a gradient for each input"
            return expect(result[1](*doutputs), inputs, dtype, what)

        return expect(result[0], list(shapes), dtype, f"{name} has the wrong output"), backward

    return call


def expect(result: Any, shapes: list[tuple[int, ...]], dtype: Any, problem: str) -> Any:
    arrays = result if isinstance(result, tuple | list) else [result]
    if (found := [getattr(x, "shape", None) for x in arrays]) != shapes:
        wanted, got = (" and ".join(map(str, each)) for each in (shapes, found))
        raise InputError(f"{problem}: it should be of shape {wanted}, but is {got}")
    arrays = [x.astype(dtype, copy=False) for x in arrays]  # np.sqrt(2) makes float32 float64
    return arrays[0] if len(arrays) == 1 else tuple(arrays)
