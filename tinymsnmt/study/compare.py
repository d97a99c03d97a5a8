"""`compare`: checks everything, trains what is missing, then translates and reports."""

import json
import shutil
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from tinymsnmt.backend.cpu import usable_cores
from tinymsnmt.backend.device import array_library
from tinymsnmt.decoding.translator import Translator
from tinymsnmt.messages import InputError, note
from tinymsnmt.multisource import METHODS
from tinymsnmt.storage.files import replacing, write_atomically
from tinymsnmt.study.earlier import part_done
from tinymsnmt.study.estimate import Estimator, duration
from tinymsnmt.study.jobs import Job, Runner, deal
from tinymsnmt.study.plan import Plan, Run, make_plan, study_options
from tinymsnmt.study.report import markdown
from tinymsnmt.study.results import Outcome, summarize
from tinymsnmt.text.corpus import PathLike, read_corpus
from tinymsnmt.text.subwords import check_size
from tinymsnmt.training.data import Text, borrow_subwords, read_texts
from tinymsnmt.training.mpi import World, launched_ranks
from tinymsnmt.training.run_folder import claim, read_log
from tinymsnmt.training.signals import deliver

_MARK = ".tinymsnmt-study"  # says that the results beside it are ours to replace


def compare(
    config: PathLike | None = None,
    place: Callable[[Run], str] = lambda run: f"models/{run.name}",
    curves: bool = True,
    **given: Any,
) -> dict[str, Any] | None:
    """Returns what it writes to results.json, or None on MPI's other ranks.

    `place`, a model's folder inside `out`, and `curves` are for the demo. The rest are the flags.
    """
    world = World() if launched_ranks() > 1 else None
    if world and world.rank:
        world.follow(Runner(world))
        return None
    with world.leading() if world else nullcontext():
        options = study_options(given, config)
        plan, out = make_plan(options), Path(options["out"]).expanduser()
        xp = array_library(options.get("device", "auto"))
        options["device"] = "cpu" if xp is np else "cuda"  # so that it is probed only once
        options.setdefault("threads", world.cores if world else usable_cores())
        folders = {run: out / place(run) for run in plan.runs}
        with claim(out):
            _check_nothing_is_lost(out)
            test = _read_test(options, plan)
            train, dev = read_texts(options, plan.sources, plan.target, pooled=False)
            _train_missing(plan, folders, {"train": train, "dev": dev}, options, world)
            results = summarize(plan, _translate(plan, folders, test, options), test, dev)
            write_atomically(out / "results.json", json.dumps(results, indent=2).encode() + b"\n")
            write_atomically(out / "results.md", markdown(results).encode())
            if curves:
                _draw_curves(folders, out / "curves.png")
    return results


def _check_nothing_is_lost(out: Path) -> None:
    if not (out / _MARK).exists():
        for name in ("results.json", "results.md", "curves.png", "translations"):
            if (out / name).exists():
                raise InputError(f"{out / name} would be overwritten. Move it, or change --out")


def _read_test(options: Mapping[str, Any], plan: Plan) -> list[dict[str, str]]:
    """Only complete rows, so that every system has the same task."""
    languages = [*plan.sources, plan.target]
    corpus = read_corpus(
        options["test"], languages, options.get("encoding"), options.get("columns")
    )
    text = Text("--test", corpus.rows, languages)
    text.warn_of_shifts()
    rows = [dict(zip(languages, row, strict=True)) for row in text.rows if all(row)]
    if not rows:
        raise InputError("--test has no row with text in every language. Check it")
    if len(rows) < len(text.rows):
        note(f"left out {len(text.rows) - len(rows):,} rows of --test with an empty sentence")
    return rows


def _train_missing(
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


def _translate(
    plan: Plan, folders: dict[Run, Path], test: list[dict[str, str]], options: Mapping[str, Any]
) -> dict[Run, Outcome]:
    outcomes, out = {}, Path(options["out"]).expanduser()
    (out / _MARK).touch()
    (out / "translations").mkdir(exist_ok=True)
    for run in (Run(variant, seed) for variant in plan.variants for seed in plan.seeds):
        note(f"translating with {run.name}")
        members = [Run(member, run.seed) for member in run.variant.members()]
        models = [folders[member] for member in members]
        translator = Translator.load(models, threads=options["threads"], device=options["device"])
        lines = translator.translate(test, beam=plan.runs[members[0]].beam)
        text = "".join(line + "\n" for line in lines)
        write_atomically(out / "translations" / f"{run.name}.{plan.target}", text.encode())
        outcomes[run] = Outcome(lines, models)
    return outcomes


def _draw_curves(folders: dict[Run, Path], path: Path) -> None:
    try:
        from tinymsnmt.analysis.figures import save_curves
    except InputError as error:
        note(f"no learning curves: {error}")
        return
    logs: dict[str, list[Any]] = {}
    for run, folder in folders.items():
        logs.setdefault(run.variant.name, []).append(read_log(folder))
    with replacing(path) as partial:
        save_curves(logs, partial)
