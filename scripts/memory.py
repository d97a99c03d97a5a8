"""The memory of a process and its workers, from Linux's /proc."""

import re
from contextlib import suppress
from pathlib import Path


def peak_mib(pid: int | str = "self") -> float:
    """An upper bound: each process's own peak, summed, so shared pages count more than once."""
    return _total(pid, "status", "VmHWM")


def present_mib(pid: int | str) -> float:
    """Right now, with shared pages counted once."""
    return _total(pid, "smaps_rollup", "Pss")


def _total(pid: int | str, file: str, key: str) -> float:
    process = Path("/proc", str(pid))
    with suppress(OSError):  # not Linux, or the process has ended
        if size := re.search(rf"^{key}:\s*(\d+) kB", (process / file).read_text(), re.M):
            lists = process.glob("task/*/children")
            children = [child for each in lists for child in each.read_text().split()]
            return int(size[1]) / 1024 + sum(_total(child, file, key) for child in children)
    return 0.0
