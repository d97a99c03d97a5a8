"""The training text, kept on disk, and the vocabularies that are learned from it."""

import hashlib
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from tinymsnmt.messages import InputError, note
from tinymsnmt.models.decodable import UNK
from tinymsnmt.multisource import METHODS
from tinymsnmt.storage.folder import load_vocabularies
from tinymsnmt.storage.system import Vocabularies
from tinymsnmt.text.corpus import read_corpus, split_corpora
from tinymsnmt.text.languages import canonical
from tinymsnmt.text.shifts import first_suspect_row
from tinymsnmt.text.spool import Spool
from tinymsnmt.text.subwords import Subwords
from tinymsnmt.training.settings import Settings

SUBWORD_SAMPLE = 100_000  # rows; subwords are learned from at most this many, evenly spaced


class Text:
    """A corpus on disk, and what one pass over it shows of each language."""

    def __init__(self, name: str, rows: Iterable[list[str]], languages: Sequence[str]) -> None:
        self.name, self.languages = name, list(languages)
        self._characters: dict[str, set[str]] = {language: set() for language in languages}
        self._lengths = [array("i") for _ in languages]
        self._hashes = [hashlib.sha256() for _ in languages]
        self.rows = Spool(self._observe(rows))
        *sources, target = np.array(self._lengths, bool)
        if not (np.any(sources, axis=0) & target).any():
            raise InputError(f"{name} has no row with text in a source and the target. Check it")

    def _observe(self, rows: Iterable[list[str]]) -> Iterator[list[str]]:
        records = list(zip(self._characters.values(), self._lengths, self._hashes, strict=True))
        for row in rows:
            for sentence, (characters, lengths, digest) in zip(row, records, strict=True):
                characters.update(sentence)
                lengths.append(len(sentence))
                digest.update(sentence.encode() + b"\n")
            yield row

    def alphabet(self, languages: Sequence[str]) -> set[str]:
        return set().union(*(self._characters[language] for language in languages))

    def fingerprints(self) -> dict[str, str]:
        pairs = zip(self.languages, self._hashes, strict=True)
        return {language: digest.hexdigest() for language, digest in pairs}

    def warn_of_shifts(self) -> None:
        *sources, target = map(np.asarray, self._lengths)
        for language, lengths in zip(self.languages, sources, strict=False):
            rows = np.flatnonzero((lengths > 0) & (target > 0))
            if suspect := first_suspect_row(lengths[rows], target[rows]):
                row = rows[suspect - 1] + 1
                note(
                    f"warning: in {self.name}, {language} and {self.languages[-1]} may be shifted "
                    f"against each other: from about row {row:,}, their lengths do not agree"
                )

    def warn_of_unknown_characters(self, target: Subwords) -> None:
        if unknown := sorted(
            c for c in self.alphabet(self.languages[-1:]) if UNK in target.encode(c)
        ):
            note(
                f"warning: --target-subwords lacks {len(unknown)} characters of {self.name}, "
                f"so the model cannot write them: {' '.join(unknown[:20])}"
            )

    def learn_subwords(self, languages: Sequence[str], size: int) -> Subwords:
        """Uses rows that training will leave out too, so no other language affects the result."""
        stride = -(-len(self.rows) // SUBWORD_SAMPLE)
        columns = [self.languages.index(language) for language in languages]
        sample = (row[c] for i, row in enumerate(self.rows) if i % stride == 0 for c in columns)
        subwords = Subwords.learn(sample, size, self.alphabet(languages))
        if len(subwords) < size:
            names = "+".join(languages)
            note(f"the {names} text gives only {len(subwords):,} pieces, not {size:,}")
        return subwords


def read_texts(
    options: Mapping[str, Any], source: list[str], target: str, pooled: bool
) -> tuple[Text, Text]:
    """`--train` and `--dev`."""
    languages, reading = [*source, target], (options.get("encoding"), options.get("columns"))

    def rows(name: str) -> Iterable[list[str]]:
        if not pooled:
            return read_corpus(options[name], languages, *reading).rows
        parts = split_corpora(options[name], target)
        opened = [read_corpus(part, languages, *reading, source) for part in parts]
        return chain.from_iterable(corpus.rows for corpus in opened)

    train, dev = rows("train"), rows("dev")
    dev_text = Text("--dev", dev, languages)  # the small one first: its errors come sooner
    train_text = Text("--train", train, languages)
    for language in languages:
        if not train_text.alphabet([language]):
            raise InputError(
                f"--train has no {language} text. Add some, or leave it out of --source"
            )
    train_text.warn_of_shifts()
    dev_text.warn_of_shifts()
    return train_text, dev_text


def borrow_subwords(folder: Path, target: str) -> Subwords:
    """Another model's target pieces, for `--target-subwords`."""
    lender = load_vocabularies(folder)
    if len({canonical(name).split("-")[0] for name in (target, lender.config["target"])}) > 1:
        raise InputError(
            f"--target-subwords {folder} writes {lender.config['target']}, not {target}. "
            "Give a model with the same target"
        )
    return lender.target


def learn_vocabularies(
    text: Text, settings: Settings, extra: dict[str, Any], target: Subwords | None
) -> Vocabularies:
    groups = METHODS[settings.method].encoder_languages(settings.source)
    if target is None:
        groups.append([settings.target])
    # The largest alphabet goes first, so that an error gives a size that works for all.
    by_alphabet = sorted(groups, key=lambda group: -len(text.alphabet(group)))
    learned = {group[0]: text.learn_subwords(group, settings.vocab_size) for group in by_alphabet}
    subwords = [learned[group[0]] for group in groups]
    target = subwords.pop() if target is None else target
    return Vocabularies(asdict(settings) | extra, subwords, target)
