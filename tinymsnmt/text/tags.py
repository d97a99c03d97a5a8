"""Tags, by which any network copies names, numbers and URLs (after Luong et al. 2015).

    source   la sala Quiroga<0> tiene 214<1> camas
    target   the <0> ward has <1> beds

A rare word keeps its place in the source, with a tag after it. Where the target has the same word,
the tag stands in for it. So the model decides whether to copy a word or to translate it.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from tinymsnmt.text.subwords import TAGS, UNKNOWN_ID, Subwords

# Thai, Lao, Burmese, Khmer, kana and Han. These scripts put no spaces between words.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u9fff\U00020000-\U0003ffff"
# What \w lacks: accents and vowel signs, joiners, and what varies an emoji.
_MARKS = "".join(c for c in map(chr, range(0x300, 0x2100)) if unicodedata.category(c)[0] == "M")
_MARKS += "\u200c\u200d\ufe0f\U0001f3fb-\U0001f3ff"
URL = rf'(?<![a-zA-Z])(?i:https?://|ftp://|www\.)[^\s"<>{UNSPACED}\uff00-\uffef]*(?:[^\W{UNSPACED}]|/)'
EMAIL = r"(?<![\w.+-])[a-zA-Z0-9._+-]+@[a-zA-Z0-9-]+(?:\.[a-zA-Z0-9-]+)+"
WORD = rf"(?:[^\W{UNSPACED}][{_MARKS}]*)+"
_UNIT = re.compile(rf"({URL}|{EMAIL}|{WORD}|\S[{_MARKS}]*)")  # what one tag can stand for
_SHOWN = 40  # characters of a unit that the source keeps, as a URL could fill it


def rare_units(sources: Sequence[tuple[str, Subwords]], target: Subwords, most: int) -> list[str]:
    """What can be copied from a row's sentences, each with the subwords that read it.

    Unit k gets tag k. If there are too many, numbers come first, then what the sources share,
    then capitalised words.
    """
    if not most:
        return []
    units = [_UNIT.findall(sentence) for sentence, _ in sources]
    rare = dict.fromkeys(
        unit
        for own, (_, subwords) in zip(units, sources, strict=True)
        for unit in own
        if _is_rare(unit, subwords, target)
    )
    if len(rare) <= most:
        return list(rare)

    sets = list(map(set, units))

    def need(unit: str) -> tuple[bool, int, bool]:
        return any(map(str.isdigit, unit)), sum(unit in own for own in sets), not unit.islower()

    chosen = set(sorted(rare, key=need, reverse=True)[:most])
    return [unit for unit in rare if unit in chosen]


@lru_cache(100_000)
def _is_rare(unit: str, source: Subwords, target: Subwords) -> bool:
    pieces = source.encode(unit)
    if UNKNOWN_ID in pieces or any(map(str.isdigit, unit)):
        return True
    is_long = len(unit) > 1 and len(pieces) >= (3 if unit == unit.lower() else 2)
    # A word in another script than the target's is never copied, so it needs no tag.
    return is_long and 2 * sum(map(target.knows, unit)) > len(unit)


def tag_source(sentence: str, units: Sequence[str]) -> str:
    pairs = zip(units, TAGS, strict=False)
    return _replace(sentence, {unit: unit[:_SHOWN] + tag for unit, tag in pairs})


def tag_target(sentence: str, units: Sequence[str]) -> str:
    return _replace(sentence, dict(zip(units, TAGS, strict=False)))


def _replace(sentence: str, new: dict[str, str]) -> str:
    parts = _UNIT.split(sentence) if new else [sentence]  # the units, and the spaces between them
    return "".join([new.get(part, part) for part in parts])
