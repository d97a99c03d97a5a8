"""TMX translation memories, read as a stream. No DTD or outside entity is ever opened."""

import html
import re
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path
from typing import NoReturn, TextIO
from xml.parsers import expat

from tinymsnmt.messages import InputError
from tinymsnmt.text.lines import MAX_LINE, as_text, open_bytes
from tinymsnmt.text.sentences import EXPORT

MAX_DEPTH = 100
_CODES = {"bpt", "ept", "it", "ph", "ut"}  # they hold the original document's markup, not text
# Codes that part words: by their type, or by their content in HTML, RTF or an office file.
_BREAK_TYPE = re.compile(r"(x-)?(lb|cb|pb|br|tab|.*break)", re.I)
_BREAK = re.compile(
    r"</?(\w+:)?(br|cr|p|div|li|td|tab|line-break)\b|\\(line|par|page|tab|n|t)\b|^\s+$", re.I
)
# XML forbids these, but tools write them, such as Word's soft line break.
_CONTROLS = re.compile(r"[\x01-\x08\x0b\x0c\x0e-\x1f]|&#x0*1?[\da-fA-F];|&#0*([12]?\d|3[01]);")


def read_tmx(path: Path, encoding: str | None) -> Iterator[tuple[int, dict[str, str]]]:
    """Each translation unit's line number, and its text by language."""
    reader, fed = _Reader(path), 0
    with open_bytes(path) as stream, as_text(stream, encoding or _declared(stream)) as text:
        try:
            for chunk in _chunks(text):
                reader.parser.Parse(chunk)
                fed += len(chunk)
                if fed - reader.parser.CurrentByteIndex > 4 * MAX_LINE:
                    reader.refuse("a tag or comment is megabytes long")
                yield from reader.units
                reader.units.clear()
            reader.parser.Parse(b"", True)
            yield from reader.units
        except expat.ExpatError as error:
            raise InputError(
                f"{path} is not valid XML: {error}. Mend it, or name its encoding with --encoding"
            ) from None


def _declared(stream: BufferedReader) -> str | None:
    """The encoding that XML's first bytes state, unless it is UTF-8."""
    start = stream.peek(200)
    if named := re.match(rb"""<\?xml[^>]*encoding\s*=\s*["'](?!utf)([\w.-]+)""", start, re.I):
        return named[1].decode()
    return {b"<\0": "utf-16-le", b"\0<": "utf-16-be"}.get(start[:2])


def _chunks(text: TextIO) -> Iterator[bytes]:
    """UTF-8 with spaces for control characters. Bad bytes stay bad, for the parser to place."""
    rest = ""
    while chunk := rest + text.read(1 << 16):
        cut = chunk.rfind("&", max(1, len(chunk) - 12))  # a reference must not be split
        chunk, rest = (chunk[:cut], chunk[cut:]) if cut > 0 else (chunk, "")
        yield _CONTROLS.sub(" ", chunk).encode(errors="surrogatepass")


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.units: list[tuple[int, dict[str, str]]] = []
        self._open: list[str] = []  # the elements around the current position
        self._unit: dict[str, str] = {}
        self._language = self._segment = ""
        self.parser = expat.ParserCreate("utf-8")
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.CharacterDataHandler = self._text
        self.parser.SkippedEntityHandler = lambda name, _: self._text(html.unescape(f"&{name};"))
        self.parser.ExternalEntityRefHandler = lambda *_: self.refuse(
            "an entity names another file"
        )

    def refuse(self, problem: str) -> NoReturn:
        line = self.parser.CurrentLineNumber
        raise InputError(f"{self.path}, line {line}: {problem}. Mend or remove it")

    def _start(self, element: str, attributes: dict[str, str]) -> None:
        self._open.append(element)
        if len(self._open) > MAX_DEPTH:
            self.refuse(f"elements are nested more than {MAX_DEPTH} deep")
        if element == "xliff":
            raise InputError(f"{self.path} is XLIFF, and not TMX. {EXPORT}")
        if element == "tuv":
            self._language = attributes.get("xml:lang") or attributes.get("lang", "")
            self._segment = ""
        elif element in _CODES and _BREAK_TYPE.fullmatch(attributes.get("type", "")):
            self._segment += " "

    def _end(self, element: str) -> None:
        self._open.pop()
        if element == "tuv":
            self._unit.setdefault(self._language, self._segment)  # the first of its alternatives
        elif element == "tu":
            self.units.append((self.parser.CurrentLineNumber, self._unit))
            self._unit = {}

    def _text(self, text: str) -> None:
        if "seg" in self._open and _CODES.isdisjoint(self._open):
            self._segment += text
        elif "seg" in self._open and _BREAK.search(text):
            self._segment += " "
        if len(self._segment) > MAX_LINE:
            self.refuse(f"a segment is longer than the limit of {MAX_LINE:,} characters")
