"""A training step on all cores: a worker on each, with its share of the batch.

Under MPI every rank has a team. Each backpropagates its share, one all-reduce sums the gradients,
and all take the same step of Adam.
"""

import multiprocessing.sharedctypes
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from tinymsnmt.backend.arrays import Scalar, namespace, scalar
from tinymsnmt.backend.cpu import MAX_BLAS_THREADS
from tinymsnmt.backend.device import array_library
from tinymsnmt.messages import note
from tinymsnmt.models.decodable import Sources, Targets
from tinymsnmt.nn import Dropout
from tinymsnmt.nn.parameters import find_parameters, flatten
from tinymsnmt.system import System
from tinymsnmt.training.parallel.mpi import World
from tinymsnmt.training.parallel.processes import Child, start_method
from tinymsnmt.training.parallel.worker import GRADS, MOMENTS, VALUES, Share, Worker, serve

Work = Callable[[Worker, list[Share], int, int, float], Scalar]  # as loop.py's take_step
MIN_ROWS = 8  # for a worker: with fewer, it spends its time reading weights, not multiplying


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
        self,
        system: System,
        device: str,
        threads: int,
        rows: int,  # in a step
        world: World | None = None,
    ) -> None:
        super().__init__()
        settings = system.settings
        self._settings, self._world, self._others = settings, world, list[Child]()
        self._rank: int = world.rank if world else 0
        self._ranks: int = world.size if world else 1
        xp = array_library(device, world.rank_on_host if world else 0)
        workers = max(1, min(threads, rows // self._ranks // settings.accumulate // MIN_ROWS))
        method = start_method(system.kind, may_fork=not world)
        if workers > 1 and not method:
            note("training in one process: no worker can start here and import the network")
            workers = 1
        self.size, blas_threads = workers * self._ranks, min(threads // workers, MAX_BLAS_THREADS)

        # The weights are drawn after the fork, or each child would keep a copy of them.
        size = sum(each.value.size for each in find_parameters(system.build_network()).values())
        with ExitStack() as stack:
            if method and workers > 1:
                shared = multiprocessing.sharedctypes.RawArray("f", (GRADS + workers) * size)
                memory = np.frombuffer(memoryview(shared), np.float32).reshape(-1, size)
                for k in range(1, workers):
                    child = Child(method, serve, system, shared, workers, k, blas_threads)
                    self._others.append(child)
                    stack.callback(child.close)
            else:
                memory = xp.zeros((GRADS + 1, size), xp.float32)
            self.network = system.build_network(np.random.default_rng(settings.seed))
            self.values, self.moments, self._grads = memory[VALUES], memory[MOMENTS], memory[GRADS]
            self.values[:] = xp.asarray(flatten(self.network))
            self._first = Worker(self.network, settings, memory, 0, self._meet)
            self._receive()
            stack.enter_context(threadpool_limits(blas_threads, "blas"))
            self.push(stack.pop_all())
        self._sum = world.summer(xp) if world else None  # over the ranks
        self._are_in_step = False

    def run(self, work: Work, sources: Sources, targets: Targets, step: int, rate: float) -> Scalar:
        """Every worker runs `work` on its shares of the batch. Returns the sum of the results."""
        if self._world:
            return self._world.call("_run", work, sources, targets, step, rate)
        return self._run(work, sources, targets, step, rate)

    def _run(
        self, work: Work, sources: Sources, targets: Targets, step: int, rate: float
    ) -> Scalar:
        self._copy_rank_0()
        own, *theirs = self._deal(sources, targets, step)
        common = sum(map(len, targets)), step, rate
        for other, shares in zip(self._others, theirs, strict=True):
            other.send((work, shares, *common))
        result = work(self._first, own, *common) + sum(self._receive())
        if self._sum:
            self._sum(results := namespace(self.values).zeros(1, np.float32) + result)
            result = scalar(results.sum())
        return result

    def _copy_rank_0(self) -> None:
        """Once, since rank 0 alone loads a checkpoint or a parent."""
        if self._sum and not self._are_in_step:
            for array in (self.values, *self.moments):
                if self._rank:
                    array.fill(0)
                self._sum(array)
            self._are_in_step = True

    def _deal(self, sources: Sources, targets: Targets, step: int) -> list[list[Share]]:
        """For each worker, `accumulate` shares. Each has a dropout seed of its own."""
        settings, workers = self._settings, 1 + len(self._others)
        parts = workers * settings.accumulate
        if self._world:
            sources, targets = split_batch(sources, targets, self._ranks)[self._rank]
        shares = []
        for index, own in enumerate(split_batch(sources, targets, parts), self._rank * parts):
            seed = int(np.random.SeedSequence([settings.seed, step, index]).generate_state(1)[0])
            shares.append(Share(*own, Dropout(settings.dropout, seed)))
        return [[share for share in shares[k::workers] if share.targets] for k in range(workers)]

    def _meet(self, squares: Scalar | None) -> Scalar | None:
        """The first worker's side of `meet`. It is given squares when the gradient is summed."""
        theirs = self._receive()
        if squares is not None and self._sum:
            self._sum(self._grads)
            squares = scalar(self._grads @ self._grads)
        elif squares is not None:
            squares = sum(theirs, squares)
        for other in self._others:
            other.send(squares)
        return squares

    def _receive(self) -> list[Any]:
        try:
            results = [other.receive() for other in self._others]
        except (EOFError, OSError):
            raise ChildProcessError(
                "a worker process died, perhaps for lack of memory. "
                "Go on with --resume and fewer --threads"
            ) from None
        for result in results:
            if isinstance(result, Exception):
                raise result
        return results
