"""First embeddings for source pieces, from the target pieces that they occur with.

    x_new = sum_y p(y | new) pivot_y        over target pieces y

In a new model the pivot is the target's embeddings. The read-out adds source embeddings to its
output, so the model then begins as a word-for-word table, which matters on a small corpus.

For a parent's new language, pivot_y = sum_old p(old | y) x_old. The new rows show that "pes" goes
with "dog", and the parent that "dog" comes from "Hund". So "pes" starts near "Hund".
"""

from collections.abc import Sequence

import numpy as np

from tinymsnmt.backend.arrays import Array, to_numpy
from tinymsnmt.models.decodable import BOS, EOS, Decodable, Sources, Targets
from tinymsnmt.models.rnn import RNN
from tinymsnmt.nn.packing import Ids
from tinymsnmt.training.examples import Examples

_ROUNDS = 8  # of expectation maximisation
_MOST_LINKS = 8_000_000  # pairs of a source and a target token, at about 20 bytes each


def start_aligned(network: object, examples: Examples) -> None:
    """Moves a new model's source embeddings to those of their translations.

    It is for a model with jumps, whose attention is roughly right from the first step. Word
    aligners likewise run IBM Model 1 before their model of jumps.
    """
    if not isinstance(network, RNN):  # a user's whole model
        return
    (sources, targets), pivot = sample(examples), to_numpy(network.embedding.table.value)
    for encoder, side in zip(network.encoders, sources, strict=True):
        table = encoder.embedding.table.value
        guess = guess_embeddings(side, targets, pivot, len(table))
        guess /= np.linalg.norm(guess, axis=1, keepdims=True) + 0.1  # a random row's length is 1
        table[...] = network.xp.asarray(guess, table.dtype) + 0.2 * table  # synonyms must differ


def sample(examples: Examples) -> tuple[Sources, Targets]:
    """Evenly spaced rows, as many as `count_links` has room for."""
    links = int(examples.lengths[:, :-1].sum(axis=1, dtype=np.int64) @ examples.lengths[:, -1])
    return examples.batch(range(0, len(examples), -(-links // _MOST_LINKS)))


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
    # For each row, (source tokens, target tokens): the two pieces of each link, as one number.
    rows = [np.array(x)[:, None] << 32 | y for x, y in zip(sources, targets, strict=True)]
    pairs = np.concatenate(rows, axis=None)
    pairs.sort()
    pairs = pairs[np.append(True, pairs[1:] != pairs[:-1])]  # np.unique takes far more memory
    for links in rows:
        links[...] = pairs.searchsorted(links)  # from here on, a link is its index in `pairs`
    x, y, p = pairs >> 32, pairs & 0xFFFFFFFF, np.ones(len(pairs))
    for _ in range(_ROUNDS):
        counts = np.zeros(len(pairs))
        for links in rows:
            shares = p[links]
            shares /= shares.sum(axis=1, keepdims=True)
            np.add.at(counts, links.ravel(), shares.ravel())
        p = counts / (np.bincount(y, counts)[y] + 1)  # + 1, or a rare piece would claim its row
    return x, y, counts


def guess_embeddings(sources: Sequence[Ids], targets: Targets, pivot: Array, size: int) -> Array:
    """(size, E), from `pivot`, (target pieces, E). With little evidence, a row is near zero."""
    x, y, counts = count_links(sources, targets)
    sums = [np.bincount(x, counts * column[y], size) for column in pivot.T]
    return np.column_stack(sums) / (np.bincount(x, counts, size)[:, None] + 0.5)
