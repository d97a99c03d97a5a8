"""The training loop: steps, the log, validation and saves."""

import time
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from tinymsnmt.backend.arrays import Array, Scalar, namespace, to_numpy
from tinymsnmt.messages import InputError, note
from tinymsnmt.nn import Dropout
from tinymsnmt.nn.adam import inverse_sqrt_schedule, linear_schedule
from tinymsnmt.nn.parameters import views
from tinymsnmt.settings import Settings
from tinymsnmt.system import CHECKPOINT, CONFIG, WEIGHTS, damaged, load_arrays, save_arrays
from tinymsnmt.training import run_folder
from tinymsnmt.training.batching import Batches
from tinymsnmt.training.examples import Examples
from tinymsnmt.training.parallel.team import Team
from tinymsnmt.training.validation import DevSet, is_better

DIVERGED = 100.0  # loss per token; guessing at random gives ln V, about 8

OnStep = Callable[[int, int, str], None]  # gets the step, the number of steps, and a status


class Trainer:
    def __init__(
        self,
        folder: Path,
        settings: Settings,
        examples: Examples,
        batches: Batches,
        dev: DevSet,
        team: Team,
    ) -> None:
        self.folder, self.settings = folder, settings
        self.examples, self.batches, self.dev, self.team = examples, batches, dev, team
        self.steps = settings.steps or (settings.epochs or 0) * len(batches)
        self.progress = run_folder.Progress(workers=team.size)
        self.recent: list[Array] = []  # the weights at the last validations, to average
        self._unread: list[tuple[int, Scalar, int]] = []  # step, loss, tokens
        self._status = ""  # for the progress bar

    def restore(self) -> None:
        progress, team = run_folder.read_progress(self.folder, self.settings), self.team
        self.progress = replace(progress, epoch=progress.step / len(self.batches))
        arrays, _ = load_arrays(self.folder / CHECKPOINT)
        for name, buffer in (("values", team.values), ("moments", team.moments)):
            if np.shape(arrays.get(name, [])) != buffer.shape:
                raise damaged(self.folder / CHECKPOINT, f"its sizes are not those in {CONFIG}")
            buffer[:] = namespace(buffer).asarray(arrays[name])
        self.recent = list(arrays.get("recent", []))
        if (self.folder / WEIGHTS).exists():
            try:
                load_arrays(self.folder / WEIGHTS)  # a finished run must not leave a damaged model
            except InputError as error:
                raise InputError(f"{error}, or delete that file and --resume") from None
        elif progress.best_step:
            note(
                f"{WEIGHTS} is gone, so the best weights are chosen anew from step {progress.step}"
            )
            self.progress = replace(
                self.progress, best={}, best_step=0, stalled=0, validated_step=0
            )
            self._save()

    def run(self, signals: list[int], on_step: OnStep) -> None:
        """Trains until the end, or until a signal arrives."""
        settings, progress = self.settings, self.progress
        run_folder.rewind_log(self.folder, progress)
        while not progress.is_finished(settings):
            if self._must_validate():
                self._validate()
                self._save()
            elif signals:
                self._save()
                advice = "To go on, repeat the command with --resume, and with no --overwrite"
                note(f"saved at step {progress.step}. {advice}")
                return
            else:
                self._step()
                on_step(progress.step, self.steps, self._status)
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
        progress.epoch = progress.step / len(self.batches)
        sources, targets = self.examples.batch(self.batches.rows(progress.step), progress.step)
        loss = self.team.step(sources, targets, progress.step, self._rate(progress.step))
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
                f"training diverged at step {step}: the loss is {loss:.3g}. Any earlier save "
                f"stands. Start again with a --learning-rate below {self.settings.learning_rate:g}"
            )

    def _log(self, scores: dict[str, Any]) -> None:
        self._read_losses()
        progress = self.progress
        entry = {
            "step": progress.step,
            "epoch": round(progress.epoch, 3),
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

        progress.validated(scores, self.settings.metric)
        if progress.best_step == progress.step:
            save_arrays(self.folder / WEIGHTS, views(self.team.network, weights))
        self._log(scores)
        note(
            f"step {progress.step} of {self.steps}, epoch {progress.epoch:.1f}: "
            f"{_describe(scores)}, dev loss {scores['dev_loss']:.3f}, {self._speed()}"
        )

    def _save(self) -> None:
        self._read_losses()
        # A step's loss is from before its update, so these weights are still untried.
        sources, targets = self.examples.batch(self.batches.rows(self.progress.step or 1)[:8])
        with np.errstate(all="ignore"):
            loss, _ = self.team.network(sources, targets, Dropout(), 0.0)
        self._stop_if_diverged(float(loss) / sum(map(len, targets)), self.progress.step)
        arrays = {"values": to_numpy(self.team.values), "moments": to_numpy(self.team.moments)}
        if self.recent:
            arrays["recent"] = np.stack(self.recent)
        save_arrays(self.folder / CHECKPOINT, arrays, asdict(self.progress))
        if not self.progress.best_step:  # until a validation, the latest weights are the model
            save_arrays(self.folder / WEIGHTS, views(self.team.network, arrays["values"]))
        if self.folder.name == run_folder.STAGING:
            self.folder = self.folder.parent
            run_folder.adopt_staged(self.folder)


def _describe(scores: dict[str, Any]) -> str:
    each = [f"{name} {own['dev_bleu']:.1f}" for name, own in scores.get("by_language", {}).items()]
    return f"dev BLEU {scores['dev_bleu']:.1f}" + f" ({', '.join(each)})" * bool(each)
