"""From a row of text, as people write it, to parts that are like the rows of training."""

from collections.abc import Iterator
from dataclasses import dataclass

from tinymsnmt.models.decodable import EOS
from tinymsnmt.system import System
from tinymsnmt.text import segments, spelling
from tinymsnmt.text.languages import canonical
from tinymsnmt.text.subwords import Subwords
from tinymsnmt.text.tags import rare_units, tag_source, tag_target


@dataclass
class Part:
    """Usually a sentence, in each language."""

    texts: list[str]  # for each source
    pieces: list[list[list[int]]]  # [member][language]
    units: list[str]  # what its tags stand for
    target: list[int]  # with EOS; without a given target, EOS alone
    has_words: bool  # or it needs no translation
    in_capitals: bool  # and so respelled
    is_fragment: bool = False  # of a sentence that was too long

    @property
    def longest(self) -> int:
        """The pieces of its longest source."""
        return max(len(ids) for own in self.pieces for ids in own)


class PartReader:
    """Encodes rows for the members of an ensemble, who all get the same parts and the same tags."""

    def __init__(self, members: list[System], source: list[str]) -> None:
        self._target, known = members[0].target, list(map(canonical, source))
        self._tags = max(member.settings.copy_tags for member in members)
        self._usual_length = min(member.habits.usual_length for member in members)
        self._limit = min(2 * self._usual_length + 10, *(member.cut for member in members))
        self._reads_several = all(member.habits.several_sentences for member in members)
        self.readers: list[list[Subwords]] = [[] for _ in source]  # of each source
        self._members = []  # each one's tags, and for each of its languages, the column if any
        for member in members:
            columns: list[tuple[int, Subwords] | None] = []
            for language in member.settings.source:
                columns.append(None)
                if canonical(language) in known:
                    k, subwords = known.index(canonical(language)), member.subwords_of(language)
                    self.readers[k].append(subwords)
                    columns[-1] = k, subwords
            self._members.append((member.settings.copy_tags, columns))
        # A model may have been trained on digits alone.
        self._knows_words = any(spelling.has_words(" ".join(x[0].characters)) for x in self.readers)

    def parts(self, row: list[str]) -> list[Part]:
        """`row` has the sources, and after them a target if that is given."""
        readers = [*self.readers, [self._target]][: len(row)]
        row = list(map(spelling.without_unseen_marks, row, readers))
        each = [
            segments.sentences(text, own[0].is_one_piece)
            for text, own in zip(row, readers, strict=True)
        ]
        if max(map(len, each)) == 1:
            return list(self._within(self._limit, row))
        if self._reads_several and (whole := self._encode(row)).longest <= self._usual_length:
            return [whole]
        rows = segments.match_sentences(each)
        return [part for own in rows for part in self._within(self._limit, own)]

    def _within(self, limit: int, row: list[str], is_fragment: bool = False) -> Iterator[Part]:
        """A sentence past the limit is halved until its parts have a usual length."""
        is_huge = max(map(len, row[: len(self.readers)])) > 20 * limit  # too long to try
        if not is_huge and (part := self._encode(row)).longest <= limit:
            part.is_fragment = is_fragment
            yield part
        else:
            for half in segments.halves(row):
                yield from self._within(min(limit, max(self._usual_length, 8)), half, True)

    def _encode(self, row: list[str]) -> Part:
        given, target = row[: len(self.readers)], "".join(row[len(self.readers) :])
        texts = [
            spelling.out_of_capitals(text, own[0])
            if spelling.is_in_capitals(text) and not target
            else text
            for text, own in zip(given, self.readers, strict=True)
        ]
        read = [(text, each) for text, own in zip(texts, self.readers, strict=True) for each in own]
        units = rare_units(read, self._target, self._tags)
        pieces = [
            [
                own[1].encode_tagged(tag_source(texts[own[0]], units[:tags])) if own else []
                for own in columns
            ]
            for tags, columns in self._members
        ]
        ids = self._target.encode_target(tag_target(target, units)) if target else []
        in_capitals = texts != given and spelling.is_in_capitals(" ".join(given))
        has_words = any(map(spelling.has_words if self._knows_words else bool, given))
        return Part(given, pieces, units, [*ids, EOS], has_words, in_capitals)
