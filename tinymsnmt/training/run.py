"""`train`: from its flags to the loop."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tinymsnmt.backend.device import array_library
from tinymsnmt.messages import note
from tinymsnmt.networks import user_classes
from tinymsnmt.settings import Settings
from tinymsnmt.signals import collected_signals, deliver
from tinymsnmt.system import CHECKPOINT, System
from tinymsnmt.text.corpus import CorpusLike, PathLike
from tinymsnmt.training.batching import Batches
from tinymsnmt.training.claim import claim, finish_replacing, run_place, start_afresh
from tinymsnmt.training.data import Data, read_data
from tinymsnmt.training.examples import Examples
from tinymsnmt.training.identity import check_same_run, check_which_run, identity
from tinymsnmt.training.job import Job, gather_options, make_job
from tinymsnmt.training.loop import OnStep, Trainer, describe, has_other_rate
from tinymsnmt.training.new_pieces import start_aligned
from tinymsnmt.training.parallel.mpi import World, on_rank_0
from tinymsnmt.training.parallel.team import Team
from tinymsnmt.training.parents import Parents
from tinymsnmt.training.run_folder import Progress, RunFolder
from tinymsnmt.training.trial import try_network
from tinymsnmt.training.validation import DevSet
from tinymsnmt.training.vocabularies import fit_settings, learn_system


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
        job = make_job(gather_options(given, config), world.cores if world else None)
        return job.out, run_job(job, world=world)

    # Without MPI, this calls work(None).
    folder, signals = on_rank_0(work) or (gather_options(given, config)["out"], [])
    if signals:
        note("To go on, repeat the command with --resume, and with no --overwrite")
    deliver(signals)
    return folder


def run_job(
    job: Job, data: Data | None = None, on_step: OnStep | None = None, world: World | None = None
) -> list[int]:
    """Returns the signals that stopped it, if any. A study has read the `data` already."""
    with claim(job.out):
        folder = run_place(job.out, job.request, job.resume, job.overwrite)
        is_resumed = job.resume and (folder / CHECKPOINT).exists()
        parents = Parents(job) if job.parents and not is_resumed else None
        if job.network and not is_resumed:
            try_network(job.settings, job.network, array_library(job.device))
        data = data.only(job.settings) if data else read_data(job)
        job = replace(job, settings=fit_settings(job.settings, data))
        saved = _open_run(folder, job, data) if is_resumed else None
        system = replace(saved, settings=job.settings) if saved else _new_system(job, data, parents)
        examples = Examples(data.train, system)
        note(examples.summary())
        batches = Batches(examples.lengths, job.settings)

        arguments = system, job.device, job.threads, batches.size
        with world.share(Team, *arguments) if world else Team(*arguments) as team:
            system.network = team.network
            system.record |= {"rows": len(examples), "parameters": len(team.values)}
            earlier = [saved] if saved else parents.systems if parents else []
            system.record["habits"] = examples.habits.widened([x.habits for x in earlier])._asdict()
            files = RunFolder(folder, system, team.values, team.moments, team.size)
            if saved:
                files.load_checkpoint(len(batches))
                _mark_if_continued(system, saved.settings, files.progress)
            elif parents:
                parents.hand_down(system, examples)
            elif job.settings.jumps and job.settings.decoder == "luong":
                start_aligned(team.network, examples)
            if folder != job.out and not saved:
                start_afresh(job.out, job.request)
            dev = DevSet(data.dev, system, job.threads)
            signals = _train(Trainer(files, examples, batches, dev, team), job, on_step)
        if folder != job.out and not signals:
            finish_replacing(job.out)
    return signals


def _new_system(job: Job, data: Data, parents: Parents | None) -> System:
    new = [None] * len(job.settings.encoder_languages)
    kept = parents.subwords(data) if parents else [*new, data.target]
    system = learn_system(data.train, job.settings, kept)
    system.kind = job.network
    system.record = identity(job, data) | {"given": " ".join(sorted(job.given)), "continued": False}
    system.record["twins"] = " ".join(map(str, sorted(data.twins)))
    return system


def _open_run(folder: Path, job: Job, data: Data) -> System:
    saved = System.open(folder)
    check_same_run(folder, saved, job, data)
    if kept := sorted({*saved.record["given"].split()} - job.given - {"epochs", "steps"}):
        if folder != job.out:
            check_which_run(job, saved, kept)
        note(f"not given again, so they stay as the run began: {', '.join(kept)}")
    return replace(saved, kind=job.network)


def _mark_if_continued(system: System, before: Settings, progress: Progress) -> None:
    if has_other_rate(before, system.settings, progress) and not progress.is_finished(
        system.settings
    ):
        system.record["continued"] = True
        note("warning: the rate has followed another length so far, so a new run would differ")


def _train(trainer: Trainer, job: Job, on_step: OnStep | None) -> list[int]:
    progress = trainer.progress
    if progress.is_finished(job.settings):
        note(f"{job.out} is finished. Raise --epochs, --steps or --patience to go on")
        return []
    with collected_signals() as signals:
        trainer.folder.begin()
        note(_summary(trainer, job.device))
        trainer.run(signals, on_step)
    if not progress.is_finished(job.settings):
        note(f"saved at step {progress.step}")
    else:
        if progress.step < trainer.steps:
            note(f"stopped early: no better in {progress.stalled} validations (--patience)")
        note(f"kept step {progress.best_step}, {describe(progress.best)}, in {job.out}")
    return signals


def _summary(trainer: Trainer, device: str) -> str:
    system, team, progress = trainer.folder.system, trainer.team, trainer.progress
    settings, batches = system.settings, trainer.batches
    groups = [*settings.encoder_languages, [settings.target]]
    pairs = zip(groups, system.vocab_sizes, strict=True)
    lines = [
        "vocabularies: " + ", ".join(f"{'+'.join(group)} {size:,}" for group, size in pairs),
        f"{batches.steps / len(batches):.4g} epochs in batches of {batches.size:,} rows: "
        f"{batches.steps:,} steps, with {settings.warmup_steps:,} of warm-up",
        f"{len(team.values):,} parameters; {len(trainer.dev):,} dev rows; "
        f"on {team.size} {'CPU worker' if device == 'cpu' else 'GPU'}{'s' * (team.size > 1)}",
    ]
    if progress.step:
        lines.append(f"resuming from step {progress.step}")
    if progress.workers != team.size:
        lines.append(f"it began with {progress.workers} workers, so it will not be bit-exact")
    return "\n".join(lines)
