"""BLEU and chrF by sacreBLEU, and whether a difference in BLEU is more than chance."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from tinymsnmt.backend.arrays import Array
from tinymsnmt.messages import InputError
from tinymsnmt.text.bleu_tokenizers import tokenizer_for
from tinymsnmt.text.normalize import normalize

Lines = Sequence[str]
TOKENIZERS = ["13a", "intl", "zh", "char", "none", "multi-bleu"]
_TRIALS = 1000
_CHUNK = 500  # sentences: their n-grams take a hundred times the memory of their text


class Score(NamedTuple):
    bleu: float
    chrf: float
    p_value: float | None  # of the difference in BLEU from the first system
    signature: str  # BLEU's
    chrf_signature: str


def score(reference: Any, *systems: Iterable[str], tokenize: str | None = None) -> list[Score]:
    """Scores each system's lines. `reference` is a list of lines, or a list of such lists."""
    reference = reference if isinstance(reference, str) else list(reference)
    is_one = all(isinstance(line, str) for line in reference)
    references = [_lines(each) for each in ([reference] if is_one else reference)]
    outputs = [_lines(system) for system in systems]
    if not outputs or not all(map(any, references)):
        raise InputError("give a reference that has text, and at least one system's translations")
    if len(set(counts := [len(each) for each in (*references, *outputs)])) > 1:
        raise InputError(f"the references and systems have different numbers of lines: {counts}")
    if tokenize not in (None, *TOKENIZERS):
        raise InputError(f"--tokenize must be one of {', '.join(TOKENIZERS)}, not {tokenize!r}")
    scorer = Scorer(references, tokenize or tokenizer_for(references[0]))
    (first, baseline), *others = map(scorer.score, outputs)
    return [first, *(own._replace(p_value=p_value([baseline], [n])) for own, n in others)]


def _lines(lines: Any) -> list[str]:
    lines = [None] if isinstance(lines, str) else list(lines)
    if not all(isinstance(line, str) for line in lines):
        raise InputError("each reference and system is a list of strings, one for each sentence")
    return list(map(normalize, lines))


class Scorer:
    """`references` is [reference][sentence]. "multi-bleu" as the tokeniser is Moses's script."""

    def __init__(self, references: Sequence[Lines], tokenizer: str) -> None:
        self._references, self._is_moses = references, tokenizer == "multi-bleu"
        options = {"tokenize": "none", "smooth_method": "none"} if self._is_moses else {}
        self._bleu = BLEU(**{"tokenize": tokenizer} | options, force=True)
        # Where one reference of several is empty, None tells sacreBLEU that there is none.
        rows = [
            [text or None for text in row] if any(row) and not self._is_moses else row
            for row in zip(*map(self._for_bleu, references), strict=True)
        ]
        self._bleu_references = list(zip(*rows, strict=True))

    def _for_bleu(self, lines: Lines) -> Lines:
        """Perl splits at plain spaces alone; Python also at others, such as the no-break space."""
        if not self._is_moses:
            return lines
        return [re.sub(r"[^\S ]", lambda space: f"\0{ord(space[0])}", line) for line in lines]

    def score(self, lines: Lines) -> tuple[Score, Array]:
        """Also returns each sentence's counts for BLEU, (N, 10)."""
        bleu, signature, counts = _measure(self._bleu, self._for_bleu(lines), self._bleu_references)
        chrf, chrf_signature, _ = _measure(CHRF(), lines, self._references)
        return Score(bleu, chrf, None, signature, chrf_signature), counts


def _measure(metric: Any, lines: Lines, references: Sequence[Any]) -> tuple[float, str, Array]:
    """`corpus_score` in chunks, by the two methods that sacreBLEU's own p-values use."""
    parts, numbers = [], set()
    for chunk in (slice(start, start + _CHUNK) for start in range(0, len(lines), _CHUNK)):
        own = [reference[chunk] for reference in references]
        parts.append(np.array(metric._extract_corpus_statistics(lines[chunk], own)))
        numbers.add(metric.num_refs)
    counts, metric.num_refs = np.concatenate(parts), numbers.pop() if len(numbers) == 1 else -1
    total = metric._compute_score_from_stats(counts.sum(axis=0).tolist())
    return total.score, str(metric.get_signature()), counts


def p_value(baseline: Sequence[Array], system: Sequence[Array]) -> float:
    """Two-sided, for the mean gain in BLEU. Each side has the counts (N, 10) of each seed.

    If the two are equally good, it does not matter which of them wrote a sentence. So chance gains
    come from swapping them at random (approximate randomisation; Riezler and Maxwell 2005). With
    several seeds, each also gets the error of the seeds' mean, drawn from Student's t.
    """
    a, b, rng = np.array(baseline, float), np.array(system, float), np.random.default_rng(1)
    totals_a, totals_b, differences = a.sum(axis=1), b.sum(axis=1), b - a  # (seeds, 10) twice
    gains, chance = _bleu(totals_b) - _bleu(totals_a), np.empty(_TRIALS)
    for trials in np.split(chance, _TRIALS // 20):
        moved = rng.random((len(trials), a.shape[1])).round() @ differences  # (seeds, trials, 10)
        trials[:] = (_bleu(totals_b[:, None] - moved) - _bleu(totals_a[:, None] + moved)).mean(0)
    if (seeds := len(gains)) > 1:
        chance += rng.standard_t(seeds - 1, _TRIALS) * gains.std(ddof=1) / seeds**0.5
    return float(1 + (abs(chance) >= abs(gains.mean()) - 1e-9).sum()) / (1 + _TRIALS)


def _bleu(counts: Array) -> Array:
    """sacreBLEU's formula, for many corpora at once.

    The last axis has the two lengths, the matches of 1- to 4-grams, and the numbers of those.
    """
    length, reference = counts[..., 0], counts[..., 1]
    matches, totals = counts[..., 2:6], counts[..., 6:]
    smoothed = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, axis=-1))
    precision = np.log(smoothed / np.maximum(totals, 1)).mean(axis=-1)
    brevity = np.minimum(0, 1 - reference / np.maximum(length, 1))
    return 100 * np.exp(precision + brevity) * (totals.all(axis=-1) & matches.any(axis=-1))
