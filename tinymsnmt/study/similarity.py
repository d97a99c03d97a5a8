"""Lexical similarity: how much of their spelling the sentences of two languages share."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations

from tinymsnmt.messages import note

MAX_SENTENCE = 10_000  # characters; the time for a pair grows with the square

Similarities = dict[str, dict[str, float | None]]  # None: no row has both languages

# Nine Indic scripts have Unicode blocks of 128, with the same sound at the same offset in each.
_TO_DEVANAGARI = {code: 0x900 + code % 128 for code in range(0x980, 0xD80)}


def similarities(languages: Sequence[str], rows: Iterable[Sequence[str]]) -> Similarities:
    """For each two languages, the mean over rows of common subsequence / longer sentence."""
    totals, counts = defaultdict[frozenset[str], float](float), Counter[frozenset[str]]()
    too_long = 0
    for row in rows:
        if max(map(len, row)) > MAX_SENTENCE:
            too_long += 1
            continue
        cells = zip(languages, row, strict=True)
        texts = {name: text.translate(_TO_DEVANAGARI) for name, text in cells if text}
        for pair in map(frozenset, combinations(texts, 2)):
            a, b = (texts[name] for name in pair)
            totals[pair] += common_subsequence(a, b) / max(len(a), len(b))
            counts[pair] += 1
    if too_long:
        note(
            f"similarity leaves out {too_long:,} of the rows, "
            f"for a sentence over the limit of {MAX_SENTENCE:,} characters"
        )
    means = {pair: totals[pair] / count for pair, count in counts.items()}
    return {a: {b: means.get(frozenset([a, b])) for b in languages if b != a} for a in languages}


def common_subsequence(a: str, b: str) -> int:
    """The length of the longest one, by the bit-parallel method of Crochemore et al. 2001.

    One integer holds a row of the usual table: bit i is 0 where the row steps up at a[i].
    """
    places: dict[str, int] = defaultdict(int)
    for i, character in enumerate(a):
        places[character] |= 1 << i
    row = everywhere = (1 << len(a)) - 1
    for character in b:
        matches = row & places[character]
        row = ((row + matches) | (row - matches)) & everywhere
    return len(a) - row.bit_count()
