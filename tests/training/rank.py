"""The program, as one MPI rank with a fault or with the double of CuPy: rank.py MODE ARGUMENTS."""

import ctypes
import os
import signal
import sys
from types import SimpleNamespace

import numpy as np
from mpi4py import MPI

from tests import strict_cupy
from tinymsnmt.cli.main import main
from tinymsnmt.training.parallel.team import Team

mode, world, take_step = sys.argv.pop(1), MPI.COMM_WORLD, Team._run


def fail_at_step_9(self, work, sources, targets, step, *rest, **options):
    if step == 9 and mode.endswith(str(world.rank)):
        if mode.startswith("raise"):
            raise RuntimeError("a planted fault")
        os.kill(os.getpid(), signal.SIGKILL if mode.startswith("kill") else signal.SIGTERM)
    return take_step(self, work, sources, targets, step, *rest, **options)


class NcclCommunicator:
    def __init__(self, size, name, rank):
        assert (size, name, rank) == (world.size, "of rank 0", world.rank)

    def allReduce(self, send, receive, count, dtype, operation, stream):
        assert (send, dtype, operation, stream) == (receive, "float32", "sum", 0)
        world.Allreduce(MPI.IN_PLACE, np.asarray((ctypes.c_float * count).from_address(send)))


if mode in ("nccl", "no-nccl", "slurm", "one-gpu"):
    cupy = sys.modules["cupy"] = strict_cupy.module()
    cupy.cuda = SimpleNamespace(
        runtime=SimpleNamespace(getDeviceCount=lambda: 2 if "nccl" in mode else 1),
        Device=lambda index=None: SimpleNamespace(
            use=lambda: print(f"GPU {index}"), pci_bus_id=str(world.rank * (mode != "one-gpu"))
        ),
        get_current_stream=lambda: SimpleNamespace(ptr=0),
    )
    sys.modules["cupy.cuda.nccl"] = SimpleNamespace(
        available=mode != "no-nccl",
        get_unique_id=lambda: f"of rank {world.rank}",
        NcclCommunicator=NcclCommunicator,
        NCCL_FLOAT32="float32",
        NCCL_SUM="sum",
    )
Team._run = fail_at_step_9
sys.exit(main())
