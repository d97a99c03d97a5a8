"""From a file or pipe, compressed or not, to its lines."""

import codecs
import io
import lzma
import zlib
from collections.abc import Iterator
from importlib import import_module
from itertools import chain
from pathlib import Path

from tinymsnmt.messages import InputError

MAX_LINE = 1_000_000  # characters

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\x00": "lzma"}
_COMPRESSIONS |= {b"BZh%d%s" % (n, b): "bz2" for n in range(1, 10) for b in (b"1AY&SY", b"\x17rE8")}
_MARKS = {  # UTF-32's little-endian mark starts with UTF-16's, so it comes first
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_UNDECODABLE = "\udc80"  # marks bad bytes until their line is reached; no valid text has it
codecs.register_error("tinymsnmt.mark", lambda error: (_UNDECODABLE, error.end))


def read_chunks(path: Path | None) -> Iterator[bytes]:
    """The unpacked bytes of a file (None: standard input), each chunk as soon as it is there."""
    try:
        with open(path or 0, "rb", closefd=path is not None) as file:
            start = file.peek(10)
            module = next((m for magic, m in _COMPRESSIONS.items() if start.startswith(magic)), "")
            stream: io.BufferedIOBase = import_module(module).open(file) if module else file
            while chunk := stream.read1(1 << 16):
                yield chunk
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or f"the archive is damaged ({error})"
        raise InputError(f"cannot read {name_of(path)}: {reason}. Check the file") from None


def decode_chunks(chunks: Iterator[bytes], encoding: str | None) -> Iterator[str]:
    """A byte-order mark names the encoding; otherwise `encoding` does, or it is UTF-8."""
    first = next(chunks, b"")
    encoding = next((name for mark, name in _MARKS.items() if first.startswith(mark)), encoding)
    try:
        "".encode(encoding or "utf-8")  # refuses codecs that are not for text, too
        yield from codecs.iterdecode(chain([first], chunks), encoding or "utf-8", "tinymsnmt.mark")
    except (LookupError, UnicodeError) as error:
        raise InputError(f"--encoding {encoding}: {error}. Try latin-1 or utf-16-le") from None


def read_lines(path: Path | None, encoding: str | None = None) -> Iterator[str]:
    """Only LF ends a line, or CR in a file with no LF. A stray CR is left to `normalize`."""
    number, rest, end = 0, "", ""
    for text in chain(decode_chunks(read_chunks(path), encoding), [None]):
        rest += text or ""
        if not end and "\n" in rest:
            end = "\n"
        elif not end and "\r" in rest[:-1] and (text is None or len(rest) > MAX_LINE):
            end = "\r"
        elif end == "\r" and "\n" in rest.rstrip("\r\n"):
            raise InputError(f"{name_of(path)} mixes CR and LF line ends. Convert them to LF")
        *lines, rest = rest.split(end or "\n")
        if rest and (text is None or len(rest) > MAX_LINE + 1):
            lines.append(rest)
        for line in lines:
            number += 1
            if problem := _problem(line):
                raise InputError(f"{name_of(path)}, line {number}: {problem}")
            yield line


def _problem(line: str) -> str | None:
    if "\0" in line:
        return "this is binary data, not text. For UTF-16 with no mark, give --encoding utf-16-le"
    if _UNDECODABLE in line:
        return "not valid in this encoding. Name the right one, such as --encoding latin-1"
    if len(line) > MAX_LINE:
        return f"longer than the limit of {MAX_LINE:,} characters. Put one sentence on each line"
    return None


def name_of(path: Path | None) -> str:
    return str(path or "standard input")
