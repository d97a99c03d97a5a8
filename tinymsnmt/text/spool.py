"""Rows on disk, so that a pipe can be read again and a large corpus takes no memory."""

import json
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from tinymsnmt.messages import InputError


class Spool:
    """Reads `rows` to the end at once. They can then be iterated over again, one pass at a time.

    With a `path` they stay in that file, and other processes can be given the spool.
    """

    def __init__(self, rows: Iterable[Any], path: Path | None = None) -> None:
        self._path = path
        self._file: Any = open(path, "wb") if path else tempfile.SpooledTemporaryFile(1 << 20)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        encode = json.JSONEncoder(ensure_ascii=False).encode
        self._count = 0
        for row in rows:
            self._write(self._file.write, encode(row).encode(errors="surrogatepass") + b"\n")
            self._count += 1
        self._write(self._file.flush)
        if path:
            self._file.close()
            del self._file

    def _write(self, action: Callable[..., object], *arguments: bytes) -> None:
        try:
            action(*arguments)
        except OSError as error:
            with suppress(OSError):  # closing tries to write again
                self._file.close()
            if self._path:
                raise
            raise InputError(
                f"cannot keep a temporary copy of the text in {tempfile.tempdir or 'TMPDIR'}: "
                f"{error.strerror}. Free some space there, or set TMPDIR to another folder"
            ) from None

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        with open(self._path, "rb") if self._path else nullcontext(self._file) as file:
            file.seek(0)
            yield from map(json.loads, file)
