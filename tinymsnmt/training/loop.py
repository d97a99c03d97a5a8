"""The training loop: steps, the log, validation and saves."""

import time
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from tinymsnmt.backend.arrays import Array, Scalar, namespace, to_numpy
from tinymsnmt.messages import InputError, note
from tinymsnmt.nn.adam import inverse_sqrt_schedule, linear_schedule
from tinymsnmt.nn.parameters import views
from tinymsnmt.storage.folder import CHECKPOINT, WEIGHTS, save_arrays
from tinymsnmt.training import run_folder
from tinymsnmt.training.batching import Batches
from tinymsnmt.training.cluster import Cluster
from tinymsnmt.training.examples import Examples
from tinymsnmt.training.settings import Settings
from tinymsnmt.training.team import Team
from tinymsnmt.training.validation import DevSet, is_better

DIVERGED = 100.0  # loss per token; guessing at random gives ln V, about 8


class Trainer:
    def __init__(
        self,
        folder: Path,
        settings: Settings,
        examples: Examples,
        batches: Batches,
        dev: DevSet,
        team: Team | Cluster,
    ) -> None:
        self.folder, self.settings = folder, settings
        self.examples, self.batches, self.dev, self.team = examples, batches, dev, team
        self.steps = settings.steps or (settings.epochs or 0) * len(batches)
        self.progress = run_folder.Progress(workers=team.size)
        self.recent: list[Array] = []  # the weights at the last validations, to average
        self._unread: list[tuple[int, Scalar, int]] = []  # step, loss, tokens
        self._status = ""  # for the progress bar

    def restore(self) -> None:
        xp = namespace(self.team.values)
        self.progress, arrays = run_folder.load_checkpoint(self.folder, len(self.team.values))
        self.team.values[:] = xp.asarray(arrays["values"])
        self.team.moments[:] = xp.asarray(arrays["moments"])
        self.recent = list(arrays.get("recent", []))

    def is_finished(self) -> bool:
        out_of_patience = 0 < self.settings.patience <= self.progress.stalled
        at_end = self.progress.validated_step == self.progress.step >= self.steps
        return out_of_patience or at_end

    def run(self, signals: list[int]) -> None:
        """Trains until the end, or until a signal arrives."""
        settings, progress = self.settings, self.progress
        run_folder.rewind_log(self.folder, progress)
        with tqdm(total=self.steps, initial=progress.step, unit="step", disable=None) as bar:
            while not self.is_finished():
                if self._must_validate():
                    self._validate()
                    self._save()
                elif signals:
                    self._save()
                    note(
                        f"saved at step {progress.step}. To go on, repeat the command with --resume"
                    )
                    return
                else:
                    self._step()
                    bar.set_postfix_str(self._status, refresh=False)
                    bar.update()
                    if not self._must_validate():  # which logs and saves too
                        if progress.step % settings.log_every == 0:
                            self._log({})
                        if progress.step % settings.save_every == 0:
                            self._save()
        if progress.step < self.steps:
            note(f"stopped early: no better in {progress.stalled} validations (--patience)")
        note(f"kept step {progress.best_step}, {_describe(progress.best)}, in {self.folder}")

    def _must_validate(self) -> bool:
        step, every = self.progress.step, self.settings.validate_every or len(self.batches)
        return (step % every == 0 or step >= self.steps) and self.progress.validated_step < step

    def _step(self) -> None:
        progress, start = self.progress, time.perf_counter()
        progress.step += 1
        sources, targets = self.examples.batch(self.batches.rows(progress.step), progress.step)
        loss, norm = self.team.backpropagate(sources, targets, progress.step)
        self.team.update(progress.step, self._rate(progress.step), norm)
        self._unread.append((progress.step, loss, sum(map(len, targets))))
        progress.seconds += time.perf_counter() - start
        if isinstance(loss, float):
            self._read_losses()

    def _rate(self, step: int) -> float:
        settings = self.settings
        if settings.decay == "inverse-sqrt":
            return settings.learning_rate * inverse_sqrt_schedule(step, settings.warmup_steps)
        factor = linear_schedule(step, self.steps, settings.warmup_steps, settings.decay_fraction)
        return settings.learning_rate * factor

    def _read_losses(self) -> None:
        """On a GPU this waits for the device, so it is put off until a log line or a save."""
        progress, start = self.progress, time.perf_counter()
        for step, unread, tokens in self._unread:
            self._stop_if_diverged(loss := float(unread), step)
            progress.target_tokens += tokens
            progress.unlogged_tokens += tokens
            progress.unlogged_loss += loss * tokens
            progress.seconds += (now := time.perf_counter()) - start
            start, self._status = now, f"loss {loss:.2f}, {self._speed()}"
        self._unread.clear()

    def _speed(self) -> str:
        return f"{self.progress.target_tokens / self.progress.seconds:,.0f} tokens/s"

    def _stop_if_diverged(self, loss: float, step: int) -> None:
        if not loss < DIVERGED:
            raise InputError(
                f"training diverged at step {step}: the loss is {loss:.3g}. These weights were not "
                f"saved. Start again in a new --out, with a --learning-rate below "
                f"{self.settings.learning_rate:g}"
            )

    def _log(self, scores: dict[str, Any]) -> None:
        self._read_losses()
        progress = self.progress
        entry = {
            "step": progress.step,
            "epoch": round(progress.step / len(self.batches), 3),
            "loss": progress.unlogged_loss / progress.unlogged_tokens
            if progress.unlogged_tokens
            else None,
            "target_tokens": progress.target_tokens,
            "seconds": round(progress.seconds, 4),
        }
        run_folder.append_log(self.folder, progress, entry | scores)
        progress.unlogged_loss, progress.unlogged_tokens = 0.0, 0

    def _validate(self) -> None:
        """Scores the weights, and their recent average if that is asked for. Keeps the best."""
        self._read_losses()
        progress, values = self.progress, self.team.values
        weights = to_numpy(values).copy()
        with np.errstate(all="ignore"):
            scores = self.dev.scores()
        self._stop_if_diverged(scores["dev_loss"], progress.step)
        if not (self.folder / CHECKPOINT).exists():
            self._save()  # a model with no checkpoint beside it could not be resumed
        if self.settings.average_last > 1:
            self.recent = [*self.recent, weights][-self.settings.average_last :]
        if len(self.recent) > 1:
            xp, average = namespace(values), np.mean(self.recent, axis=0)
            values[:] = xp.asarray(average)
            of_average = self.dev.scores()
            values[:] = xp.asarray(weights)
            if is_better(of_average, scores, self.settings.metric):
                weights, scores = average, of_average

        progress.validated_step = progress.step
        progress.stalled += 1
        if not progress.best or is_better(scores, progress.best, self.settings.metric):
            save_arrays(self.folder / WEIGHTS, views(self.team.network, weights))
            progress.best_step, progress.best = progress.step, scores
            progress.stalled = 0
        self._log(scores)
        note(
            f"step {progress.step} of {self.steps}, epoch {progress.step / len(self.batches):.1f}: "
            f"{_describe(scores)}, dev loss {scores['dev_loss']:.3f}, {self._speed()}"
        )

    def _save(self) -> None:
        self._read_losses()
        arrays = {"values": to_numpy(self.team.values), "moments": to_numpy(self.team.moments)}
        if self.recent:
            arrays["recent"] = np.stack(self.recent)
        run_folder.save_checkpoint(self.folder, self.progress, arrays)
        if not self.progress.best_step:  # until a validation, the latest weights are the model
            save_arrays(self.folder / WEIGHTS, views(self.team.network, arrays["values"]))


def _describe(scores: dict[str, Any]) -> str:
    each = [f"{name} {own['dev_bleu']:.1f}" for name, own in scores.get("by_language", {}).items()]
    return f"dev BLEU {scores['dev_bleu']:.1f}" + f" ({', '.join(each)})" * bool(each)
