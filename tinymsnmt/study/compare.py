"""`compare`: checks everything, trains what is missing, then translates and reports."""

import json
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from tinymsnmt.backend.cpu import usable_cores
from tinymsnmt.backend.device import array_library
from tinymsnmt.decoding.translator import Translator
from tinymsnmt.messages import InputError, note
from tinymsnmt.storage.files import replacing, write_atomically
from tinymsnmt.study.jobs import Runner
from tinymsnmt.study.plan import Plan, Run, make_plan, study_options
from tinymsnmt.study.report import markdown
from tinymsnmt.study.results import Outcome, summarize
from tinymsnmt.study.schedule import train_missing
from tinymsnmt.text.corpus import PathLike, read_corpus
from tinymsnmt.training.data import Text, read_texts
from tinymsnmt.training.mpi import World, launched_ranks
from tinymsnmt.training.run_folder import claim, read_log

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
            train_missing(plan, folders, {"train": train, "dev": dev}, options, world)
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
