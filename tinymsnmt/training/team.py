"""A training step on all cores: a worker on each, with its share of the batch."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from tinymsnmt.backend.arrays import Scalar, namespace, scalar
from tinymsnmt.backend.cpu import MAX_BLAS_THREADS, keep_freed_memory
from tinymsnmt.models.decodable import Sources, Targets
from tinymsnmt.nn import Dropout
from tinymsnmt.nn.adam import clipping
from tinymsnmt.nn.parameters import flatten
from tinymsnmt.storage.system import Blueprint
from tinymsnmt.training.processes import SharedMemory, WorkerProcess
from tinymsnmt.training.settings import Settings
from tinymsnmt.training.worker import Buffers, Share, Worker

MIN_ROWS = 8  # for a worker: with fewer, it spends its time reading weights, not multiplying


def plan(threads: int, batch_rows: int) -> tuple[int, int]:
    """How many workers, and how many BLAS threads in each."""
    threads = int(threads)
    workers = max(1, min(threads, batch_rows // MIN_ROWS))
    return workers, min(threads // workers, MAX_BLAS_THREADS)


def split_batch(sources: Sources, targets: Targets, parts: int) -> list[tuple[Sources, Targets]]:
    """Deals the rows out, longest first and back and forth, so that the parts cost the same."""
    sides = [*sources, targets]
    by_cost = sorted(range(len(targets)), key=lambda i: -sum(len(side[i]) for side in sides))
    hands = [
        by_cost[k :: 2 * parts] + by_cost[2 * parts - 1 - k :: 2 * parts] for k in range(parts)
    ]
    return [
        ([[side[i] for i in own] for side in sources], [targets[i] for i in own]) for own in hands
    ]


class Team(ExitStack):
    """Owns the weights and Adam's moments. This process is the first worker. Use it in a `with`."""

    def __init__(
        self, blueprint: Blueprint, settings: Settings, xp: Any, workers: int, blas_threads: int
    ) -> None:
        super().__init__()
        self._settings, self.size = settings, workers
        initial = flatten(blueprint.build(np.random.default_rng(settings.seed)))
        shape = (3 + workers, len(initial))
        self._others: list[WorkerProcess] = []
        with ExitStack() as stack:
            if workers == 1:
                memory = xp.zeros(shape, xp.float32)
            else:
                shared = SharedMemory(shape)
                stack.callback(shared.close)
                memory = shared.array()
                for index in range(1, workers):
                    self._others.append(WorkerProcess(blueprint, shared, index, blas_threads))
                    stack.callback(self._others[-1].close)
            for other in self._others:
                other.receive()
            stack.enter_context(threadpool_limits(blas_threads, "blas"))
            self.push(stack.pop_all())
        keep_freed_memory()
        self.values, self.moments, grads = Buffers.within(memory)
        self.gradient = grads[0]
        self.values[:] = xp.asarray(initial)
        self._first = Worker(blueprint, memory, 0)
        self.network = self._first.network

    def backpropagate(
        self, sources: Sources, targets: Targets, step: int, tokens: int = 0, rank: int = 0
    ) -> tuple[Scalar, Scalar]:
        """Fills `gradient`. Returns the loss per target token, and the gradient's norm.

        On a cluster, these rows are one rank's share of a batch that has `tokens` in all.
        """
        settings, dloss = self._settings, 1 / (tokens or sum(map(len, targets)))
        shares = []
        parts = self.size * settings.accumulate
        for index, own in enumerate(split_batch(sources, targets, parts), rank * parts):
            seed = int(np.random.SeedSequence([settings.seed, step, index]).generate_state(1)[0])
            drop = Dropout(settings.dropout, seed)
            shares.append(Share(*own, drop, settings.label_smoothing, dloss))
        loss = sum(self._call("backpropagate", [shares[k :: self.size] for k in range(self.size)]))
        squares = sum(self._call("sum_gradients", [[]] * self.size))
        return loss, scalar(namespace(squares).sqrt(squares))

    def update(self, step: int, rate: float, norm: Scalar) -> None:
        """One step of Adam along `gradient`."""
        settings = self._settings
        betas = settings.adam_beta1, settings.adam_beta2
        clip = clipping(norm, settings.clip_norm or 1e30)  # 0 never clips
        self._call("update", [[step, rate, betas, clip]] * self.size)

    def _call(self, method: str, arguments: Sequence[Sequence[Any]]) -> list[Any]:
        """Calls a method of every worker at once, each with its own arguments."""
        for other, own in zip(self._others, arguments[1:], strict=True):
            other.send(method, *own)
        first = getattr(self._first, method)(*arguments[0])
        return [first, *(other.receive() for other in self._others)]
