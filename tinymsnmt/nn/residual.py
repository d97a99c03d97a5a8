"""The Transformer's feed-forward block, and the residual connection around a sublayer."""

from typing import Any, Generic, TypeVar

from tinymsnmt.backend.arrays import Array
from tinymsnmt.nn.dropout import Dropout
from tinymsnmt.nn.layer_norm import LayerNorm
from tinymsnmt.nn.linear import Linear
from tinymsnmt.nn.parameters import Backward, Layer, Rng

_Inner = TypeVar("_Inner", bound=Any)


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
