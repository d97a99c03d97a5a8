"""Private, except for InputError. How the package speaks to its user."""

import math
import os
import sys
from collections.abc import Callable
from numbers import Integral, Real


class InputError(ValueError):
    """A mistake in the data, settings or files. The message names the cause and the remedy."""


def note(text: str) -> None:
    """Writes a line to standard error, above any progress bar."""
    tqdm = sys.modules.get("tqdm")  # not imported here: `translate` starts faster without it
    try:
        (tqdm.tqdm.write if tqdm else print)(text, file=sys.stderr)
    except OSError:  # nobody is listening any more, which is no reason to stop
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def exit_status(work: Callable[[], int | None]) -> int:
    """Runs a command, and turns what goes wrong into a message."""
    try:
        status = work()
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130
    except InputError as error:
        note(f"tinymsnmt: error: {error}")
        return 2
    except ChildProcessError as error:
        note(f"tinymsnmt: error: {error}")
        return 1
    except OSError as error:
        note(f"tinymsnmt: error: {error}. Check the path, its permissions and the free disk space")
        return 2
    except MemoryError as error:  # CuPy's OutOfMemoryError is one
        note(f"tinymsnmt: error: out of memory ({error}). Use a smaller --batch-size")
        return 2
    return status or 0


def one_line(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:200]


def check_number(
    name: str, value: object, least: float, below: float = math.inf, whole: bool = False
) -> None:
    """Raises InputError unless least <= value < below."""
    if whole and isinstance(value, Integral) and int(value) >= 2**32:
        below = min(below, 2**32)
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (is_number and least <= value < below):  # type: ignore[operator]
        kind = "a whole number" if whole else "a number"
        bound = f" and below {below:.10g}" if below < math.inf else ""
        raise InputError(f"{name} must be {kind}, at least {least:g}{bound}, not {value!r}")
