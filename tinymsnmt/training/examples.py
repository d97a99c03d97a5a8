"""The rows to train on, as pieces."""

from array import array
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise

import numpy as np

from tinymsnmt.habits import Habits
from tinymsnmt.messages import InputError
from tinymsnmt.models.decodable import EOS, Sources
from tinymsnmt.multisource import pooled
from tinymsnmt.multisource.source_dropout import hide_sources
from tinymsnmt.system import System
from tinymsnmt.text.segments import sentences
from tinymsnmt.text.tags import rare_units, tag_source, tag_target
from tinymsnmt.training.data import Text

_SAMPLE = 1000  # rows, in which to count sentences


class Examples:
    """The pieces of all sentences lie end to end in one array."""

    def __init__(self, text: Text, system: System) -> None:
        self._system, self._names, settings = system, text.languages, system.settings
        limit, words = settings.max_length, settings.max_words
        subwords = [*map(system.subwords_of, settings.source), system.target]
        twins = system.twins
        rows: Iterable[list[str]] = (row for k, row in enumerate(text) if k not in twins)
        if settings.is_pooled:
            self._names, subwords = ["/".join(settings.source), settings.target], subwords[-2:]
            rows = (example for row in rows for example in pooled.separate(row))
        has_enough = any if settings.reads_any_subset else all

        self._tags = [each.tags[: settings.copy_tags] for each in subwords]
        self._pieces = array("H" if max(map(len, subwords)) <= 1 << 16 else "i")
        lengths = array("i")
        empty = too_long = 0
        for row in rows:
            *sources, (target, _) = zip(row, subwords, strict=True)
            units = rare_units(sources, system.target, settings.copy_tags)
            encoded = [own.encode_tagged(tag_source(text, units)) for text, own in sources]
            encoded.append(system.target.encode_tagged(tag_target(target, units)))
            is_wordy = words and any(cell.count(" ") >= words for cell in row)
            if not (has_enough(encoded[:-1]) and encoded[-1]):
                empty += 1
            elif is_wordy or max(map(len, encoded)) > limit:
                too_long += 1
            else:
                for ids in encoded:
                    self._pieces.extend(ids)
                    lengths.append(len(ids))
        self._why = (
            f"left out {empty:,} with an empty sentence and {too_long:,} with one of "
            f"over {limit} pieces" + f" or {words} words" * bool(words)
        )
        if twins:
            self._why += f", and {len(twins):,} that repeat a held-out row or a test row"
        if not lengths:
            raise InputError(f"no row is left: {self._why}. Check the files, or raise --max-length")
        self.lengths = np.array(lengths).reshape(-1, len(self._names))  # (rows, languages)
        sample = islice(text, 0, None, -(-len(text) // _SAMPLE))
        counts = [len(sentences(row[-1], system.target.is_one_piece)) for row in sample]
        self.habits = Habits.of(self.lengths, counts)
        self._starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])

    def __len__(self) -> int:
        return len(self.lengths)

    def batch(self, rows: Iterable[int], step: int = 0) -> tuple[Sources, list[list[int]]]:
        """The encoders' inputs and the targets. The seed and `step` decide what dropout hides."""
        width, pieces = self.lengths.shape[1], []
        for row in rows:
            bounds = self._starts[row * width : (row + 1) * width + 1].tolist()
            pairs = zip(pairwise(bounds), self._tags, strict=True)
            pieces.append([_turn(self._pieces[a:b], tags, row + step) for (a, b), tags in pairs])
        targets = [[*row.pop(), EOS] for row in pieces]
        if rate := self._system.settings.source_dropout:
            rng = np.random.default_rng([self._system.settings.seed, 0, step])
            pieces = [hide_sources(row, rate, rng) for row in pieces]
        return self._system.encoder_inputs(pieces), targets

    def summary(self) -> str:
        lengths = ", ".join(
            f"{name} {column[column > 0].mean():.1f} (longest {column.max()})"
            for name, column in zip(self._names, self.lengths.T, strict=True)
            if column.any()
        )
        return f"rows: {len(self):,} kept; {self._why}\npieces a sentence: {lengths}"


def _turn(ids: Sequence[int], tags: list[int], by: int) -> list[int]:
    """Tag k becomes tag k + by. So all are trained alike, and no row's can be learned by heart."""
    turned = {tag: tags[(k + by) % len(tags)] for k, tag in enumerate(tags)}
    return list(map(turned.get, ids, ids))
