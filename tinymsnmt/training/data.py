"""The text to train and to validate on. The corpus is read once, and kept on disk."""

import hashlib
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tinymsnmt.messages import InputError, note
from tinymsnmt.settings import Settings
from tinymsnmt.system import System
from tinymsnmt.text.corpus import CorpusLike, open_corpus, split_corpora
from tinymsnmt.text.languages import canonical
from tinymsnmt.text.shifts import warn_of_shifts
from tinymsnmt.text.spool import Spool
from tinymsnmt.text.subwords import Subwords
from tinymsnmt.training.job import Job

HELD_OUT = 300  # rows, but at most a tenth, if there is no --dev


class Text:
    """A corpus on disk, and what one pass over it shows of each language. The target is the last.

    With a `path` to keep it in, other processes can read it too.
    """

    def __init__(
        self, name: str, rows: Iterable[list[str]], languages: list[str], path: Path | None = None
    ) -> None:
        self.name, self.languages, self._stored = name, languages, languages
        self._skipped = set[int]()
        self._rows = Spool(self._survey(rows), path)
        self.check_for_a_pair("a source")

    def check_for_a_pair(self, source: str) -> None:
        lengths = [self._lengths[self._stored.index(language)] for language in self.languages]
        *sources, target = np.array(lengths, bool)
        if not (np.any(sources, axis=0) & target).any():
            raise InputError(
                f"{self.name} has no row with text in {source} and the target. Check it"
            )

    def _survey(self, rows: Iterable[list[str]]) -> Iterator[list[str]]:
        """Passes the rows on, and records their characters, lengths and checksums."""
        self._characters = {language: set[str]() for language in self._stored}
        self._lengths = [array("i") for _ in self._stored]
        hashes = {language: hashlib.sha256() for language in self._stored}
        records = list(zip(self._characters.values(), self._lengths, hashes.values(), strict=True))
        for row in rows:
            for sentence, (characters, lengths, digest) in zip(row, records, strict=True):
                characters.update(sentence)
                lengths.append(len(sentence))
                digest.update(sentence.encode() + b"\n")
            yield row
        self._digests = {language: digest.hexdigest() for language, digest in hashes.items()}

    def __len__(self) -> int:
        return len(self._rows) - len(self._skipped)

    def __iter__(self) -> Iterator[list[str]]:
        columns = [self._stored.index(language) for language in self.languages]
        rows = (row for number, row in enumerate(self._rows) if number not in self._skipped)
        return ([row[column] for column in columns] for row in rows)

    def only(self, languages: list[str]) -> "Text":
        view = copy(self)
        view.languages = languages
        return view

    def hold_out(self, count: int) -> list[list[str]]:
        """Takes out evenly spaced rows, and returns them."""
        self._skipped = {(2 * k + 1) * len(self) // (2 * count) for k in range(count)}
        for _ in self._survey(self):
            pass
        return [row for number, row in enumerate(self._rows) if number in self._skipped]

    def alphabet(self, languages: Sequence[str]) -> set[str]:
        return set().union(*(self._characters[language] for language in languages))

    def fingerprints(self) -> dict[str, str]:
        return {language: self._digests[language] for language in self.languages}

    def warn_of_shifts(self) -> None:
        warn_of_shifts(self.name, self._stored, self._lengths)


class Data(NamedTuple):
    train: Text
    dev: Text
    target: Subwords | None = None  # of --target-subwords
    twins: frozenset[int] = frozenset()  # rows of `train` that repeat a held-out row or a test row

    def only(self, settings: Settings) -> "Data":
        languages = [*settings.source, settings.target]
        train, dev = self.train.only(languages), self.dev.only(languages)
        for text in (train, dev):
            text.check_for_a_pair(" or ".join(settings.source))
        return self._replace(train=train, dev=dev)


def read_data(job: Job, keep_in: Path | None = None) -> Data:
    """`--train`, `--dev` and `--target-subwords`."""
    languages = [*job.settings.source, job.settings.target]

    def text(name: str, rows: Iterable[list[str]]) -> Text:
        return Text(f"--{name}", rows, languages, keep_in and keep_in / name)

    lender = job.target_subwords
    target = _borrow_subwords(lender, job.settings.target) if lender else None
    train_rows, twins = _rows(job, "train", job.corpora.train), frozenset[int]()
    if job.corpora.dev is not None:
        dev = text("dev", _rows(job, "dev", job.corpora.dev))  # first, so its errors come sooner
        train = text("train", train_rows)
        train.warn_of_shifts()
        dev.warn_of_shifts()
        if seen := set(chain(*find_twins(train, dev).values())):
            note(
                f"warning: {len(seen):,} of the {len(dev):,} rows of --dev are in --train too, "
                "so the dev scores are too high"
            )
    else:
        train = text("train", train_rows)
        train.warn_of_shifts()
        if not (count := min(HELD_OUT, len(train) // 10)):
            raise InputError(f"--train has only {len(train)} rows, too few to hold out. Give --dev")
        dev = text("dev", train.hold_out(count))
        twins = frozenset(find_twins(train, dev))
        note(f"there is no --dev, so {count} evenly spaced rows of --train are held out for it")
    for language in languages:
        if not train.alphabet([language]):
            raise InputError(
                f"--train has no {language} text. Add some, or leave it out of --source"
            )
    return Data(train, dev, target, twins)


def _rows(job: Job, name: str, corpus: CorpusLike) -> Iterable[list[str]]:
    settings, reading = job.settings, (job.corpora.encoding, job.corpora.columns)
    languages = [*settings.source, settings.target]
    if not settings.is_pooled:
        return open_corpus(corpus, languages, *reading).rows
    parts = split_corpora(corpus, settings.target)
    opened = [open_corpus(part, languages, *reading, settings.source) for part in parts]
    for k, each in enumerate(opened, 1):
        if each.absent == settings.source:
            raise InputError(f"corpus {k} of --{name} has none of --source. Check the names")
    return chain.from_iterable(each.rows for each in opened)


def find_twins(train: Text, others: Iterable[list[str]]) -> dict[int, list[int]]:
    """For each training row that has any, the `others` with its target and one of its sources."""

    def pairs(row: list[str]) -> list[tuple[int, str, str]]:
        return [(k, source, row[-1]) for k, source in enumerate(row[:-1]) if source and row[-1]]

    rows_with = defaultdict(list)
    for number, row in enumerate(others):
        for pair in pairs(row):
            rows_with[pair].append(number)
    found = ([k for pair in pairs(row) for k in rows_with.get(pair, ())] for row in train)
    return {number: twins for number, twins in enumerate(found) if twins}


def _borrow_subwords(folder: Path, target: str) -> Subwords:
    lender = System.open(folder)
    if not is_same_language(lender.settings.target, target):
        raise InputError(
            f"--target-subwords {folder} writes {lender.settings.target}, not {target}. "
            "Give a model with the same target"
        )
    return lender.target


def is_same_language(a: str, b: str) -> bool:
    """Whatever their regions."""
    return canonical(a).split("-")[0] == canonical(b).split("-")[0]
