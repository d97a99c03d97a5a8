"""`compare`: checks everything, trains what is missing, then translates and reports."""

import json
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from tinymsnmt.files import replacing, write_atomically
from tinymsnmt.messages import InputError, note
from tinymsnmt.networks import user_classes
from tinymsnmt.settings import Settings
from tinymsnmt.study.plan import Run, parse_study
from tinymsnmt.study.report import Study, markdown
from tinymsnmt.study.results import summarize
from tinymsnmt.study.schedule import train_missing
from tinymsnmt.study.testing import TestSet, check_nothing_is_lost, translate_all
from tinymsnmt.text.corpus import CorpusLike, PathLike
from tinymsnmt.training.claim import claim
from tinymsnmt.training.data import read_data
from tinymsnmt.training.job import Corpora, Job, Options
from tinymsnmt.training.parallel.mpi import World, on_rank_0
from tinymsnmt.training.vocabularies import fit_settings
from tinymsnmt.user_code import fingerprint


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
    given: Options,
    config: PathLike | None = None,
    place: Callable[[Run], str] = lambda run: f"models/{run.name}",
) -> Study:
    """`place` gives a model's folder inside `out`. On MPI's other ranks, the study is empty."""

    def work(world: World | None) -> Study:
        shared, plan, test_corpus = parse_study(given, config, world.cores if world else None)
        with claim(out := shared.out), ExitStack() as stack:
            check_nothing_is_lost(out)
            test = TestSet(test_corpus, shared)
            (copy := out.resolve() / ".tinymsnmt-corpus").mkdir(exist_ok=True)  # for all the runs
            stack.callback(shutil.rmtree, copy, ignore_errors=True)
            data = test.keep_out_of(read_data(shared, copy))
            plan.runs = {run: fit_settings(own, data) for run, own in plan.runs.items()}
            shared = replace(shared, corpora=Corpora())  # they have been read
            jobs = {run: _job(run, own, shared, place(run)) for run, own in plan.runs.items()}
            train_missing(jobs, data, world)
            test.drop_rows_seen_by([job.out for job in jobs.values()])
            outcomes = translate_all(plan, jobs, test, data, out)
            results = summarize(plan, jobs, outcomes, data)
            results |= {"test_twins": len(test.twins), "test_is_dev": test.is_dev}
            write_atomically(out / "results.json", json.dumps(results, indent=2).encode() + b"\n")
            write_atomically(out / "results.md", markdown(results).encode())
        counts = {variant.name: [each.counts for each in own] for variant, own in outcomes.items()}
        return Study(results, counts, out)

    user_classes(given.get("network"))  # every MPI rank has to import them
    return on_rank_0(work) or Study({"systems": []}, {}, Path())


def _job(run: Run, settings: Settings, shared: Job, folder: str) -> Job:
    job = replace(shared, settings=settings, out=shared.out / folder, network=run.network)
    return replace(job, fingerprint=fingerprint(run.network)) if run.network else job
