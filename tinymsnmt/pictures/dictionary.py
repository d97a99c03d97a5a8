"""A multilingual word list from attention, as the first paper proposes (section 4.4)."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from tinymsnmt.pictures.words import ELIDED, END, Alignment

# It starts with a letter or digit, so no cell is a formula. Of closing quotes it keeps that of l'.
_WORD = re.compile(rf"(?i)^{ELIDED}$|\w(.*[^-'’])?")


def dictionary(
    alignments: Iterable[Alignment], sources: Sequence[str], target: str
) -> Iterator[list[str]]:
    """A header, then a row for each target word, the most frequent first.

    Each use of a target word links it to the word that it attends to most, in each source. An
    entry is the word with the most links, and its confidence is its part of all those links.
    """
    uses = defaultdict[str, Counter[str]](Counter)  # target word, in lower case -> its spellings
    links = defaultdict[tuple[str, str], Counter[str]](Counter)  # and language -> source words
    for alignment in alignments:
        words = _listed(alignment.words)
        for word in words.values():
            uses[word.lower()][word] += 1
        for block in alignment.blocks:
            if others := _listed(block.words):
                best, spellings = block.weights[:, list(others)].argmax(axis=1), [*others.values()]
                for t, word in words.items():
                    links[word.lower(), block.language][spellings[best[t]]] += 1

    columns = ("", "_count", "_confidence")
    yield [target, "count", *(language + column for language in sources for column in columns)]
    for key, own in sorted(uses.items(), key=lambda pair: (-pair[1].total(), pair[0])):
        row = [*map(str, _commonest(own))]
        for language in sources:
            word, count = _commonest(links[key, language])
            row += [word, str(count), f"{count / (links[key, language].total() or 1):.2f}"]
        yield row


def _listed(words: Sequence[str]) -> dict[int, str]:
    """By position."""
    found = {i: _WORD.search(word) for i, word in enumerate(words) if word != END}
    texts = {i: match[0] for i, match in found.items() if match and "\ufffd" not in words[i]}
    return {i: text for i, text in texts.items() if any(map(str.isalpha, text))}


def _commonest(spellings: Counter[str]) -> tuple[str, int]:
    """Counts words whatever their case, and gives the winner in its commonest spelling."""
    totals = Counter[str]()
    for spelling, count in spellings.items():
        totals[spelling.lower()] += count
    ranks = {word: (totals[word.lower()], count) for word, count in spellings.items()}
    best = max(ranks, key=ranks.__getitem__, default="")
    return best, totals[best.lower()]
