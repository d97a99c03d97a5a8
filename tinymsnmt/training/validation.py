"""Scores on the dev set."""

import math
from collections.abc import Sequence
from statistics import mean
from typing import Any, NamedTuple

from sacrebleu.metrics import BLEU

from tinymsnmt.decoding.doubts import Doubts
from tinymsnmt.decoding.translator import Translator
from tinymsnmt.system import System
from tinymsnmt.text.bleu_tokenizers import tokenizer_for
from tinymsnmt.training.data import Text


def bleu(translations: Sequence[str], references: Sequence[str], language: str) -> float:
    """Cased sacreBLEU, with a tokeniser that suits the language."""
    metric = BLEU(tokenize=tokenizer_for(references, language), force=True)
    return metric.corpus_score(translations, [references]).score


def is_better(scores: dict[str, Any], other: dict[str, Any], metric: str) -> bool:
    """By the mean of the overall score and those of the languages that both scored alone."""
    languages = scores.get("by_language", {}).keys() & other.get("by_language", {}).keys()

    def merit(whole: dict[str, Any]) -> tuple[float, float]:
        means = _means([whole, *(whole["by_language"][name] for name in languages)])
        return means[f"dev_{metric}"], -means["dev_loss"]  # early BLEU ties at 0

    return merit(scores) > merit(other)


def _means(parts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    keys = ("dev_bleu", "dev_loss", "dev_accuracy")
    return {key: mean(part[key] for part in parts) for key in keys}


class _Part(NamedTuple):
    translator: Translator
    rows: list[dict[str, str]]


class DevSet:
    """A model that can translate from each language alone is also scored on each.

    A pooled model learns nothing else, so its overall scores are the means of those.
    """

    def __init__(self, text: Text, system: System, threads: int) -> None:
        self._system, self._threads, (*sources, target) = system, threads, text.languages
        rows = [dict(zip(text.languages, row, strict=True)) for row in text]
        self._rows = [row for row in rows if row[target]]
        pooled, subsets = system.settings.is_pooled, system.settings.reads_any_subset
        self._together = None if pooled else self._part(sources)
        alone = sources if pooled or (subsets and len(sources) > 1) else []
        self._alone = {name: part for name in alone if (part := self._part([name])).rows}

    def _part(self, sources: list[str]) -> _Part:
        # This thread can reuse the memory that training has freed; others could not.
        translator = Translator([self._system], sources, threads=self._threads, side_by_side=False)
        translator.doubts = Doubts()  # which are never told: a young model often runs on
        return _Part(translator, [row for row in self._rows if any(row[name] for name in sources)])

    def __len__(self) -> int:
        parts = [self._together] if self._together else self._alone.values()
        return sum(len(part.rows) for part in parts)

    def scores(self) -> dict[str, Any]:
        """As the log has them."""
        alone = {name: self._score(*part) for name, part in self._alone.items()}
        overall = self._score(*self._together) if self._together else _means([*alone.values()])
        return overall | ({"by_language": alone} if alone else {})

    def _score(self, translator: Translator, rows: list[dict[str, str]]) -> dict[str, Any]:
        """BLEU by greedy search. The loss and accuracy per piece, given the true ones before."""
        references = [row[translator.target] for row in rows]
        walks = translator.walks(rows)
        tokens = sum(walk.length for walk in walks)
        loss = -sum(walk.log_probability for walk in walks) / tokens
        translations = (
            translator.translate(rows, beam=1) if math.isfinite(loss) else [""] * len(rows)
        )
        return {
            "dev_bleu": bleu(translations, references, translator.target),
            "dev_loss": loss,
            "dev_accuracy": sum(walk.hits for walk in walks) / tokens,
        }
