"""Sentences of different lengths in one array, with no padding."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from tinymsnmt.backend.arrays import Array, namespace

Ids = Sequence[int] | Array  # the pieces of one sentence


class Packing:
    """Lays B sentences out as N rows: all first tokens, then all second tokens, and so on.

    Within a step the longest sentence comes first, so those still running are always a prefix:

        a0 a1
        b0 b1 b2   ->   b0 a0 c0 | b1 a1 | b2      steps = [0:3, 3:5, 5:6]
        c0
    """

    def __init__(self, lengths: Sequence[int], xp: Any = np) -> None:
        length = np.asarray(lengths)
        if len(length) == 0 or length.min() < 1:
            raise ValueError("a packing needs at least one sentence, and a token in each")
        order = np.argsort(-length, kind="stable")
        running = np.arange(length.max())[:, None] < length[order]  # (T, B)
        time, rank = np.nonzero(running)  # (N,) each
        sentence = order[rank]
        starts = np.concatenate([[0], np.cumsum(running.sum(axis=1))])  # (T + 1,)

        self._shape = (len(length), len(running))
        self._from_joined = (np.cumsum(length) - length)[sentence] + time
        self._cells = xp.asarray(sentence), xp.asarray(time)
        self.steps = [slice(start, stop) for start, stop in pairwise(starts.tolist())]
        # Row numbers: x[last] is each sentence's last token; x[reverse] has each one backwards.
        self.last: Array = xp.asarray(starts[length - 1] + np.argsort(order))  # (B,)
        self.reverse: Array = xp.asarray(starts[length[sentence] - 1 - time] + rank)  # (N,)

    def pack(self, sentences: Sequence[Ids]) -> Array:
        """B sentences, on the host -> (N, ...)."""
        return namespace(self.last).asarray(np.concatenate(sentences)[self._from_joined])

    def pad(self, x: Array, fill: float = 0.0) -> Array:
        """(N, ...) -> (B, T, ...), with the sentences in their first order."""
        padded = namespace(x).full(self._shape + x.shape[1:], fill, x.dtype)
        padded[self._cells] = x
        return padded

    def unpad(self, padded: Array) -> Array:
        """(B, T, ...) -> (N, ...). Also the backward pass of `pad`."""
        return padded[self._cells]
