"""Data-parallel training over MPI.

Rank 0 alone reads the corpus, runs the loop, validates and writes. It deals each batch out; every
rank backpropagates its share, one all-reduce sums the gradients, and every rank takes the same step
of Adam. So the other ranks need no files, and only ever do what rank 0 tells them.
"""

from contextlib import ExitStack
from typing import Any

import numpy as np

from tinymsnmt.backend.arrays import Scalar, namespace, scalar
from tinymsnmt.models.decodable import Sources, Targets
from tinymsnmt.storage.system import Blueprint
from tinymsnmt.training.mpi import World
from tinymsnmt.training.settings import Settings
from tinymsnmt.training.team import Team, split_batch


class Rank(ExitStack):
    """What every rank does, when rank 0 calls for it."""

    def __init__(self, world: World) -> None:
        super().__init__()
        self._world = world

    def start(
        self, blueprint: Blueprint, settings: Settings, device: str, workers: int, blas_threads: int
    ) -> None:
        xp = self._world.array_library(device)
        self.team = self.enter_context(Team(blueprint, settings, xp, workers, blas_threads))
        self._sum, self._loss = self._world.summer(xp), xp.zeros(1, xp.float32)

    def copy_from_rank_0(self) -> None:
        for array in (self.team.values, *self.team.moments):
            if self._world.rank:
                array.fill(0)
            self._sum(array)

    def backpropagate(
        self, sources: Sources, targets: Targets, step: int, tokens: int
    ) -> tuple[Scalar, Scalar]:
        gradient = self.team.gradient
        self._loss[0], _ = self.team.backpropagate(sources, targets, step, tokens, self._world.rank)
        self._sum(gradient)
        self._sum(self._loss)
        with np.errstate(all="ignore"):
            self._norm = scalar(namespace(gradient).sqrt(gradient @ gradient))
        return scalar(self._loss.sum()), self._norm

    def update(self, step: int, rate: float) -> None:
        self.team.update(step, rate, self._norm)


class Cluster(ExitStack):
    """On rank 0, a Team that spans all ranks."""

    def __init__(
        self,
        world: World,
        blueprint: Blueprint,
        settings: Settings,
        xp: Any,
        workers: int,
        blas_threads: int,
    ) -> None:
        super().__init__()
        self._world, self._own = world, self.enter_context(Rank(world))
        self._call_all(
            "start", blueprint, settings, "cpu" if xp is np else "cuda", workers, blas_threads
        )
        team, self._are_in_step = self._own.team, False
        self.values, self.moments, self.network = team.values, team.moments, team.network
        self.size = team.size * world.size

    def backpropagate(self, sources: Sources, targets: Targets, step: int) -> tuple[Scalar, Scalar]:
        if not self._are_in_step:  # rank 0 may have loaded a checkpoint
            self._call_all("copy_from_rank_0")
            self._are_in_step = True
        tokens = sum(map(len, targets))
        shares = [
            (*share, step, tokens) for share in split_batch(sources, targets, self._world.size)
        ]
        return self._world.call(self._own, "backpropagate", shares)

    def update(self, step: int, rate: float, _norm: Scalar) -> None:
        self._call_all("update", step, rate)  # each rank has the norm already

    def _call_all(self, method: str, *arguments: Any) -> None:
        self._world.call(self._own, method, [arguments] * self._world.size)
