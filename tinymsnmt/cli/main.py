"""Runs a command, and turns what goes wrong into a message and an exit status."""

import io
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any

import tinymsnmt
from tinymsnmt.cli.parser import build_parser
from tinymsnmt.messages import InputError, note

# Each command imports what it needs when it runs, so that all of them start quickly.
_MODULES = dict.fromkeys(["train", "demo", "gradcheck"], "main")
_MODULES |= dict.fromkeys(["translate", "rescore"], "decode")
_MODULES |= dict.fromkeys(["get", "align", "concat"], "corpus")


def main(arguments: Sequence[str] | None = None) -> int:
    flags = vars(build_parser().parse_args(arguments))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    name = flags.pop("command")
    try:
        status = getattr(import_module(f"tinymsnmt.cli.{_MODULES[name]}"), name)(**flags)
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


def train(**flags: Any) -> None:
    tinymsnmt.train(**flags)


def demo(out: str | None = None, threads: int | None = None, device: str = "auto") -> None:
    from tempfile import TemporaryDirectory

    from tinymsnmt.analysis.demo import demo
    from tinymsnmt.backend.device import array_library

    device = "cpu" if array_library(device).__name__ == "numpy" else "cuda"  # probe only once
    with nullcontext(out) if out else TemporaryDirectory() as folder:
        print(demo(Path(folder), threads, device))


def gradcheck(device: str = "auto") -> int:
    from tinymsnmt.analysis.gradients import cases
    from tinymsnmt.backend.device import array_library

    checks, failures = cases(array_library(device)), 0
    print(f"{'float64':24}{'arrays':>6}{'worst error':>13}  result  worst array")
    for name, arguments in checks.items():
        report = tinymsnmt.check_gradients(*arguments)
        worst, error = max(report.errors.items(), key=lambda item: (item[1] != item[1], item[1]))
        result = "ok" if report.ok else "WRONG"
        print(f"{name:24}{len(report.errors):6}{error:13.1e}  {result:6}  {worst}", flush=True)
        failures += not report.ok
    return 1 if failures else 0
