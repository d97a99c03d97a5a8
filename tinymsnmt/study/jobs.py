"""Several trainings at once, each in a process of its own."""

import signal
import threading
import traceback
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NamedTuple

from tinymsnmt.backend.device import array_library
from tinymsnmt.messages import explain, note, notes_to
from tinymsnmt.progress import Bar
from tinymsnmt.signals import collected_signals
from tinymsnmt.training.data import Data
from tinymsnmt.training.job import Job
from tinymsnmt.training.parallel.mpi import World
from tinymsnmt.training.parallel.processes import Child, start_method, with_news
from tinymsnmt.training.run import run_job

_BAR = "training {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


class Task(NamedTuple):
    name: str
    work: float  # that is left, beside the others'
    job: Job


def deal(tasks: Sequence[Task], hands: int) -> list[list[Task]]:
    """The longest first, each to the hand that has the least work."""
    dealt: list[list[Task]] = [[] for _ in range(hands)]
    for task in sorted(tasks, key=lambda task: -task.work):
        min(dealt, key=lambda hand: sum(each.work for each in hand)).append(task)
    return dealt


def run_tasks(
    tasks: Sequence[Task], data: Data, at_once: int, world: World | None = None
) -> tuple[dict[str, str], list[int]]:
    """Runs this rank's share. Returns why any failed, on any rank, and the signals received."""
    waiting = deal(tasks, world.size)[world.rank] if world else deal(tasks, 1)[0]
    running: dict[Child, Task] = {}
    failures, done = dict[str, str](), dict[str, float]()
    with ExitStack() as stack:
        signals = stack.enter_context(collected_signals())
        bar = stack.enter_context(Bar(sum(task.work for task in waiting), bar_format=_BAR))

        @stack.callback
        def kill_the_rest() -> None:
            for child in running:
                child.close()

        def advance(task: Task, part: float) -> None:
            done[task.name] = part * task.work
            bar.advance_to(min(sum(done.values()), bar.total))

        while running or (waiting and not signals):
            if waiting and len(running) < at_once and not signals:
                name, _, job = task = waiting.pop(0)
                if method := start_method(job.network, not world and job.device == "cpu"):
                    child = Child(method, _serve, job, data, world.rank_on_host if world else 0)
                    running[child] = task
                else:
                    note(f"{name} trains in this process, as no other can import its network")
                    signals += run_job(job, data, partial(advance, task))
            for child in with_news(running, 0.05):
                task, (kind, value) = running[child], _next_message(child)
                if kind == "note":
                    for line in value.split("\n"):
                        note(f"{task.name}: {line}")
                elif kind == "part":
                    advance(task, value)
                else:
                    failures |= {task.name: value} if value else {}
                    del running[child]
                    child.close()
                    advance(task, 1)  # also if it stopped early
                    if (left := len(running) + len(waiting)) and not signals:
                        note(f"the study has {left} more to train{bar.time_left()}")
            for child in running if signals else []:
                child.send("stop")
    everyone = world.gather(failures) if world else [failures]
    return {name: reason for each in everyone for name, reason in each.items()}, signals


def _next_message(child: Child) -> tuple[str, Any]:
    try:
        return child.receive()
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
            array_library(job.device, gpu)
            stopped = run_job(job, data, partial(tell, "part"))
        tell("end", "a signal stopped it" if stopped else None)
    except BaseException as error:
        tell("end", explain(error) or traceback.format_exc())
