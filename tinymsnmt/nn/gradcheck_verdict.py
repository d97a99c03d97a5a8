"""Judges the slopes that a backward pass claims for one array, against the measured ones.

- WRONG: a slope misses by more than the tolerance, and by more than the measurement's doubt.
- UNSURE: a doubt is above the tolerance, so that such a miss could hide in it.
- ok: neither.
"""

from typing import NamedTuple

import numpy as np

from tinymsnmt.backend.arrays import Array
from tinymsnmt.nn.gradcheck_slopes import Outputs, Slopes

NOT_FINITE = "the output is not finite at these inputs, or right beside them"
ROUNDING = (
    "rounding hides the answer, because the output is huge or hardly moves: "
    "use moderate values, and mask with -inf"
)
_KINK = "the function has a kink or a jump here, like a ReLU at 0: move the input away from it"
_FLOAT32 = "it looks like rounding: is something cast to float32?"


class Finding(NamedTuple):
    error: float
    verdict: str = "ok"
    remark: str = ""


class Comparison:
    """`claimed`, `measured` and `doubt` have a row for each element i of x, and K columns.

    A claim up to `residue` (K,) may be a zero that the backward pass has rounded.
    """

    def __init__(
        self, outputs: Outputs, slopes: Slopes, claimed: Array, residue: Array, tolerance: float
    ) -> None:
        self.outputs, self.slopes, self.tolerance = outputs, slopes, tolerance
        self.claimed = claimed
        quick = [slopes.quick(i) for i in range(len(claimed))]
        self.measured, self.doubt = map(np.array, zip(*quick, strict=True))
        # Each array of the output has its own scale: its steepest slope with respect to x.
        self.scale = np.array([abs(claimed[:, outputs.array == a]).max() for a in outputs.array])
        # With a smaller slope, doubling x would move the output by little more than its rounding.
        stairs = np.minimum(outputs.stairs / slopes.size, tolerance * self.scale)
        self.negligible = 16 * outputs.noise / slopes.size + stairs
        # A column is left out if it ignores x, and the backward pass says so too.
        is_zero = abs(claimed) <= np.minimum(residue, self.negligible)
        self.counts = ~(is_zero & (abs(self.measured) <= self.doubt)).all(axis=0)
        if not self.counts.all():
            self.counts |= ~slopes.are_ignored()

    def finding(self) -> Finding:
        """That of the worst element. The search ends at the first that is wrong."""
        if not np.isfinite(self.claimed).all():
            i, k = np.argwhere(~np.isfinite(self.claimed))[0]
            return Finding(np.nan, "WRONG", f"{self._place(i, k)}: {self.claimed[i, k]}")
        worst, suspicion = Finding(0.0), abs(self.claimed - self.measured) - self.doubt
        for i in np.argsort(-suspicion.max(axis=1)):
            self._measure_until_settled(i)
            if (finding := self._judge(i)).verdict == "WRONG":
                return finding
            worst = max(worst, finding, key=lambda each: (np.isnan(each.error), each.error))
        if self.outputs.is_coarse and not np.isnan(worst.error):
            return worst._replace(remark=_FLOAT32)
        return worst

    def _measure_until_settled(self, i: int) -> None:
        """Most elements agree at once. The others get other steps, until they agree or cannot."""
        is_sharp = self._are_wrong(i).any() or not np.isfinite(self.measured[i]).all()
        better = self.slopes.careful(i, bool(is_sharp))
        while (self._excess(i) > 0).any() or not self._errors(i).max() <= self.tolerance:
            if not (attempt := next(better, None)):
                return
            self.measured[i], self.doubt[i] = attempt

    def _judge(self, i: int) -> Finding:
        miss, errors = abs(self.claimed[i] - self.measured[i]), self._errors(i)
        is_wrong = self._are_wrong(i)
        k = int(np.where(is_wrong, miss, 0).argmax() if is_wrong.any() else errors.argmax())
        if not is_wrong[k] and errors[k] <= self.tolerance:
            return Finding(float(errors[k]))
        # At a kink, a central difference is half-way between the slopes of the two sides.
        if self.slopes.kink(i)[k] > max(miss[k], self.tolerance * self.scale[k]):
            return Finding(np.nan, "UNSURE", f"{self._place(i, k)}: {_KINK}")
        if not is_wrong[k]:
            cause = NOT_FINITE if np.isnan(miss[k]) else ROUNDING
            return Finding(float(errors[k]), "UNSURE", f"{self._place(i, k)}: {cause}")
        got, wanted = self.claimed[i, k] or 0, self.measured[i, k]
        wanted = wanted if abs(wanted) > self.doubt[i, k] else 0
        remark = f"{self._place(i, k)}: {got:.7g}, should be {wanted:.7g}"
        return Finding(float(miss[k] / abs(wanted or miss[k])), "WRONG", remark)

    def _excess(self, i: int) -> Array:
        """(K,) by how much each slope misses, beyond the tolerance at its very own size."""
        miss = abs(self.claimed[i] - self.measured[i])
        allowed = self.tolerance * abs(self.measured[i]) + self.negligible
        return np.where(self.counts, miss - allowed, 0)

    def _are_wrong(self, i: int) -> Array:
        return self._excess(i) > 3 * self.doubt[i]

    def _errors(self, i: int) -> Array:
        """(K,) each miss as a share of the scale, or its doubt if that is too large to tell."""
        miss, doubt = abs(self.claimed[i] - self.measured[i]), self.doubt[i]
        known = np.where(doubt <= self.tolerance * self.scale, miss, np.maximum(miss, doubt))
        return np.where(self.counts, known / self.scale, 0)

    def _place(self, i: int, k: int) -> str:
        at = [int(n) for n in np.unravel_index(i, self.slopes.x.shape)]
        return f"{f'at {at}, ' if at else ''}for {self.outputs.describe(k)}"
