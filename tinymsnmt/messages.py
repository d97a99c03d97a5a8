"""Private, except for InputError. How the package speaks to its user."""

import math
import sys
from numbers import Integral, Real


class InputError(ValueError):
    """A mistake in the data, settings or files. The message names the cause and the remedy."""


def note(text: str) -> None:
    """Writes a line to standard error, above any progress bar."""
    tqdm = sys.modules.get("tqdm")  # not imported here: `translate` starts faster without it
    (tqdm.tqdm.write if tqdm else print)(text, file=sys.stderr)


def one_line(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:200]


def check_number(
    name: str, value: object, least: float, below: float = math.inf, whole: bool = False
) -> None:
    """Raises InputError unless least <= value < below."""
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (is_number and least <= value < below):  # type: ignore[operator]
        kind = "a whole number" if whole else "a number"
        bound = f" and below {below:g}" if below < math.inf else ""
        raise InputError(f"{name} must be {kind}, at least {least:g}{bound}, not {value!r}")
