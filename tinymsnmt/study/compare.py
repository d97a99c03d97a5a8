"""`compare`: checks everything, trains what is missing, then translates and reports."""

import json
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from tinymsnmt.decoding.translator import Translator
from tinymsnmt.files import replacing, write_atomically
from tinymsnmt.messages import InputError, note
from tinymsnmt.networks import user_classes
from tinymsnmt.study.plan import FITTED, Plan, Run, Variant, kept_defaults, make_plan, study_options
from tinymsnmt.study.report import Study, markdown
from tinymsnmt.study.results import Outcome, summarize
from tinymsnmt.study.schedule import train_missing
from tinymsnmt.study.scores import Scorer
from tinymsnmt.text.bleu_tokenizers import tokenizer_for
from tinymsnmt.text.corpus import CorpusLike, PathLike, open_corpus
from tinymsnmt.training.data import Data, Text, read_data
from tinymsnmt.training.parallel.mpi import World, on_rank_0
from tinymsnmt.training.run import settle_hardware
from tinymsnmt.training.run_folder import claim

_MARK = ".tinymsnmt-study"  # says that the results beside it are ours to replace


def compare(
    train: CorpusLike | None = None,
    dev: CorpusLike | None = None,
    test: CorpusLike | None = None,
    *,
    config: PathLike | None = None,
    **options: Any,
) -> Study:
    """Trains and scores every system of a study, in the folder `out`. A second call goes on.

    The keyword arguments are the flags of `tinymsnmt compare`, with underscores.
    """
    study = run_study({"train": train, "dev": dev, "test": test, **options}, config)
    if study:
        try:
            figure = study.curves()
        except InputError as error:
            note(f"no learning curves: {error}")
        else:
            with replacing(study._folder / "curves.png") as partial:
                figure.savefig(partial, dpi=120)
    return study


def run_study(
    given: Mapping[str, Any],
    config: PathLike | None = None,
    place: Callable[[Run], str] = lambda run: f"models/{run.name}",
) -> Study:
    """`place` gives a model's folder inside `out`. On MPI's other ranks, the study is empty."""

    def work(world: World | None) -> Study:
        options = settle_hardware(study_options(given, config), world)
        plan, out = make_plan(options, kept_defaults(options)), options["out"]
        folders = {run: out / place(run) for run in plan.runs}
        with claim(out), ExitStack() as stack:
            _check_nothing_is_lost(out)
            test = _read_test(options, plan)
            (copy := out.resolve() / ".tinymsnmt-corpus").mkdir(exist_ok=True)  # for all the runs
            stack.callback(shutil.rmtree, copy, ignore_errors=True)
            data = read_data(options, replace(plan.settings, method="concat"), copy)
            train_missing(plan, folders, data, options, world)
            outcomes = _translate(plan, folders, test, data, options)
            results = summarize(plan, outcomes, data)
            write_atomically(out / "results.json", json.dumps(results, indent=2).encode() + b"\n")
            write_atomically(out / "results.md", markdown(results).encode())
        counts = {variant.name: [each.counts for each in own] for variant, own in outcomes.items()}
        return Study(results, counts, out)

    user_classes(given.get("network"))  # every MPI rank has to import them
    return on_rank_0(work) or Study({"systems": []}, {}, Path())


def _check_nothing_is_lost(out: Path) -> None:
    if not (out / _MARK).exists():
        for name in ("results.json", "results.md", "curves.png", "translations"):
            if (out / name).exists():
                raise InputError(f"{out / name} would be overwritten. Move it, or change --out")


def _read_test(options: Mapping[str, Any], plan: Plan) -> list[dict[str, str]]:
    """Only complete rows, so that every system has the same task."""
    languages = [*plan.settings.source, plan.settings.target]
    reading = options.get("encoding"), options.get("columns")
    corpus = open_corpus(options["test"], languages, *reading)
    text = Text("--test", corpus.rows, languages)
    text.warn_of_shifts()
    rows = [dict(zip(languages, row, strict=True)) for row in text if all(row)]
    if not rows:
        raise InputError("--test has no row with text in every language. Check it")
    if len(rows) < len(text):
        note(
            f"left out {len(text) - len(rows):,} rows of --test with an empty sentence. "
            f"translations/reference.{languages[-1]} will have the others"
        )
    return rows


def _translate(
    plan: Plan,
    folders: dict[Run, Path],
    test: list[dict[str, str]],
    data: Data,
    options: Mapping[str, Any],
) -> dict[Variant, list[Outcome]]:
    out, target = options["out"], plan.settings.target
    (out / _MARK).touch()
    (out / "translations").mkdir(exist_ok=True)

    def write(name: str, lines: Iterable[str]) -> None:
        text = "".join(line + "\n" for line in lines)
        write_atomically(out / "translations" / f"{name}.{target}", text.encode())

    write("reference", references := [row[target] for row in test])
    scorer = Scorer([references], tokenizer_for(references, target))
    dev = [
        dict(zip(data.dev.languages, row, strict=True)) for row in data.dev if len(row[-1]) < 2000
    ]
    hardware = {name: options[name] for name in ("threads", "device")}
    outcomes: dict[Variant, list[Outcome]] = {variant: [] for variant in plan.variants}
    for run in (Run(variant, seed) for variant in plan.variants for seed in plan.seeds):
        note(f"translating with {run.name}")
        members = [Run(member, run.seed) for member in run.variant.members()]
        models = [folders[member] for member in members]
        translator = Translator.load(*models, network=run.variant.network, **hardware)
        weights = translator.fit_weights(dev) if run.variant.method == FITTED else None
        write(run.name, lines := translator.translate(test, beam=plan.runs[members[0]].beam))
        outcomes[run.variant].append(Outcome(*scorer.score(lines), models, weights))
    return outcomes
