"""The arguments of `train`, from the call and from a TOML file, and the settings they lead to."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tinymsnmt.messages import InputError, check_number, closest
from tinymsnmt.networks import STOCK
from tinymsnmt.settings import FIELDS, Settings, checked_values, flag, label, make_settings, overlay
from tinymsnmt.text.corpus import PathLike

_PATH: Any = str | os.PathLike
# The options that are not Settings, and their types where nothing else checks them.
_OTHERS: dict[str, Any] = dict.fromkeys(["train", "dev", "columns", "threads", "device"], object)
_OTHERS |= {"out": _PATH, "target_subwords": _PATH, "init": _PATH | list | tuple}
_OTHERS |= {"encoding": str, "resume": bool, "overwrite": bool, "network": object}
_MAY_CHANGE = {"epochs", "steps", "patience", "validate_every", "save_every", "log_every", "beam"}


def gather_options(
    given: Mapping[str, Any], config: PathLike | None, more: Sequence[str] = ()
) -> dict[str, Any]:
    """What is given wins over the file. `make_settings` checks the values of Settings."""
    known, from_file = [*FIELDS, *_OTHERS, *more], _read_toml(config) if config else {}
    for where, keys in (("the call", given), (config, from_file)):
        for key in keys:
            if key not in known:
                close = closest(key, known)
                advice = f"Did you mean {close}?" if close else f"There are: {', '.join(known)}"
                raise InputError(f"{where}: unknown setting {key}. {advice}")
    options = overlay(from_file, given)
    for name in ("train", "source", "target", "out"):
        if name not in options:
            raise InputError(
                f"{flag(name)} is missing. Give it, or put {name} in the --config file"
            )
    for name, kind in _OTHERS.items():
        if name in options and not isinstance(options[name], kind):
            raise InputError(f"{flag(name)} cannot be {options[name]!r}. See docs/commands.md")
    if "threads" in options:
        check_number("--threads", options["threads"], 1, whole=True)
    if options.get("resume") and options.get("overwrite"):
        raise InputError("give either --resume or --overwrite, not both")
    options["out"] = Path(options["out"]).expanduser()
    return options


def _read_toml(path: PathLike) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).expanduser().read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read --config {path}: {error}. Give a TOML file") from None


def with_arch_of(kind: type | None, options: Mapping[str, Any]) -> dict[str, Any]:
    """A subclass of a stock model takes that model's sizes."""
    for arch, stock in STOCK.items():
        if kind and issubclass(kind, stock):
            if options.get("arch", arch) != arch:
                raise InputError(f"{kind.__name__} needs --arch {arch}. Leave --arch out")
            return {**options, "arch": arch}
    return dict(options)


def resumed_settings(options: Mapping[str, Any], saved: Settings, folder: Path) -> Settings:
    """What is not given again stays as it was, and little may change."""
    before = asdict(saved)
    differences = [
        f"{label(name)} was {before[name]} and is now {value}"
        for name, value in checked_values(options, saved=before).items()
        if name not in _MAY_CHANGE and value != before[name]
    ]
    if differences:
        raise InputError(
            f"cannot resume {folder}: {'; '.join(differences)}. Change it back, or change --out"
        )
    return make_settings(options, before)
