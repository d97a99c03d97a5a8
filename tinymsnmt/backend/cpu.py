"""How many cores there are, and how to get steady speed out of them."""

import math
import os
from contextlib import suppress
from pathlib import Path

import numpy as np

MAX_BLAS_THREADS = 4  # for one worker: its products are too small to keep more busy


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may run on, within the CPU quota of its container."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # v2, v1
        with suppress(OSError, ValueError):  # no such file, or no quota ("max")
            quota, period = map(int, " ".join((cgroup / n).read_text() for n in names).split())
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


def keep_freed_memory() -> None:
    """Stops glibc from handing every large temporary array back to the system.

    Fresh memory costs a page fault for each 4 KiB. Once glibc has seen a block of nearly 32 MiB
    freed, it keeps smaller ones for reuse (mallopt(3), "dynamic mmap threshold").
    """
    np.empty(31 << 20, np.uint8)
