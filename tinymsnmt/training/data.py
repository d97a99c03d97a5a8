"""The training text, kept on disk, and the vocabularies that are learned from it."""

import hashlib
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tinymsnmt.messages import InputError, note
from tinymsnmt.settings import Settings
from tinymsnmt.system import System
from tinymsnmt.text.corpus import open_corpus, split_corpora
from tinymsnmt.text.languages import canonical
from tinymsnmt.text.shifts import first_suspect_row
from tinymsnmt.text.spool import Spool
from tinymsnmt.text.subwords import Subwords
from tinymsnmt.training import recipe

SUBWORD_SAMPLE = 100_000  # rows; subwords are learned from at most this many, evenly spaced
HELD_OUT = 300  # rows, but at most a tenth, if there is no --dev


class Text:
    """A corpus on disk, and what one pass over it shows of each language.

    With a `path` to keep it in, other processes can read it too.
    """

    def __init__(
        self, name: str, rows: Iterable[list[str]], languages: list[str], path: Path | None = None
    ) -> None:
        self.name, self.languages, self._stored = name, languages, languages
        self._characters = {language: set[str]() for language in languages}
        self._lengths = [array("i") for _ in languages]
        hashes = {language: hashlib.sha256() for language in languages}
        records = list(zip(self._characters.values(), self._lengths, hashes.values(), strict=True))

        def observe(row: list[str]) -> list[str]:
            for sentence, (characters, lengths, digest) in zip(row, records, strict=True):
                characters.update(sentence)
                lengths.append(len(sentence))
                digest.update(sentence.encode() + b"\n")
            return row

        self._rows = Spool(map(observe, rows), path)
        self._digests = {language: digest.hexdigest() for language, digest in hashes.items()}
        *sources, target = np.array(self._lengths, bool)
        if not (np.any(sources, axis=0) & target).any():
            raise InputError(f"{name} has no row with text in a source and the target. Check it")

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[list[str]]:
        columns = [self._stored.index(language) for language in self.languages]
        return ([row[column] for column in columns] for row in self._rows)

    def only(self, languages: list[str]) -> "Text":
        view = copy(self)
        view.languages = languages
        return view

    def alphabet(self, languages: Sequence[str]) -> set[str]:
        return set().union(*(self._characters[language] for language in languages))

    def fingerprints(self) -> dict[str, str]:
        return {language: self._digests[language] for language in self.languages}

    def warn_of_shifts(self) -> None:
        *sources, target = map(np.asarray, self._lengths)
        for language, lengths in zip(self._stored, sources, strict=False):
            rows = np.flatnonzero((lengths > 0) & (target > 0))
            if suspect := first_suspect_row(lengths[rows], target[rows]):
                row = rows[suspect - 1] + 1
                note(
                    f"warning: in {self.name}, {language} and {self._stored[-1]} may be shifted "
                    f"against each other: from about row {row:,}, their lengths do not agree"
                )

    def learn_subwords(self, languages: list[str], settings: Settings) -> Subwords:
        """Uses rows that training will leave out too, so no other language affects the result."""
        size = recipe.vocab_size(settings, languages, self.alphabet(languages))
        stride = -(-len(self) // SUBWORD_SAMPLE)
        sample = (x for i, row in enumerate(self.only(languages)) if i % stride == 0 for x in row)
        subwords = Subwords.learn(sample, size, self.alphabet(languages))
        if settings.vocab_size and len(subwords) < size:
            names = "+".join(languages)
            note(f"the {names} text gives only {len(subwords):,} pieces, not {size:,}")
        return subwords.with_tags(settings.copy_tags)


class Data(NamedTuple):
    train: Text
    dev: Text
    target: Subwords | None = None  # of --target-subwords

    def only(self, settings: Settings) -> "Data":
        languages = [*settings.source, settings.target]
        return Data(self.train.only(languages), self.dev.only(languages), self.target)

    def fingerprints(self) -> dict[str, dict[str, str]]:
        return {"train": self.train.fingerprints(), "dev": self.dev.fingerprints()}

    def check_same_as(self, saved: System, folder: Path) -> None:
        differences = [
            f"the {language} text of --{name}"
            for name, digests in self.fingerprints().items()
            for language, digest in digests.items()
            if saved.record.get("data_sha256", {}).get(name, {}).get(language) != digest
        ]
        if self.target and self.target.pieces() != saved.target.pieces():
            differences.append("--target-subwords")
        if differences:
            raise InputError(
                f"cannot resume {folder} with other data. What differs: {', '.join(differences)}. "
                "Give the same data, or change --out"
            )


def read_data(options: Mapping[str, Any], settings: Settings, keep_in: Path | None = None) -> Data:
    """`--train`, `--dev` and `--target-subwords`."""
    languages = [*settings.source, settings.target]
    reading = options.get("encoding"), options.get("columns")

    def rows(name: str) -> Iterable[list[str]]:
        if settings.method != "pooled":
            return open_corpus(options[name], languages, *reading).rows
        parts = split_corpora(options[name], settings.target)
        opened = [open_corpus(part, languages, *reading, settings.source) for part in parts]
        for k, corpus in enumerate(opened, 1):
            if corpus.absent == settings.source:
                raise InputError(f"corpus {k} of --{name} has none of --source. Check the names")
        return chain.from_iterable(corpus.rows for corpus in opened)

    def text(name: str, rows: Iterable[list[str]]) -> Text:
        return Text(f"--{name}", rows, languages, keep_in and keep_in / name)

    lender = options.get("target_subwords")
    target = _borrow_subwords(Path(lender).expanduser(), settings.target) if lender else None
    if "dev" in options:
        train_rows = rows("train")
        dev = text("dev", rows("dev"))  # the small one first: its errors come sooner
        train = text("train", train_rows)
        train.warn_of_shifts()
        dev.warn_of_shifts()
    else:
        whole = Text("--train", rows("train"), languages)
        whole.warn_of_shifts()
        if not (count := min(HELD_OUT, len(whole) // 10)):
            raise InputError(f"--train has only {len(whole)} rows, too few to hold out. Give --dev")
        held = {(2 * k + 1) * len(whole) // (2 * count) for k in range(count)}
        dev = text("dev", (row for i, row in enumerate(whole) if i in held))
        train = text("train", (row for i, row in enumerate(whole) if i not in held))
        note(f"there is no --dev, so {count} evenly spaced rows of --train are held out for it")
    for language in languages:
        if not train.alphabet([language]):
            raise InputError(
                f"--train has no {language} text. Add some, or leave it out of --source"
            )
    return Data(train, dev, target)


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


def learn_system(text: Text, settings: Settings, kept: Sequence[Subwords | None] = ()) -> System:
    """`kept` has, for each encoder and for the target, the subwords that need no learning."""
    groups = [*settings.encoder_languages, [settings.target]]
    subwords: list[Any] = list(kept or [None] * len(groups))
    tags = min([settings.copy_tags, *(len(each.tags) for each in kept if each)])
    settings = replace(recipe.fit_to_rows(settings, len(text)), copy_tags=tags)
    # The largest alphabet goes first, so that an error gives a size that works for all.
    for k in sorted(range(len(groups)), key=lambda k: -len(text.alphabet(groups[k]))):
        if subwords[k] is None:
            subwords[k] = text.learn_subwords(groups[k], settings)
        elif unknown := sorted(text.alphabet(groups[k]) - {" ", *subwords[k].pieces()}):
            note(
                f"warning: the {'+'.join(groups[k])} subwords that are taken over lack "
                f"{len(unknown)} characters of {text.name}, so the model cannot "
                f"{'write' if groups[k] is groups[-1] else 'read'} them: {' '.join(unknown[:20])}"
            )
    return System(settings, subwords[:-1], subwords[-1])
