"""What a run writes as it goes: the log, the checkpoint and the best weights."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import portalocker

from tinymsnmt.backend.arrays import Array, namespace, to_numpy
from tinymsnmt.messages import InputError, note
from tinymsnmt.nn.parameters import views
from tinymsnmt.settings import Settings
from tinymsnmt.system import (
    CHECKPOINT,
    CONFIG,
    LOG,
    WEIGHTS,
    System,
    damaged,
    load_arrays,
    read_config,
    save_arrays,
)
from tinymsnmt.training.validation import is_better


@dataclass
class Progress:
    """With the weights and Adam's moments, all that a run needs to go on exactly."""

    step: int = 0
    epoch: float = 0.0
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

    def part_done(self, settings: Settings) -> float:
        return self.step / settings.steps if settings.steps else self.epoch / (settings.epochs or 1)

    def is_finished(self, settings: Settings) -> bool:
        at_end = self.part_done(settings) >= 1 and self.validated_step == self.step
        return at_end or 0 < settings.patience <= self.stalled

    def count(self, loss: float, tokens: int, seconds: float) -> None:
        self.target_tokens += tokens
        self.unlogged_tokens += tokens
        self.unlogged_loss += loss * tokens
        self.seconds += seconds

    def speed(self) -> str:
        return f"{self.target_tokens / self.seconds:,.0f} tokens/s"

    def validated(self, scores: dict[str, Any], metric: str) -> None:
        self.validated_step, self.stalled = self.step, self.stalled + 1
        if not self.best or is_better(scores, self.best, metric):
            self.best_step, self.best, self.stalled = self.step, scores, 0


class RunFolder:
    """`values` (P,) and `moments` (2, P) are the buffers that training changes."""

    def __init__(self, path: Path, system: System, values: Array, moments: Array) -> None:
        self.path, self.system = path, system
        self._buffers = {"values": values, "moments": moments}
        self.progress = Progress()
        self.recent: list[Array] = []  # the weights at the last validations, to average

    def begin(self) -> None:
        """Drops the log's lines after the checkpoint: their steps are about to be taken again."""
        self.system.save(self.path)
        with open(self.path / LOG, "ab") as log:
            log.truncate(min(self.progress.log_bytes, log.tell()))

    def log(self, scores: dict[str, Any]) -> None:
        progress, tokens = self.progress, self.progress.unlogged_tokens
        entry = {
            "step": progress.step,
            "epoch": round(progress.epoch, 3),
            "loss": progress.unlogged_loss / tokens if tokens else None,
            "target_tokens": progress.target_tokens,
            "seconds": round(progress.seconds, 4),
        }
        with open(self.path / LOG, "ab") as log:
            log.write(json.dumps(entry | scores).encode() + b"\n")
            progress.log_bytes = log.tell()
        progress.unlogged_loss, progress.unlogged_tokens = 0.0, 0

    def save_model(self, weights: Array) -> None:
        save_arrays(self.path / WEIGHTS, views(self.system.network, weights))

    def has_checkpoint(self) -> bool:
        return (self.path / CHECKPOINT).exists()

    def save_checkpoint(self) -> None:
        arrays = {name: to_numpy(buffer) for name, buffer in self._buffers.items()}
        if self.recent:
            arrays["recent"] = np.stack(self.recent)
        save_arrays(self.path / CHECKPOINT, arrays, asdict(self.progress))
        if not self.progress.best_step:  # until a validation, the latest weights are the model
            self.save_model(arrays["values"])

    def load_checkpoint(self) -> None:
        self.progress = read_progress(self.path, self.system.settings)
        arrays, _ = load_arrays(self.path / CHECKPOINT)
        for name, buffer in self._buffers.items():
            if np.shape(arrays.get(name, [])) != buffer.shape:
                raise damaged(self.path / CHECKPOINT, f"its sizes are not those in {CONFIG}")
            buffer[:] = namespace(buffer).asarray(arrays[name])
        self.recent = list(arrays.get("recent", []))
        if (self.path / WEIGHTS).exists():
            try:
                load_arrays(self.path / WEIGHTS)  # a finished run must not leave a damaged model
            except InputError as error:
                raise InputError(f"{error}, or delete that file and --resume") from None
        elif self.progress.best_step:
            step = self.progress.step
            note(f"{WEIGHTS} is gone, so the best weights are chosen anew from step {step}")
            self.progress = replace(
                self.progress, best={}, best_step=0, stalled=0, validated_step=0
            )
            self.save_checkpoint()


