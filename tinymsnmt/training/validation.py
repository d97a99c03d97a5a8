"""Scores on the dev set."""

import math
from collections.abc import Sequence

from sacrebleu.metrics import BLEU

from tinymsnmt.decoding.translator import Translator
from tinymsnmt.models.decodable import EOS
from tinymsnmt.nn import Dropout
from tinymsnmt.storage.system import System
from tinymsnmt.text.languages import canonical
from tinymsnmt.training.data import Text

_INDIC = ["as", "bn", "gu", "hi", "kn", "ml", "mr", "ne", "or", "pa", "ta", "te"]
# sacreBLEU's default, 13a, leaves the danda attached and does not split text with no spaces.
_TOKENIZERS = {"zh": "zh"} | dict.fromkeys(_INDIC, "intl")
_TOKENIZERS |= dict.fromkeys(["ja", "ko", "th", "km", "lo", "my"], "char")
_BATCH_SIZE = 32


def bleu(translations: Sequence[str], references: Sequence[str], language: str) -> float:
    """Cased sacreBLEU, with a tokeniser that suits the language."""
    tokenizer = _TOKENIZERS.get(canonical(language).split("-")[0], "13a")
    metric = BLEU(tokenize=tokenizer, force=True)
    return metric.corpus_score(translations, [references]).score


class DevSet:
    def __init__(self, text: Text, system: System, threads: int) -> None:
        self._system, self._translator = system, Translator([system], _threads=threads)
        rows = [row for row in text.rows if row[-1] and any(row[:-1])]
        self._rows = [dict(zip(text.languages, row, strict=True)) for row in rows]
        self._references = [row[-1] for row in rows]
        vocabularies = system.vocabularies
        subwords = [*vocabularies.of.values(), vocabularies.target]
        pieces = [
            [
                model.encode(cell)[: vocabularies.cut]
                for model, cell in zip(subwords, row, strict=True)
            ]
            for row in rows
        ]
        self._pieces = sorted(pieces, key=lambda row: len(row[-1]))

    def __len__(self) -> int:
        return len(self._rows)

    def scores(self) -> tuple[float, float]:
        """BLEU by greedy search, and the loss per token without dropout or smoothing."""
        (vocabularies, network), loss, tokens = self._system, 0.0, 0
        for start in range(0, len(self), _BATCH_SIZE):
            rows = self._pieces[start : start + _BATCH_SIZE]
            sources = vocabularies.encoder_inputs([row[:-1] for row in rows])
            targets = [[*row[-1], EOS] for row in rows]
            loss += float(network(sources, targets, Dropout())[0])
            tokens += sum(map(len, targets))
        if not math.isfinite(loss):  # then a search would find nothing
            return 0.0, math.inf
        translations = self._translator.translate(self._rows, beam=1)
        return bleu(translations, self._references, self._translator.target), loss / tokens
