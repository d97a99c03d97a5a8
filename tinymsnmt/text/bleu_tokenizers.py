"""Which of sacreBLEU's tokenisers suits a text.

Its default, 13a, splits only at spaces and ASCII punctuation. A script with marks of its own
needs intl, and one that does not part its words needs char.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import islice

from tinymsnmt.text.languages import canonical

_BY_LANGUAGE = {"zh": "zh"} | dict.fromkeys(["ja", "ko", "th", "km", "lo", "my"], "char")
_BY_LANGUAGE |= dict.fromkeys(["as", "bn", "gu", "hi", "kn", "ml", "mr", "ne", "or", "pa"], "intl")
_BY_LANGUAGE |= dict.fromkeys(["ta", "te"], "intl")
# By the first word of a letter's name in Unicode.
_BY_SCRIPT = {"CJK": "zh"}
_BY_SCRIPT |= dict.fromkeys(["HIRAGANA", "KATAKANA", "HANGUL", "THAI", "KHMER", "LAO"], "char")
_BY_SCRIPT |= dict.fromkeys(["DEVANAGARI", "BENGALI", "GURMUKHI", "GUJARATI", "ORIYA"], "intl")
_BY_SCRIPT |= dict.fromkeys(["TAMIL", "TELUGU", "KANNADA", "MALAYALAM"], "intl")
_BY_SCRIPT |= {"MYANMAR": "char"}
_LONGEST_WORDS = 20  # characters on average; past it, they are phrases


def tokenizer_for(lines: Iterable[str], language: str = "") -> str:
    """By the language's two-letter code, or else by the text's commonest script."""
    if known := _BY_LANGUAGE.get(canonical(language).split("-")[0]):
        return known
    text = "".join(islice((c for line in lines for c in line + " "), 200_000))
    script, counts = main_script(text), Counter(map(_script, text))
    if script == "CJK" and counts["HIRAGANA"] > counts["CJK"] / 10:  # Japanese
        return "char"
    if script in _BY_SCRIPT or script == "LATIN":
        return _BY_SCRIPT.get(script, "13a")
    marks = {c for c in set(text) if unicodedata.category(c).startswith("P")}
    words = text.translate(dict.fromkeys(map(ord, marks), " ")).split()
    if sum(map(len, words)) > _LONGEST_WORDS * len(words):
        return "char"
    return "intl" if {script, "DEVANAGARI"} & set(map(_script, marks)) else "13a"  # the danda


def main_script(text: Iterable[str]) -> str:
    scripts = Counter(_script(c) for c in text if c.isalpha())
    return max(scripts, key=scripts.__getitem__, default="LATIN")


def _script(character: str) -> str:
    return unicodedata.name(character, "?").split()[0]
