"""How long a run will take, from a timed step on random pieces of the corpus's lengths."""

import time
from dataclasses import asdict, replace
from itertools import islice
from typing import Any

import numpy as np

from tinymsnmt.models import sizes_in
from tinymsnmt.models.decodable import EOS
from tinymsnmt.multisource import METHODS
from tinymsnmt.storage.system import Blueprint
from tinymsnmt.text.subwords import Subwords
from tinymsnmt.training.data import Text
from tinymsnmt.training.settings import Settings
from tinymsnmt.training.team import Team

_SAMPLE = 2000  # rows


class Estimator:
    def __init__(self, text: Text, vocab_size: int, xp: Any) -> None:
        self._rows, self._xp = len(text.rows), xp
        self._seconds: dict[str, float] = {}
        self._lengths, self._vocab_sizes = {}, {}  # by language
        sample = islice(text.rows, 0, None, -(-self._rows // _SAMPLE))
        for language, column in zip(text.languages, zip(*sample, strict=True), strict=True):
            sentences = [sentence[:1000] for sentence in column if sentence] or ["?"]
            fits = len(set().union(*sentences)) + 4  # more only with --target-subwords
            subwords = Subwords.learn(sentences, max(vocab_size, fits))
            self._lengths[language] = round(np.mean([len(subwords.encode(s)) for s in sentences]))
            self._vocab_sizes[language] = len(subwords)

    def seconds(self, settings: Settings) -> float:
        """On one core, or one GPU. It leaves out validation, and stopping early."""
        settings = replace(settings, seed=1)
        if repr(settings) not in self._seconds:
            self._seconds[repr(settings)] = self._measure(settings)
        return self._seconds[repr(settings)]

    def _measure(self, settings: Settings) -> float:
        rng, size = np.random.default_rng(0), self._vocab_sizes[settings.target]
        *row, target = (
            rng.integers(EOS + 1, size, self._lengths[name]).tolist()
            for name in (*settings.source, settings.target)
        )
        examples = self._rows
        if settings.method == "pooled":
            examples, row = examples * len(row), row[:1]
        rows = settings.batch_size or (settings.batch_tokens or 0) // len(target) or 1
        rows = min(rows * settings.accumulate, examples)
        sources = [[ids] * rows for ids in METHODS[settings.method].encoder_inputs(row)]
        blueprint = Blueprint([size] * len(sources), size, sizes_in(asdict(settings)))
        with Team(blueprint, settings, self._xp, 1, 1) as team:
            for step in (1, 2):  # the first warms up
                start = time.perf_counter()
                loss, norm = team.backpropagate(sources, [[*target, EOS]] * rows, step)
                team.update(step, 0.0, norm)
                float(loss)  # waits for a GPU
            seconds = time.perf_counter() - start
        return seconds * (settings.steps or (settings.epochs or 0) * examples / rows)


def duration(seconds: float) -> str:
    for unit, size in (("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"
