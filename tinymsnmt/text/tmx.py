"""TMX translation memories, read as a stream. No DTD or outside entity is ever opened."""

import html
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn
from xml.parsers import expat

from tinymsnmt.messages import InputError
from tinymsnmt.text.lines import MAX_LINE, decode_chunks, read_chunks

MAX_DEPTH = 100
_CODES = {"bpt", "ept", "it", "ph", "ut"}  # they hold the original document's markup, not text


def read_tmx(path: Path, encoding: str | None) -> Iterator[tuple[int, dict[str, str]]]:
    """Each translation unit's line number, and its text by language."""
    reader, chunks = _Reader(path), read_chunks(path)
    fed = 0
    try:
        # Given bytes, the parser follows the file's own declaration.
        for chunk in decode_chunks(chunks, encoding) if encoding else chunks:
            reader.parser.Parse(chunk)
            fed += len(chunk)
            if fed - reader.parser.CurrentByteIndex > 4 * MAX_LINE:
                reader.refuse("a tag or comment is megabytes long")
            yield from reader.units
            reader.units.clear()
        reader.parser.Parse(b"", True)
        yield from reader.units
    except InputError:
        raise
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise InputError(
            f"{path} is not valid XML: {error}. Mend it, or name its encoding with --encoding"
        ) from None


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.units: list[tuple[int, dict[str, str]]] = []
        self._open: list[str] = []  # the elements around the current position
        self._unit: dict[str, str] = {}
        self._language = self._segment = ""
        self.parser = expat.ParserCreate()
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
        if element == "tuv":
            self._language = attributes.get("xml:lang") or attributes.get("lang", "")
            self._segment = ""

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
        elif "seg" in self._open and re.match(r"\s*<br\b", text, re.I):  # a code for a line break
            self._segment += " "
        if len(self._segment) > MAX_LINE:
            self.refuse(f"a segment is longer than the limit of {MAX_LINE:,} characters")
