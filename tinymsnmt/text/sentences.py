"""A file of one language: plain lines, or the sentences inside IWSLT's and WMT's markup."""

import html
import re
from collections.abc import Iterator, Sequence
from itertools import chain, repeat, zip_longest
from pathlib import Path

from tinymsnmt.messages import InputError, note
from tinymsnmt.text.lines import MAX_LINE, PACKED, name_of, read_lines

# IWSLT's and WMT's files look like XML but are not well formed, so no XML parser accepts them.
XML_START = re.compile(
    r"\s*<(\?xml|!DOCTYPE|mteval|srcset|refset|tstset|dataset|seg|tmx|xliff)[\s>]", re.I
)
_SEG = re.compile(r"(<seg(?:\s[^<>]*)?>|</seg>)", re.I)
_TALK_FILE = re.compile(r"\s*<(doc\s|(url|talkid|keywords)>.*</\2>\s*$)", re.I)
_TALK_DATA = re.compile(
    r"\s*</?(doc|p|url|keywords|speaker|talkid|title|description|reviewer|translator|transcript)[\s>/]",
    re.I,
)
_DOCUMENT = re.compile(r"""<doc\s[^<>]*?docid=["']([^"']*)""", re.I)
_TABLE_ROW = re.compile(r'\s*\{\s*"|\s*[^\s][^\t]*\t\s*\S')
_ENOUGH_ROWS = 20  # to take a file for a table
_OTHER_FORMATS = {"XLIFF": r"\w*xliff|xlf", "gettext's PO": "pot?"}  # by the name's ending
EXPORT = "Export it as TMX or CSV, or as a text file for each language"

Sentence = tuple[str, str]  # the text, and the document's name if there is one


def refuse_other_formats(path: Path, languages: Sequence[str]) -> None:
    for name, endings in _OTHER_FORMATS.items():
        found = re.search(rf"\.({endings}){PACKED}$", path.name, re.I)
        if found and found[1] not in languages:
            raise InputError(f"{path} is in {name} format, which cannot be read. {EXPORT}")


def read_sentences(
    path: Path | None, encoding: str | None, language: str = ""
) -> Iterator[Sentence]:
    if path:
        refuse_other_formats(path, [language])
    lines, where = read_lines(path, encoding), name_of(path)
    blank = 0
    for first in lines:
        if first.strip():
            name = Path(where).name
            is_seg_file = bool(XML_START.match(first))
            lines = chain([first], lines)
            if is_seg_file or _TALK_FILE.match(first) or ".tags." in name:
                if not re.search(r"\.(xml|sgm|tags)\b", name):
                    note(f"{where} starts with IWSLT's or WMT's markup, so its markup is left out")
                yield from _segments(enumerate(lines, blank + 1), where, talk=not is_seg_file)
                return
            break
        blank += 1
    yield from zip(chain(repeat("", blank), warn_if_table(lines, where)), repeat(""))


def warn_if_table(lines: Iterator[str], where: str) -> Iterator[str]:
    """Passes the lines on as they come, and warns if the first ones all look like rows."""
    rows = 0
    for line in lines:
        yield line
        if _TABLE_ROW.match(line):
            rows += 1
        elif line.strip():
            rows = 0
            break
        if rows == _ENOUGH_ROWS:
            break
    if rows > 1:
        note(
            f"warning: the lines of {where} have tabs or JSON, but each is read as one sentence. "
            "If it is a table, give it as a .tsv or .jsonl file"
        )
    yield from lines


def _segments(lines: Iterator[tuple[int, str]], where: str, talk: bool) -> Iterator[Sentence]:
    """The text of each <seg>. In a talk (train.tags.*), also each line that is not about it."""
    segment = None  # the text so far, inside a <seg>
    document, in_description, has_segments = "", False, False
    for number, line in lines:
        parts = _SEG.split(line + " ")  # text, tag, text, ...
        if not (has_segments or talk) and (root := re.search(r"<(dataset|tmx|xliff)[\s>]", line)):
            raise InputError(
                f"{where}, line {number}: this XML ({root[1].upper()}) has several languages in "
                "one file. Export a text file for each language, or give a .tmx file alone"
            )
        has_segments |= len(parts) > 1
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
                if len(segment) > MAX_LINE:
                    raise InputError(
                        f"{where}, line {number}: a <seg> is longer than the limit of "
                        f"{MAX_LINE:,} characters. Split it, or close it"
                    )
            if tag is None:
                continue
            if tag.startswith("</") == (segment is None):
                raise InputError(f"{where}, line {number}: <seg> and </seg> are unpaired. Mend it")
            if segment is not None or tag.endswith("/>"):
                yield _unescape(segment or ""), document
                segment = None
            else:
                segment = ""
    if segment is not None or in_description:
        raise InputError(f"{where} ends inside a <seg> or <description>. Check that it is whole")
    if not (has_segments or talk):
        raise InputError(f"{where} is XML with no sentences in <seg> elements. {EXPORT}")


def _unescape(text: str) -> str:
    """Only whole entities: the & of "R&D" or "this&nothing" is text."""
    return re.sub(r"&#?\w{1,10};", lambda entity: html.unescape(entity[0]), text)
