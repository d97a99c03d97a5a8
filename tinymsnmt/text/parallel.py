"""A corpus with a file for each language, aligned line by line."""

import html
import re
from collections.abc import Iterator, Sequence
from itertools import chain, repeat, zip_longest
from pathlib import Path

from tinymsnmt.messages import InputError
from tinymsnmt.text.lines import MAX_LINE, read_lines
from tinymsnmt.text.normalize import normalize

# IWSLT's and WMT's files look like XML but are not well formed, so no XML parser accepts them.
_SEG_FILE = re.compile(r"\s*<(\?xml|!DOCTYPE|mteval|srcset|refset|tstset|dataset|seg)[\s>]", re.I)
_SEG = re.compile(r"(<seg(?:\s[^<>]*)?>|</seg>)", re.I)
_TALK_FILE = re.compile(r"\s*<(url>|talkid>|keywords>|doc\s)", re.I)
_TALK_DATA = re.compile(
    r"\s*</?(doc|p|url|keywords|speaker|talkid|title|description|reviewer|translator)[\s>/]", re.I
)


def read_parallel(paths: Sequence[Path], encoding: str | None) -> Iterator[list[str]]:
    """Rows of normalised sentences. Files may differ in length by blank lines at the end only."""
    files = [map(normalize, _sentences(path, encoding)) for path in paths]
    rows = zip_longest(*files)
    blank = 0  # blank rows are held back until it is clear that they are not the end
    for count, row in enumerate(rows):
        if None in row:
            counts, has_text = [count] * len(paths), False
            for cells in chain([row], rows):
                counts = [n + (cell is not None) for n, cell in zip(counts, cells, strict=True)]
                has_text |= any(cells)
            if has_text:
                sizes = ", ".join(f"{p} has {n}" for p, n in zip(paths, counts, strict=True))
                raise InputError(
                    f"the files have different numbers of lines: {sizes}. "
                    "Line N of each must be the same sentence: find the missing or extra lines"
                )
            return
        if any(row) or len(paths) == 1:
            yield from repeat([""] * len(paths), blank)
            yield list(row)
            blank = 0
        else:
            blank += 1
    yield from repeat([""] * len(paths), blank)


def _sentences(path: Path, encoding: str | None) -> Iterator[str]:
    """The lines of a plain file, or the sentences inside IWSLT's and WMT's markup."""
    lines = read_lines(path, encoding)
    for first in lines:
        lines = chain([first], lines)
        if _SEG_FILE.match(first):
            yield from _segments(lines, path, talk=False)
        elif _TALK_FILE.match(first) or ".tags." in path.name:
            yield from _segments(lines, path, talk=True)
        else:
            yield from lines
        return


def _segments(lines: Iterator[str], path: Path, talk: bool) -> Iterator[str]:
    """The text of each <seg>. In a talk (train.tags.*), also each line that is not about it."""
    segment = None  # the text so far, inside a <seg>
    for number, line in enumerate(lines, 1):
        parts = _SEG.split(line + " ")  # text, tag, text, ...
        if segment is None and re.match(r"\s*<(dataset|tmx)[\s>]", line):
            raise InputError(
                f"{path}, line {number}: this XML has several languages in one file. "
                "Export a file for each language, or give a .tmx file alone"
            )
        if talk and segment is None and len(parts) == 1 and not _TALK_DATA.match(line):
            yield _unescape(line)
        for text, tag in zip_longest(parts[::2], parts[1::2]):
            if segment is not None:
                segment += text
            if tag is None and len(segment or "") <= MAX_LINE:
                continue
            if tag is None or tag.startswith("</") == (segment is None):
                raise InputError(f"{path}, line {number}: <seg> and </seg> do not pair up. Mend it")
            if segment is not None or tag.endswith("/>"):
                yield _unescape(segment or "")
                segment = None
            else:
                segment = ""
    if segment is not None:
        raise InputError(f"{path} ends inside a <seg>. Check that the file is whole")


def _unescape(text: str) -> str:
    """Only whole entities: the & of "R&D" or "this&nothing" is text."""
    return re.sub(r"&#?\w{1,10};", lambda entity: html.unescape(entity[0]), text)
