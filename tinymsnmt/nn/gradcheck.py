"""Checks a hand-written backward pass against finite differences.

The Jacobian, which is the slope of every output with respect to every input, is found twice: by
the backward pass, an output at a time, and by small steps, an input at a time.
`gradcheck_subject` calls the user's code, `gradcheck_slopes` measures, `gradcheck_verdict` judges.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tinymsnmt.nn.gradcheck_slopes import Outputs, Slopes
from tinymsnmt.nn.gradcheck_subject import Subject
from tinymsnmt.nn.gradcheck_verdict import NOT_FINITE, ROUNDING, Comparison, Finding

_RANDOM = "the function draws other random numbers at each call: pass a generator as an argument"
_INTEGERS = "integers cannot take a small step: pass floats, or return None as the gradient"
_NOT_LINEAR = "backward is not linear in dy: each term must have dy as a factor, once"


@dataclass(frozen=True, repr=False)
class GradientReport:
    """By name, the relative error of each input and parameter, and why any array has none."""

    errors: dict[str, float]
    tolerance: float
    _findings: dict[str, Finding] = field(default_factory=dict, compare=False)
    unchecked: dict[str, str] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        return all(error <= self.tolerance for error in self.errors.values())  # NaN fails

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        lines = {
            name: f"{error:.1e}  {f'({remark})  ' if remark else ''}{verdict}"
            for name, (error, verdict, remark) in self._findings.items()
        }
        lines |= {name: f"not checked: {reason}" for name, reason in self.unchecked.items()}
        return "\n".join(f"{name:{max(map(len, lines))}}  {line}" for name, line in lines.items())

    def __repr__(self) -> str:
        """pytest shows only a few lines of this, so a failure leaves out those that are ok."""
        return "\n".join(x for x in str(self).split("\n") if self.ok or not x.endswith("  ok"))


def check_gradients(
    function: Callable[..., Any],
    *args: Any,
    tolerance: float = 1e-6,
    backward: Callable[..., Any] | None = None,
) -> GradientReport:
    """Compares the gradients of `output, backward = function(*args)` with numerical ones.

    `function` is a function or a Layer. Every floating-point array in `args`, also inside lists
    and dicts, and every parameter of a Layer is checked element by element, so keep them small.
    The backward pass gets one argument for each output, and returns the inputs' gradients in
    order. None marks an input as a constant. If `function` returns `(output, cache)` instead, give
    `backward`, which is called as `backward(doutput, cache)`.

    All happens on float64 copies, and every call starts from the same state, so a random generator
    or a Dropout in the layer or among the arguments draws the same numbers every time.
    """
    with np.errstate(all="ignore"):  # long steps may overflow, and the report names any NaN
        subject = Subject(function, args, backward)
        findings = _check(subject, tolerance)
    findings |= dict.fromkeys(subject.integers, Finding(np.nan, "UNSURE", _INTEGERS))
    errors = {name: finding.error for name, finding in findings.items()}
    return GradientReport(errors, tolerance, findings, subject.unchecked)


def _check(subject: Subject, tolerance: float) -> dict[str, Finding]:
    def unsure(cause: str) -> dict[str, Finding]:
        return dict.fromkeys(subject.values, Finding(np.nan, "UNSURE", cause))

    outputs = Outputs(subject)
    if np.isnan(outputs.y).any() or np.isinf(outputs.y).all():
        return unsure(NOT_FINITE)
    if not all(np.array_equal(subject.forward({}), outputs.y) for _ in range(8)):
        return unsure(_RANDOM)

    # A backward pass for each of the K columns. Its dy is not 1, which would hide dy^2 or |dy|.
    K = len(outputs.noise)
    factors = outputs.rng.uniform(-2, -1.2, K)
    passes = [subject.gradients(outputs.dy(factors * (np.arange(K) == k))) for k in range(K)]
    jacobians = {  # (elements, K)
        name: np.stack([each[name].ravel() for each in passes], axis=1) / factors
        for name in subject.values
    }
    steepest = np.nanmax(abs(np.concatenate([np.zeros((1, K)), *jacobians.values()])), axis=0)
    # One more, for all columns at once, must give the sum of those.
    mix = outputs.rng.uniform(0.5, 1.5, K) * (-1) ** np.arange(K)
    mixed = subject.gradients(outputs.dy(mix))
    subject.warn_if_overwritten(outputs.dy(mix))

    findings = dict.fromkeys(subject.values, Finding(0.0))
    for name, claimed in ((name, x) for name, x in jacobians.items() if x.size):
        gap = abs(mixed[name].ravel() - claimed @ mix).max() / (abs(claimed) @ abs(mix)).max()
        # Terms that cancel leave a residue. Unlike a real but tiny gradient, it is not linear.
        residue, is_linear = 1e-13 * steepest, gap <= 10 * tolerance
        is_tiny = (abs(claimed) <= residue).all()
        if is_tiny and is_linear:
            residue *= 0
        slopes = Slopes(outputs, name, subject.values[name])
        findings[name] = Comparison(outputs, slopes, claimed, residue, tolerance).finding()
        is_judged = findings[name].verdict != "UNSURE" and np.isfinite(claimed).all()
        if is_judged and not (is_linear or is_tiny):
            findings[name] = Finding(float(gap), "WRONG", _NOT_LINEAR)
    if not steepest.any() and all(finding.verdict == "ok" for finding in findings.values()):
        return unsure(ROUNDING)  # nothing moved at all, so nothing was tested
    return findings
