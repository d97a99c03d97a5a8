"""Rows on disk, so that a pipe can be read again and a large corpus takes no memory."""

import json
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from tinymsnmt.messages import InputError


class Spool:
    """Reads `rows` to the end at once. They can then be iterated over again, one pass at a time."""

    def __init__(self, rows: Iterable[Any]) -> None:
        self._file = tempfile.SpooledTemporaryFile(1 << 20)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        encode = json.JSONEncoder(ensure_ascii=False).encode
        self._count = 0
        for row in rows:
            self._write(self._file.write, encode(row).encode(errors="surrogatepass") + b"\n")
            self._count += 1
        self._write(self._file.flush)

    def _write(self, action: Callable[..., object], *arguments: bytes) -> None:
        try:
            action(*arguments)
        except OSError as error:
            with suppress(OSError):  # closing tries to write again
                self._file.close()
            raise InputError(
                f"cannot keep a temporary copy of the text in {tempfile.tempdir or 'TMPDIR'}: "
                f"{error.strerror}. Free some space there, or set TMPDIR to another folder"
            ) from None

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        for line in self._file:
            yield json.loads(line)
