"""Sentences of different lengths in one array, with no padding."""

from collections.abc import Sequence
from itertools import islice, pairwise
from typing import Any

import numpy as np

from tinymsnmt.backend.arrays import Array, namespace, upload

Ids = Sequence[int] | Array  # the pieces of one sentence


class Packing:
    """Lays B sentences out as N rows: all first tokens, then all second tokens, and so on.

    Within a step the longest sentence comes first, so those still running are always a prefix:

        a0 a1
        b0 b1 b2   ->   b0 a0 c0 | b1 a1 | b2      steps = [0:3, 3:5, 5:6]
        c0
    """

    last: Array  # (B,) row numbers: x[last] is each sentence's last token
    reverse: Array  # (N,) row numbers: x[reverse] has each sentence backwards
    positions: Array  # (N,) each token's place in its sentence, from 0
    cells: Array  # (N,) each token's place in a padded array, counted through all its sentences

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
        self.steps = [slice(start, stop) for start, stop in pairwise(starts.tolist())]
        last = starts[length - 1] + np.argsort(order)
        reverse = starts[length[sentence] - 1 - time] + rank
        cells = sentence * len(running) + time
        self.last, self.reverse, self.positions, self.cells = upload(
            [last, reverse, time, cells], xp
        )

    def pack(self, sentences: Sequence[Ids]) -> Array:
        """B sentences, on the host -> (N, ...)."""
        return namespace(self.last).asarray(np.concatenate(sentences)[self._from_joined])

    def pad(self, x: Array, fill: float = 0.0) -> Array:
        """(N, ...) -> (B, T, ...), with the sentences in their first order."""
        return _scatter(x, self.cells, self._shape, fill)

    def unpad(self, padded: Array) -> Array:
        """(B, T, ...) -> (N, ...). Also the backward pass of `pad`."""
        return padded.reshape(-1, *padded.shape[2:])[self.cells]

    def by_row(self, padded: Array) -> Array:
        """Here a sentence's tokens already follow each other in time. In a Grid they do not."""
        return padded

    by_sentence = by_row


class Grid:
    """The layout of one step of decoding, which has a row for each hypothesis.

    It serves in place of a Packing. `pad` puts a sentence's K rows side by side, as (B, K, ...),
    so that they share its encoded source.
    """

    def __init__(self, sentence: Array, xp: Any, position: int = 0) -> None:
        """`sentence` (N,) is on the host, and in order."""
        slot = np.arange(len(sentence)) - sentence.searchsorted(sentence)
        self.steps, self._xp, self._position = [slice(0, len(sentence))], xp, position
        self._shape = B, K = int(sentence[-1]) + 1, int(slot.max()) + 1
        self._cells = None if len(sentence) == B * K else xp.asarray(sentence * K + slot)

    @property
    def positions(self) -> Array:
        return self._xp.full(1, self._position)

    def pad(self, x: Array, fill: float = 0.0) -> Array:
        if self._cells is None:
            return x.reshape(self._shape + x.shape[1:])
        return _scatter(x, self._cells, self._shape, fill)

    def unpad(self, padded: Array) -> Array:
        rows = padded.reshape(-1, *padded.shape[2:])
        return rows if self._cells is None else rows[self._cells]

    def by_row(self, padded: Array) -> Array:
        """(B, K, ...) -> (rows, 1, ...): each hypothesis as a sentence of one step."""
        return self.unpad(padded)[:, None]

    def by_sentence(self, steps: Array) -> Array:
        """Undoes `by_row`."""
        return self.pad(steps[:, 0])


Layout = Packing | Grid


def _scatter(x: Array, cells: Array, shape: tuple[int, int], fill: float) -> Array:
    padded = namespace(x).full((shape[0] * shape[1], *x.shape[1:]), fill, x.dtype)
    padded[cells] = x
    return padded.reshape(shape + x.shape[1:])


def pack_batch(sides: Sequence[Sequence[Ids]], xp: Any) -> list[tuple[Array, Packing]]:
    """The packed pieces and the packing of each list of sentences, sent to the device at once."""
    packings = [Packing([len(ids) for ids in side]) for side in sides]
    pieces = [packing.pack(side) for packing, side in zip(packings, sides, strict=True)]
    indices = [x for p in packings for x in (p.last, p.reverse, p.positions, p.cells)]
    sent = iter(upload(indices + pieces, xp))
    for p in packings:
        p.last, p.reverse, p.positions, p.cells = islice(sent, 4)
    return list(zip(sent, packings, strict=True))
