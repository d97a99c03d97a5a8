"""A corpus with a file for each language, aligned line by line."""

import html
import re
from collections.abc import Iterator, Sequence
from itertools import chain, repeat, zip_longest
from pathlib import Path
from typing import Any

from tinymsnmt.messages import InputError
from tinymsnmt.text.lines import MAX_LINE, read_lines
from tinymsnmt.text.normalize import normalize

# IWSLT's and WMT's files look like XML but are not well formed, so no XML parser accepts them.
_SEG_FILE = re.compile(r"\s*<(\?xml|!DOCTYPE|mteval|srcset|refset|tstset|dataset|seg)[\s>]", re.I)
_SEG = re.compile(r"(<seg(?:\s[^<>]*)?>|</seg>)", re.I)
_TALK_FILE = re.compile(r"\s*<(url>|talkid>|keywords>|doc\s)", re.I)
_TALK_DATA = re.compile(
    r"\s*</?(doc|p|url|keywords|speaker|talkid|title|description|reviewer|translator|transcript)[\s>/]",
    re.I,
)
_DOCUMENT = re.compile(r"""<doc\s[^<>]*?docid=["']([^"']*)""", re.I)

_Sentence = tuple[str, str | None]  # the text, and the document's name if there is one


def read_parallel(paths: Sequence[Path], encoding: str | None) -> Iterator[list[str]]:
    """Rows of normalised sentences. Files may differ in length by blank lines at the end only."""
    rows = _same_documents(zip_longest(*(_sentences(path, encoding) for path in paths)), paths)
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
            yield row
            blank = 0
        else:
            blank += 1
    yield from repeat([""] * len(paths), blank)


def _same_documents(rows: Iterator[tuple[Any, ...]], paths: Sequence[Path]) -> Iterator[list[Any]]:
    """Normalises. Where files name their documents, a row's sentences must come from one."""
    for number, row in enumerate(rows, 1):
        documents = {cell[1] for cell in row if cell} - {None}
        if len(documents) > 1:
            raise InputError(
                f"sentence {number} of {', '.join(map(str, paths))} is in different documents: "
                f"{', '.join(sorted(documents))}. Give them the same order and the same sentences"
            )
        yield [cell and normalize(cell[0]) for cell in row]


def _sentences(path: Path, encoding: str | None) -> Iterator[_Sentence]:
    """The lines of a plain file, or the sentences inside IWSLT's and WMT's markup."""
    lines = read_lines(path, encoding)
    blank = 0
    for first in lines:
        if first.strip():
            is_seg_file = bool(_SEG_FILE.match(first))
            if is_seg_file or _TALK_FILE.match(first) or ".tags." in path.name:
                numbered = enumerate(chain([first], lines), blank + 1)
                yield from _segments(numbered, path, talk=not is_seg_file)
                return
            lines = chain([first], lines)
            break
        blank += 1
    yield from zip(chain(repeat("", blank), lines), repeat(None))


def _segments(lines: Iterator[tuple[int, str]], path: Path, talk: bool) -> Iterator[_Sentence]:
    """The text of each <seg>. In a talk (train.tags.*), also each line that is not about it."""
    segment = None  # the text so far, inside a <seg>
    document, in_description = None, False
    for number, line in lines:
        parts = _SEG.split(line + " ")  # text, tag, text, ...
        if segment is None and re.match(r"\s*<(dataset|tmx)[\s>]", line):
            raise InputError(
                f"{path}, line {number}: this XML has several languages in one file. "
                "Export a file for each language, or give a .tmx file alone"
            )
        if start := _DOCUMENT.search(line):
            document = start[1]
        if talk and segment is None and len(parts) == 1:
            if _TALK_DATA.match(line):
                in_description = "<description" in line and "/>" not in line
            elif not in_description:
                yield _unescape(line), document
            in_description &= "</description>" not in line
        for text, tag in zip_longest(parts[::2], parts[1::2]):
            if segment is not None:
                segment += text
            if tag is None and len(segment or "") <= MAX_LINE:
                continue
            if tag is None or tag.startswith("</") == (segment is None):
                raise InputError(f"{path}, line {number}: <seg> and </seg> do not pair up. Mend it")
            if segment is not None or tag.endswith("/>"):
                yield _unescape(segment or ""), document
                segment = None
            else:
                segment = ""
    if segment is not None or in_description:
        raise InputError(f"{path} ends inside a <seg> or <description>. Check that it is whole")


def _unescape(text: str) -> str:
    """Only whole entities: the & of "R&D" or "this&nothing" is text."""
    return re.sub(r"&#?\w{1,10};", lambda entity: html.unescape(entity[0]), text)
