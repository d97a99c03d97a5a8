"""The arguments of `train`, from the call and from a TOML file."""

import difflib
import os
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tinymsnmt.messages import InputError, check_number
from tinymsnmt.text.corpus import PathLike
from tinymsnmt.training.settings import NAMES, flag, overlay

_OPTIONS = [*NAMES, "train", "dev", "out", "encoding", "columns", "target_subwords"]
_OPTIONS += ["threads", "device", "resume"]


def gather_options(
    given: Mapping[str, Any], config: PathLike | None, more: Sequence[str] = ()
) -> dict[str, Any]:
    """What is given wins over the file. `make_settings` checks the values of Settings."""
    known = [*_OPTIONS, *more]
    _check_keys(given, known, "train")
    from_file = _read_toml(Path(config).expanduser()) if config else {}
    _check_keys(from_file, known, str(config))
    options = overlay(from_file, given)
    _check_options(options)
    return options


def _check_options(options: Mapping[str, Any]) -> None:
    """Those that are not Settings."""
    for name in ("train", "dev", "source", "target", "out"):
        if name not in options:
            raise InputError(
                f"{flag(name)} is missing. Give it, or put {name} in the --config file"
            )
    kinds: dict[str, Any] = {
        "out": str | os.PathLike,
        "target_subwords": str | os.PathLike,
        "encoding": str,
    }
    for name, kind in (kinds | {"resume": bool}).items():
        if name in options and not isinstance(options[name], kind):
            raise InputError(f"{flag(name)} cannot be {options[name]!r}. See docs/commands.md")
    if "threads" in options:
        check_number("--threads", options["threads"], 1, whole=True)


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read --config {path}: {error}. Give a TOML file") from None


def _check_keys(options: Mapping[str, Any], known: list[str], where: str) -> None:
    for key in options:
        if key not in known:
            close = difflib.get_close_matches(key, known, 1)
            advice = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(known)}"
            raise InputError(f"{where}: unknown setting {key}. {advice}")
