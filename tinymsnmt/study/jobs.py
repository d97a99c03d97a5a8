"""Several trainings at once, each in a process of its own."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from tinymsnmt.backend.device import array_library
from tinymsnmt.messages import exit_status, note
from tinymsnmt.training.mpi import World
from tinymsnmt.training.run import train
from tinymsnmt.training.signals import collected_signals

_CHILD = "import sys; sys.path[:] = sys.argv[1:]; from tinymsnmt.study.jobs import serve; serve()"


class Job(NamedTuple):
    name: str
    seconds: float  # estimated
    options: dict[str, Any]  # of `train`


def deal(jobs: Sequence[Job], hands: int) -> list[list[Job]]:
    """The longest first, each to the hand that has the least work."""
    dealt: list[list[Job]] = [[] for _ in range(hands)]
    for job in sorted(jobs, key=lambda job: -job.seconds):
        min(dealt, key=lambda hand: sum(each.seconds for each in hand)).append(job)
    return dealt


class Runner(ExitStack):
    """Runs the jobs of this machine, or of this MPI rank."""

    def __init__(self, world: World | None) -> None:
        super().__init__()
        self._world = world
        self._children: list[Any] = []
        self.signals: list[int] = []

    def run(self, jobs: Sequence[Job], at_once: int) -> dict[str, str]:
        """Returns the last words of each job that failed, on any rank. The others go on."""
        with collected_signals() as self.signals, ThreadPoolExecutor(at_once) as pool:
            futures = {job.name: pool.submit(self._run_one, job) for job in jobs}
            try:
                while not all(future.done() for future in futures.values()):
                    time.sleep(0.05)
                    for child in self._children if self.signals else []:
                        child.stdin.close()
            except KeyboardInterrupt:  # a second Ctrl-C does not wait
                while not all(future.done() for future in futures.values()):
                    for child in self._children:
                        child.kill()
                    time.sleep(0.05)
                raise
        own = {name: failure for name, future in futures.items() if (failure := future.result())}
        everyone = self._world.gather(own) if self._world else [own]
        return {name: failure for each in everyone for name, failure in each.items()}

    def _run_one(self, job: Job) -> str | None:
        if self.signals:
            return "stopped before it began"
        gpu = self._world.rank_on_host if self._world else 0
        outside_mpi = {k: v for k, v in os.environ.items() if not k.startswith(("PMI", "OMPI_"))}
        with subprocess.Popen(
            [sys.executable, "-P", "-c", _CHILD, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=outside_mpi | {"PYTHONIOENCODING": "utf-8"},
            start_new_session=True,  # only this process hears Ctrl-C
            bufsize=0,
        ) as child:
            assert child.stdin and child.stderr
            with suppress(BrokenPipeError):  # its own words say why
                child.stdin.write(json.dumps([job.options, gpu], default=str).encode() + b"\n")
            self._children.append(child)
            text = ""
            for line in child.stderr:
                text = line.decode(errors="replace").rstrip().removeprefix("tinymsnmt: ")
                note(f"{job.name}: {text.partition('. To go on,')[0]}")  # that advice is train's
            status = child.wait()
        if status < 0:
            return f"{signal.Signals(-status).name} ended it. If memory ran out, lower --threads"
        return (text.removeprefix("error: ") or f"exit status {status}") if status else None


def serve() -> None:
    """A child's life. When its input closes, even because the parent was killed, it saves."""
    options, gpu = json.loads(sys.stdin.buffer.readline())

    def stop_at_end_of_input() -> None:
        os.read(0, 1)
        signal.raise_signal(signal.SIGTERM)

    def work() -> None:
        array_library(options["device"], gpu)
        train(**options)

    threading.Thread(target=stop_at_end_of_input, daemon=True).start()
    sys.exit(exit_status(work))
