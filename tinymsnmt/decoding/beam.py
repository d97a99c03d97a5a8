"""Beam search over a batch of sentences, for any model that can start, step and reorder."""

from collections.abc import Sequence

import numpy as np

from tinymsnmt.backend.arrays import Array, blocks, namespace, to_numpy
from tinymsnmt.backend.twins import has_cuda_twin
from tinymsnmt.messages import InputError, check_number
from tinymsnmt.models.decodable import BOS, EOS, MAX_BEAM, Decodable, Sources
from tinymsnmt.nn.packing import Grid


def beam_search(
    model: Decodable,
    sources: Sources,
    limits: Sequence[int],
    beam: int,
    length_penalty: float = 1,
    forbidden: Array | None = None,  # (sentences, any number): pieces that each may not have
) -> list[list[tuple[float, list[int]]]]:
    """For each sentence, up to `beam` of (score, pieces ending in EOS), the best first.

    A hypothesis that ends keeps its place in the beam, so the search narrows until all have ended.
    They are ranked by log-probability / length ** length_penalty. `limits` caps each length.
    """
    check_number("--beam", beam, 1, most=MAX_BEAM, whole=True)
    if any(len(side) != len(limits) for side in sources) or min(limits, default=0) < 2:
        raise InputError("give sources[encoder][sentence], and a limit of 2 or more a sentence")
    limit = np.asarray(limits)
    finished: list[list[tuple[float, list[int]]]] = [[] for _ in limits]
    room = np.full(len(limit), beam)  # places in each beam that no finished hypothesis holds
    # A row for each running hypothesis of any sentence.
    state, sentence = model.start(sources), np.arange(len(limit))
    history, scores = np.full((len(limit), 1), BOS), None
    while True:
        logp, state = model.step(state, history[:, -1])  # (rows, V)
        xp, length = namespace(logp), history.shape[1]  # with the new piece, without BOS
        first_allowed = EOS if length > 1 else EOS + 1  # no UNK or BOS, and never empty
        logp[:, :first_allowed] = -np.inf
        if forbidden is not None:
            logp[xp.arange(len(logp))[:, None], xp.asarray(forbidden[sentence])] = -np.inf
        if len(at_limit := np.flatnonzero(length >= limit[sentence])):
            logp[xp.asarray(at_limit), EOS + 1 :] = -np.inf

        scores = xp.zeros(len(logp)) if scores is None else scores
        best, parent, piece = _best_candidates(logp, scores, sentence, beam)  # (B, beam) each
        fits = np.arange(best.shape[1]) < room[: len(best), None]
        sentence, rank = np.nonzero(fits & np.isfinite(best))
        parent = parent[sentence, rank]
        history = np.column_stack([history[parent], piece[sentence, rank]])

        running = history[:, -1] != EOS
        for row in np.flatnonzero(~running):
            score = float(best[sentence[row], rank[row]]) / length**length_penalty
            finished[sentence[row]].append((score, history[row, 1:].tolist()))
            room[sentence[row]] -= 1
        if not running.any():
            return [sorted(hypotheses, key=lambda pair: -pair[0]) for hypotheses in finished]
        sentence, history = sentence[running], history[running]
        scores = xp.asarray(best[sentence, rank[running]])
        state = model.reorder(state, parent[running])


def _best_candidates(
    logp: Array, scores: Array, sentence: Array, beam: int
) -> tuple[Array, Array, Array]:
    """Each sentence's best continuations: on the host, their scores, rows and pieces."""
    xp, k = namespace(logp), min(beam, logp.shape[1])  # pieces for each row
    values, pieces = top_k(logp, k)  # a sentence's best are among the best of each of its rows
    grid = Grid(sentence, xp).pad(scores[:, None] + values, -np.inf)
    B, K, _ = grid.shape  # K: the most rows of any sentence
    best, index = top_k(grid.reshape(B, K * k), min(beam, K * k))
    slot, choice = np.divmod(to_numpy(index), k)
    first_row = np.searchsorted(sentence, np.arange(B))
    rows = np.minimum(first_row[:, None] + slot, len(sentence) - 1)  # an empty cell has no row
    return to_numpy(best), rows, to_numpy(pieces)[rows, choice]


@has_cuda_twin
def top_k(x: Array, k: int) -> tuple[Array, Array]:
    """The k largest of each row and their columns, best first. May overwrite x.

    For a beam's small k, k passes of argmax are several times faster than a partial sort.
    """
    xp = namespace(x)
    if k > 64:
        columns = (-x).argsort(axis=1)[:, :k]
        return x[xp.arange(len(x))[:, None], columns], columns
    values, columns = xp.empty((len(x), k), x.dtype), xp.empty((len(x), k), xp.int64)
    for block in blocks(x):
        part = x[block]
        rows = xp.arange(len(part))
        for rank in range(k):
            columns[block, rank] = best = part.argmax(axis=1)
            values[block, rank] = part[rows, best]
            part[rows, best] = -np.inf
    return values, columns
