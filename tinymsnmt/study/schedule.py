"""Finds the runs that a study still needs, says how long they will take, and has them trained."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tinymsnmt.messages import InputError, note
from tinymsnmt.settings import Settings, flag
from tinymsnmt.signals import deliver
from tinymsnmt.study.estimate import Estimator, duration
from tinymsnmt.study.jobs import Job, deal, run_jobs
from tinymsnmt.study.plan import Plan, Run
from tinymsnmt.system import CHECKPOINT, CONFIG, WEIGHTS, System
from tinymsnmt.text.subwords import check_size
from tinymsnmt.training.data import Data
from tinymsnmt.training.options import resumed_settings
from tinymsnmt.training.parallel.mpi import World
from tinymsnmt.training.recipe import fit_to_rows, vocab_size
from tinymsnmt.training.run_folder import STALE, has_run_to_resume, read_progress


def train_missing(
    plan: Plan,
    folders: dict[Run, Path],
    data: Data,
    options: Mapping[str, Any],
    world: World | None,
) -> None:
    plan.runs = {run: fit_to_rows(own, len(data.train)) for run, own in plan.runs.items()}
    ranks = world.size if world else 1
    # By the whole plan, not by what is left of it, so that a restart gives the same weights.
    at_once = min(options["threads"], -(-len(plan.runs) // ranks))
    common = {name: options.get(name) for name in ("device", "target_subwords")}
    common["threads"] = options["threads"] // at_once
    stale = {
        run for run in plan.runs if options.get("overwrite") or (folders[run] / STALE).exists()
    }
    done = dict.fromkeys(stale, 0.0)
    done |= {x: part_done(folders[x], own, data) for x, own in plan.runs.items() if x not in stale}
    groups = [group for own in plan.runs.values() for group in own.encoder_languages]
    groups += [] if data.target else [[plan.settings.target]]
    widest = max(map(data.train.alphabet, groups), key=len)
    check_size(size := vocab_size(plan.settings, ["one"], widest), widest)
    estimator = Estimator(data.train, size, options["device"])

    note(f"plan: {len(plan.variants)} systems to score, from {len(plan.runs)} models")
    jobs, width = [], max(len(run.name) for run in plan.runs)
    for run, settings in plan.runs.items():
        if done[run] < 1:
            seconds = estimator.seconds(settings, run.variant.network) * (1 - done[run])
            own = asdict(settings) | common | {"out": folders[run], "network": run.variant.network}
            own["overwrite" if run in stale else "resume"] = True
            jobs.append(Job(run.name, seconds / (options["threads"] // at_once), own))
        note(f"  {run.name:{width}}  {duration(jobs[-1].seconds) if done[run] < 1 else 'finished'}")
    if not jobs:
        return
    longest = max(sum(job.seconds for job in hand) for hand in deal(jobs, ranks * at_once))
    note(f"training will take about {duration(longest)}, {ranks * at_once} at a time")
    for run in stale:  # so that a call after a stop does not take them for finished
        if (folders[run] / CONFIG).exists():
            (folders[run] / STALE).touch()
    arguments = jobs, data, at_once
    failures, signals = world.call(run_jobs, *arguments) if world else run_jobs(*arguments)
    if signals:
        note("stopped. `compare` goes on from here when it is run again, without --overwrite")
        deliver(signals)
    if failures:
        reasons = "".join(f"\n  {name}: {reason}" for name, reason in failures.items())
        raise InputError(f"these runs failed. The others are kept for the next call:{reasons}")


def part_done(folder: Path, settings: Settings, data: Data) -> float:
    """From 0 to exactly 1, when it is finished. A run of other settings or data is an error."""
    if not ((folder / WEIGHTS).exists() or (folder / CHECKPOINT).exists()):
        return 0.0
    saved = System.open(folder)
    resumed_settings(asdict(settings), saved.settings, folder)
    data.only(settings).check_same_as(saved, folder)
    progress = read_progress(folder, settings)
    if progress.part_done(settings) > 1:
        unit = "step" if settings.steps else "epoch"
        raise InputError(
            f"{folder} has trained for {getattr(progress, unit):g} {unit}s, which is more than "
            f"{settings.steps or settings.epochs}. Raise --{unit}s, or change --out"
        )
    for name in ("epochs", "steps", "patience", "validate_every"):
        if getattr(saved.settings, name) != getattr(settings, name):
            note(f"warning: {folder} began with another {flag(name)}, so it differs from a new run")
            break
    if progress.is_finished(settings) and (folder / WEIGHTS).exists():
        return 1.0
    has_run_to_resume(folder, resume=True)  # raises if the checkpoint is gone
    return min(progress.part_done(settings), 0.999)
