"""Text in, text out: one trained model, or an ensemble of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tinymsnmt.backend.cpu import keep_freed_memory, usable_cores
from tinymsnmt.backend.device import array_library
from tinymsnmt.decoding.batches import in_batches
from tinymsnmt.decoding.beam import beam_search
from tinymsnmt.decoding.forced import Walk, force
from tinymsnmt.decoding.members import choose_sources, languages_of, load_systems, members_for
from tinymsnmt.decoding.outputs import Attention, Hypothesis, SourceAttention
from tinymsnmt.decoding.rows import EncodedRow, RowReader
from tinymsnmt.messages import InputError, check_number
from tinymsnmt.models.decodable import EOS, Decodable, Sources
from tinymsnmt.multisource.ensemble import AVERAGES, Ensemble
from tinymsnmt.storage.system import System
from tinymsnmt.text.corpus import PathLike, Row

_Result = TypeVar("_Result")
BATCH_SIZE = 64


class Translator:
    """Made by `Translator.load`. A row is a dict of sentences by language."""

    def __init__(
        self,
        _systems: Sequence[System],
        _source: Sequence[str] | None = None,
        _average: str = "logits",
        _weights: Sequence[float] | None = None,
        _threads: int = 1,
        _one_batch_at_a_time: bool = False,
    ) -> None:
        self.source: list[str] = list(_source or languages_of(_systems))
        self.target: str = _systems[0].vocabularies.config["target"]
        self._members, self._first = members_for(_systems, self.source), _systems[0].vocabularies
        self._model: Decodable = self._members[0].network
        if len(self._members) > 1:
            models = [member.model for member in self._members]
            shares = [(_weights[m] if _weights else 1) / models.count(m) for m in models]
            self._model = Ensemble([member.network for member in self._members], shares, _average)
        # Some models take whichever of their languages a row has, unless these were named.
        needed = _source or languages_of(
            [s for s in _systems if not s.vocabularies.reads_any_subset]
        )
        self._optional = [name for name in self.source if name not in needed]
        vocabularies = [member.vocabularies for member in self._members]
        self._reader = RowReader(vocabularies, self.source, self._optional)
        self._threads = int(_threads) if _systems[0].network.xp is np else 1
        self._most_at_once = 1 if _one_batch_at_a_time else self._threads

    @classmethod
    def load(
        cls,
        *models: PathLike | Sequence[PathLike],
        source: Sequence[str] | None = None,
        average: str = "logits",
        weights: Sequence[float] | None = None,
        threads: int | None = None,
        device: str = "auto",
    ) -> Translator:
        """Opens a model folder. Several are an ensemble, in which each reads its own sources."""
        folders = [
            Path(str(folder)).expanduser()
            for model in models
            for folder in (model if isinstance(model, list | tuple) else [model])
        ]
        if not folders:
            raise InputError("give at least one model folder")
        if average not in AVERAGES:
            raise InputError(f"--average must be one of {', '.join(AVERAGES)}, not {average!r}")
        if weights is not None:
            weights = list(weights)
            for weight in weights:
                check_number("--weights", weight, 0)
            if len(weights) != len(folders) or not any(weights):
                raise InputError(f"--weights needs {len(folders)} numbers, one a model, not all 0")
        if threads is not None:
            check_number("--threads", threads, 1, whole=True)
        systems = load_systems(folders, array_library(device))
        if source is not None:
            source = choose_sources(source, folders, systems)
        keep_freed_memory()
        return cls(systems, source, average, weights, threads or usable_cores())

    def translate(
        self,
        rows: Iterable[Row | str],
        *,
        beam: int | None = None,
        length_penalty: float = 1.0,
        batch_size: int = BATCH_SIZE,
    ) -> list[str]:
        """The best translation of each row. With one source, a row may be just the sentence."""
        found = self.search(rows, beam=beam, length_penalty=length_penalty, batch_size=batch_size)
        return [hypotheses[0].text for hypotheses in found]

    def search(
        self,
        rows: Iterable[Row | str],
        *,
        nbest: int = 1,
        beam: int | None = None,
        length_penalty: float = 1.0,
        batch_size: int = BATCH_SIZE,
    ) -> list[list[Hypothesis]]:
        """The `nbest` best translations of each row, the best first."""
        encoded = self._reader.sources(rows)
        decode = self._first.target.decode
        return [
            [Hypothesis(decode(pieces), score) for score, pieces in hypotheses[:nbest]]
            for hypotheses in self._search(encoded, nbest, beam, length_penalty, batch_size)
        ]

    def rescore(self, rows: Iterable[Row], *, batch_size: int = BATCH_SIZE) -> list[float]:
        """The total log-probability of each row's target sentence, end of sentence included."""
        walks = self._force(*self._reader.pairs(rows), batch_size)
        return [walk.log_probability for walk in walks]

    def attention(
        self, rows: Iterable[Row | str], *, beam: int | None = None, batch_size: int = BATCH_SIZE
    ) -> list[Attention]:
        """Translates each row, and gives the attention weights for each of its sources."""
        encoded = self._reader.sources(rows)
        targets = [found[0][1] for found in self._search(encoded, 1, beam, 1.0, batch_size)]
        return self._attention_along(encoded, targets, batch_size)

    def _attention_to_targets(
        self, rows: Iterable[Row], batch_size: int = BATCH_SIZE
    ) -> list[Attention]:
        """As `attention`, but along each row's own target."""
        return self._attention_along(*self._reader.pairs(rows), batch_size)

    def _attention_along(
        self, rows: list[EncodedRow], targets: list[list[int]], batch_size: int
    ) -> list[Attention]:
        walks, subwords = self._force(rows, targets, batch_size), self._first.target
        return [
            Attention(subwords.decode(target), subwords.pieces(target), self._by_source(row, walk))
            for row, target, walk in zip(rows, targets, walks, strict=True)
        ]

    def _by_source(self, row: EncodedRow, walk: Walk) -> list[SourceAttention]:
        """Cuts each encoder's weights where its languages meet. The last one gets EOS."""
        sources, encoders = [], iter(walk.attention)
        for (model, member, _), own_pieces in zip(self._members, row.pieces, strict=True):
            ids_of = dict(zip(member.languages, own_pieces, strict=True))
            for languages in member.encoder_languages:
                weights = next(encoders)
                for language in languages:
                    ids = ids_of[language] + [EOS] * (language == languages[-1])
                    own, weights = weights[:, : len(ids)], weights[:, len(ids) :]
                    pieces = member.of[language].pieces(ids)
                    sources.append(SourceAttention(language, model, pieces, own))
        return sources

    def _search(
        self, rows: list[EncodedRow], nbest: int, beam: int | None, penalty: float, batch_size: int
    ) -> list[list[tuple[float, list[int]]]]:
        width = self._first.config["beam"] if beam is None else beam
        check_number("--beam", width, 1, whole=True)
        check_number("--nbest", nbest, 1, whole=True)
        check_number("--length-penalty", penalty, 0, 10)
        if nbest > width:
            raise InputError(f"--nbest {nbest} needs a beam at least as wide: give --beam {nbest}")
        texts = [row for row in rows if row.longest]

        def search(sources: Sources, batch: list[int]) -> list[Any]:
            limits = [2 * texts[i].longest + 10 for i in batch]  # not the sum of the sources
            return beam_search(self._model, sources, limits, width, penalty)

        found = iter(self._in_batches(search, texts, batch_size))
        return [next(found) if row.longest else [(0.0, [EOS])] for row in rows]

    def _force(
        self, rows: list[EncodedRow], targets: list[list[int]], batch_size: int = BATCH_SIZE
    ) -> list[Walk]:
        def walk(sources: Sources, batch: list[int]) -> list[Walk]:
            return force(self._model, sources, [targets[i] for i in batch])

        return self._in_batches(walk, rows, batch_size)

    def _in_batches(
        self, work: Callable[[Sources, list[int]], list[_Result]], rows: list[EncodedRow], size: int
    ) -> list[_Result]:
        def run(batch: list[int]) -> list[_Result]:
            sources = []
            for k, member in enumerate(self._members):
                sources += member.vocabularies.encoder_inputs([rows[i].pieces[k] for i in batch])
            return work(sources, batch)

        lengths = [row.longest for row in rows]
        return in_batches(run, lengths, size, self._threads, self._most_at_once)
