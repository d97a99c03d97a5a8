"""Layer normalisation, the feed-forward block, and the residual connection around a sublayer."""

from typing import Any, Generic, TypeVar

from tinymsnmt.backend.arrays import Array, namespace
from tinymsnmt.backend.twins import has_cuda_twin
from tinymsnmt.nn.dropout import Dropout
from tinymsnmt.nn.linear import Linear
from tinymsnmt.nn.parameters import Backward, Layer, Parameter, Rng, zeros

_Inner = TypeVar("_Inner", bound=Any)


@has_cuda_twin
def layer_norm(x: Array, gain: Parameter, b: Parameter) -> tuple[Array, Backward]:
    """y = gain (x - mean) / std + b, over each row of (N, E)."""
    xp, E = namespace(x), x.shape[1]
    mean = xp.full((E, 1), 1 / E, x.dtype)  # x @ mean is faster than x.mean on short rows
    unit = x - x @ mean
    inverse_std = 1 / xp.sqrt((unit * unit) @ mean + 1e-5)  # (N, 1)
    unit *= inverse_std

    def backward(dy: Array) -> Array:
        gain.grad += (dy * unit).sum(axis=0)
        b.grad += dy.sum(axis=0)
        dunit = dy * gain.value
        # Shifting or stretching a row changes nothing, so those two directions drop out.
        return (dunit - dunit @ mean - unit * ((dunit * unit) @ mean)) * inverse_std

    return unit * gain.value + b.value, backward


class LayerNorm(Layer):
    def __init__(self, size: int) -> None:
        self.gain, self.b = zeros(size), zeros(size)
        self.gain.value += 1

    def __call__(self, x: Array) -> tuple[Array, Backward]:
        rows = -1, x.shape[-1]  # also of (B, T, E)
        y, backward = layer_norm(x.reshape(rows), self.gain, self.b)
        return y.reshape(x.shape), lambda dy: backward(dy.reshape(rows)).reshape(dy.shape)


class FeedForward(Layer):
    """y = narrow(relu(widen(x))), for each token by itself."""

    def __init__(self, size: int, inner_size: int, rng: Rng) -> None:
        self.widen, self.narrow = Linear(size, inner_size, rng), Linear(inner_size, size, rng)

    def __call__(self, x: Array) -> tuple[Array, Backward]:
        hidden, backward_widen = self.widen(x)
        is_on = hidden > 0
        hidden *= is_on
        y, backward_narrow = self.narrow(hidden)

        def backward(dy: Array) -> Array:
            return backward_widen(backward_narrow(dy) * is_on)

        return y, backward


class Residual(Layer, Generic[_Inner]):
    """y = x + drop(inner(norm(x), ...)). With the norm inside, dy reaches x unchanged."""

    def __init__(self, inner: _Inner, size: int) -> None:
        self.norm, self.inner = LayerNorm(size), inner

    def __call__(self, x: Array, drop: Dropout, *others: Any) -> tuple[Array, Backward]:
        normed, backward_norm = self.norm(x)
        change, backward_inner = self.inner(normed, *others)
        change, backward_drop = drop(change)

        def backward(dy: Array) -> Any:
            dinner = backward_inner(backward_drop(dy))
            if isinstance(dinner, tuple):  # cross-attention also has the encoder's gradient
                return dy + backward_norm(dinner[0]), dinner[1]
            return dy + backward_norm(dinner)

        return x + change, backward
