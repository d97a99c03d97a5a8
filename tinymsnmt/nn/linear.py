"""The linear layer, and the maxout that follows it in the read-out."""

from tinymsnmt.backend.arrays import Array, namespace
from tinymsnmt.nn.parameters import Backward, Layer, Rng, uniform, zeros


class Linear(Layer):
    """y = x W^T + b. W has a row for each output, so an embedding table can serve as W."""

    def __init__(self, inputs: int, outputs: int, rng: Rng) -> None:
        self.W = uniform(rng, outputs, inputs, std=inputs**-0.5)
        self.b = zeros(outputs)

    def __call__(self, x: Array) -> tuple[Array, Backward]:
        rows = x.reshape(-1, x.shape[-1])  # (N, inputs), also from (B, T, inputs)
        y = rows @ self.W.value.T  # (N, outputs)
        y += self.b.value

        def backward(dy: Array) -> Array:
            dy = dy.reshape(-1, dy.shape[-1])
            self.W.grad += dy.T @ rows
            self.b.grad += dy.sum(axis=0)
            return (dy @ self.W.value).reshape(x.shape)

        return y.reshape(*x.shape[:-1], y.shape[1]), backward


def maxout(x: Array) -> tuple[Array, Backward]:
    """The larger of the two halves of x: (N, 2 R) -> (N, R). The winner gets the gradient."""
    xp, half = namespace(x), x.shape[1] // 2
    left, right = x[:, :half], x[:, half:]

    def backward(dy: Array) -> Array:
        dleft = dy * (left >= right)
        return xp.concatenate([dleft, dy - dleft], axis=1)

    return xp.maximum(left, right), backward
