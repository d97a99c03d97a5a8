"""Runs a command."""

import io
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any

import tinymsnmt
from tinymsnmt.cli.parser import build_parser
from tinymsnmt.messages import exit_status

# Each command imports what it needs when it runs, so that all of them start quickly.
_MODULES = dict.fromkeys(["train", "compare", "demo", "gradcheck"], "main")
_MODULES |= dict.fromkeys(["translate", "rescore"], "decode")
_MODULES |= dict.fromkeys(["get", "align", "concat", "similarity"], "corpus")
_MODULES |= dict.fromkeys(["attention", "dictionary"], "attention") | {"score": "score"}


def main(arguments: Sequence[str] | None = None) -> int:
    flags = vars(build_parser().parse_args(arguments))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    name = flags.pop("command")
    return exit_status(lambda: _command(name)(**flags))


def _command(name: str) -> Any:
    return getattr(import_module(f"tinymsnmt.cli.{_MODULES[name]}"), name)


def train(**flags: Any) -> None:
    tinymsnmt.train(**flags)


def compare(**flags: Any) -> None:
    from tinymsnmt.study.compare import compare
    from tinymsnmt.study.report import markdown

    if results := compare(**flags):  # of MPI's ranks, only the first has them
        print(markdown(results), end="")


def demo(out: str | None = None, threads: int | None = None, device: str = "auto") -> None:
    from tempfile import TemporaryDirectory

    from tinymsnmt.study.demo import demo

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
