"""Beam search over a batch of sentences, for any model that can start, step and reorder."""

from collections.abc import Sequence

import numpy as np

from tinymsnmt.backend.arrays import namespace, top_k
from tinymsnmt.models.decodable import BOS, EOS, Decodable, Sources


def beam_search(
    model: Decodable, sources: Sources, limits: Sequence[int], beam: int, length_penalty: float = 1
) -> list[list[tuple[float, list[int]]]]:
    """For each sentence, up to `beam` of (score, pieces ending in EOS), the best first.

    A hypothesis that ends keeps its place in the beam, so the search narrows until all have ended.
    They are ranked by log-probability / length ** length_penalty. `limits` caps each length.
    """
    B, limit = len(limits), np.asarray(limits)
    finished: list[list[tuple[float, list[int]]]] = [[] for _ in range(B)]
    room = np.full(B, beam)  # places in each beam that no finished hypothesis holds
    # A row for each running hypothesis of any sentence.
    state, sentence = model.start(sources), np.arange(B)
    pieces, scores = np.full((B, 1), BOS), np.zeros(B)
    while True:
        logp, state = model.step(state, pieces[:, -1])  # (rows, V)
        length = pieces.shape[1]  # of the candidates, which gain a piece and do not count BOS
        logp[:, : EOS if length > 1 else EOS + 1] = -np.inf  # no UNK or BOS, and never empty
        if len(at_limit := np.flatnonzero(length >= limit[sentence])):
            logp[namespace(logp).asarray(at_limit), EOS + 1 :] = -np.inf

        # A sentence's best candidates are among the best of each of its rows.
        best, piece = top_k(logp, min(beam, logp.shape[1]))
        parent = np.repeat(np.arange(len(best)), best.shape[1])
        totals, owner = (scores[:, None] + best).ravel(), sentence[parent]
        order = np.lexsort((-totals, owner))  # by sentence, as `owner` already is, then by score
        rank = np.arange(len(order)) - np.searchsorted(owner, owner)
        chosen = order[(rank < room[owner]) & np.isfinite(totals[order])]
        parent, sentence, scores = parent[chosen], owner[chosen], totals[chosen]
        pieces = np.column_stack([pieces[parent], piece.ravel()[chosen]])

        running = pieces[:, -1] != EOS
        for row in np.flatnonzero(~running):
            score = float(scores[row]) / length**length_penalty
            finished[sentence[row]].append((score, pieces[row, 1:].tolist()))
            room[sentence[row]] -= 1
        if not running.any():
            return [sorted(hypotheses, key=lambda pair: -pair[0]) for hypotheses in finished]
        sentence, scores, pieces = sentence[running], scores[running], pieces[running]
        state = model.reorder(state, parent[running])
