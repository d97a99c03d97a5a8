"""Private, except for InputError. How the package speaks to its user."""

import difflib
import math
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from numbers import Integral, Real

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_listeners: list[Callable[[str], object]] = []


class InputError(ValueError):
    """A mistake in the data, settings or files. The message names the cause and the remedy."""

    def __str__(self) -> str:
        return printable(super().__str__())


def printable(text: str) -> str:
    """Spells out the characters that a terminal would obey, and a file name's stray bytes."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def note(text: str) -> None:
    """Writes a line to standard error, above any progress bar."""
    tqdm = sys.modules.get("tqdm")  # not imported here: `translate` starts faster without it
    try:
        if _listeners:
            _listeners[-1](text)
        elif sys.stderr:
            write = partial(tqdm.tqdm.write, nolock=True) if tqdm else print  # see progress.py
            write(printable(text), file=sys.stderr)
    except OSError:  # nobody is listening any more, which is no reason to stop
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


@contextmanager
def notes_to(listener: Callable[[str], object]) -> Iterator[None]:
    """Sends the notes there, in place of standard error."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.pop()


def explain(error: BaseException) -> str | None:
    """What to tell the user, or None if this is a fault in the program."""
    if isinstance(error, InputError | ChildProcessError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error}. Check the path, its permissions and the free disk space"
    if isinstance(error, MemoryError):  # CuPy's OutOfMemoryError is one
        return f"out of memory ({error}). Use a smaller --batch-size, or a smaller model"
    return None


def closest(word: str, known: list[str]) -> str | None:
    """What a misspelt setting may have meant."""
    word = {"lr": "learning_rate"}.get(word, word)
    return next(iter(difflib.get_close_matches(word, known, 1)), None)


def quoted(word: str) -> str:
    """For a command that the user may paste into a shell."""
    if sys.platform != "win32":
        return shlex.quote(word)
    return word if re.fullmatch(r"[\w.:\\/+-]+", word) else f'"{word}"'


def one_line(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:200]


def check_number(
    name: str,
    value: object,
    least: float,
    below: float = math.inf,
    whole: bool = False,
    most: float = math.inf,
) -> None:
    """Raises InputError unless least <= value < below, and value <= most."""
    if whole and isinstance(value, Integral) and int(value) >= 2**32:
        below = min(below, 2**32)
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (is_number and least <= value < below and value <= most):  # type: ignore[operator]
        kind = "a whole number" if whole else "a number"
        bound = f" and at most {most:,g}" if most < below else f" and below {below:.10g}"
        bound *= min(most, below) < math.inf
        raise InputError(f"{name} must be {kind}, at least {least:g}{bound}, not {value!r}")
