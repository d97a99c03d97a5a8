"""A study's test set: kept out of training, then translated by every system."""

import hashlib
import json
import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from tinymsnmt.decoding.translator import Translator
from tinymsnmt.files import write_atomically
from tinymsnmt.messages import InputError, note
from tinymsnmt.study.plan import FITTED, Plan, Run, Variant
from tinymsnmt.study.results import Outcome
from tinymsnmt.study.scores import Scorer
from tinymsnmt.system import WEIGHTS, System, read_file
from tinymsnmt.text.bleu_tokenizers import tokenizer_for
from tinymsnmt.text.corpus import CorpusLike, open_corpus
from tinymsnmt.text.normalize import normalize
from tinymsnmt.training.data import Data, Text, find_twins
from tinymsnmt.training.job import Job

_MARK = ".tinymsnmt-study"  # says that the results are ours, and what they were made from
_RESULTS = ["results.json", "results.md", "curves.png"]


class TestSet:
    """Only complete rows, so that every system has the same task."""

    def __init__(self, corpus: CorpusLike, job: Job) -> None:
        self.languages = [*job.settings.source, job.settings.target]
        reading = job.corpora.encoding, job.corpora.columns
        written = list(open_corpus(corpus, self.languages, *reading, as_written=True).rows)
        rows = [list(map(normalize, row)) for row in written]
        Text("--test", rows, self.languages).warn_of_shifts()
        self.rows, self.references = rows, [row[-1] for row in written]  # the latter as written
        self.twins: dict[int, list[int]] = {}  # by training row
        self.is_dev = False  # whether the user has chosen to score the dev set
        empty = {k for k, row in enumerate(rows) if not all(row)}
        self._drop(empty, "with an empty sentence", "Check it")

    def keep_out_of(self, data: Data) -> Data:
        """The dev set chooses and weights the models, so its rows are no test of them either."""
        in_dev = set(chain(*find_twins(data.dev, self.rows).values()))
        self.is_dev = len(in_dev) == len(self.rows)
        if self.is_dev:
            note("warning: all rows of --test are in the dev set, so the scores are too high")
        else:
            self._drop(in_dev, "that are in the dev set", "Check it")
        self.twins = find_twins(data.train, self.rows)
        if self.twins:
            note(f"{len(self.twins):,} rows of --train repeat test rows: new models skip them")
        return data._replace(twins=data.twins.union(self.twins))

    def drop_rows_seen_by(self, models: Iterable[Path]) -> None:
        """A model that began with another test set, or an earlier release, keeps its own rows."""
        trained_on = set[int]().union(*(self.twins.keys() - System.open(x).twins for x in models))
        seen = {k for row in trained_on for k in self.twins[row]}
        self._drop(seen, "that saved models have trained on", "Train anew with --overwrite")
        self.twins = {row: own for row, own in self.twins.items() if row not in trained_on}

    def _drop(self, numbers: set[int], why: str, remedy: str) -> None:
        if len(numbers) == len(self.rows):
            raise InputError(f"--test has only rows {why}. {remedy}")
        if numbers:
            note(
                f"left out {len(numbers):,} rows of --test {why}. "
                f"translations/reference.{self.languages[-1]} will have the others"
            )
        self.rows = [row for k, row in enumerate(self.rows) if k not in numbers]
        self.references = [text for k, text in enumerate(self.references) if k not in numbers]


def check_nothing_is_lost(out: Path) -> None:
    if not (out / _MARK).exists():
        for name in (*_RESULTS, "translations"):
            if (out / name).exists():
                raise InputError(f"{out / name} would be overwritten. Move it, or change --out")


def translate_all(
    plan: Plan, jobs: dict[Run, Job], test: TestSet, data: Data, out: Path
) -> dict[Variant, list[Outcome]]:
    target = plan.settings.target
    _remove_stale_results(out, test, jobs)

    def write(name: str, lines: Iterable[str]) -> None:
        text = "".join(line + "\n" for line in lines)
        write_atomically(out / "translations" / f"{name}.{target}", text.encode())

    write("reference", references := [row[-1] for row in test.rows])
    scorer = Scorer([test.references], tokenizer_for(references, target))
    rows = [dict(zip(test.languages, row, strict=True)) for row in test.rows]
    dev = [dict(zip(test.languages, row, strict=True)) for row in data.dev if len(row[-1]) < 2000]
    outcomes: dict[Variant, list[Outcome]] = {variant: [] for variant in plan.variants}
    for run in (Run(variant, seed) for variant in plan.variants for seed in plan.seeds):
        note(f"translating with {run.name}")
        members = [jobs[Run(member, run.seed)] for member in run.variant.members()]
        job, models = members[0], [member.out for member in members]
        translator = Translator.load(
            *models, network=job.network, threads=job.threads, device=job.device
        )
        weights = translator.fit_weights(dev) if run.variant.method == FITTED else None
        write(run.name, lines := translator.translate(rows, beam=job.settings.beam))
        outcomes[run.variant].append(Outcome(*scorer.score(lines), models, weights))
    return outcomes


def _remove_stale_results(out: Path, test: TestSet, jobs: dict[Run, Job]) -> None:
    """An earlier call's translations stay only if the test set and the models are as they were."""
    columns = zip(test.languages, zip(*test.rows, strict=True), strict=True)
    now = {f"test.{language}": _sha256("\n".join(own).encode()) for language, own in columns}
    now |= {run.name: _sha256(read_file(job.out, WEIGHTS)) for run, job in jobs.items()}
    mark, translations = out / _MARK, out / "translations"
    before = json.loads(mark.read_bytes() or b"{}") if mark.exists() else {}
    if not before or any(before.get(name, digest) != digest for name, digest in now.items()):
        before, target = {}, re.escape(test.languages[-1])
        for path in [*translations.glob("*"), *(out / name for name in _RESULTS)]:
            if path.parent == out or re.fullmatch(rf".+\.seed\d+\.{target}", path.name):
                path.unlink(missing_ok=True)
    write_atomically(mark, json.dumps(before | now).encode())
    translations.mkdir(exist_ok=True)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
