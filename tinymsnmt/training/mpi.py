"""Joining the other MPI ranks, calling them, summing with them, and failing together."""

import os
import socket
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np

from tinymsnmt.backend.arrays import Array, to_numpy
from tinymsnmt.backend.cpu import usable_cores
from tinymsnmt.backend.device import array_library
from tinymsnmt.messages import InputError, note
from tinymsnmt.training.signals import collected_signals


def launched_ranks() -> int:
    """How many copies of this program an MPI launcher started, by MPICH, Open MPI or Slurm."""
    names = ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE"]
    names += ["SLURM_STEP_NUM_TASKS"] * ("PMIX_RANK" in os.environ)
    return max(int(os.environ.get(name, 1)) for name in names)


class World:
    """This process's place among the ranks."""

    def __init__(self) -> None:
        try:
            self._mpi = import_module("mpi4py.MPI")
        except (ImportError, RuntimeError, OSError) as error:
            raise InputError(
                f'under MPI, but mpi4py is unusable ({error}). Run pip install ".[mpi]"'
            ) from None
        self._comm = self._mpi.COMM_WORLD
        self.rank, self.size = self._comm.rank, self._comm.size
        if self.size != launched_ranks():
            raise InputError(
                f"the launcher started {launched_ranks()} ranks, but mpi4py sees {self.size}. "
                "Use the mpiexec of the MPI library that mpi4py loads"
            )
        affinity = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        places = self._comm.allgather((host := socket.gethostname(), affinity))
        self.rank_on_host = sum(other == host for other, _ in places[: self.rank])
        # Ranks that are not pinned apart share their cores.
        self.cores = min(
            self._comm.allgather(usable_cores() // places.count((host, affinity)) or 1)
        )
        self._is_mid_call = False

    def call(self, servant: Any, method: str, arguments: Sequence[Sequence[Any]]) -> Any:
        """On rank 0: every rank runs a method of its servant, each with its own arguments."""
        self._is_mid_call = True
        _, own = self._comm.scatter([(method, each) for each in arguments])
        result = getattr(servant, method)(*own)
        self._is_mid_call = False
        return result

    def gather(self, own: Any) -> list[Any]:
        """Waits for every rank's value, but without MPI's spinning, which would take a core."""
        request = self._comm.Ibarrier()
        while not request.Test():
            time.sleep(0.05)
        return self._comm.allgather(own)

    @contextmanager
    def leading(self) -> Iterator[None]:
        """On rank 0: however it ends, no rank is left waiting."""
        try:
            yield
        finally:
            if self._is_mid_call:
                self._abort()
            self._comm.scatter([None] * self.size)

    def follow(self, servant: Any) -> None:
        """On the other ranks: runs the calls. They leave signals to rank 0, which saves first."""
        try:
            with collected_signals(), servant:
                while message := self._comm.scatter(None):
                    getattr(servant, message[0])(*message[1])
        except BaseException:
            self._abort()

    def _abort(self) -> None:
        error = sys.exception()
        known = isinstance(error, InputError | MemoryError | ChildProcessError)
        note(f"rank {self.rank} failed: {repr(error) if known else traceback.format_exc()}")
        note("If memory ran out, use a smaller --batch-size. Otherwise go on with --resume")
        self._comm.Abort(1)

    def array_library(self, device: str) -> Any:
        return array_library(device, self.rank_on_host)

    def summer(self, xp: Any) -> Callable[[Array], None]:
        """Returns a function that replaces a flat float32 array by its sum over the ranks."""

        def through_host(x: Array) -> None:
            host = to_numpy(x)
            self._comm.Allreduce(self._mpi.IN_PLACE, host)
            if xp is not np:
                x[:] = xp.asarray(host)

        with warnings.catch_warnings(action="ignore"):  # of a missing NCCL, on every rank
            nccl = None if xp is np else import_module("cupy.cuda.nccl")
        # NCCL is installed separately, and refuses two ranks on one GPU.
        can = nccl and nccl.available and self.rank_on_host < xp.cuda.runtime.getDeviceCount()
        if not (all(self._comm.allgather(bool(can))) and nccl):
            if nccl and self.rank == 0:
                note("gradients go through the host: NCCL is missing, or ranks share a GPU")
            return through_host
        name = self._comm.bcast(nccl.get_unique_id() if self.rank == 0 else None)
        gpus = nccl.NcclCommunicator(self.size, name, self.rank)

        def between_gpus(x: Array) -> None:
            address, stream = x.data.ptr, xp.cuda.get_current_stream().ptr  # type: ignore[attr-defined]
            gpus.allReduce(address, address, x.size, nccl.NCCL_FLOAT32, nccl.NCCL_SUM, stream)

        return between_gpus
