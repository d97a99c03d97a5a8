"""The one normalisation that every sentence goes through."""

import re
import unicodedata
from itertools import groupby

_SPACES = re.compile("[\x00-\x20\x7f-\x9f\u2028\u2029]+")  # with tabs, line ends and controls
_NOT_TEXT = re.compile("[\ufeff\ud800-\udfff]")  # byte-order marks, and halves of UTF-16 pairs
IGNORABLE = (  # what Unicode calls "default ignorable": soft hyphens, joiners, direction marks, ...
    r"\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e"
    r"\u2060-\u206f\u3164\ufe00-\ufe0f\uffa0\U000e0000-\U000e0fff"
)
_INVISIBLE = re.compile(rf"[\s{IGNORABLE}]+")


def normalize(text: str) -> str:
    """Composes accents (NFC) and leaves single spaces. Text that shows nothing becomes empty."""
    if not text.isprintable() or "  " in text:  # rare, and the expressions are slow
        text = _SPACES.sub(" ", _NOT_TEXT.sub("", text))
    if len(text) > 2000 and not unicodedata.is_normalized("NFC", text):
        text = _sort_accents(text)
    return "" if _INVISIBLE.fullmatch(text) else unicodedata.normalize("NFC", text.strip())


def _sort_accents(text: str) -> str:
    """NFC would do the same, but in quadratic time on a long run of accents."""
    decomposed = "".join(unicodedata.normalize("NFD", character) for character in text)
    runs = groupby(decomposed, lambda character: unicodedata.combining(character) > 0)
    return "".join("".join(sorted(run, key=unicodedata.combining)) for _, run in runs)
