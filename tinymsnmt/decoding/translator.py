"""Text in, text out: one trained model, or an ensemble of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from tinymsnmt.backend.cpu import MAX_BLAS_THREADS, keep_freed_memory, usable_cores
from tinymsnmt.backend.device import array_library
from tinymsnmt.decoding.beam import beam_search
from tinymsnmt.decoding.fitting import ballots, best_weights
from tinymsnmt.decoding.forced import Walk, force
from tinymsnmt.decoding.members import choose_sources, languages_of, load_systems, members_of
from tinymsnmt.decoding.outputs import Hypothesis
from tinymsnmt.decoding.rows import MAX_TARGET, EncodedRow, RowReader
from tinymsnmt.messages import InputError, check_number
from tinymsnmt.models.decodable import EOS, MAX_BEAM, Decodable, Sources
from tinymsnmt.multisource.ensemble import Ensemble, check_weights
from tinymsnmt.networks import user_classes
from tinymsnmt.pictures.attention import Attention, SourceAttention
from tinymsnmt.system import System
from tinymsnmt.text.corpus import PathLike, Row
from tinymsnmt.text.languages import canonical

BATCH_SIZE = 64
_MAX_HYPOTHESES = 4096  # in a batch, so that a wide beam does not take gigabytes


class Translator:
    """Made by `Translator.load`. A row is a dict of sentences by language.

    `source` lists the languages that it reads, and `optional` those of them that a row may lack.
    """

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
        self.target: str = _systems[0].settings.target
        # Some models take whichever of their languages a row has, unless these were named.
        needed = _source or languages_of([s for s in _systems if not s.settings.reads_any_subset])
        self.optional = [x for x in self.source if canonical(x) not in map(canonical, needed)]

        voices = [members_of(system, self.source) for system in _systems]
        self._members = [member for own in voices for member in own]
        self._model_of = [model for model, own in enumerate(voices) for _ in own]
        self._spread = np.eye(len(voices))[:, self._model_of] / [[len(own)] for own in voices]
        weights = check_weights([1] * len(voices) if _weights is None else _weights, len(voices))
        networks = [member.network for member in self._members]
        self._ensemble = Ensemble(networks, list(weights @ self._spread), _average)
        self._model: Decodable = self._ensemble if len(networks) > 1 else networks[0]
        self._first = _systems[0]
        self._reader = RowReader(self._members, self.source, self.optional)
        self._threads = int(_threads)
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
        network: Any = None,
    ) -> Translator:
        """Opens a model folder. Several are an ensemble, in which each reads its own sources.

        `network` is the class, or a list of the classes, that models of your own were trained with.
        """
        folders = [
            Path(str(folder)).expanduser()
            for model in models
            for folder in (model if isinstance(model, list | tuple) else [model])
        ]
        if not folders:
            raise InputError("give at least one model folder")
        if threads is not None:
            check_number("--threads", threads, 1, whole=True)
        xp = array_library(device)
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
        encoded = self._reader.sources(rows)
        found = self._search(encoded, beam, batch_size, max_output, length_penalty)
        return [self._first.target.decode(hypotheses[0][1]) for hypotheses in found]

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
        """The `nbest` best translations of each row, the best first."""
        encoded, decode = self._reader.sources(rows), self._first.target.decode
        return [
            [Hypothesis(decode(pieces), score) for score, pieces in hypotheses[:nbest]]
            for hypotheses in self._search(
                encoded, beam, batch_size, max_output, length_penalty, nbest
            )
        ]

    def rescore(self, rows: Iterable[Row], *, batch_size: int = BATCH_SIZE) -> list[float]:
        """The total log-probability of each row's target sentence, end of sentence included."""
        return [walk.log_probability for walk in self._force(*self._reader.pairs(rows), batch_size)]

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
        if forced:
            encoded, targets = self._reader.pairs(rows)
        else:
            encoded = self._reader.sources(rows)
            targets = [found[0][1] for found in self._search(encoded, beam, batch_size, max_output)]
        walks, subwords = self._force(encoded, targets, batch_size, look=True), self._first.target
        return [
            Attention(subwords.decode(target), subwords.pieces(target), self._by_source(row, walk))
            for row, target, walk in zip(encoded, targets, walks, strict=True)
        ]

    def fit_weights(self, rows: Iterable[Row]) -> list[float]:
        """Gives each model the weight that makes these rows' targets most likely, from now on.

        Give held-out rows, such as the dev set. The weights sum to 1.
        """
        pairs = zip(*self._reader.pairs(rows), strict=True)
        if not (whole := [(row, target) for row, target in pairs if row.longest and target[:-1]]):
            raise InputError(f"fitting weights needs rows with a source and {self.target} text")

        def vote(sources: Sources, batch: list[int]) -> list[Any]:
            found = ballots(self._ensemble, sources, [whole[i][1] for i in batch])
            return [found] + [[]] * (len(batch) - 1)

        found = self._in_batches(vote, [row for row, _ in whole], BATCH_SIZE)
        every = [ballot for own in found for ballot in own]
        weights = best_weights(every, self._spread, self._ensemble.average)
        self._ensemble.weights = weights @ self._spread
        return weights.tolist()

    def _by_source(self, row: EncodedRow, walk: Walk) -> list[SourceAttention]:
        """Cuts each encoder's weights where its languages meet. The last one gets EOS."""
        if not walk.attention:
            raise InputError("this network shows no attention. Give its decoding state `attention`")
        sources, encoders = [], iter(walk.attention)
        for model, member, pieces in zip(self._model_of, self._members, row.pieces, strict=True):
            ids_of = dict(zip(member.settings.source, pieces, strict=True))
            for languages in member.settings.encoder_languages:
                weights = next(encoders)
                for language in languages:
                    ids = ids_of[language] + [EOS] * (language == languages[-1])
                    own, weights = weights[:, : len(ids)], weights[:, len(ids) :]
                    names = member.subwords_of(language).pieces(ids)
                    sources.append(SourceAttention(language, model, names, own))
        return sources

    def _search(
        self,
        rows: list[EncodedRow],
        beam: int | None,
        batch_size: int,
        max_output: int | None,
        penalty: float = 1.0,
        nbest: int = 1,
    ) -> list[list[tuple[float, list[int]]]]:
        width = min(self._first.settings.beam, MAX_BEAM) if beam is None else beam
        check_number("--beam", width, 1, most=MAX_BEAM, whole=True)
        check_number("--nbest", nbest, 1, most=MAX_BEAM, whole=True)
        check_number("--length-penalty", penalty, 0, 10)
        if max_output is not None:
            check_number("--max-output", max_output, 1, most=MAX_TARGET, whole=True)
        if nbest > width:
            raise InputError(f"--nbest {nbest} needs a beam at least as wide: give --beam {nbest}")
        texts = [row for row in rows if row.longest]
        # With EOS. It goes by the longest source, not by their sum.
        limits = [max_output + 1 if max_output else 2 * row.longest + 10 for row in texts]

        def search(sources: Sources, batch: list[int]) -> list[Any]:
            return beam_search(self._model, sources, [limits[i] for i in batch], width, penalty)

        found = self._in_batches(search, texts, batch_size, _MAX_HYPOTHESES // width)
        for ((_, pieces), *_), limit in zip(found, limits, strict=True):
            if len(pieces) == limit:
                self._reader.warn(
                    "cut",
                    f"a translation was cut at its length limit of {limit - 1} pieces, after "
                    f"{self._first.target.decode(pieces)[-40:]!r}. --max-output N sets the limit",
                )
        in_order = iter(found)
        return [next(in_order) if row.longest else [(0.0, [EOS])] for row in rows]

    def _force(
        self,
        rows: list[EncodedRow],
        targets: list[list[int]],
        batch_size: int = BATCH_SIZE,
        look: bool = False,
    ) -> list[Walk]:
        def walk(sources: Sources, batch: list[int]) -> list[Walk]:
            return force(self._model, sources, [targets[i] for i in batch], look)

        return self._in_batches(walk, rows, batch_size)

    def _in_batches(
        self,
        work: Callable[[Sources, list[int]], list[Any]],
        rows: list[EncodedRow],
        size: int,
        most: int = _MAX_HYPOTHESES,
    ) -> list[Any]:
        """Runs `work` on batches of like length, one on each core. It gives a result a row."""
        check_number("--batch-size", size, 1, whole=True)
        order, size = sorted(range(len(rows)), key=lambda i: -rows[i].longest), min(size, most)
        batches = [order[start : start + size] for start in range(0, len(order), size)]

        def run(batch: list[int]) -> list[Any]:
            sources = []
            for k, member in enumerate(self._members):
                sources += member.encoder_inputs([rows[i].pieces[k] for i in batch])
            return work(sources, batch)

        workers = max(1, min(self._most_at_once, len(batches)))
        with threadpool_limits(min(self._threads // workers, MAX_BLAS_THREADS), "blas"):
            pool = ThreadPoolExecutor(workers)
            try:
                done = (pool.map if workers > 1 else map)(run, batches)
                results = dict(zip(order, chain.from_iterable(done), strict=True))
            finally:
                pool.shutdown(cancel_futures=True)
        return [results[i] for i in range(len(rows))]
