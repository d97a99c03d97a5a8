"""Joining the other MPI ranks, calling them, summing with them, and failing together.

Rank 0 alone reads the corpus, runs the loop, validates and writes. The other ranks need no files,
and only ever do what it tells them.
"""

import os
import socket
import time
import traceback
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from importlib import import_module
from typing import Any, TypeVar

import numpy as np

from tinymsnmt.backend.arrays import Array, to_numpy
from tinymsnmt.backend.cpu import usable_cores
from tinymsnmt.messages import InputError, explain, note
from tinymsnmt.signals import collected_signals

_Result = TypeVar("_Result")


def on_rank_0(work: Callable[["World | None"], _Result]) -> _Result | None:
    """Runs `work`, with the World if there is one. The other ranks serve it, and return None."""
    if launched_ranks() == 1:
        return work(None)
    world = World()
    return world.follow() if world.rank else world.lead(work)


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
        self._servant: Any = None

    def share(self, make: Callable[..., _Result], *arguments: Any) -> _Result:
        """On rank 0: every rank makes a servant, `make(*arguments, world)`. Returns its own."""
        self._servant = self.call(make, *arguments)
        return self._servant

    def call(self, method: Any, *arguments: Any) -> Any:
        """On rank 0: every rank runs this method of its servant."""
        self._is_mid_call = True
        self._comm.bcast((method, arguments))
        result = self._obey(method, arguments)
        self._is_mid_call = False
        return result

    def _obey(self, method: Any, arguments: Any) -> Any:
        if isinstance(method, str):
            return getattr(self._servant, method)(*arguments)
        return method(*arguments, self)

    def gather(self, own: Any) -> list[Any]:
        """Waits for every rank's value, but without MPI's spinning, which would take a core."""
        request = self._comm.Ibarrier()
        while not request.Test():
            time.sleep(0.05)
        return self._comm.allgather(own)

    def lead(self, work: Callable[["World"], _Result]) -> _Result:
        """However it ends, no rank is left waiting."""
        try:
            return work(self)
        except BaseException as error:
            if self._is_mid_call:
                self._abort(error)
            raise
        finally:
            self._comm.bcast(None)

    def follow(self) -> Any:
        """Runs rank 0's calls. It leaves signals to rank 0, which saves first."""
        try:
            with collected_signals(), ExitStack() as servants:
                while message := self._comm.bcast(None):
                    if isinstance(result := self._obey(*message), ExitStack):
                        self._servant = servants.enter_context(result)
        except BaseException as error:
            self._abort(error)

    def _abort(self, error: BaseException) -> None:
        note(f"rank {self.rank} failed: {explain(error) or traceback.format_exc()}")
        note("Mend that, and go on with --resume")
        self._comm.Abort(1)

    def summer(self, xp: Any) -> Callable[[Array], None]:
        """Returns a function that replaces a flat float32 array by its sum over the ranks."""

        def through_host(x: Array) -> None:
            host = to_numpy(x)
            self._comm.Allreduce(self._mpi.IN_PLACE, host)
            if xp is not np:
                x[:] = xp.asarray(host)

        with warnings.catch_warnings(action="ignore"):  # of a missing NCCL, on every rank
            nccl = None if xp is np else import_module("cupy.cuda.nccl")
        # NCCL is installed separately, and refuses two ranks on one GPU. Slurm may show each rank
        # its own GPU as device 0, so they are told apart by their address.
        has_nccl = nccl and nccl.available
        gpu = (socket.gethostname(), xp.cuda.Device().pci_bus_id) if has_nccl else None
        places = self._comm.allgather(gpu)
        if not (nccl and all(places) and len(set(places)) == self.size):
            if nccl and self.rank == 0:
                note("gradients go through the host: NCCL is missing, or ranks share a GPU")
            return through_host
        name = self._comm.bcast(nccl.get_unique_id() if self.rank == 0 else None)
        gpus = nccl.NcclCommunicator(self.size, name, self.rank)

        def between_gpus(x: Array) -> None:
            address, stream = x.data.ptr, xp.cuda.get_current_stream().ptr  # type: ignore[attr-defined]
            gpus.allReduce(address, address, x.size, nccl.NCCL_FLOAT32, nccl.NCCL_SUM, stream)

        return between_gpus
