"""How much of a score, or of a gain, could be chance. A system is a Counts for each seed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tinymsnmt.backend.arrays import Array

TRIALS = 1000


class Counts(NamedTuple):
    """A score depends only on the sum of the sentences' counts, such as their matching n-grams."""

    metric: Any  # sacreBLEU's BLEU or CHRF
    rows: Array  # (sentences, counts)

    def score(self, total: Array | None = None) -> float:
        """Of all the sentences, or of another total of counts."""
        total = self.rows.sum(axis=0) if total is None else total
        return self.metric._compute_score_from_stats(total.tolist()).score


def interval(system: Sequence[Counts]) -> tuple[float, float]:
    """The middle 95% of the mean score, over test sets drawn from this one (Koehn 2004)."""
    sentences, rng = len(system[0].rows), np.random.default_rng(1)
    scores = [seed.score() for seed in system]
    chance = _error_of_the_mean(scores, rng)
    for trial in range(TRIALS):
        times_drawn = np.bincount(rng.integers(sentences, size=sentences), minlength=sentences)
        chance[trial] += np.mean([seed.score(times_drawn @ seed.rows) for seed in system])
    low, high = np.quantile(chance, [0.025, 0.975]).clip(0, max(100, *scores))
    return float(low), float(high)


def p_value(baseline: Sequence[Counts], system: Sequence[Counts]) -> float:
    """Two-sided, for the mean gain.

    If the two are equally good, it does not matter which of them wrote a sentence. So chance gains
    come from swapping them at random (approximate randomisation; Riezler and Maxwell 2005).
    """
    pairs, rng = list(zip(baseline, system, strict=True)), np.random.default_rng(1)
    gains = [b.score() - a.score() for a, b in pairs]
    chance = _error_of_the_mean(gains, rng)
    for a, b in pairs:
        total_a, total_b, differences = a.rows.sum(axis=0), b.rows.sum(axis=0), b.rows - a.rows
        swaps = np.random.default_rng(2)  # every seed swaps the same sentences
        for trial in range(TRIALS):
            moved = swaps.random(len(differences)).round() @ differences
            chance[trial] += (b.score(total_b - moved) - a.score(total_a + moved)) / len(pairs)
    return float(1 + (abs(chance) >= abs(np.mean(gains)) - 1e-9).sum()) / (1 + TRIALS)


def _error_of_the_mean(by_seed: list[float], rng: np.random.Generator) -> Array:
    """For each trial, how far other seeds might move the mean: a draw from Student's t."""
    if (seeds := len(by_seed)) == 1:
        return np.zeros(TRIALS)
    return rng.standard_t(seeds - 1, TRIALS) * np.std(by_seed, ddof=1) / seeds**0.5