def read_progress(folder: Path, settings: Settings) -> Progress:
    """As of the checkpoint. If that was deleted, as it may be after training, as of the log."""
    progress, log = Progress(), read_log(folder)
    if (folder / CHECKPOINT).exists():
        try:
            progress = Progress(**load_arrays(folder / CHECKPOINT, only_facts=True)[1])
        except TypeError as error:
            raise damaged(folder / CHECKPOINT, error) from None
        epochs = [entry["epoch"] for entry in log if entry["step"] == progress.step]
        progress.epoch = progress.epoch or max(epochs, default=0.0)  # format 1 did not save it
    elif (folder / WEIGHTS).exists():
        for entry in log:
            progress.step, progress.epoch = entry["step"], entry["epoch"]
            progress.seconds = entry["seconds"]
            if "dev_loss" in entry:
                progress.validated(entry, settings.metric)
    return progress


def read_log(folder: Path) -> list[dict[str, Any]]:
    """A kill may have cut the last line short."""
    path = folder / LOG
    *lines, _ = path.read_bytes().split(b"\n") if path.exists() else [b""]
    try:
        log = [dict(json.loads(line)) for line in lines]
        if not all(entry.keys() >= {"step", "epoch", "seconds"} for entry in log):
            raise ValueError("a line lacks its step")
    except (ValueError, TypeError) as error:
        raise damaged(path, error) from None
    return log


_LOCK = ".lock"
STAGING = ".new.tinymsnmt.partial"  # with --overwrite, the new run's folder until its first save
_READY = ".tinymsnmt-ready"  # and then, for the moment that it takes to move its files

STALE = ".tinymsnmt-stale"  # marks a model that `compare --overwrite` has yet to replace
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
            if (folder / _READY).exists():
                adopt_staged(folder)
            for name in _OWN:  # what a killed run was writing
                for leftover in list(folder.glob(f".*.tinymsnmt.partial/{name}")):
                    shutil.rmtree(leftover.parent, ignore_errors=True)
            yield
        finally:
            shutil.rmtree(folder / STAGING, ignore_errors=True)
            with suppress(OSError):
                (folder / _LOCK).unlink()
                if is_new:
                    folder.rmdir()  # works only if the run never began


def has_run_to_resume(folder: Path, resume: bool = False, overwrite: bool = False) -> bool:
    """Raises InputError if training here would overwrite anything of value."""
    found = [path for name in _OWN for path in folder.glob(name)]
    if resume and folder / CHECKPOINT in found:
        return True
    if found:
        try:
            read_config(folder)  # they are our own
        except InputError:
            raise InputError(f"{found[0]} would be overwritten. Change --out") from None
    if folder / CHECKPOINT in found and not overwrite:
        raise InputError(
            f"{folder} already holds a model. Add --resume or --overwrite, or change --out"
        )
    if folder / WEIGHTS in found and not overwrite:
        raise InputError(
            f"{folder} holds a model with no {CHECKPOINT} to resume. Change --out, or --overwrite"
        )
    return False


def adopt_staged(folder: Path) -> None:
    """Replaces the model in `folder` by the staged one. After a kill, the next run finishes it."""
    ready = folder / _READY
    if not ready.exists():
        (folder / STAGING).rename(ready)
        with suppress(InputError):
            before, now = (len(read_config(f)[0].encoder_languages) for f in (folder, ready))
            for k in range(now, before):
                (folder / f"source-{k + 1}.model").unlink(missing_ok=True)
    for path in ready.iterdir():
        path.replace(folder / path.name)
    (folder / STALE).unlink(missing_ok=True)
    ready.rmdir()
