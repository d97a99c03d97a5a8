"""BLEU and chrF by sacreBLEU."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from tinymsnmt.messages import InputError
from tinymsnmt.study.significance import Counts, interval, p_value
from tinymsnmt.text.arguments import in_order
from tinymsnmt.text.bleu_tokenizers import tokenizer_for
from tinymsnmt.text.normalize import normalize

Lines = Sequence[str]
TOKENIZERS = ["13a", "intl", "zh", "char", "none", "multi-bleu"]
_CHUNK = 500  # sentences: their n-grams take a hundred times the memory of their text


class Score(NamedTuple):
    """A name without chrf in it is BLEU's. Gains and p-values are against the first system."""

    bleu: float
    chrf: float
    p_value: float | None
    signature: str
    chrf_signature: str
    interval: tuple[float, float]  # 95%
    chrf_interval: tuple[float, float]
    gain: float | None = None
    chrf_gain: float | None = None
    chrf_p_value: float | None = None


def score(reference: Any, *systems: Iterable[str], tokenize: str | None = None) -> list[Score]:
    """Scores each system's lines. `reference` is a list of lines, or a list of such lists."""
    reference = list(in_order(reference, "sentences"))
    is_one = any(isinstance(line, str) for line in reference)
    references = [_lines(each) for each in ([reference] if is_one else reference)]
    outputs = [_lines(system) for system in systems]
    if not (outputs and references and all(any(map(normalize, each)) for each in references)):
        raise InputError("give a reference that has text, and at least one system's translations")
    if len(set(sizes := [len(each) for each in (*references, *outputs)])) > 1:
        raise InputError(f"the references and systems have different numbers of lines: {sizes}")
    if tokenize not in (None, *TOKENIZERS):
        raise InputError(f"--tokenize must be one of {', '.join(TOKENIZERS)}, not {tokenize!r}")
    scorer = Scorer(references, tokenize or tokenizer_for(map(normalize, references[0])))
    (first, baseline), *others = map(scorer.score, outputs)
    return [first] + [
        own._replace(
            gain=own.bleu - first.bleu,
            p_value=p_value([baseline["bleu"]], [counts["bleu"]]),
            chrf_gain=own.chrf - first.chrf,
            chrf_p_value=p_value([baseline["chrf"]], [counts["chrf"]]),
        )
        for own, counts in others
    ]


def _lines(given: Any) -> list[str]:
    lines = list(in_order(given, "sentences"))
    if not all(isinstance(line, str) for line in lines):
        raise InputError("each reference and system is a list of strings, one for each sentence")
    return lines


class Scorer:
    """`references` is [reference][sentence], as the user wrote them.

    "multi-bleu" as the tokeniser is Moses's script.
    """

    def __init__(self, references: Sequence[Lines], tokenizer: str) -> None:
        self._references = [list(map(normalize, each)) for each in references]
        self._changed = any(map(_words_differ, references, self._references))
        self._is_moses = tokenizer == "multi-bleu"
        options = {"tokenize": "none", "smooth_method": "none"} if self._is_moses else {}
        self._bleu = BLEU(**{"tokenize": tokenizer} | options, force=True)
        # Where one reference of several is empty, None tells sacreBLEU that there is none.
        rows = [
            [text or None for text in row] if any(row) and not self._is_moses else row
            for row in zip(*map(self._for_bleu, self._references), strict=True)
        ]
        self._bleu_references = list(zip(*rows, strict=True))

    def _for_bleu(self, lines: Lines) -> Lines:
        """Perl splits at plain spaces alone; Python also at others, such as the no-break space."""
        if not self._is_moses:
            return lines
        return [re.sub(r"[^\S ]", lambda space: f"\0{ord(space[0])}", line) for line in lines]

    def score(self, written: Lines) -> tuple[Score, dict[str, Counts]]:
        """Also returns each sentence's counts, for "bleu" and for "chrf"."""
        lines = list(map(normalize, written))
        bleu = _count(self._bleu, self._for_bleu(lines), self._bleu_references)
        chrf = _count(CHRF(), lines, self._references)
        # sacreBLEU does not normalise, so its signature alone would stand for another number.
        mark = "|norm:nfc" if self._changed or _words_differ(written, lines) else ""
        return Score(
            bleu=bleu.score(),
            chrf=chrf.score(),
            p_value=None,
            signature=f"{bleu.metric.get_signature()}{mark}",
            chrf_signature=f"{chrf.metric.get_signature()}{mark}",
            interval=interval([bleu]),
            chrf_interval=interval([chrf]),
        ), {"bleu": bleu, "chrf": chrf}


def _words_differ(written: Lines, normalized: Lines) -> bool:
    return any(a.split() != b.split() for a, b in zip(written, normalized, strict=True))


def _count(metric: Any, lines: Lines, references: Sequence[Any]) -> Counts:
    """The first half of sacreBLEU's `corpus_score`, in chunks."""
    parts, numbers = [], set()
    for chunk in (slice(start, start + _CHUNK) for start in range(0, len(lines), _CHUNK)):
        own = [reference[chunk] for reference in references]
        parts.append(np.array(metric._extract_corpus_statistics(lines[chunk], own), float))
        numbers.add(metric.num_refs)
    metric.num_refs = numbers.pop() if len(numbers) == 1 else -1  # for the signature
    return Counts(metric, np.concatenate(parts))
