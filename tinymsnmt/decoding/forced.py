"""Walks a model along given targets, to see how likely it finds them and where it looks."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tinymsnmt.backend.arrays import Array, namespace, to_numpy
from tinymsnmt.models.decodable import BOS, Decodable, Sources, Targets


class Walk(NamedTuple):
    log_probability: float
    length: int
    hits: int  # pieces that were also the model's own first choice
    attention: list[Array]  # for each encoder, (T, S), if it was asked for


def forced_steps(
    model: Decodable, sources: Sources, targets: Targets
) -> Iterator[tuple[Array, Array, Array, Any]]:
    """At each step: the running sentences, their true pieces, log-probabilities and state."""
    lengths = np.array([len(target) for target in targets])
    state, sentence = model.start(sources), np.arange(len(targets))
    pieces = np.full(len(targets), BOS)
    for t in range(lengths.max()):
        running = np.flatnonzero(lengths[sentence] > t)
        sentence = sentence[running]
        logp, state = model.step(model.reorder(state, running), pieces[running])
        pieces = np.array([targets[i][t] for i in sentence.tolist()])
        yield sentence, pieces, logp, state


def force(model: Decodable, sources: Sources, targets: Targets, look: bool = False) -> list[Walk]:
    """Each target ends with EOS."""
    totals, hits = np.zeros(len(targets)), np.zeros(len(targets), int)
    looks: list[list[list[Array]]] = [[[] for _ in sources] for _ in targets]
    for sentence, pieces, logp, state in forced_steps(model, sources, targets):
        xp = namespace(logp)
        totals[sentence] += to_numpy(logp[xp.arange(len(pieces)), xp.asarray(pieces)])
        hits[sentence] += to_numpy(logp.argmax(axis=1)) == pieces
        for k, weights in enumerate(getattr(state, "attention", []) if look else []):
            for i, row in zip(sentence.tolist(), to_numpy(weights), strict=True):
                looks[i][k].append(row[: len(sources[k][i])])
    attention = [[np.stack(rows) for rows in own if rows] for own in looks]
    return list(map(Walk, totals.tolist(), map(len, targets), hits.tolist(), attention))
