"""The one normalisation that every sentence goes through."""

import re
import unicodedata

_SPACES = re.compile("[\x00-\x20\x7f-\x9f\u2028\u2029]+")  # with tabs, line ends and controls
_NOT_TEXT = re.compile("[\ufeff\ud800-\udfff]")  # byte-order marks, and halves of UTF-16 pairs


def normalize(text: str) -> str:
    """Composes accents (NFC) and leaves single spaces between words. All else stays as it is."""
    if not text.isprintable() or "  " in text:  # rare, and the expressions are slow
        text = _SPACES.sub(" ", _NOT_TEXT.sub("", text))
    return unicodedata.normalize("NFC", text.strip())
