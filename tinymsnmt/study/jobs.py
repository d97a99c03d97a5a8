"""Several trainings at once, each in a process of its own."""

import multiprocessing.connection
import signal
import threading
import traceback
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from tqdm import tqdm

from tinymsnmt.backend.device import array_library
from tinymsnmt.messages import explain, note, notes_to
from tinymsnmt.signals import collected_signals
from tinymsnmt.training.data import Data
from tinymsnmt.training.parallel.mpi import World
from tinymsnmt.training.parallel.processes import Child, start_method
from tinymsnmt.training.run import run_training

_BAR = "training {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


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


def run_jobs(
    jobs: Sequence[Job], data: Data, at_once: int, world: World | None = None
) -> tuple[dict[str, str], list[int]]:
    """Runs this rank's share. Returns why any job failed, on any rank, and the signals received."""
    waiting = deal(jobs, world.size)[world.rank] if world else deal(jobs, 1)[0]
    running: dict[Any, tuple[Job, Child]] = {}  # by connection
    failures, done = dict[str, str](), dict[str, float]()
    total = sum(job.seconds for job in waiting)
    with ExitStack() as stack:
        signals = stack.enter_context(collected_signals())
        bar = stack.enter_context(tqdm(total=total, bar_format=_BAR, disable=None, smoothing=0))

        @stack.callback
        def kill_the_rest() -> None:
            for _, child in running.values():
                child.close()

        while running or (waiting and not signals):
            if waiting and len(running) < at_once and not signals:
                job = waiting.pop(0)
                may_fork = not world and job.options["device"] == "cpu"
                if method := start_method(job.options["network"], may_fork):
                    child = Child(method, _serve, job, data, world.rank_on_host if world else 0)
                    running[child.connection] = job, child
                else:
                    note(f"{job.name} trains in this process, as no other can import its network")
                    signals += run_training(job.options, lambda *_: None, data)
            for connection in multiprocessing.connection.wait(list(running), 0.05):
                job, child = running[connection]
                kind, value = _next_message(child)
                if kind == "note":
                    for line in value.partition(". To go on,")[0].split("\n"):  # train's advice
                        note(f"{job.name}: {line}")
                elif kind == "part":
                    done[job.name] = value * job.seconds
                    bar.update(min(sum(done.values()), total) - bar.n)
                else:
                    failures |= {job.name: value} if value else {}
                    running.pop(connection)[1].close()
            for _, child in running.values() if signals else []:
                child.send("stop")
    everyone = world.gather(failures) if world else [failures]
    return {name: reason for each in everyone for name, reason in each.items()}, signals


def _next_message(child: Child) -> tuple[str, Any]:
    try:
        return child.connection.recv()
    except (EOFError, OSError):
        child.process.join()
        status = child.process.exitcode
        how = signal.Signals(-status).name if status < 0 else f"exit status {status}"
        return "end", f"{how} ended it. If memory ran out, lower --threads"


def _serve(connection: Any, job: Job, data: Data, gpu: int) -> None:
    """A child's life. When it is told to stop, or its parent is killed, it saves."""

    def tell(*message: Any) -> None:
        with suppress(OSError):
            connection.send(message)

    def stop_when_told() -> None:
        with suppress(OSError):
            connection.poll(None)
        signal.raise_signal(signal.SIGTERM)

    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # until training begins, there is nothing to save
    threading.Thread(target=stop_when_told, daemon=True).start()
    try:
        with notes_to(lambda text: tell("note", text)):
            array_library(job.options["device"], gpu)
            stopped = run_training(job.options, lambda part: tell("part", part), data)
        tell("end", "a signal stopped it" if stopped else None)
    except BaseException as error:
        tell("end", explain(error) or traceback.format_exc())
