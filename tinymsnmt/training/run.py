"""`train`: checks the settings and the data, then hands over to the loop."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from tinymsnmt.backend.cpu import usable_cores
from tinymsnmt.backend.device import array_library
from tinymsnmt.messages import InputError, check_number, note
from tinymsnmt.storage.folder import load_vocabularies, save_vocabularies
from tinymsnmt.storage.system import System, Vocabularies
from tinymsnmt.text.corpus import CorpusLike, PathLike, read_corpus
from tinymsnmt.text.subwords import Subwords
from tinymsnmt.training import settings as options_of
from tinymsnmt.training.batching import Batches
from tinymsnmt.training.data import Examples, Text, learn_vocabularies
from tinymsnmt.training.loop import Trainer
from tinymsnmt.training.run_folder import claim, has_run_to_resume
from tinymsnmt.training.settings import MAY_CHANGE, NAMES, Settings, flag, make_settings, overlay
from tinymsnmt.training.signals import deferred_signals
from tinymsnmt.training.team import Team, plan
from tinymsnmt.training.validation import DevSet

_OPTIONS = [*NAMES, "train", "dev", "out", "encoding", "columns", "target_subwords"]
_OPTIONS += ["threads", "device", "resume"]


def train(
    train: CorpusLike | None = None,
    dev: CorpusLike | None = None,
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    **options: Any,
) -> Path:
    """Trains a model into the folder `out`, and returns the folder.

    The keyword arguments are the flags of `tinymsnmt train`, with underscores, and the keys of
    its TOML file. `train`, `dev`, `source`, `target` and `out` are needed, here or in `config`.
    """
    options_of.check_keys(options, _OPTIONS, "train")
    from_file = options_of.read_toml(Path(config)) if config else {}
    options_of.check_keys(from_file, _OPTIONS, str(config))
    options = overlay(from_file, {"train": train, "dev": dev, "out": out, **options})
    _check_options(options)
    settings = make_settings(options)
    xp = array_library(options.get("device", "auto"))
    folder = Path(options["out"]).expanduser()

    with claim(folder):
        saved = None
        if has_run_to_resume(folder, options.get("resume", False)):
            saved = load_vocabularies(folder)
            settings = _resumed_settings(options, saved.config, folder)
        borrowed = options.get("target_subwords")
        target = load_vocabularies(Path(borrowed).expanduser()).target if borrowed else None
        train_text, dev_text = _read_texts(options, settings)
        data = {"train": train_text.fingerprints(), "dev": dev_text.fingerprints()}
        if saved:
            _check_same_data(saved, data, target, folder)
            vocabularies = replace(saved, config={**saved.config, **asdict(settings)})
        else:
            extra = {"target_subwords": borrowed and str(borrowed), "data_sha256": data}
            vocabularies = learn_vocabularies(train_text, settings, extra, target)
        examples = Examples(train_text, vocabularies)
        batches = Batches(
            examples.lengths, settings.batch_size, settings.batch_tokens, settings.seed
        )
        threads = options.get("threads", usable_cores()) if xp is np else 1
        workers = plan(threads, settings.batch_size or len(examples) // len(batches))

        with Team(vocabularies.blueprint(), settings, xp, *workers) as team:
            dev_set = DevSet(dev_text, System(vocabularies, team.network), threads)
            trainer = Trainer(folder, settings, examples, batches, dev_set, team)
            if saved:
                trainer.restore()
                if trainer.is_finished():
                    note(f"{folder} is finished. Raise --epochs, --steps or --patience to go on")
                    return folder
            note(examples.summary(train_text.languages))
            note(_describe(vocabularies, trainer, xp))
            del train_text  # frees its temporary file
            with deferred_signals() as signals:
                save_vocabularies(folder, vocabularies)
                trainer.run(signals)
    return folder


def _check_options(options: Mapping[str, Any]) -> None:
    """Those that are not Settings."""
    for name in ("train", "dev", "source", "target", "out"):
        if name not in options:
            raise InputError(
                f"{flag(name)} is missing. Give it, or put {name} in the --config file"
            )
    kinds: dict[str, Any] = {"out": str | Path, "target_subwords": str | Path, "encoding": str}
    for name, kind in (kinds | {"resume": bool}).items():
        if name in options and not isinstance(options[name], kind):
            raise InputError(f"{flag(name)} cannot be {options[name]!r}. See docs/commands.md")
    if "threads" in options:
        check_number("--threads", options["threads"], 1, whole=True)


def _read_texts(options: Mapping[str, Any], settings: Settings) -> tuple[Text, Text]:
    languages = [*settings.source, settings.target]
    train, dev = (
        read_corpus(options[name], languages, options.get("encoding"), options.get("columns"))
        for name in ("train", "dev")
    )
    dev_text = Text("--dev", dev.rows, languages)  # the small one first: its errors come sooner
    train_text = Text("--train", train.rows, languages)
    train_text.warn_of_shifts()
    dev_text.warn_of_shifts()
    return train_text, dev_text


def _resumed_settings(
    options: Mapping[str, Any], saved: Mapping[str, Any], folder: Path
) -> Settings:
    """What is not given again stays as it was."""
    settings = make_settings(overlay({name: saved.get(name) for name in NAMES}, options))
    differences = [
        f"{flag(name)} ({name}) was {saved.get(name)} and is now {value}"
        for name, value in asdict(settings).items()
        if name not in MAY_CHANGE and value != saved.get(name)
    ]
    if differences:
        raise InputError(
            f"cannot resume {folder}: {'; '.join(differences)}. Change it back, or change --out"
        )
    return settings


def _check_same_data(
    saved: Vocabularies, data: dict[str, dict[str, str]], target: Subwords | None, folder: Path
) -> None:
    differences = [
        f"the {language} text of --{name}"
        for name, digests in data.items()
        for language, digest in digests.items()
        if saved.config.get("data_sha256", {}).get(name, {}).get(language) != digest
    ]
    if target and target.pieces() != saved.target.pieces():
        differences.append("--target-subwords")
    if differences:
        raise InputError(
            f"cannot resume {folder} with other data. What differs: {', '.join(differences)}. "
            "Give the same data, or change --out"
        )


def _describe(vocabularies: Vocabularies, trainer: Trainer, xp: Any) -> str:
    groups = [*vocabularies.encoder_languages, [trainer.settings.target]]
    pairs = zip(groups, [*vocabularies.sources, vocabularies.target], strict=True)
    team, progress = trainer.team, trainer.progress
    lines = [
        "vocabularies: " + ", ".join(f"{'+'.join(group)} {len(v):,}" for group, v in pairs),
        f"{len(team.values):,} parameters; {len(trainer.dev):,} dev rows; {trainer.steps:,} steps "
        + (f"on {team.size} CPU worker{'s' * (team.size > 1)}" if xp is np else "on the GPU"),
    ]
    if progress.step:
        lines.append(f"resuming from step {progress.step}")
    if progress.workers != team.size:
        lines.append(f"it began with {progress.workers} workers, so it will not be bit-exact")
    return "\n".join(lines)
