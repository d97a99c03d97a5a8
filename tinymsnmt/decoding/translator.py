"""Text in, text out: one trained model, or an ensemble of them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tinymsnmt.backend.cpu import keep_freed_memory, usable_cores
from tinymsnmt.backend.device import array_library
from tinymsnmt.decoding.batches import in_batches
from tinymsnmt.decoding.beam import beam_search
from tinymsnmt.decoding.doubts import Doubts, unknown_text
from tinymsnmt.decoding.fitting import ballots, best_weights
from tinymsnmt.decoding.forced import Walk, force
from tinymsnmt.decoding.looks import attention_of
from tinymsnmt.decoding.members import (
    choose_sources,
    languages_of,
    load_systems,
    members_of,
    needs_every_source,
)
from tinymsnmt.decoding.parts import Part, PartReader, idle_tags
from tinymsnmt.decoding.rows import sentences_of
from tinymsnmt.messages import InputError, check_number
from tinymsnmt.models.decodable import EOS, MAX_BEAM, UNK, Decodable, Sources
from tinymsnmt.multisource.ensemble import Ensemble, check_weights
from tinymsnmt.networks import user_classes
from tinymsnmt.pictures.attention import Attention
from tinymsnmt.system import System
from tinymsnmt.text.corpus import PathLike, Row
from tinymsnmt.text.languages import canonical
from tinymsnmt.text.segments import join
from tinymsnmt.text.spelling import in_capitals

BATCH_SIZE = 64
MAX_TARGET = 2000  # pieces, to rescore, to draw or to write for one part
_MAX_HYPOTHESES = 4096  # in a batch, so that a wide beam does not take gigabytes


@dataclass(frozen=True)
class Hypothesis:
    text: str
    score: float  # log-probability / length ** length_penalty
    warnings: tuple[str, ...] = ()  # the kinds of doubt about its row


class _Found(NamedTuple):
    """One translation of one part."""

    text: str
    score: float
    pieces: list[int]
    is_cut: bool = False


class Translator:
    """Made by `Translator.load`. A row is a dict of sentences by language.

    `source` lists the languages that it reads, and `optional` those of them that a row may lack.
    """

    def __init__(
        self,
        systems: Sequence[System],
        source: Sequence[str] | None = None,
        average: str = "logits",
        weights: Sequence[float] | None = None,
        threads: int = 1,
        side_by_side: bool = True,
    ) -> None:
        self.source: list[str] = list(source or languages_of(systems))
        self.target: str = systems[0].settings.target
        # Some models take whichever of their languages a row has, unless these were named.
        needed = source or languages_of([s for s in systems if not s.settings.reads_any_subset])
        self.optional = [x for x in self.source if canonical(x) not in map(canonical, needed)]
        self.doubts: Doubts | None = None  # if set, it collects the warnings of all calls

        voices = [members_of(system, self.source) for system in systems]
        self._members = [member for own in voices for member in own]
        self._model_of = [model for model, own in enumerate(voices) for _ in own]
        self._spread = np.eye(len(voices))[:, self._model_of] / [[len(own)] for own in voices]
        given = [1] * len(voices) if weights is None else weights
        shares = check_weights(given, len(voices))
        networks = [member.network for member in self._members]
        self._ensemble = Ensemble(networks, list(shares @ self._spread), average)
        self._model: Decodable = self._ensemble if len(networks) > 1 else networks[0]
        self._first, self._reader = systems[0], PartReader(self._members, self.source)
        self._threads, self._side_by_side = int(threads), side_by_side

    @classmethod
    def load(
        cls,
        *models: PathLike | Sequence[PathLike],
        source: Sequence[str] | None = None,
        average: str = "logits",
        weights: Sequence[float] | None = None,
        threads: int | None = None,
        device: str = "auto",
        network: Any = None,
    ) -> Translator:
        """Opens a model folder. Several are an ensemble, in which each reads its own sources.

        `network` is the class, or a list of the classes, that models of your own were trained with.
        """
        lists: list[Any] = [one if isinstance(one, list | tuple) else [one] for one in models]
        paths = [path for each in lists for path in each]
        if not (paths and all(isinstance(path, str | os.PathLike) for path in paths)):
            raise InputError("give one or more model folders, as in load(first, second)")
        if threads is not None:
            check_number("--threads", threads, 1, whole=True)
        xp, folders = array_library(device), [Path(path).expanduser() for path in paths]
        systems = load_systems(folders, xp, user_classes(network))
        if source is not None:
            source = choose_sources(source, folders, systems)
        keep_freed_memory()
        return cls(systems, source, average, weights, threads or usable_cores() if xp is np else 1)

    def translate(
        self,
        rows: Iterable[Row | str],
        *,
        beam: int | None = None,
        length_penalty: float = 1.0,
        batch_size: int = BATCH_SIZE,
        max_output: int | None = None,
    ) -> list[str]:
        """The best translation of each row. With one source, a row may be just the sentence."""
        limits: dict[str, Any] = {"batch_size": batch_size, "max_output": max_output}
        found = self.search(rows, beam=beam, length_penalty=length_penalty, **limits)
        return [hypotheses[0].text for hypotheses in found]

    def search(
        self,
        rows: Iterable[Row | str],
        *,
        nbest: int = 1,
        beam: int | None = None,
        length_penalty: float = 1.0,
        batch_size: int = BATCH_SIZE,
        max_output: int | None = None,
    ) -> list[list[Hypothesis]]:
        """The `nbest` best translations of each row, the best first.

        Of a row in several parts, the k-th joins the k-th best translation of each part.
        """
        read, results = self._read(rows), []
        found = self._search(read, beam, batch_size, max_output, length_penalty, nbest)
        for of_parts, doubts in zip(found, self._warn(read, found), strict=True):
            hypotheses = []
            for k in range(max(map(len, of_parts))):
                kth = [own[min(k, len(own) - 1)] for own in of_parts]
                score = sum(each.score for each in kth) / len(kth) ** length_penalty
                hypotheses.append(Hypothesis(join(each.text for each in kth), score, doubts))
            results.append(hypotheses)
        return results

    def rescore(self, rows: Iterable[Row], *, batch_size: int = BATCH_SIZE) -> list[float]:
        """The total log-probability of each row's target sentence, end of sentence included."""
        read = self._read(rows, with_target=True)
        self._refuse_long((max(len(part.target) for part in own) for own in read), "its target")
        self._warn(read)
        return [sum(walk.log_probability for walk in own) for own in self._force(read, batch_size)]

    def walks(self, rows: Iterable[Row]) -> list[Walk]:
        """For validation: a walk along the target of each part, however long a row is."""
        return [walk for own in self._force(self._read(rows, with_target=True)) for walk in own]

    def attention(
        self,
        rows: Iterable[Any],
        *,
        beam: int | None = None,
        batch_size: int = BATCH_SIZE,
        max_output: int | None = None,
        forced: bool = False,
    ) -> list[Attention]:
        """Where the model looks as it writes a translation, or if `forced`, the row's target."""
        read, found = self._read(rows, with_target=forced), None
        sizes = (sum(max(part.longest, len(part.target)) for part in own) for own in read)
        self._refuse_long(sizes, "a side of its picture")
        if forced:
            decode = self._first.target.decode
            texts = [join(decode(part.target, part.units) for part in parts) for parts in read]
        else:
            found = self._search(read, beam, batch_size, max_output)
            texts = [join(own[0].text for own in of_parts) for of_parts in found]
            read = [
                [replace(part, target=own[0].pieces) for part, own in zip(*pair, strict=True)]
                for pair in zip(read, found, strict=True)
            ]
        self._warn(read, found)
        walks, who = self._force(read, batch_size, look=True), (self._members, self._model_of)
        return [
            attention_of(text, parts, [walk.attention for walk in own], *who)
            for text, parts, own in zip(texts, read, walks, strict=True)
        ]

    def fit_weights(self, rows: Iterable[Row]) -> list[float]:
        """Gives each model the weight that makes these rows' targets most likely, from now on.

        Give held-out rows, such as the dev set. The weights sum to 1.
        """
        read = self._read(rows, with_target=True)
        parts = [part for own in read for part in own if part.longest and part.target[:-1]]
        if not parts:
            raise InputError(f"fitting weights needs rows with a source and {self.target} text")

        def vote(sources: Sources, batch: list[Part]) -> list[Any]:
            found = ballots(self._ensemble, sources, [part.target[:MAX_TARGET] for part in batch])
            return [found] + [[]] * (len(batch) - 1)

        every = [ballot for own in self._in_batches(vote, parts, BATCH_SIZE) for ballot in own]
        weights = best_weights(every, self._spread, self._ensemble.average)
        self._ensemble.weights = weights @ self._spread
        return weights.tolist()

    def _read(self, rows: Iterable[Row | str], with_target: bool = False) -> list[list[Part]]:
        languages = self.source + [self.target] * with_target
        count, read = len(self.source), sentences_of(rows, languages, self.optional)
        return [self._reader.parts(cells[:count], *cells[count:]) for cells in read]

    def _refuse_long(self, lengths: Iterable[int], what: str) -> None:
        for index, length in enumerate(lengths):
            if length > MAX_TARGET:
                row = (self.doubts or Doubts()).number_of(index)
                raise InputError(f"row {row}: {what} has over {MAX_TARGET:,} pieces. Split the row")

    def _search(
        self,
        rows: list[list[Part]],
        beam: int | None,
        batch_size: int,
        max_output: int | None,
        penalty: float = 1.0,
        nbest: int = 1,
    ) -> list[list[list[_Found]]]:
        """[row][part][rank]"""
        width = min(self._first.settings.beam, MAX_BEAM) if beam is None else beam
        check_number("--beam", width, 1, most=MAX_BEAM, whole=True)
        check_number("--nbest", nbest, 1, most=MAX_BEAM, whole=True)
        check_number("--length-penalty", penalty, 0, 10)
        if max_output is not None:
            check_number("--max-output", max_output, 1, most=MAX_TARGET, whole=True)
        if nbest > width:
            raise InputError(f"--nbest {nbest} needs a beam at least as wide: give --beam {nbest}")
        target, habits = self._first.target, [member.habits for member in self._members]

        def limit(part: Part) -> int:  # with EOS. It goes by the longest source, not by their sum
            usual = max(own.output_limit(part.longest) for own in habits)
            return 1 + (max_output or min(usual - 1, MAX_TARGET))

        def write(part: Part, score: float, pieces: list[int]) -> _Found:
            text = target.decode(pieces, part.units)
            text = in_capitals(text) if part.in_capitals else text
            return _Found(text, score, pieces, len(pieces) == limit(part))

        def search(sources: Sources, batch: list[Part]) -> list[Any]:
            limits, forbidden = list(map(limit, batch)), idle_tags(batch, target)
            found = beam_search(self._model, sources, limits, width, penalty, forbidden)
            pairs = zip(batch, found, strict=True)
            return [[write(part, *each) for each in own[:nbest]] for part, own in pairs]

        parts = [part for own in rows for part in own if part.has_words]
        found = iter(self._in_batches(search, parts, batch_size, _MAX_HYPOTHESES // width))
        return [
            [next(found) if part.has_words else [_as_it_is(part)] for part in own] for own in rows
        ]

    def _force(
        self, rows: list[list[Part]], batch_size: int = BATCH_SIZE, look: bool = False
    ) -> list[list[Walk]]:
        def walk(sources: Sources, batch: list[Part]) -> list[Walk]:
            return force(self._model, sources, [part.target[:MAX_TARGET] for part in batch], look)

        walks = iter(self._in_batches(walk, [part for own in rows for part in own], batch_size))
        return [list(islice(walks, len(own))) for own in rows]

    def _in_batches(
        self,
        work: Callable[[Sources, list[Part]], list[Any]],
        parts: list[Part],
        size: int,
        most: int = _MAX_HYPOTHESES,
    ) -> list[Any]:
        check_number("--batch-size", size, 1, whole=True)

        def run(batch: list[Part]) -> list[Any]:
            sources = []
            for k, member in enumerate(self._members):
                sources += member.encoder_inputs([part.pieces[k] for part in batch])
            return work(sources, batch)

        cores = self._threads, self._side_by_side
        return in_batches(run, parts, lambda part: part.longest, min(size, most), *cores)

    def _warn(
        self, rows: list[list[Part]], found: list[list[list[_Found]]] | None = None
    ) -> list[tuple[str, ...]]:
        """The kinds of doubt about each row."""
        doubts, results = self.doubts or Doubts(), []
        for r, parts in enumerate(rows):
            best = [own[0] for own in found[r]] if found else [None] * len(parts)
            kinds = (x for pair in zip(parts, best, strict=True) for x in self._doubts_of(*pair))
            results.append(tuple(dict.fromkeys(kinds)))
            doubts.add(results[-1])
        if not self.doubts:
            doubts.warn()
        return results

    def _doubts_of(self, part: Part, best: _Found | None) -> Iterable[str]:
        if part.doubt:
            yield part.doubt
        if UNK in part.target:
            yield "unknown-target"
        if best and best.is_cut:
            yield "cut"
        if not part.has_words:
            return
        pairs = zip(self._members, part.pieces, strict=True)
        if any(needs_every_source(member) and any(own) and not all(own) for member, own in pairs):
            yield "missing-source"
        if any(UNK in ids for own in part.pieces for ids in own):
            for text, readers in zip(part.texts, self._reader.readers, strict=True):
                yield from unknown_text(text, readers[0], best.text if best else None)


def _as_it_is(part: Part) -> _Found:
    """A part with no words, such as "2019" or "---", is its own translation."""
    return _Found(next(filter(None, part.texts), ""), 0.0, [EOS])
