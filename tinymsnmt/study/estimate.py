"""How long a run will take, from a timed step on random pieces of the corpus's lengths."""

import time
from dataclasses import replace
from itertools import islice

import numpy as np

from tinymsnmt.backend.device import array_library
from tinymsnmt.models.decodable import EOS
from tinymsnmt.multisource import METHODS
from tinymsnmt.settings import Settings
from tinymsnmt.text.subwords import Subwords
from tinymsnmt.training.batching import Batches
from tinymsnmt.training.data import Text
from tinymsnmt.training.loop import take_step
from tinymsnmt.training.parallel.team import Team
from tinymsnmt.training.trial import try_network

_SAMPLE = 2000  # rows


class Estimator:
    def __init__(self, text: Text, vocab_size: int, device: str) -> None:
        self._rows, self._device = len(text), device
        self._seconds: dict[object, float] = {}
        self._lengths, self._vocab_sizes = {}, {}  # by language
        sample = islice(text, 0, None, -(-self._rows // _SAMPLE))
        for language, column in zip(text.languages, zip(*sample, strict=True), strict=True):
            sentences = [sentence[:1000] for sentence in column if sentence] or ["?"]
            fits = len(set().union(*sentences)) + 4  # more only with --target-subwords
            subwords = Subwords.learn(sentences, max(vocab_size, fits))
            self._lengths[language] = round(np.mean([len(subwords.encode(s)) for s in sentences]))
            self._vocab_sizes[language] = len(subwords)

    def seconds(self, settings: Settings, kind: type | None) -> float:
        """On one core, or one GPU. It leaves out validation, and stopping early."""
        if (key := (repr(replace(settings, seed=1)), kind)) not in self._seconds:
            if kind:  # a mistake in it is found before any training
                try_network(settings, kind, array_library(self._device))
            self._seconds[key] = self._measure(settings, kind)
        return self._seconds[key]

    def _measure(self, settings: Settings, kind: type | None) -> float:
        rng, size = np.random.default_rng(0), self._vocab_sizes[settings.target]
        *row, target = (
            rng.integers(EOS + 1, size, self._lengths[name]).tolist()
            for name in (*settings.source, settings.target)
        )
        examples = self._rows
        if settings.method == "pooled":
            examples, row = examples * len(row), row[:1]
        batches = Batches(np.full((min(examples, 100_000), 2), len(target)), settings)
        rows = min(batches.size, examples)
        sources = [[ids] * rows for ids in METHODS[settings.method].encoder_inputs(row)]
        with Team(settings, [size] * (len(sources) + 1), kind, self._device, 1, rows) as team:
            for step in (1, 2):  # the first warms up
                start = time.perf_counter()
                float(team.run(take_step, sources, [[*target, EOS]] * rows, step, 0.0))
            seconds = time.perf_counter() - start
        return seconds * (settings.steps or (settings.epochs or 0) * examples / rows)


def duration(seconds: float) -> str:
    for unit, size in (("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"
