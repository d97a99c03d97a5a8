"""The flags, keywords and TOML file of `train`, checked once and turned into a Job."""

import json
import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tinymsnmt.backend.cpu import usable_cores
from tinymsnmt.backend.device import array_library
from tinymsnmt.messages import InputError, check_number, closest
from tinymsnmt.networks import STOCK, user_classes
from tinymsnmt.settings import FIELDS, SHAPE, Settings, checked_values, flag, make_settings, overlay
from tinymsnmt.system import CHECKPOINT, locate, read_config
from tinymsnmt.text.corpus import CorpusLike, PathLike
from tinymsnmt.training.claim import place_of_run
from tinymsnmt.user_code import fingerprint

Options = Mapping[str, Any]  # by the flags' names. Only this file and a study's plan read them

_PATH: Any = str | os.PathLike
# The options that are not Settings, and their types where nothing else checks them.
_OTHERS: dict[str, Any] = dict.fromkeys(["train", "dev", "columns", "threads", "device"], object)
_OTHERS |= {"out": _PATH, "target_subwords": _PATH, "init": _PATH | list | tuple}
_OTHERS |= {"encoding": str, "resume": bool, "overwrite": bool, "network": object}


class Corpora(NamedTuple):
    train: CorpusLike = ()
    dev: CorpusLike | None = None
    encoding: str | None = None
    columns: Sequence[str] | None = None


@dataclass(frozen=True)
class Job:
    """One training."""

    settings: Settings
    corpora: Corpora
    out: Path
    device: str  # cpu or cuda
    threads: int
    network: type | None  # a user's class
    fingerprint: str | None  # of that class, from before it has run and changed any variable
    parents: tuple[Path, ...]  # of --init
    target_subwords: Path | None
    resume: bool
    overwrite: bool
    given: frozenset[str]  # the names of the options that were not left to a default
    request: str  # those options in words, by which --resume knows a stopped --overwrite


def gather_options(given: Options, config: PathLike | None, more: Sequence[str] = ()) -> Options:
    """What is given wins over the file. `more` are the names that a study adds."""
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
    return options | {"out": _path(options["out"])}


def make_job(options: Options, cores: int | None = None) -> Job:
    """A setting that is not given comes from the run to resume, or the parents, or the preset."""
    if len(classes := user_classes(options.get("network"))) > 1:
        raise InputError("train takes one --network. To try several, use compare")
    network = classes[0] if classes else None
    options = with_arch_of(network, options)
    out, init = options["out"], options.get("init", ())
    parents = tuple(map(_path, init if isinstance(init, list | tuple) else [init]))
    if "init" in options and (not parents or out.resolve() in map(Path.resolve, parents)):
        raise InputError("--init needs a model other than --out: a parent is never changed")
    for parent in parents:
        read_config(parent)  # or an error, also where a resumed run needs no parent
    lender = _path(options["target_subwords"]) if "target_subwords" in options else None
    names = [*FIELDS, "init", "target_subwords"]
    asked = {name: str(options[name]) for name in names if options.get(name) is not None}
    files = [str(x) for x in (options["train"], options.get("dev")) if isinstance(x, _PATH)]
    request = json.dumps([asked, files, network and network.__name__])

    folder = place_of_run(out, request)
    if options.get("resume") and locate(folder, CHECKPOINT).exists():
        saved, record = read_config(folder)
        before = asdict(saved)  # identity.py refuses the changes that would make it another run
        settings = Settings(**before | overlay(before, checked_values(options, saved=before)))
        lender = lender or (folder if record["target_subwords"] else None)
    else:
        settings = make_settings(options, _inherited(parents, options) if parents else {})

    network = None if network in STOCK.values() else network
    on_cpu = array_library(options.get("device", "auto")) is np
    return Job(
        settings=settings,
        corpora=Corpora(*map(options.get, Corpora._fields)),  # type: ignore[arg-type]
        out=out,
        device="cpu" if on_cpu else "cuda",
        threads=int(options.get("threads") or cores or usable_cores()) if on_cpu else 1,
        network=network,
        fingerprint=fingerprint(network) if network else None,
        parents=parents,
        target_subwords=lender,
        resume=bool(options.get("resume")),
        overwrite=bool(options.get("overwrite")),
        given=frozenset(asked),
        request=request,
    )


def with_arch_of(network: type | None, options: Options) -> dict[str, Any]:
    """A subclass of a stock model takes that model's sizes."""
    for arch, stock in STOCK.items():
        if network and issubclass(network, stock):
            if options.get("arch", arch) != arch:
                raise InputError(f"{network.__name__} needs --arch {arch}. Leave --arch out")
            return {**options, "arch": arch}
    return dict(options)


def _inherited(parents: Sequence[Path], options: Options) -> dict[str, Any]:
    """The first parent's shape, and how it reads its sources. How to train is the preset's."""
    first, _ = read_config(parents[0])
    if options.get("arch", first.arch) != first.arch:
        return {}  # parents.py says that it does not fit
    names = ["arch", "preset", "vocab_size", "jumps", "copy_tags", *SHAPE]
    inherited = {name: getattr(first, name) for name in names}
    if len(parents) > 1 or options.get("combiner") == "hierarchical":
        inherited["method"] = "multi-encoder"
    elif len(first.source) > 1 and options.get("method") in (None, first.method):
        inherited |= {"method": first.method, "combiner": first.combiner}
    child = make_settings(options, inherited)
    if child.sources_at_once > 1 and first.sources_at_once > 1:
        inherited["source_dropout"] = max(first.source_dropout, child.source_dropout)
    return inherited


def _path(given: object) -> Path:
    return Path(str(given)).expanduser()


def _read_toml(path: PathLike) -> dict[str, Any]:
    try:
        return tomllib.loads(_path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read --config {path}: {error}. Give a TOML file") from None
