"""Respelling a sentence as a model saw such sentences: no unseen marks, and not in capitals."""

import re
from collections.abc import Sequence

from tinymsnmt.text.normalize import IGNORABLE, normalize
from tinymsnmt.text.subwords import UNKNOWN_ID, Subwords
from tinymsnmt.text.tags import EMAIL, URL, WORD

# A mark that shows nothing, unless it is inside an emoji.
_INVISIBLE = re.compile(rf"(?<![\u2600-\u27bf\ufe0f\U0001f000-\U0001faff])[{IGNORABLE}](?!\u20e3)")
_ODD_SPACE = re.compile(r"[^\S ]")  # such as a no-break space, or a thin one
_ADDRESS = re.compile(f"({URL}|{EMAIL})")
_WORD = re.compile(f"{URL}|{EMAIL}|({WORD})")


def without_unseen_marks(text: str, readers: Sequence[Subwords]) -> str:
    """Drops the invisible marks that training never saw, and makes its unseen spaces plain."""
    if text.isascii() or not (_INVISIBLE.search(text) or _ODD_SPACE.search(text)):
        return text

    def respace(words: str) -> str:  # training may have seen the space, but only before ":"
        plain = _ODD_SPACE.sub(" ", words)
        is_familiar = all(
            own.knows(_ODD_SPACE.findall(words))
            and len(own.encode(words)) <= len(own.encode(plain)) + 1
            for own in readers
        )
        return words if is_familiar else plain

    text = _INVISIBLE.sub(lambda mark: mark[0] * all(own.knows(mark[0]) for own in readers), text)
    return normalize(" ".join(map(respace, text.split(" "))))


def is_in_capitals(text: str) -> bool:
    """It may have a "km". A sentence with acronyms, even in Hindi, is not in capitals."""
    text = _ADDRESS.sub("", text)
    has_lower_word = any(word.islower() for word in re.findall(r"\w{3,}", text))
    return not has_lower_word and sum(map(str.isupper, text)) > 0.8 * sum(map(str.isalpha, text))


def in_capitals(text: str) -> str:
    """Addresses stay as they are."""
    return "".join(x if k % 2 else x.upper() for k, x in enumerate(_ADDRESS.split(text)))


def out_of_capitals(text: str, subwords: Subwords) -> str:
    """In a text in capitals, each word gets the spelling with the fewest pieces, or lower case."""
    if not is_in_capitals(text):
        return text
    first = _WORD.search(text)

    def respell(word: re.Match[str]) -> str:
        if not (word[1] and word[1].replace("ß", "").isupper()):
            return word[0]
        lower = word[0].lower()
        spellings = [lower, lower.replace("ss", "ß")]  # which has no capital
        capitalised = [spelling.capitalize() for spelling in spellings]
        starts = first and word.start() == first.start()
        return min([*([] if starts else spellings), *capitalised, word[0]], key=cost)

    def cost(word: str) -> tuple[bool, int]:
        ids = subwords.encode(word)
        return UNKNOWN_ID in ids, len(ids)

    return _WORD.sub(respell, text)


def has_words(text: str) -> bool:
    """Numbers, punctuation, emoji and addresses are none."""
    return any(map(str.isalpha, _ADDRESS.sub("", text)))
