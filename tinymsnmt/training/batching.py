"""Which rows each step trains on. It follows from the seed and the step alone."""

import numpy as np

from tinymsnmt.backend.arrays import Array
from tinymsnmt.settings import Settings

POOL = 20  # batches that are sorted by length together


class Batches:
    """A step's rows, of like length: `accumulate` batches, which the workers go through in parts.

    Every epoch has the same number of steps, `len(self)`, in a new order.
    """

    def __init__(self, lengths: Array, settings: Settings) -> None:
        size = (settings.batch_size or 0) * settings.accumulate
        tokens = (settings.batch_tokens or 0) * settings.accumulate
        self._source = lengths[:, :-1].sum(axis=1)
        self._target = lengths[:, -1] + 1  # with EOS
        self._seed = settings.seed
        if size:
            self._pool = POOL * size
            self._cuts = list(range(size, len(lengths), size))
        else:  # one pool of all rows, so that the cuts are the same in every epoch
            self._pool, self._cuts = len(lengths), _cuts(np.sort(self._target).tolist(), tokens)
        self.size = size or len(lengths) // len(self)  # rows in a typical step
        self.steps = settings.steps or (settings.epochs or 0) * len(self)  # of the whole run
        self._epoch = -1
        self._batches: list[Array] = []

    def __len__(self) -> int:
        return len(self._cuts) + 1

    def rows(self, step: int) -> Array:
        """The rows of step 1, 2, ..."""
        epoch, index = divmod(step - 1, len(self))
        if epoch != self._epoch:
            rng = np.random.default_rng([self._seed, epoch])
            rows = rng.permutation(len(self._target))
            pool = np.arange(len(rows)) // self._pool
            rows = rows[np.lexsort((self._source[rows], self._target[rows], pool))]
            batches = np.split(rows, self._cuts)
            self._epoch, self._batches = epoch, [batches[i] for i in rng.permutation(len(self))]
        return self._batches[index]


def _cuts(lengths: list[int], tokens: int) -> list[int]:
    cuts, total = [], 0
    for row, length in enumerate(lengths):
        if total and total + length > tokens:
            cuts.append(row)
            total = 0
        total += length
    return cuts
