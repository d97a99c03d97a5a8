"""Noticing that two files have slipped against each other.

Long sentences have long translations. Where the lengths agree much better with those a few lines
away than with their own, a line has probably been lost or split.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

_WINDOW, _SMALLEST_WINDOW, _FARTHEST = 100, 30, 5  # rows


def first_suspect_row(lengths: ArrayLike, other_lengths: ArrayLike) -> int | None:
    """Roughly where the misalignment starts, counted from 1, or None if there is no sign of one."""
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
        slipped[:-1] |= (unrelated & lasting)[:-1]
        if np.quantile(own, 0.75) > 0.6:  # or for two windows, where others agree well
            unrelated &= np.minimum(a[rows].std(axis=1), b[rows].std(axis=1)) > 0.2
            slipped[:-1] |= unrelated[:-1] & unrelated[1:]
    return int(starts[slipped.argmax()]) - _FARTHEST + 1 if slipped.any() else None


def _correlation(x: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[np.float64]:
    """Pearson's r of each row."""
    x, y = x - x.mean(axis=1, keepdims=True), y - y.mean(axis=1, keepdims=True)
    return (x * y).sum(axis=1) / np.sqrt((x * x).sum(axis=1) * (y * y).sum(axis=1) + 1e-9)
