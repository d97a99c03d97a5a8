"""Ensemble weights that make given targets most likely, after Garmash and Monz 2016."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from tinymsnmt.backend.arrays import Array, to_numpy
from tinymsnmt.decoding.forced import forced_steps
from tinymsnmt.models.decodable import Sources, Targets
from tinymsnmt.multisource.ensemble import Ensemble, mix

# Every vote on every piece would take gigabytes. So for each token we keep the votes on the true
# piece and on its likeliest rivals, and count all other pieces as one.
_RIVALS = 62

Ballot = tuple[Array, Array]  # votes (members, tokens, pieces), and voters (tokens, members)


def ballots(ensemble: Ensemble, sources: Sources, targets: Targets) -> list[Ballot]:
    """One for each step, with the true piece first."""
    found = []
    for _, pieces, _, state in forced_steps(ensemble, sources, targets):
        votes = np.stack([to_numpy(logp) for logp in state.votes])
        rank, rivals = -votes.max(axis=0), min(_RIVALS, votes.shape[2] - 2)
        rank[np.arange(len(pieces)), pieces] = -np.inf
        kept = np.take_along_axis(votes, rank.argpartition([0, rivals])[None, :, : 1 + rivals], 2)
        rest = np.log(np.maximum(1 - np.exp(kept).sum(axis=2, keepdims=True), 1e-7))
        found.append((np.concatenate([kept, rest], axis=2), state.voters))
    return found


def best_weights(found: Sequence[Ballot], spread: Array, average: str) -> Array:
    """A weight for each model. `spread` (models, members) deals it out to the model's members."""
    votes = list(np.concatenate([own for own, _ in found], axis=1))
    voters = np.concatenate([own for _, own in found])
    average = "probs" if average == "probs" else "logits"  # a likelihood must be normalised

    def likelihood(weights: Array) -> float:
        return float(mix(votes, weights @ spread, voters, average)[:, 0].sum(dtype=float))

    # The likelihood has one peak. Move weight from one model to another for as long as that
    # helps, in ever smaller amounts.
    weights, amount = np.full(len(spread), 1 / len(spread)), 0.25
    best, unit = likelihood(weights), np.eye(len(spread))
    while amount > 1e-3:
        before = best
        for giver, taker in permutations(range(len(spread)), 2):
            trial = weights + min(amount, weights[giver]) * (unit[taker] - unit[giver])
            if (value := likelihood(trial)) > best:
                best, weights = value, trial
        amount /= 1 + (best == before)
    return weights
