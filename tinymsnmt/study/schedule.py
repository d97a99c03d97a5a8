"""Finds the runs that a study still needs, says how long they will take, and has them trained."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tinymsnmt.backend.device import array_library
from tinymsnmt.messages import InputError, note
from tinymsnmt.multisource import METHODS
from tinymsnmt.study.earlier import part_done
from tinymsnmt.study.estimate import Estimator, duration
from tinymsnmt.study.jobs import Job, Runner, deal
from tinymsnmt.study.plan import Plan, Run
from tinymsnmt.text.subwords import check_size
from tinymsnmt.training.data import Text, borrow_subwords
from tinymsnmt.training.mpi import World
from tinymsnmt.training.signals import deliver


def train_missing(
    plan: Plan,
    folders: dict[Run, Path],
    texts: dict[str, Text],
    options: Mapping[str, Any],
    world: World | None,
) -> None:
    ranks, on_cpu = world.size if world else 1, options["device"] == "cpu"
    # By the whole plan, not by what is left of it, so that a restart gives the same weights.
    at_once = min(options["threads"], -(-len(plan.runs) // ranks)) if on_cpu else 1
    threads = options["threads"] // at_once
    copies = Path(options["out"]).expanduser().resolve() / ".tinymsnmt-corpus"
    common = {name: options.get(name) for name in ("device", "target_subwords")}
    common |= {name: copies / f"{name}.jsonl" for name in texts}
    common |= {"threads": threads, "resume": True}

    jobs = [
        Job(run.name, seconds, asdict(plan.runs[run]) | common | {"out": folders[run]})
        for run, seconds in _work_left(plan, folders, texts, options, threads if on_cpu else 1)
    ]
    if not jobs:
        return
    longest = max(sum(job.seconds for job in hand) for hand in deal(jobs, ranks * at_once))
    note(f"training will take about {duration(longest)}, {ranks * at_once} at a time")
    runner = Runner(world)
    try:
        copies.mkdir(exist_ok=True)  # the corpus may have been a pipe, or rows in memory
        for name, text in texts.items():
            with open(copies / f"{name}.jsonl", "w", encoding="utf-8") as file:
                for row in text.rows:
                    record = dict(zip(text.languages, row, strict=True))
                    print(json.dumps(record, ensure_ascii=False), file=file)
        shares = [(hand, at_once) for hand in deal(jobs, ranks)]
        failures = world.call(runner, "run", shares) if world else runner.run(*shares[0])
    finally:
        shutil.rmtree(copies, ignore_errors=True)
    if runner.signals:
        note("stopped. `compare` goes on from here when it is run again")
        deliver(runner.signals)
    if failures:
        reasons = "".join(f"\n  {name}: {reason}" for name, reason in failures.items())
        raise InputError(f"these runs failed. The others are kept for the next call:{reasons}")


def _work_left(
    plan: Plan,
    folders: dict[Run, Path],
    texts: dict[str, Text],
    options: Mapping[str, Any],
    threads: int,
) -> list[tuple[Run, float]]:
    """Prints the plan. Returns the unfinished runs, and the seconds that each still needs."""
    lender = options.get("target_subwords")
    target = borrow_subwords(Path(lender).expanduser(), plan.target) if lender else None
    data = {name: text.fingerprints() for name, text in texts.items()}
    done = {run: part_done(folders[run], own, data, target) for run, own in plan.runs.items()}
    vocab_size = next(iter(plan.runs.values())).vocab_size
    groups = [g for s in plan.runs.values() for g in METHODS[s.method].encoder_languages(s.source)]
    groups += [] if target else [[plan.target]]
    widest = max(map(texts["train"].alphabet, groups), key=len)
    check_size(vocab_size, widest)
    estimator = Estimator(texts["train"], vocab_size, array_library(options["device"]))

    note(f"plan: {len(plan.variants)} systems to score, from {len(plan.runs)} models")
    left, width = [], max(len(run.name) for run in plan.runs)
    for run, settings in plan.runs.items():
        if done[run] < 1:
            left.append((run, estimator.seconds(settings) * (1 - done[run]) / threads))
        note(f"  {run.name:{width}}  {duration(left[-1][1]) if done[run] < 1 else 'finished'}")
    return left
