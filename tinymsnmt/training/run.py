"""`train`: checks the settings and the data, then hands over to the loop."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tinymsnmt.backend.cpu import usable_cores
from tinymsnmt.backend.device import array_library
from tinymsnmt.messages import InputError, note
from tinymsnmt.networks import STOCK, find_class, user_classes
from tinymsnmt.settings import Settings, make_settings
from tinymsnmt.signals import collected_signals, deliver
from tinymsnmt.system import CONFIG, System
from tinymsnmt.text.corpus import CorpusLike, PathLike
from tinymsnmt.training.batching import Batches
from tinymsnmt.training.data import Data, learn_system, read_data
from tinymsnmt.training.examples import Examples
from tinymsnmt.training.loop import OnStep, Trainer, describe
from tinymsnmt.training.options import gather_options, resumed_settings, with_arch_of
from tinymsnmt.training.parallel.mpi import World, on_rank_0
from tinymsnmt.training.parallel.team import Team
from tinymsnmt.training.parents import Parents
from tinymsnmt.training.run_folder import STAGING, RunFolder, adopt_staged, claim, has_run_to_resume
from tinymsnmt.training.trial import try_network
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
    its TOML file. `train`, `source`, `target` and `out` are needed, here or in `config`.
    """
    given = {"train": train, "dev": dev, "out": out, **options}
    user_classes(options.get("network"))  # every MPI rank has to import it

    def work(world: World | None) -> tuple[Path, list[int]]:
        options = settle_hardware(gather_options(given, config), world)
        return options["out"], run_training(options, world=world)

    folder, signals = on_rank_0(work) or (gather_options(given, config)["out"], [])
    deliver(signals)
    return folder


def settle_hardware(options: Mapping[str, Any], world: World | None) -> dict[str, Any]:
    """Fills in `device` and `threads`."""
    if array_library(options.get("device", "auto")) is not np:
        return {**options, "device": "cuda", "threads": 1}
    threads = options.get("threads", world.cores if world else usable_cores())
    return {**options, "device": "cpu", "threads": int(threads)}


def run_training(
    options: Mapping[str, Any],
    on_step: OnStep | None = None,
    data: Data | None = None,
    world: World | None = None,
) -> list[int]:
    """Returns the signals that stopped it, if any. A study has read the `data` already."""
    folder, kind = options["out"], _one_class(options.get("network"))
    options, kind = with_arch_of(kind, options), None if kind in STOCK.values() else kind
    with claim(folder):
        settings, saved, parents = _starting_point(options, kind)
        if kind:
            try_network(settings, kind, array_library(options["device"]))
        data = data.only(settings) if data else read_data(options, settings)
        if saved:
            data.check_same_as(saved, folder)
            system = replace(saved, settings=settings)
        else:
            system = _new_system(options, settings, kind, data, parents)
            settings = system.settings  # with what the data decides
        examples = Examples(data.train, system)
        note(examples.summary())
        batches = Batches(examples.lengths, settings)
        if options.get("overwrite") and (folder / CONFIG).exists():
            (folder := folder / STAGING).mkdir(exist_ok=True)

        hardware = options["device"], options["threads"]
        arguments = settings, system.vocab_sizes, kind, *hardware, batches.size
        with world.share(Team, *arguments) if world else Team(*arguments) as team:
            system.network = team.network
            system.record |= {"rows": len(examples), "parameters": len(team.values)}
            dev_set = DevSet(data.dev, system, options["threads"])
            files = RunFolder(folder, system, team.values, team.moments)
            files.progress.workers = team.size
            if parents:
                parents.hand_down(system, examples)
            if saved:
                files.load_checkpoint()
                files.progress.epoch = files.progress.step / len(batches)
                if files.progress.is_finished(settings):
                    note(f"{folder} is finished. Raise --epochs, --steps or --patience to go on")
                    return []
            trainer, progress = Trainer(files, examples, batches, dev_set, team), files.progress
            note(_describe(system, trainer, options["device"]))
            with collected_signals() as signals:
                files.begin()
                trainer.run(signals, on_step)
        if folder.name == STAGING:
            adopt_staged(folder := folder.parent)
    if not progress.is_finished(settings):
        advice = "To go on, repeat the command with --resume, and with no --overwrite"
        note(f"saved at step {progress.step}. {advice}")
        return signals
    if progress.step < batches.steps:
        note(f"stopped early: no better in {progress.stalled} validations (--patience)")
    note(f"kept step {progress.best_step}, {describe(progress.best)}, in {folder}")
    return signals


def _starting_point(
    options: Mapping[str, Any], kind: type | None
) -> tuple[Settings, System | None, Parents | None]:
    """The settings, and the run to resume or the parents, if there are any."""
    folder = options["out"]
    if has_run_to_resume(folder, options.get("resume", False), options.get("overwrite", False)):
        saved = System.open(folder)
        if kind is not find_class(saved.record.get("network"), [kind] if kind else [], folder):
            raise InputError(f"{folder} was trained with no --network. Omit it, or change --out")
        return resumed_settings(options, saved.settings, folder), saved, None
    if "init" in options:
        parents = Parents(options, kind)
        return parents.settings, None, parents
    return make_settings(options), None, None


def _new_system(
    options: Mapping[str, Any],
    settings: Settings,
    kind: type | None,
    data: Data,
    parents: Parents | None,
) -> System:
    new = [None] * len(settings.encoder_languages)
    kept = parents.subwords(data.target) if parents else [*new, data.target]
    system = learn_system(data.train, settings, kept)
    system.record = {
        "network": kind and kind.__name__,
        "init": parents and list(map(str, parents.folders)),
        "target_subwords": data.target and str(options["target_subwords"]),
        "data_sha256": data.fingerprints(),
    }
    return system


def _one_class(network: Any) -> type | None:
    if len(classes := user_classes(network)) > 1:
        raise InputError("train takes one --network. To try several, use compare")
    return classes[0] if classes else None


def _describe(system: System, trainer: Trainer, device: str) -> str:
    groups = [*system.settings.encoder_languages, [system.settings.target]]
    pairs = zip(groups, system.vocab_sizes, strict=True)
    team, progress = trainer.team, trainer.progress
    lines = [
        "vocabularies: " + ", ".join(f"{'+'.join(group)} {size:,}" for group, size in pairs),
        f"{len(team.values):,} parameters; {len(trainer.dev):,} dev rows; {trainer.steps:,} steps "
        f"on {team.size} {'CPU worker' if device == 'cpu' else 'GPU'}{'s' * (team.size > 1)}",
    ]
    if progress.step:
        lines.append(f"resuming from step {progress.step}")
    if progress.workers != team.size:
        lines.append(f"it began with {progress.workers} workers, so it will not be bit-exact")
    return "\n".join(lines)
