"""Finds the runs that a study still needs, and has them trained."""

from dataclasses import replace

from tinymsnmt.backend.device import array_library
from tinymsnmt.messages import InputError, note
from tinymsnmt.signals import deliver
from tinymsnmt.study.jobs import Task, run_tasks
from tinymsnmt.study.plan import Run
from tinymsnmt.system import CHECKPOINT, READY, WEIGHTS, System, locate
from tinymsnmt.text.subwords import check_size
from tinymsnmt.training.claim import holds_model, place_of_run, start_afresh
from tinymsnmt.training.data import Data
from tinymsnmt.training.identity import check_same_run
from tinymsnmt.training.job import Job
from tinymsnmt.training.parallel.mpi import World
from tinymsnmt.training.run_folder import read_progress
from tinymsnmt.training.trial import try_network


def train_missing(jobs: dict[Run, Job], data: Data, world: World | None) -> None:
    """Each job has all the cores so far. They are shared out here."""
    first, ranks = next(iter(jobs.values())), world.size if world else 1
    # By the whole plan, not by what is left of it, so that a restart gives the same weights.
    at_once = min(first.threads, -(-len(jobs) // ranks))
    # Those with most sources first: an error about their settings covers the others too.
    widest_first = sorted(jobs, key=lambda run: -len(run.variant.sources))
    done = {run: 0 if first.overwrite else part_done(jobs[run], data) for run in widest_first}
    missing = {run: job for run, job in jobs.items() if done[run] < 1}
    _find_mistakes(list(missing.values()), data)

    note(f"plan: {len(missing)} of {len(jobs)} models to train, {ranks * at_once} at a time")
    tasks, width = [], max(len(run.name) for run in jobs)
    for run in jobs:
        state = f"{done[run]:.0%} done" if run in missing else "finished"
        note(f"  {run.name:{width}}  {state}")
    for run, job in missing.items():
        if job.overwrite and holds_model(job.out):  # so that a call after a stop goes on with it
            start_afresh(job.out, job.request)
        job = replace(job, threads=job.threads // at_once, resume=True, overwrite=False)
        work = 2 + len(job.settings.source)  # roughly: the target takes as long as two sources
        tasks.append(Task(run.name, work * (1 - done[run]), job))
    if not tasks:
        return
    arguments = tasks, data, at_once
    failures, signals = world.call(run_tasks, *arguments) if world else run_tasks(*arguments)
    if signals:
        note("stopped. `compare` goes on from here when it is run again, without --overwrite")
        deliver(signals)
    if failures:
        reasons = "".join(f"\n  {name}: {reason}" for name, reason in failures.items())
        raise InputError(f"these runs failed. The others are kept for the next call:{reasons}")


def part_done(job: Job, data: Data) -> float:
    """From 0 to exactly 1, when it is finished. Another run in its folder is an error."""
    folder, settings = place_of_run(job.out, job.request), job.settings
    if not holds_model(folder):
        return 0.0
    check_same_run(folder, System.open(folder), job, data.only(settings))
    progress = read_progress(folder, settings)
    if progress.part_done(settings) > 1:
        unit = "step" if settings.steps else "epoch"
        raise InputError(
            f"{folder} has trained for {getattr(progress, unit):g} {unit}s, which is more than "
            f"{settings.steps or settings.epochs}. Raise --{unit}s, or change --out"
        )
    is_in_place = folder == job.out and not (folder / READY).exists()
    if progress.is_finished(settings) and is_in_place and (folder / WEIGHTS).exists():
        return 1.0
    if not locate(folder, CHECKPOINT).exists():
        raise InputError(f"{folder} has no {CHECKPOINT} to go on from. Add --overwrite")
    return min(progress.part_done(settings), 0.999)


def _find_mistakes(jobs: list[Job], data: Data) -> None:
    """Before any training, and not when a run's turn comes."""
    for job in sorted(jobs, key=lambda job: -len(job.settings.source)):
        settings = job.settings
        data.only(settings)  # which needs rows in these languages
        groups = settings.encoder_languages + [[settings.target]] * (not data.target)
        if settings.vocab_size:
            widest = max(map(data.train.alphabet, groups), key=len)
            check_size(settings.vocab_size, widest)
        if job.network:
            try_network(settings, job.network, array_library(job.device))
