"""Source dropout: hiding whole sources in training, so that one model translates from any subset.

A hidden source is an empty sentence, just as a missing one is when translating.
"""

from collections.abc import Sequence

import numpy as np


def hide_sources(
    row: Sequence[list[int]], rate: float, rng: np.random.Generator
) -> list[list[int]]:
    """Empties each source with probability `rate`. If that would leave none, one of them stays."""
    draws = [rng.random() if source else -1.0 for source in row]
    bar = min(rate, max(draws))  # the highest draw always passes
    return [source if draw >= bar else [] for source, draw in zip(row, draws, strict=True)]
