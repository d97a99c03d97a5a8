"""How many cores there are, and how to get steady speed out of them."""

import ctypes
import math
import os
import platform
import sys
from contextlib import suppress
from pathlib import Path

MAX_BLAS_THREADS = 4  # for one worker: its products are too small to keep more busy
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # as in <malloc.h>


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


def keep_freed_memory(weights: int = 0) -> None:
    """Stops glibc from handing a step's arrays back to the system, only to ask for them again.

    Fresh memory costs a page fault for each 4 KiB: a sixth of the time, with long sentences. A
    model with many `weights` hardly notices the faults, and needs the room when it is saved.
    """
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # blocks up to this size come from the heap,
        spare = 512 << 20 if weights < 10_000_000 else 64 << 20
        mallopt(_M_TRIM_THRESHOLD, spare)  # which shrinks only when this much is free
