"""Runs a command, and turns what goes wrong into a message and an exit status."""

import errno
import io
import os
import signal
import stat
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any

import tinymsnmt
from tinymsnmt.cli.parser import parse
from tinymsnmt.messages import explain, note
from tinymsnmt.signals import handled_signals

# Each command imports what it needs when it runs, so that all of them start quickly.
_MODULES = dict.fromkeys(["train", "compare", "demo"], "main")
_MODULES |= dict.fromkeys(["translate", "rescore"], "decode")
_MODULES |= dict.fromkeys(["get", "align", "concat", "similarity"], "corpus")
_MODULES |= dict.fromkeys(["attention", "dictionary"], "attention")
_MODULES |= {"score": "score", "gradcheck": "gradcheck"}


class _Signalled(BaseException):
    """Unwinds the stack, so that no half-written file stays."""


class _Closed(io.StringIO):
    def write(self, text: str) -> int:
        raise OSError(errno.EBADF, "standard output is closed")


def main(arguments: Sequence[str] | None = None) -> int:
    flags = parse(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    name = flags.pop("command")

    def stop(number: int) -> None:
        raise _Signalled(number)

    try:
        with handled_signals(stop), redirect_stdout(sys.stdout or _Closed()):
            status = getattr(import_module(f"tinymsnmt.cli.{_MODULES[name]}"), name)(**flags)
            sys.stdout.flush()
        return status or 0
    except KeyboardInterrupt:
        return 130
    except _Signalled as signalled:
        signal.raise_signal(signalled.args[0])  # now with its usual effect
        return 128 + signalled.args[0]
    except Exception as error:
        if _is_broken_pipe(error):  # the reader, such as `head`, has seen enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        if not (message := explain(error)):
            raise
        note(f"tinymsnmt: error: {message}")
        return 1 if isinstance(error, ChildProcessError) else 2


def _is_broken_pipe(error: Exception) -> bool:
    """Windows calls a write to a closed pipe an invalid argument."""
    if sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return not (error.filename or error.winerror) and stat.S_ISFIFO(os.fstat(1).st_mode)
    return isinstance(error, BrokenPipeError)


def train(**flags: Any) -> None:
    tinymsnmt.train(**flags)


def compare(**flags: Any) -> None:
    from tinymsnmt.study.report import markdown

    if study := tinymsnmt.compare(**flags):  # of MPI's ranks, only the first has it
        print(markdown(study.results), end="")


def demo(**flags: Any) -> None:
    from tinymsnmt.study.demo import demo

    print(demo(**flags))
