"""What a run writes as it goes: the log, the checkpoint and the best weights."""

import json
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from tinymsnmt.backend.arrays import Array, namespace, to_numpy
from tinymsnmt.messages import InputError, note
from tinymsnmt.migration import upgraded_progress
from tinymsnmt.nn.parameters import views
from tinymsnmt.settings import Settings
from tinymsnmt.system import CHECKPOINT, CONFIG, LOG, WEIGHTS, System, damaged, load_arrays, locate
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
        return at_end or 0 < (settings.patience or 0) <= self.stalled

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

    def __init__(
        self, path: Path, system: System, values: Array, moments: Array, workers: int
    ) -> None:
        self.path, self.system = path, system
        self._buffers = {"values": values, "moments": moments}
        self.progress = Progress(workers=workers)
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
        self.system.save_arrays(self.path / WEIGHTS, views(self.system.network, weights))

    def has_checkpoint(self) -> bool:
        return (self.path / CHECKPOINT).exists()

    def save_checkpoint(self) -> None:
        arrays = {name: to_numpy(buffer) for name, buffer in self._buffers.items()}
        if self.recent:
            arrays["recent"] = np.stack(self.recent)
        self.system.save_arrays(self.path / CHECKPOINT, arrays, **asdict(self.progress))
        if not self.progress.best_step:  # until a validation, the latest weights are the model
            self.save_model(arrays["values"])

    def load_checkpoint(self, epoch_steps: int) -> None:
        self.progress = read_progress(self.path, self.system.settings)
        self.progress.epoch = self.progress.step / epoch_steps
        arrays = self.system.load_arrays(self.path, CHECKPOINT)
        for name, buffer in self._buffers.items():
            if np.shape(arrays.get(name, [])) != buffer.shape:
                raise damaged(self.path / CHECKPOINT, f"its sizes are not those in {CONFIG}")
            buffer[:] = namespace(buffer).asarray(arrays[name])
        self.recent = list(arrays.get("recent", []))
        if (self.path / WEIGHTS).exists():
            try:
                self.system.load_arrays(self.path, WEIGHTS)  # a finished run must leave a sound one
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
    if (path := locate(folder, CHECKPOINT)).exists():
        facts = upgraded_progress(load_arrays(path, only_facts=True)[1], log)
        progress = Progress(**{x.name: facts[x.name] for x in fields(Progress) if x.name in facts})
        if "step" not in facts:
            raise damaged(path, "it has no step")
    elif locate(folder, WEIGHTS).exists():
        for entry in log:
            progress.step, progress.epoch = entry["step"], entry["epoch"]
            progress.seconds = entry["seconds"]
            if "dev_loss" in entry:
                progress.validated(entry, settings.metric)
    return progress


def read_log(folder: Path) -> list[dict[str, Any]]:
    """A kill may have cut the last line short."""
    path = locate(folder, LOG)
    *lines, _ = path.read_bytes().split(b"\n") if path.exists() else [b""]
    try:
        log = [dict(json.loads(line)) for line in lines]
        if not all(entry.keys() >= {"step", "epoch", "seconds"} for entry in log):
            raise ValueError("a line lacks its step")
    except (ValueError, TypeError) as error:
        raise damaged(path, error) from None
    return log
