"""Noticing that two files have slipped against each other.

Long sentences have long translations. Where the lengths agree much better with those a few lines
away than with their own, a line has probably been lost or split.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tinymsnmt.messages import note

_WINDOW, _SMALLEST_WINDOW, _FARTHEST = 100, 30, 5  # rows


def warn_of_shifts(where: str, languages: Sequence[str], lengths: Sequence[ArrayLike]) -> None:
    """Checks each language against the last. `lengths` is [language][row], with 0 for no text."""
    *others, last = map(np.asarray, lengths)
    for language, own in zip(languages, others, strict=False):
        rows = np.flatnonzero((own > 0) & (last > 0))
        if suspects := suspect_rows(own[rows], last[rows]):
            first, final = rows[list(suspects)] + 1
            note(
                f"warning: in {where}, {language} and {languages[-1]} may be shifted against each "
                f"other: from about row {first:,} to about row {final:,}, their lengths disagree"
            )


def suspect_rows(lengths: ArrayLike, other_lengths: ArrayLike) -> tuple[int, int] | None:
    """Roughly the first and last misaligned row, counted from 0, or None if there is no sign."""
    a, b = np.log1p(lengths, dtype=float), np.log1p(other_lengths, dtype=float)
    inner = len(a) - 2 * _FARTHEST
    if inner < _SMALLEST_WINDOW:
        return None
    window = min(_WINDOW, inner)
    starts = np.minimum(np.arange(0, inner, window), inner - window) + _FARTHEST
    rows = starts[:, None] + np.arange(window)
    shifts = range(-_FARTHEST, _FARTHEST + 1)
    agreement = np.array([_correlation(a[rows], b[rows + shift]) for shift in shifts])
    own, best = agreement[_FARTHEST], agreement.max(axis=0)
    slipped = (best > 0.6) & (best > own + 0.3)
    if len(a) >= 2 * _WINDOW and a.std() > 0.1 and b.std() > 0.1:
        unrelated = own < 0.25  # a shift too far to find, if it lasts to the end
        lasting = np.cumsum(unrelated[::-1])[::-1] / np.arange(len(own), 0, -1) > 0.9
        pairs = (unrelated & lasting)[:-1]  # of a window and the next
        if np.quantile(own, 0.75) > 0.6:  # or for two windows, where others agree well
            unrelated &= np.minimum(a[rows].std(axis=1), b[rows].std(axis=1)) > 0.2
            pairs |= unrelated[:-1] & unrelated[1:]
        slipped[:-1] |= pairs
        slipped[1:] |= pairs
    if not slipped.any():
        return None
    return int(starts[slipped][0]) - _FARTHEST, int(starts[slipped][-1]) + window + _FARTHEST - 1


def _correlation(x: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[np.float64]:
    """Pearson's r of each row."""
    x, y = x - x.mean(axis=1, keepdims=True), y - y.mean(axis=1, keepdims=True)
    return (x * y).sum(axis=1) / np.sqrt((x * x).sum(axis=1) * (y * y).sum(axis=1) + 1e-9)
