"""A training step, and the loop that takes steps, validates and saves."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from tinymsnmt.backend.arrays import Scalar, namespace, scalar, to_numpy
from tinymsnmt.messages import InputError, note
from tinymsnmt.nn import Dropout
from tinymsnmt.nn.adam import inverse_sqrt_schedule, linear_schedule
from tinymsnmt.progress import Bar
from tinymsnmt.settings import Settings
from tinymsnmt.training.batching import Batches
from tinymsnmt.training.examples import Examples
from tinymsnmt.training.parallel.team import Team
from tinymsnmt.training.parallel.worker import Share, Worker
from tinymsnmt.training.run_folder import Progress, RunFolder
from tinymsnmt.training.validation import DevSet, is_better

DIVERGED = 100.0  # loss per token; guessing at random gives ln V, about 8

OnStep = Callable[[float], None]  # gets how much of the steps that were left is done, from 0 to 1


def take_step(worker: Worker, shares: list[Share], tokens: int, step: int, rate: float) -> Scalar:
    """Forward, backward and Adam. Returns the worker's part of the loss per target token.

    A worker on each core runs this at the same time, on its own shares of the batch. On one core,
    the only share is the whole batch. `tokens` counts the targets of the whole batch.
    """
    network, adam, mean_loss = worker.network, worker.adam, 0.0
    with np.errstate(all="ignore"):  # the loop reports a divergence, with advice
        for sources, targets, drop in shares:
            loss, backward = network(sources, targets, drop, worker.settings.label_smoothing)
            backward(1 / tokens)
            del backward  # it holds the forward pass's arrays
            mean_loss += scalar(loss) / tokens
        norm = worker.sum_gradients()
        adam.rate, adam.steps = rate, step - 1  # a resumed run does not begin at 0
        adam.step(norm)
    return mean_loss


def learning_rate(settings: Settings, step: int, steps: int) -> float:
    if settings.decay == "inverse-sqrt":
        return settings.learning_rate * inverse_sqrt_schedule(step, settings.warmup_steps or 0)
    factor = linear_schedule(step, steps, settings.warmup_steps or 0, settings.decay_fraction)
    return settings.learning_rate * factor


def has_other_rate(before: Settings, now: Settings, progress: Progress) -> bool:
    """If a run's length changes late, it is not the run that a fresh start would give."""
    epoch_steps = round(progress.step / (progress.epoch or 1))
    lengths = [(own, own.steps or (own.epochs or 0) * epoch_steps) for own in (before, now)]
    return len({learning_rate(own, progress.step, steps) for own, steps in lengths}) > 1


class Trainer:
    def __init__(
        self, folder: RunFolder, examples: Examples, batches: Batches, dev: DevSet, team: Team
    ) -> None:
        self.folder, self.settings, self.progress = folder, folder.system.settings, folder.progress
        self.examples, self.batches, self.dev, self.team = examples, batches, dev, team
        self.steps = batches.steps
        self._unread: list[tuple[int, Scalar, int]] = []  # step, loss, tokens

    def run(self, signals: list[int], on_step: OnStep | None = None) -> None:
        """Trains until the end, or until a signal arrives. `on_step` takes the bar's place."""
        settings, progress, first = self.settings, self.progress, self.progress.step
        with Bar(self.steps, first, bool(on_step), unit="step") as self._bar:
            while not progress.is_finished(settings):
                if self._must_validate():
                    self._validate()
                    self._save()
                elif signals:
                    self._save()
                    return
                else:
                    self._step()
                    self._bar.advance_to(progress.step)
                    if on_step:
                        on_step((progress.step - first) / (self.steps - first))
                    if not self._must_validate():  # which logs and saves too
                        if progress.step % settings.log_every == 0:
                            self._log({})
                        if progress.step % settings.save_every == 0:
                            self._save()

    def _step(self) -> None:
        progress, start = self.progress, time.perf_counter()
        step = progress.step = progress.step + 1
        progress.epoch = step / len(self.batches)
        sources, targets = self.examples.batch(self.batches.rows(step), step)
        rate = learning_rate(self.settings, step, self.steps)
        loss = self.team.run(take_step, sources, targets, step, rate)
        self._unread.append((step, loss, sum(map(len, targets))))
        progress.seconds += time.perf_counter() - start
        if isinstance(loss, float):
            self._read_losses()

    def _read_losses(self) -> None:
        """On a GPU this waits for the device, so it is put off until a log line or a save."""
        for step, unread, tokens in self._unread:
            start, loss = time.perf_counter(), float(unread)
            self._stop_if_diverged(loss, step)
            self.progress.count(loss, tokens, time.perf_counter() - start)
            self._bar.set_postfix_str(f"loss {loss:.2f}, {self.progress.speed()}", refresh=False)
        self._unread.clear()

    def _stop_if_diverged(self, loss: float, step: int) -> None:
        if not loss < DIVERGED:
            raise InputError(
                f"training diverged at step {step}: the loss is {loss:.3g}. Any earlier save "
                f"stands. Start again with a --learning-rate below {self.settings.learning_rate:g}"
            )

    def _must_validate(self) -> bool:
        step, every = self.progress.step, self.settings.validate_every or len(self.batches)
        return (step % every == 0 or step >= self.steps) and self.progress.validated_step < step

    def _validate(self) -> None:
        """Scores the weights, and their recent average if that is asked for. Keeps the best."""
        self._read_losses()
        settings, progress, folder = self.settings, self.progress, self.folder
        values, weights = self.team.values, to_numpy(self.team.values).copy()
        with np.errstate(all="ignore"):
            scores = self.dev.scores()
        self._stop_if_diverged(scores["dev_loss"], progress.step)
        if not folder.has_checkpoint():
            self._save()  # a model with no checkpoint beside it could not be resumed
        if settings.average_last > 1:
            folder.recent = [*folder.recent, weights][-settings.average_last :]
        if len(folder.recent) > 1:
            xp, average = namespace(values), np.mean(folder.recent, axis=0)
            values[:] = xp.asarray(average)
            of_average = self.dev.scores()
            values[:] = xp.asarray(weights)
            if is_better(of_average, scores, settings.metric):
                weights, scores = average, of_average

        progress.validated(scores, settings.metric)
        if progress.best_step == progress.step:
            folder.save_model(weights)
        self._log(scores)
        note(
            f"step {progress.step} of {self.steps}, epoch {progress.epoch:.1f}: {describe(scores)}"
            f", dev loss {scores['dev_loss']:.3f}, {progress.speed()}{self._bar.time_left()}"
        )

    def _log(self, scores: dict[str, Any]) -> None:
        self._read_losses()
        self.folder.log(scores)

    def _save(self) -> None:
        self._read_losses()
        # A step's loss is from before its update, so these weights are still untried.
        sources, targets = self.examples.batch(self.batches.rows(self.progress.step or 1)[:8])
        with np.errstate(all="ignore"):
            loss, _ = self.team.network(sources, targets, Dropout(), 0.0)
        self._stop_if_diverged(float(loss) / sum(map(len, targets)), self.progress.step)
        self.folder.save_checkpoint()


def describe(scores: dict[str, Any]) -> str:
    each = [f"{name} {own['dev_bleu']:.1f}" for name, own in scores.get("by_language", {}).items()]
    return f"dev BLEU {scores['dev_bleu']:.1f}" + f" ({', '.join(each)})" * bool(each)
