"""Taking the output folder: the lock, and how --overwrite keeps the old model until the end.

The new run trains in the hidden folder NEXT. When it has finished, one rename turns NEXT into
READY, and from that moment on a reader sees the new model. Its files then move out one by one.
"""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import portalocker

from tinymsnmt.files import move, write_atomically
from tinymsnmt.messages import InputError, note
from tinymsnmt.system import CHECKPOINT, CONFIG, LOG, READY, WEIGHTS, locate, read_config

NEXT = ".tinymsnmt-next"
_REQUEST = "request.txt"  # in NEXT: what was asked for, written before the corpus is even read
_LOCK = ".lock"
_OWN = [CONFIG, LOG, WEIGHTS, CHECKPOINT, "target.model", "source-*.model"]


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Makes this process the folder's only writer. The system frees the lock if it is killed."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out {folder} is a file. Give a folder")
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / _LOCK, "ab") as lock:
        try:
            portalocker.lock(lock, portalocker.LOCK_EX | portalocker.LOCK_NB)
            if not os.path.samestat(os.fstat(lock.fileno()), os.stat(folder / _LOCK)):
                raise FileNotFoundError  # its last holder removed it, and another made a new one
        except (portalocker.AlreadyLocked, FileNotFoundError):
            raise InputError(f"another run is using {folder}. Stop it, or change --out") from None
        except portalocker.LockException:
            note(f"the file system of {folder} has no locks, so start no second run in it")
        try:
            _tidy_after_a_kill(folder)
            yield
        except InputError:
            if not (folder / NEXT / CHECKPOINT).exists():  # a mistake leaves nothing behind
                shutil.rmtree(folder / NEXT, ignore_errors=True)
            raise
        finally:
            if sys.platform == "win32":  # which cannot remove an open file
                lock.close()
            with suppress(OSError):
                (folder / _LOCK).unlink()
                if is_new:
                    folder.rmdir()  # works only if the run never began


def _tidy_after_a_kill(folder: Path) -> None:
    if (folder / READY).exists():
        _move_in(folder)
    for name in [*_OWN, _REQUEST]:
        for place in (folder, folder / NEXT):
            for half_written in list(place.glob(f".*.tinymsnmt.partial/{name}")):
                shutil.rmtree(half_written.parent, ignore_errors=True)


def holds_model(folder: Path) -> bool:
    """Raises InputError if it has another program's files under the names of a model's."""
    found = [path for name in _OWN for path in folder.glob(name)]
    if found:
        try:
            read_config(folder)
        except InputError:
            if folder / CHECKPOINT in found:  # ours, but damaged
                raise
            raise InputError(f"{found[0]} would be overwritten. Change --out") from None
    return locate(folder, CHECKPOINT).exists() or locate(folder, WEIGHTS).exists()


def run_place(out: Path, request: str, resume: bool, overwrite: bool) -> Path:
    """Where a run writes: in `out`, or in its NEXT. Raises InputError if a model would be lost."""
    has_model, folder = holds_model(out), place_of_run(out, request) if resume else out
    if has_model and overwrite:
        if not ((folder := out / NEXT) / CHECKPOINT).exists():  # which a mistake should not cost
            start_afresh(out, request)
    elif has_model and folder == out and not (out / CHECKPOINT).exists():
        raise InputError(
            f"{out} holds a model with no {CHECKPOINT} to resume. Change --out, or --overwrite"
        )
    elif has_model and not resume:
        raise InputError(
            f"{out} already holds a model. Add --resume or --overwrite, or change --out"
        )
    if folder != out:
        note(f"the model in {out} stays until this run ends. Deleting {folder} gives this run up")
    else:
        shutil.rmtree(out / NEXT, ignore_errors=True)
    return folder


def place_of_run(folder: Path, request: str) -> Path:
    """Where --resume goes on: in the folder, or in NEXT if --overwrite was stopped.

    A new run that has saved nothing counts only if it is asked for again.
    """
    new, asked = folder / NEXT, folder / NEXT / _REQUEST
    if (new / CHECKPOINT).exists() or (asked.exists() and asked.read_bytes() == request.encode()):
        return new
    return folder


def start_afresh(out: Path, request: str) -> None:
    """Makes NEXT a folder that holds only the request."""
    (out / NEXT).mkdir(exist_ok=True)
    for name in (WEIGHTS, CHECKPOINT, *_OWN):
        for path in (out / NEXT).glob(name):
            path.unlink()
    write_atomically(out / NEXT / _REQUEST, request.encode())


def finish_replacing(folder: Path) -> None:
    move(folder / NEXT, folder / READY)
    _move_in(folder)


def _move_in(folder: Path) -> None:
    ready = folder / READY
    (ready / _REQUEST).unlink(missing_ok=True)
    for path in ready.iterdir():
        move(path, folder / path.name)
    encoders = len(read_config(folder)[0].encoder_languages)
    while (unused := folder / f"source-{(encoders := encoders + 1)}.model").exists():
        unused.unlink()
    ready.rmdir()
