"""Cutting a row into parts that a model can read, at the same places in each of its languages."""

import re
from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise

from tinymsnmt.text.tags import UNSPACED

_END = re.compile(
    # A word, its closing mark, any closing quotes, and a look at the word after.
    r"(?<![^\s。！？])(?P<word>[^\s。！？]*?)(?P<mark>[.!?…।॥؟۔።։])[\"'”“’»«)\]]*+(?:\s»(?=\s))?\s++"
    r"(?=\W{0,8}(?P<next>\w+))"
    r"|(?<![。！？])[。！？]++[”」』）]*+(?=.)"  # or a mark that needs no space after it
)
_INITIALS = re.compile(r"\w|\d\d|(?:\w\w?\.)+\w\w?|[B-DF-HJ-NP-TV-Z]?[b-df-hj-np-tv-xz]+")
_LONGEST_ABBREVIATION = 4  # letters, as in "Prof."
_JOINS = {(1, 1): 0, (1, 2): 3, (2, 1): 3, (1, 3): 6, (3, 1): 6}  # sentences of each: the cost
_BAND = 12  # sentences by which two languages may drift apart
_NO_SPACE = re.compile(f"[{UNSPACED}\uff00-\uffef]")


def sentences(text: str, is_common: Callable[[str], bool]) -> list[str]:
    """`is_common` says whether a word is. The sentences keep the spaces after them."""
    ends = [end.end() for end in _END.finditer(text) if _ends_a_sentence(end, is_common)]
    return [text[start:stop] for start, stop in pairwise([0, *ends, len(text)])]


def _ends_a_sentence(end: re.Match[str], is_common: Callable[[str], bool]) -> bool:
    """With no list of words: not after "B.", "3.", "U.S." or "Dr.", nor in "Prof. Weber"."""
    if end["mark"] is None:
        return True
    word, after = end["word"].lstrip("\"'„“‘«»¿¡(["), end["next"]
    if after[0].islower() or (end["mark"] == "." and _INITIALS.fullmatch(word)):
        return False
    if end["mark"] != "." or len(word) > _LONGEST_ABBREVIATION:
        return True
    return not after[0].isdigit() and (word.islower() or is_common(after))


def match_sentences(languages: Sequence[list[str]]) -> list[list[str]]:
    """Each language's sentences -> parts, each with a text for each language.

    Neighbouring sentences are joined until all languages have as many, and their lengths agree.
    """
    done: list[list[str]] = []
    for own in languages:
        if own != [""] and (others := [texts for texts in done if any(texts)]):
            cuts, own_cuts = zip(*_matching_cuts(others[0], own), strict=True)
            done, own = [_joined(texts, cuts) for texts in done], _joined(own, own_cuts)
        done.append(own)
    count = max(map(len, done))
    columns = (own if any(own) else [""] * count for own in done)
    return [[text.strip() for text in part] for part in zip(*columns, strict=True)]


def _joined(texts: list[str], cuts: Iterable[int]) -> list[str]:
    return ["".join(texts[start:stop]) for start, stop in pairwise(cuts)]


def _matching_cuts(a: list[str], b: list[str]) -> list[tuple[int, int]]:
    """The cheapest path of (sentences of a, sentences of b), after Gale and Church (1993)."""
    x, y = ([0, *accumulate(map(len, own))] for own in (a, b))
    ratio = y[-1] / x[-1]
    best = {(0, 0): (0.0, (0, 0))}  # the cost of getting there, and from where
    for i in range(1, len(x)):
        middle = bisect(y, x[i] * ratio)
        for j in range(max(1, middle - _BAND), min(len(y), middle + _BAND)):
            ways = []
            for (di, dj), cost in _JOINS.items():
                if (before := (i - di, j - dj)) in best:
                    p, q = x[i] - x[i - di], (y[j] - y[j - dj]) / ratio
                    ways.append((best[before][0] + cost + (p - q) ** 2 / (7 * (p + q)), before))
            if ways:
                best[i, j] = min(ways)
    path = [(len(a), len(b))]
    while path[-1] != (0, 0):
        path.append(best.get(path[-1], best[0, 0])[1])  # with no path, all is one part
    return path[::-1]


def halves(row: Sequence[str]) -> list[list[str]]:
    """Cuts each text near its middle: after punctuation, or else at a space, or else anywhere."""
    cuts = [_middle(text) for text in row]
    first = [text[:cut].strip() for text, cut in zip(row, cuts, strict=True)]
    return [first, [text[cut:].strip() for text, cut in zip(row, cuts, strict=True)]]


def _middle(text: str) -> int:
    for gap, margin in ((r"[.,;:!?،।]\s|[，、；。]", len(text) // 3), (r"\s", 0)):
        found = re.compile(gap).finditer(text, margin, len(text) - margin)
        if places := [each.end() for each in found]:
            return min(places, key=lambda place: abs(2 * place - len(text)))
    return len(text) // 2


def join(texts: Iterable[str]) -> str:
    """One line again. Scripts with no spaces get none."""
    spaced = (text if _NO_SPACE.match(text[-1]) else text + " " for text in texts if text)
    return "".join(spaced).strip()
