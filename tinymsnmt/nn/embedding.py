"""A learned vector for each piece of the vocabulary."""

from tinymsnmt.backend.arrays import Array, namespace
from tinymsnmt.backend.twins import has_cuda_twin
from tinymsnmt.nn.parameters import Backward, Layer, Rng, uniform


@has_cuda_twin
def add_rows(table: Array, ids: Array, rows: Array) -> None:
    """table[ids] += rows, where a repeated id adds every time. `table` must be contiguous."""
    xp, width = namespace(table), table.shape[1]
    cells = ids.astype(xp.int64)[:, None] * width + xp.arange(width)
    xp.add.at(table.reshape(-1), cells.reshape(-1), rows.reshape(-1))  # fast only when flat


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
