"""The output folder while a run owns it: the lock, the log and the checkpoint."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO, Any

from tinymsnmt.backend.arrays import Array
from tinymsnmt.messages import InputError
from tinymsnmt.storage import folder as files

_LOCK = ".lock"


@dataclass
class Progress:
    """With the weights and Adam's moments, all that a run needs to go on exactly."""

    step: int = 0
    target_tokens: int = 0
    seconds: float = 0.0
    unlogged_loss: float = 0.0  # summed over the tokens since the log's last line
    unlogged_tokens: int = 0
    validated_step: int = 0
    best_step: int = 0
    best: dict[str, Any] = field(default_factory=dict)  # its dev scores
    stalled: int = 0  # validations since the best
    log_bytes: int = 0
    workers: int = 0  # another number rounds differently, and draws other dropout masks


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Makes this process the folder's only writer. The system frees the lock if it is killed."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out {folder} is a file. Give a folder")
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / _LOCK, "ab") as lock:
        try:
            _lock(lock)
            if not os.path.samestat(os.fstat(lock.fileno()), os.stat(folder / _LOCK)):
                raise BlockingIOError  # its last holder removed it, and another run made a new one
        except (BlockingIOError, PermissionError, FileNotFoundError):
            raise InputError(f"another run is using {folder}. Stop it, or change --out") from None
        try:
            yield
        finally:
            with suppress(OSError):
                (folder / _LOCK).unlink()
                if is_new:
                    folder.rmdir()  # works only if the run never began


def _lock(file: IO[bytes]) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def has_run_to_resume(folder: Path, resume: bool) -> bool:
    """Raises InputError if training here would overwrite anything of value."""
    has_checkpoint = (folder / files.CHECKPOINT).exists()
    if has_checkpoint and not resume:
        raise InputError(f"{folder} already holds a model. Add --resume, or change --out")
    if not has_checkpoint and (folder / files.WEIGHTS).exists():
        raise InputError(
            f"{folder} holds a model with no {files.CHECKPOINT} to resume. Change --out"
        )
    in_the_way = [files.CONFIG, files.LOG, "target.model", "source-*.model"]
    if not has_checkpoint and (found := [p for name in in_the_way for p in folder.glob(name)]):
        try:
            files.load_config(folder)  # our own, from a run that saved nothing
        except InputError:
            raise InputError(f"{found[0]} would be overwritten. Change --out") from None
    return has_checkpoint


def append_log(folder: Path, progress: Progress, entry: dict[str, Any]) -> None:
    with open(folder / files.LOG, "ab") as log:
        log.write(json.dumps(entry).encode() + b"\n")
        progress.log_bytes = log.tell()


def read_log(folder: Path) -> list[dict[str, Any]]:
    """A kill may have cut the last line short."""
    path = folder / files.LOG
    *lines, _ = path.read_bytes().split(b"\n") if path.exists() else [b""]
    try:
        return [json.loads(line) for line in lines]
    except ValueError as error:
        raise files.damaged(path, error) from None


def rewind_log(folder: Path, progress: Progress) -> None:
    """Drops the lines after the checkpoint: their steps are about to be taken again."""
    with open(folder / files.LOG, "ab") as log:
        log.truncate(min(progress.log_bytes, log.tell()))


def save_checkpoint(folder: Path, progress: Progress, arrays: dict[str, Array]) -> None:
    files.save_arrays(folder / files.CHECKPOINT, arrays, asdict(progress))


def load_checkpoint(folder: Path, size: int) -> tuple[Progress, dict[str, Array]]:
    path = folder / files.CHECKPOINT
    arrays, metadata = files.load_arrays(path)
    try:
        if arrays["values"].shape != (size,) or arrays["moments"].shape != (2, size):
            raise ValueError(f"its sizes are not those in {files.CONFIG}")
        return Progress(**metadata), arrays
    except (KeyError, TypeError, ValueError) as error:
        raise files.damaged(path, error) from None
