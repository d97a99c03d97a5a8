"""From a row of text, as people write it, to parts that are like the rows of training."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tinymsnmt.backend.arrays import Array
from tinymsnmt.models.decodable import EOS, UNK
from tinymsnmt.system import System
from tinymsnmt.text import segments, spelling
from tinymsnmt.text.languages import canonical
from tinymsnmt.text.subwords import Subwords
from tinymsnmt.text.tags import rare_units, tag_source, tag_target

_LONGEST_PIECE = 20  # characters; a text with this many for each piece need not be tried


class Texts(NamedTuple):
    sources: list[str]
    target: str  # is empty if none is given

    @classmethod
    def of(cls, cells: list[str]) -> "Texts":
        return cls(cells[:-1], cells[-1])


@dataclass
class Part:
    """Usually a sentence, in each language."""

    texts: list[str]  # for each source
    pieces: list[list[list[int]]]  # [member][language]
    units: list[str]  # what its tags stand for
    target: list[int]  # with EOS
    has_words: bool  # or it needs no translation
    in_capitals: bool  # and so respelled
    doubt: str | None = None  # about how it was cut

    @property
    def longest(self) -> int:
        """The pieces of its longest source."""
        return max(len(ids) for member in self.pieces for ids in member)


def idle_tags(parts: list[Part], target: Subwords) -> Array | None:
    """(parts, tags): those that stand for nothing, and that a search must not write, or UNK."""
    is_used = np.arange(len(target.tags)) < [[len(part.units)] for part in parts]
    return np.where(is_used, UNK, target.tags) if target.tags else None


class PartReader:
    """Encodes rows for the members of an ensemble, who all get the same parts and the same tags."""

    def __init__(self, members: list[System], source: list[str]) -> None:
        self._members, self._target = members, members[0].target
        self._columns = {canonical(language): k for k, language in enumerate(source)}
        self._tags = max(member.settings.copy_tags for member in members)
        self._usual_length = max(8, min(member.habits.usual_length for member in members))
        self._limit = min(2 * self._usual_length + 10, *(member.cut for member in members))
        self._reads_several = all(member.habits.several_sentences for member in members)
        self.readers: list[list[Subwords]] = [[] for _ in source]  # of each source
        for member in members:
            for language in member.settings.source:
                if (k := self._columns.get(canonical(language))) is not None:
                    self.readers[k].append(member.subwords_of(language))
        # A model may have been trained on digits alone.
        self._knows_words = any(c.isalpha() for x in self.readers for c in x[0].characters)

    def parts(self, sources: list[str], target: str = "") -> list[Part]:
        readers = [*self.readers, [self._target]]
        cells = list(map(spelling.without_unseen_marks, [*sources, target], readers))
        if max(map(len, sentences := self._sentences(cells))) == 1:
            return list(self._within(self._limit, Texts.of(cells)))
        if self._reads_several and (whole := self._fitting(self._usual_length, Texts.of(cells))):
            return [whole]
        parts: list[Part] = []
        for matched in segments.match_sentences(sentences):
            is_joined = not self._reads_several and max(map(len, self._sentences(matched))) > 1
            limit, doubt = (self._usual_length, "unmatched") if is_joined else (self._limit, None)
            parts += self._within(min(limit, self._limit), Texts.of(matched), doubt)
        return parts

    def _sentences(self, cells: list[str]) -> list[list[str]]:
        subwords = [*(readers[0] for readers in self.readers), self._target]
        pairs = zip(cells, subwords, strict=True)
        return [segments.sentences(text, reader.is_one_piece) for text, reader in pairs]

    def _within(self, limit: int, texts: Texts, doubt: str | None = None) -> Iterator[Part]:
        """A sentence past the limit is halved until its parts have a usual length."""
        if part := self._fitting(limit, texts):
            part.doubt = doubt
            yield part
        else:
            for half in segments.halves([*texts.sources, texts.target]):
                shorter = min(limit, self._usual_length)
                yield from self._within(shorter, Texts.of(half), doubt or "long-sentence")

    def _fitting(self, limit: int, texts: Texts) -> Part | None:
        """The texts as one part, unless that has more than `limit` pieces in a source."""
        if not any(map(spelling.has_words if self._knows_words else bool, texts.sources)):
            part = self._encode(Texts([text[:limit] for text in texts.sources], texts.target))
            part.texts, part.has_words = texts.sources, False  # it is never cut
            return part
        if max(map(len, texts.sources)) > _LONGEST_PIECE * limit + 2000:  # 2,000 for a URL
            return None
        return part if (part := self._encode(texts)).longest <= limit else None

    def _encode(self, texts: Texts) -> Part:
        columns = list(zip(texts.sources, self.readers, strict=True))
        sources = [spelling.out_of_capitals(text, readers[0]) for text, readers in columns]
        in_capitals = sources != texts.sources and spelling.is_in_capitals(" ".join(texts.sources))
        target = (
            spelling.out_of_capitals(texts.target, self._target) if in_capitals else texts.target
        )
        read = [(text, x) for text, each in zip(sources, self.readers, strict=True) for x in each]
        units = rare_units(read, self._target, self._tags)

        def pieces(member: System, language: str) -> list[int]:
            if (k := self._columns.get(canonical(language))) is None:
                return []
            tagged = tag_source(sources[k], units[: member.settings.copy_tags])
            return member.subwords_of(language).encode_tagged(tagged)

        by_member = [[pieces(x, name) for name in x.settings.source] for x in self._members]
        target_ids = self._target.encode_target(tag_target(target, units)) if target else []
        return Part(texts.sources, by_member, units, [*target_ids, EOS], True, in_capitals)
