"""First embeddings for a new source language, so that the parent can read it before any training.

The target is the pivot. The new rows show that "pes" goes with "dog", and the parent that "dog"
comes from "Hund". So "pes" starts near "Hund":

    x_new = sum_y p(y | new) sum_old p(old | y) x_old        over target pieces y
"""

from collections.abc import Sequence

import numpy as np

from tinymsnmt.backend.arrays import Array
from tinymsnmt.models.decodable import BOS, EOS, Decodable, Targets
from tinymsnmt.nn.packing import Ids

_ROUNDS = 8  # of expectation maximisation


def target_embeddings(parent: Decodable, table: Array) -> Array:
    """(target pieces, E): for each, the mean embedding of the source pieces that call it forth.

    The parent reads each piece as a sentence. With all equally likely, Bayes' rule makes
    p(old | y) proportional to the probability that it then begins with y. That is squared, or the
    thousands of pieces that barely suggest y would outweigh the few that mean it.
    """
    sums: Array = np.zeros(1)
    with_ones = np.column_stack([table, np.ones(len(table))])  # the last column sums the weights
    for pieces in np.array_split(np.arange(len(table)), -(-len(table) // 256)):
        others = [[[EOS]] * len(pieces)] * (parent.encoder_count - 1)
        state = parent.start([[[piece, EOS] for piece in pieces.tolist()], *others])
        log_probabilities, _ = parent.step(state, np.full(len(pieces), BOS))
        sums = sums + np.exp(2 * log_probabilities, dtype=float).T @ with_ones[pieces]
    return sums[:, :-1] / np.maximum(sums[:, -1:], 1e-300)


def count_links(sources: Sequence[Ids], targets: Targets) -> tuple[Array, Array, Array]:
    """Source pieces, target pieces, and how often the first is expected to translate the second.

    IBM Model 1 (Brown et al. 1993): each source token is shared out among its row's target tokens
    in proportion to p(source piece | target piece), which is then estimated from those shares.
    """
    rows = list(zip(sources, targets, strict=True))
    x = np.concatenate([np.repeat(source, len(target)) for source, target in rows])  # (links,)
    y = np.concatenate([np.tile(target, len(source)) for source, target in rows])
    choices = [len(target) for source, target in rows for _ in source]
    token = np.repeat(np.arange(len(choices)), choices)  # the source token of each link
    _, first, pair = np.unique(x.astype(np.int64) << 32 | y, return_index=True, return_inverse=True)
    x, y, p = x[first], y[first], np.ones(len(first))  # (distinct pairs,)
    for _ in range(_ROUNDS):
        counts = np.bincount(pair, p[pair] / np.bincount(token, p[pair])[token])
        p = counts / (np.bincount(y, counts)[y] + 1)  # + 1, or a rare piece would claim its row
    return x, y, counts


def guess_embeddings(sources: Sequence[Ids], targets: Targets, pivot: Array, size: int) -> Array:
    """(size, E), from `pivot`, the target_embeddings. With little evidence, a row is near zero."""
    x, y, counts = count_links(sources, targets)
    sums = [np.bincount(x, counts * column[y], size) for column in pivot.T]
    return np.column_stack(sums) / (np.bincount(x, counts, size)[:, None] + 0.5)
