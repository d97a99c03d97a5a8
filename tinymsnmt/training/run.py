"""`train`: checks the settings and the data, then hands over to the loop."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from tinymsnmt.backend.cpu import usable_cores
from tinymsnmt.backend.device import array_library
from tinymsnmt.messages import note
from tinymsnmt.storage.folder import load_vocabularies, save_vocabularies
from tinymsnmt.storage.system import System, Vocabularies
from tinymsnmt.text.corpus import CorpusLike, PathLike
from tinymsnmt.training.batching import Batches
from tinymsnmt.training.cluster import Cluster, Rank
from tinymsnmt.training.data import Text, borrow_subwords, learn_vocabularies, read_texts
from tinymsnmt.training.examples import Examples
from tinymsnmt.training.loop import Trainer
from tinymsnmt.training.mpi import World, launched_ranks
from tinymsnmt.training.options import gather_options
from tinymsnmt.training.resume import check_same_data, resumed_settings
from tinymsnmt.training.run_folder import claim, has_run_to_resume
from tinymsnmt.training.settings import Settings, make_settings
from tinymsnmt.training.signals import collected_signals, deliver
from tinymsnmt.training.team import Team, plan
from tinymsnmt.training.validation import DevSet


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
    given = {"train": train, "dev": dev, "out": out, **options}
    world = World() if launched_ranks() > 1 else None
    if world and world.rank:
        world.follow(Rank(world))
        return Path(gather_options(given, config)["out"]).expanduser()
    with world.leading() if world else nullcontext():
        options = gather_options(given, config)
        settings, xp = make_settings(options), array_library(options.get("device", "auto"))
        folder = Path(options["out"]).expanduser()
        with claim(folder):
            signals = _train(folder, options, settings, xp, world)
    deliver(signals)
    return folder


def _train(
    folder: Path, options: Mapping[str, Any], settings: Settings, xp: Any, world: World | None
) -> list[int]:
    """Returns the signals that stopped it, if any."""
    saved = None
    if has_run_to_resume(folder, options.get("resume", False)):
        saved = load_vocabularies(folder)
        settings = resumed_settings(options, saved.config, folder)
    vocabularies, examples, dev_text = _prepare_data(options, settings, saved, folder)
    batches = _batches(examples, settings)
    threads = options.get("threads", world.cores if world else usable_cores()) if xp is np else 1
    step_rows = (settings.batch_size or 0) * settings.accumulate or len(examples) // len(batches)
    rows_at_once = step_rows // (world.size if world else 1) // settings.accumulate
    workers, blas_threads = plan(threads, rows_at_once)
    arguments = vocabularies.blueprint(), settings, xp, workers, blas_threads

    with Cluster(world, *arguments) if world else Team(*arguments) as team:
        dev_set = DevSet(dev_text, System(vocabularies, team.network), threads)
        trainer = Trainer(folder, settings, examples, batches, dev_set, team)
        if saved:
            trainer.restore()
            if trainer.is_finished():
                note(f"{folder} is finished. Raise --epochs, --steps or --patience to go on")
                return []
        note(_describe(vocabularies, trainer, xp))
        with collected_signals() as signals:
            save_vocabularies(folder, vocabularies)
            trainer.run(signals)
    return signals


def _batches(examples: Examples, settings: Settings) -> Batches:
    """A step takes `accumulate` batches as one, and the workers go through it in parts."""
    size = settings.batch_size * settings.accumulate if settings.batch_size else None
    tokens = settings.batch_tokens * settings.accumulate if settings.batch_tokens else None
    return Batches(examples.lengths, size, tokens, settings.seed)


def _prepare_data(
    options: Mapping[str, Any], settings: Settings, saved: Vocabularies | None, folder: Path
) -> tuple[Vocabularies, Examples, Text]:
    borrowed = options.get("target_subwords")
    target = borrow_subwords(Path(borrowed).expanduser(), settings.target) if borrowed else None
    train_text, dev_text = read_texts(
        options, settings.source, settings.target, settings.method == "pooled"
    )
    if target:
        train_text.warn_of_unknown_characters(target)
    data = {"train": train_text.fingerprints(), "dev": dev_text.fingerprints()}
    if saved:
        check_same_data(saved, data, target, folder)
        vocabularies = replace(saved, config={**saved.config, **asdict(settings)})
    else:
        extra = {"target_subwords": borrowed and str(borrowed), "data_sha256": data}
        vocabularies = learn_vocabularies(train_text, settings, extra, target)
    examples = Examples(train_text, vocabularies)
    note(examples.summary())
    return vocabularies, examples, dev_text


def _describe(vocabularies: Vocabularies, trainer: Trainer, xp: Any) -> str:
    groups = [*vocabularies.encoder_languages, [trainer.settings.target]]
    pairs = zip(groups, [*vocabularies.sources, vocabularies.target], strict=True)
    team, progress = trainer.team, trainer.progress
    lines = [
        "vocabularies: " + ", ".join(f"{'+'.join(group)} {len(v):,}" for group, v in pairs),
        f"{len(team.values):,} parameters; {len(trainer.dev):,} dev rows; {trainer.steps:,} steps "
        + (
            f"on {team.size} CPU worker{'s' * (team.size > 1)}"
            if xp is np
            else f"on {team.size} GPU{'s' * (team.size > 1)}"
        ),
    ]
    if progress.step:
        lines.append(f"resuming from step {progress.step}")
    if progress.workers != team.size:
        lines.append(f"it began with {progress.workers} workers, so it will not be bit-exact")
    return "\n".join(lines)
