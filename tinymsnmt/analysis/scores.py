"""BLEU, chrF and the paired bootstrap, by sacreBLEU."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest

Lines = Sequence[str]


class Score(NamedTuple):
    bleu: float
    chrf: float
    signature: str  # BLEU's
    chrf_signature: str


class Scorer:
    """`references` is [reference][sentence]. "multi-bleu" as the tokeniser is Moses's script."""

    def __init__(self, references: Sequence[Lines], tokenizer: str) -> None:
        self._is_moses = tokenizer == "multi-bleu"
        options = {"tokenize": "none", "smooth_method": "none"} if self._is_moses else {}
        # Where one reference of several is empty, None tells sacreBLEU that there is none.
        rows = [
            [text or None for text in row] if any(row) and not self._is_moses else row
            for row in zip(*map(self._for_bleu, references), strict=True)
        ]
        self._bleu = BLEU(
            **{"tokenize": tokenizer} | options,
            force=True,
            references=list(zip(*rows, strict=True)),
        )
        self._chrf = CHRF(references=references)

    def _for_bleu(self, lines: Lines) -> Lines:
        """Perl splits at plain spaces alone; Python also at others, such as the no-break space."""
        if not self._is_moses:
            return lines
        return [re.sub(r"[^\S ]", lambda space: f"\0{ord(space[0])}", line) for line in lines]

    def score(self, lines: Lines) -> Score:
        bleu = self._bleu.corpus_score(self._for_bleu(lines), None).score
        chrf = self._chrf.corpus_score(lines, None).score
        return Score(bleu, chrf, str(self._bleu.get_signature()), str(self._chrf.get_signature()))

    def p_value(self, baseline: Lines, lines: Lines) -> float:
        """Two-sided, for the difference in BLEU, from 1,000 paired resamples of the sentences."""
        systems = [("baseline", self._for_bleu(baseline)), ("other", self._for_bleu(lines))]
        _, results = PairedTest(systems, {"BLEU": self._bleu}, None, test_type="bs")()
        first, second = results["BLEU"]
        return 1.0 if first.score == second.score else second.p_value  # sacreBLEU would say 0.001
