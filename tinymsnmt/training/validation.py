"""Scores on the dev set."""

import math
from collections.abc import Sequence
from statistics import mean
from typing import Any

from sacrebleu.metrics import BLEU

from tinymsnmt.decoding.translator import Translator
from tinymsnmt.models.decodable import EOS
from tinymsnmt.storage.system import System
from tinymsnmt.text.tokenizers import tokenizer_for
from tinymsnmt.training.data import Text


def bleu(translations: Sequence[str], references: Sequence[str], language: str) -> float:
    """Cased sacreBLEU, with a tokeniser that suits the language."""
    metric = BLEU(tokenize=tokenizer_for(references, language), force=True)
    return metric.corpus_score(translations, [references]).score


class DevSet:
    """A pooled model is scored on each language by itself, and by the mean of those scores."""

    def __init__(self, text: Text, system: System, threads: int) -> None:
        self._system, (*sources, target) = system, text.languages
        self._parts: dict[str, tuple[Translator, list[dict[str, str]]]] = {}
        rows = [dict(zip(text.languages, row, strict=True)) for row in text.rows]
        for group in [[name] for name in sources] if system.vocabularies.is_pooled else [sources]:
            if own := [row for row in rows if row[target] and any(row[name] for name in group)]:
                # This thread can reuse the memory that training has freed; others could not.
                translator = Translator(
                    [system], group, _threads=threads, _one_batch_at_a_time=True
                )
                self._parts["+".join(group)] = translator, own

    def __len__(self) -> int:
        return sum(len(rows) for _, rows in self._parts.values())

    def scores(self) -> dict[str, Any]:
        """As the log has them."""
        parts = {name: self._score(*part) for name, part in self._parts.items()}
        scores: dict[str, Any] = {
            key: mean(part[key] for part in parts.values())
            for key in ("dev_bleu", "dev_loss", "dev_accuracy")
        }
        return scores | ({"by_language": parts} if self._system.vocabularies.is_pooled else {})

    def _score(self, translator: Translator, rows: list[dict[str, str]]) -> dict[str, float]:
        """BLEU by greedy search. The loss and accuracy per piece, given the true ones before."""
        vocabularies, references = (
            self._system.vocabularies,
            [row[translator.target] for row in rows],
        )
        targets = [
            [*vocabularies.target.encode(text)[: vocabularies.cut], EOS] for text in references
        ]
        walks = translator._force(translator._reader.sources(rows), targets)  # fed the true pieces
        tokens = sum(map(len, targets))
        loss = -sum(walk.log_probability for walk in walks) / tokens
        translations = (
            translator.translate(rows, beam=1) if math.isfinite(loss) else [""] * len(rows)
        )
        return {
            "dev_bleu": bleu(translations, references, translator.target),
            "dev_loss": loss,
            "dev_accuracy": sum(walk.hits for walk in walks) / tokens,
        }
