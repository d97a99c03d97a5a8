"""Walks a model along given targets, to see how likely it finds them and where it looks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tinymsnmt.backend.arrays import Array, namespace, to_numpy
from tinymsnmt.models.decodable import BOS, Decodable, Sources


class Walk(NamedTuple):
    log_probability: float
    hits: int  # pieces that were also the model's own first choice
    attention: list[Array]  # for each encoder, (T, S)


def force(model: Decodable, sources: Sources, targets: Sequence[Sequence[int]]) -> list[Walk]:
    """Each target ends with EOS."""
    lengths = np.array([len(target) for target in targets])
    totals, hits = np.zeros(len(targets)), np.zeros(len(targets), int)
    looks: list[list[list[Array]]] = [[[] for _ in sources] for _ in targets]
    state, sentence = model.start(sources), np.arange(len(targets))
    pieces = np.full(len(targets), BOS)
    for t in range(lengths.max()):
        running = np.flatnonzero(lengths[sentence] > t)
        sentence = sentence[running]
        logp, state = model.step(model.reorder(state, running), pieces[running])
        xp, pieces = namespace(logp), np.array([targets[i][t] for i in sentence.tolist()])
        totals[sentence] += to_numpy(logp[xp.arange(len(pieces)), xp.asarray(pieces)])
        hits[sentence] += to_numpy(logp.argmax(axis=1)) == pieces
        for k, weights in enumerate(state.attention):
            for i, row in zip(sentence.tolist(), to_numpy(weights), strict=True):
                looks[i][k].append(row[: len(sources[k][i])])
    attention = [[np.stack(rows) for rows in own] for own in looks]
    return list(map(Walk, totals.tolist(), hits.tolist(), attention))
