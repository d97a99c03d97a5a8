"""From the rows that a caller hands to a Translator to checked lists of pieces."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from tinymsnmt.decoding.members import WITHOUT_SOURCE_DROPOUT
from tinymsnmt.messages import InputError, note
from tinymsnmt.models.decodable import EOS, UNK
from tinymsnmt.storage.system import Vocabularies
from tinymsnmt.text.corpus import Row
from tinymsnmt.text.languages import canonical, find_languages
from tinymsnmt.text.normalize import normalize

MAX_TARGET = 2000  # pieces, to rescore


class EncodedRow(NamedTuple):
    pieces: list[list[list[int]]]  # [member][language]
    longest: int  # single source


class RowReader:
    """Encodes rows for each member of an ensemble. It gives each warning only once."""

    def __init__(self, members: list[Vocabularies], source: list[str], optional: list[str]) -> None:
        self._members, self._source = members, source
        self._optional = optional  # the sources that a row may lack
        self._warnings: set[str] = set()

    def sources(self, rows: Iterable[Row | str]) -> list[EncodedRow]:
        encoded = []
        for row in _sentences_of(rows, self._source, self._optional):
            text_of = dict(zip(map(canonical, self._source), row, strict=True))
            pieces = [self._pieces(member, text_of) for member in self._members]
            encoded.append(EncodedRow(pieces, max(len(ids) for own in pieces for ids in own)))
        return encoded

    def pairs(self, rows: Iterable[Row]) -> tuple[list[EncodedRow], list[list[int]]]:
        """The sources and the targets."""
        rows = list(rows) if isinstance(rows, Iterator) else rows
        encoded, targets, first = self.sources(rows), [], self._members[0]
        for (text,) in _sentences_of(rows, [first.config["target"]], []):
            targets.append([*first.target.encode(text), EOS])
            if len(targets[-1]) > MAX_TARGET:  # a cut target's score would be wrong
                raise InputError(
                    f"a target has over {MAX_TARGET:,} pieces: {text[:40]}... Split it"
                )
            if UNK in targets[-1]:
                self._warn("characters that training never saw count as one unknown piece")
        return encoded, targets

    def _pieces(self, member: Vocabularies, text_of: dict[str, str]) -> list[list[int]]:
        """Of each language that the member reads."""
        texts = {name: text_of.get(canonical(name)) for name in member.languages}
        if "" in texts.values() and any(texts.values()) and not member.reads_any_subset:
            self._warn(
                f"some rows lack a source that a model was trained with. {WITHOUT_SOURCE_DROPOUT}"
            )
        pieces = [member.of[name].encode(text or "") for name, text in texts.items()]
        if max(map(len, pieces)) > member.cut:
            self._warn(f"long sources are cut at the limit of {member.cut} pieces. Split them")
        return [ids[: member.cut] for ids in pieces]

    def _warn(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            note(f"warning: {text}")


def _sentences_of(
    rows: Iterable[Row | str], languages: list[str], optional: list[str]
) -> list[list[str]]:
    """[row][language], normalised. An `optional` language that a row lacks is empty."""
    example = "{" + ", ".join(f'"{language}": ...' for language in languages) + "}"
    if isinstance(rows, str | Mapping):
        raise InputError(f"give a list of rows, like [{example}]")
    sentences = []
    for number, row in enumerate(rows, 1):
        if isinstance(row, str) and len(languages) == 1:
            row = {languages[0]: row}
        if not isinstance(row, Mapping):
            raise InputError(f"row {number} must be like {example}")
        keys = find_languages(languages, map(str, row), f"row {number}", optional)
        cells = [row[keys[name]] if name in keys else None for name in languages]
        if not all(isinstance(cell, str | None) for cell in cells):
            raise InputError(f"row {number}: each sentence must be a string or None")
        sentences.append([normalize(cell or "") for cell in cells])
    return sentences
