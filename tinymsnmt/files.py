"""Private. Writing files so that a kill or a full disk leaves the old one or the new one."""

import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a temporary path to write to, which takes the place of `path` if all goes well."""
    # A folder, as writers may add files of their own, and one that no other writer shares.
    scratch = path.with_name(f".{os.urandom(6).hex()}.tinymsnmt.partial")
    partial = scratch / path.name
    try:
        scratch.mkdir()
        partial.touch()
        mode = (path if path.exists() else partial).stat().st_mode
        yield partial
        with open(partial, "r+b") as file:
            os.fsync(file.fileno())
        partial.chmod(mode)
        move(partial, path)
    except OSError as error:
        if error.errno and error.filename in (None, str(scratch), str(partial)):
            error.filename = str(path)
        raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def move(source: Path, target: Path) -> None:
    """Windows refuses while a reader, such as `translate` or a virus scanner, has either open."""
    for _ in range(50 if sys.platform == "win32" else 0):
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(0.1)
    source.replace(target)
