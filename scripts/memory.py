"""Peak memory of a process and its workers, from Linux's /proc."""

import re
from contextlib import suppress
from pathlib import Path


def peak_mib(pid: int | str = "self") -> float:
    """An upper bound: each process's own peak, summed, so shared pages count more than once."""
    process = Path("/proc", str(pid))
    with suppress(OSError):  # not Linux, or the process has ended
        if peak := re.search(r"VmHWM:\s*(\d+) kB", (process / "status").read_text()):
            lists = process.glob("task/*/children")
            children = [child for file in lists for child in file.read_text().split()]
            return int(peak[1]) / 1024 + sum(map(peak_mib, children))
    return 0.0
