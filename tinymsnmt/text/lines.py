"""From a file or pipe, compressed or not, to its text and its lines."""

import codecs
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

from tinymsnmt.messages import InputError

MAX_LINE = 1_000_000  # characters
PACKED = r"(?:\.gz|\.xz|\.bz2|\.zip)?"

_COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"\xfd7zXZ\0": "lzma", rb"BZh\d(1AY&SY|\x17rE8)": "bz2"}
# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8-sig": (codecs.BOM_UTF8,),
}
_UNDECODABLE = "\udc80"  # marks bad bytes until their line is reached; no valid text has it
codecs.register_error("tinymsnmt.mark", lambda error: (_UNDECODABLE, error.end))


@contextmanager
def open_bytes(path: Path | None) -> Iterator[Any]:
    """The unpacked bytes of a file (None: standard input)."""
    try:
        with open(path or 0, "rb", closefd=path is not None) as file:
            start = file.peek(10)
            module = next((m for magic, m in _COMPRESSIONS.items() if re.match(magic, start)), "")
            if start.startswith(b"PK\3\4"):
                yield _only_member(zipfile.ZipFile(file), name_of(path))
            else:
                yield import_module(module).open(file) if module else file
    except (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or f"the archive is damaged ({error})"
        raise InputError(f"cannot read {name_of(path)}: {reason}. Check the file") from None


def _only_member(archive: zipfile.ZipFile, where: str) -> Any:
    names = [name for name in archive.namelist() if not re.search("/$|^__MACOSX/", name)]
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise InputError(f"{where} is an Excel or other office file. Save it as CSV, in UTF-8")
    if len(names) != 1:
        raise InputError(f"{where} is a zip archive of {len(names)} files. Unpack it")
    member = archive.getinfo(names[0])
    # Python unpacks the rarer methods with no bound on memory.
    if member.flag_bits & 1 or member.compress_type > zipfile.ZIP_DEFLATED:
        raise InputError(f"{where} is a zip archive with a password or a rare method. Unpack it")
    return archive.open(member)


@contextmanager
def as_text(stream: Any, encoding: str | None) -> Iterator[io.TextIOWrapper]:
    """A byte-order mark names the encoding; otherwise `encoding` does, or it is UTF-8."""
    start = stream.peek(4)
    encoding = next((name for name, marks in _MARKS.items() if start.startswith(marks)), encoding)
    try:
        with io.TextIOWrapper(stream, encoding or "utf-8", "tinymsnmt.mark", "\n") as text:
            yield text
    except (LookupError, UnicodeError) as error:
        raise InputError(f"--encoding {encoding}: {error}. Try latin-1 or utf-16-le") from None


def read_lines(path: Path | None, encoding: str | None = None) -> Iterator[str]:
    """Only LF ends a line, or CR in a file with no LF. A stray CR is left to `normalize`."""
    with open_bytes(path) as stream, as_text(stream, encoding) as text:
        pieces = iter(lambda: text.readline(MAX_LINE + 2), "")
        first = next(pieces, "")
        lines: Iterator[str] = chain([first] if first else [], pieces)
        if "\r" in first[:-1] and not first.endswith("\n"):
            lines = _split_at_cr(lines, path)
        for number, line in enumerate(lines, 1):
            yield checked(line.removesuffix("\n").removesuffix("\r"), path, number)


def _split_at_cr(pieces: Iterator[str], path: Path | None) -> Iterator[str]:
    rest = ""
    for piece in pieces:
        if rest.endswith("\n"):
            raise InputError(f"{name_of(path)} mixes CR and LF line ends. Convert them to LF")
        *lines, rest = (rest + piece).split("\r")
        yield from lines
        if len(rest) > MAX_LINE:
            break
    if rest.strip("\n"):
        yield rest


def checked(line: str, path: Path | None, number: int) -> str:
    if "\0" in line:
        problem = "binary data. Export it as text, or for UTF-16 give --encoding utf-16-le"
    elif _UNDECODABLE in line:
        problem = "not valid in this encoding. Name the right one, such as --encoding latin-1"
        if sys.platform == "win32" and not path:  # `echo` writes in the console's code page
            problem += ". For text from `echo`, run `chcp 65001` first instead"
    elif len(line) > MAX_LINE:
        problem = f"longer than the limit of {MAX_LINE:,} characters. Split it into sentences"
    else:
        return line
    raise InputError(f"{name_of(path)}, line {number}: {problem}")


def name_of(path: Path | None) -> str:
    return str(path or "standard input")
