"""From the rows that a caller hands to a Translator to checked lists of pieces."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from tinymsnmt.messages import InputError, note
from tinymsnmt.models.decodable import EOS, UNK
from tinymsnmt.system import System
from tinymsnmt.text.bleu_tokenizers import main_script
from tinymsnmt.text.corpus import Row
from tinymsnmt.text.languages import canonical, find_languages
from tinymsnmt.text.normalize import normalize
from tinymsnmt.text.subwords import Subwords

MAX_TARGET = 2000  # pieces, to rescore or to write
WITHOUT_SOURCE_DROPOUT = "It translates worse without. To allow that, train with --source-dropout"


class LongTarget(InputError):
    """Its argument is the row's number, which a caller with rows in chunks can add to."""

    def __str__(self) -> str:
        return f"row {self.args[0]}: its target has over {MAX_TARGET:,} pieces. Split the row"


class EncodedRow(NamedTuple):
    pieces: list[list[list[int]]]  # [member][language]
    longest: int  # single source


class RowReader:
    """Encodes rows for each member of an ensemble. It gives each kind of warning only once."""

    def __init__(self, members: list[System], source: list[str], optional: list[str]) -> None:
        self._members, self._source = members, source
        self._optional = optional  # the sources that a row may lack
        self.warned: set[str] = set()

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
        for (text,) in _sentences_of(rows, [first.settings.target], []):
            targets.append([*first.target.encode(text), EOS])
            if len(targets[-1]) > MAX_TARGET:  # a cut target's score would be wrong
                raise LongTarget(len(targets))
            if UNK in targets[-1]:
                self.warn("target", "characters that training never saw count as one unknown piece")
        return encoded, targets

    def _pieces(self, member: System, text_of: dict[str, str]) -> list[list[int]]:
        """Of each language that the member reads."""
        texts = {name: text_of.get(canonical(name)) for name in member.settings.source}
        if "" in texts.values() and any(texts.values()) and not member.settings.reads_any_subset:
            lack = "some rows lack a source that a model was trained with"
            self.warn("empty", f"{lack}. {WITHOUT_SOURCE_DROPOUT}")
        pieces = []
        for name, text in texts.items():
            subwords, text = member.subwords_of(name), text or ""
            if len(ids := subwords.encode(text)) > member.cut:
                self.warn(
                    "long", f"long sources are cut at the limit of {member.cut} pieces. Split them"
                )
            if UNK in ids and name not in self.warned and _is_foreign(text, subwords):
                self.warn(
                    name,
                    f"training never saw most letters of the {name} source {text[:40]!r}, so its "
                    "translation is made up. Check the language, and the order of the sources",
                )
            pieces.append(ids[: member.cut])
        return pieces

    def warn(self, kind: str, text: str) -> None:
        if kind not in self.warned:
            self.warned.add(kind)
            note(f"warning: {text}")


def _is_foreign(text: str, subwords: Subwords) -> bool:
    """A small corpus lacks some letters of its own script too, but then hardly all of a line's."""
    letters = [letter for letter in text[:200] if letter.isalpha()]
    unknown = [letter for letter in letters if UNK in subwords.encode(letter)]
    if 2 * len(unknown) <= len(letters):
        return False
    known = "".join(subwords.pieces()[EOS + 1 :])
    return unknown == letters or main_script(unknown) != main_script(known)


def _sentences_of(
    rows: Iterable[Row | str], languages: list[str], optional: list[str]
) -> list[list[str]]:
    """[row][language], normalised. An `optional` language that a row lacks is empty."""
    example = "{" + ", ".join(f'"{language}": ...' for language in languages) + "}"
    if isinstance(rows, str | Mapping) or not isinstance(rows, Iterable):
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
