"""Which of sacreBLEU's tokenisers suits a text.

Its default, 13a, leaves the danda attached, and does not split text that has no spaces.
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


def tokenizer_for(lines: Iterable[str], language: str = "") -> str:
    """By the language's two-letter code, or else by the text's commonest script."""
    if known := _BY_LANGUAGE.get(canonical(language).split("-")[0]):
        return known
    letters = (c for line in lines for c in line if c.isalpha())
    scripts = Counter(unicodedata.name(c, "?").split()[0] for c in islice(letters, 100_000))
    script = max(scripts, key=scripts.__getitem__, default="")
    is_japanese = script == "CJK" and scripts["HIRAGANA"] > scripts["CJK"] / 10
    return "char" if is_japanese else _BY_SCRIPT.get(script, "13a")
