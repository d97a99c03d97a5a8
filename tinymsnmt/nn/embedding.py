"""A learned vector for each piece of the vocabulary."""

from tinymsnmt.backend.arrays import Array, add_rows
from tinymsnmt.nn.parameters import Backward, Layer, Rng, uniform


class Embedding(Layer):
    """y = sqrt(E) table[ids].

    The table starts small, as an output layer that is tied to it needs. The factor gives the
    next layer inputs of variance 1 all the same.
    """

    def __init__(self, vocab_size: int, size: int, rng: Rng) -> None:
        self.table = uniform(rng, vocab_size, size, std=size**-0.5)  # (V, E)
        self._scale = size**0.5

    def __call__(self, ids: Array) -> tuple[Array, Backward]:
        y = self.table.value[ids] * self._scale  # (N, E)

        def backward(dy: Array) -> None:
            add_rows(self.table.grad, ids, dy * self._scale)  # a row gets the sum over its uses

        return y, backward
