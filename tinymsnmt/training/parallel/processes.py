"""Child processes, for a run's workers and for a study's runs.

Threads would be simpler, but they queue for Python's lock between NumPy calls.
"""

import multiprocessing
import multiprocessing.connection
import multiprocessing.resource_tracker
import multiprocessing.util
import pickle
import signal
import subprocess
import sys
import types
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any


def start_method(kind: type | None, may_fork: bool = True) -> str | None:
    """How to start a child that needs the user's class `kind`, or None if there is no way.

    A forked child has every class, even a notebook's. But only Linux forks safely, and not under
    MPI or with a GPU. A spawned child has to import the class.
    """
    if multiprocessing.current_process().daemon:  # as in a Pool, which may not have children
        return None
    if may_fork and sys.platform == "linux":
        return "fork"
    try:
        pickle.dumps(kind)  # by name, so this fails for a class in a function
    except (pickle.PicklingError, AttributeError):
        return None
    return None if kind and kind.__module__ == "__main__" else "spawn"


class Child:
    """Runs `life(connection, *arguments)`. Its connection closes if this process is killed."""

    def __init__(self, method: str, life: Callable[..., None], *arguments: Any) -> None:
        context: Any = multiprocessing.get_context(method)
        self.connection, theirs = context.Pipe()
        multiprocessing.util.register_after_fork(self.connection, type(self.connection).close)
        self.process = context.Process(target=_live, args=(life, theirs, *arguments))
        main, default = sys.modules["__main__"], multiprocessing.get_start_method(allow_none=True)
        try:
            if method == "spawn":  # or it would run the user's script again
                sys.modules["__main__"] = types.ModuleType("__main__")
            with _born_deaf_to_ctrl_c(method):
                self.process.start()
        finally:
            sys.modules["__main__"] = main
            multiprocessing.set_start_method(default, force=True)  # spawning would fix it for good
            theirs.close()

    def send(self, message: Any) -> None:
        try:
            self.connection.send(message)
        except InterruptedError:  # Ctrl-C on Windows has cut the message short
            raise KeyboardInterrupt from None
        except OSError:  # the child has died, which `receive` reports
            pass

    def receive(self) -> Any:
        """Raises EOFError or OSError if the child has died."""
        while not with_news([self]):
            pass
        return self.connection.recv()

    def close(self) -> None:
        self.process.kill()
        self.process.join()
        self.process.close()
        self.connection.close()


def with_news(children: Collection[Child], seconds: float | None = None) -> list[Child]:
    """Waits until some have sent a message, or have died."""
    try:
        ready = multiprocessing.connection.wait([each.connection for each in children], seconds)
    except InterruptedError:  # on Windows, Ctrl-C ends a wait even if its handler only notes it
        return []
    return [each for each in children if each.connection in ready]


@contextmanager
def _born_deaf_to_ctrl_c(method: str) -> Iterator[None]:
    """A spawned child takes a second to reach `_live`. If it died, `start` would wait for ever."""
    if sys.platform == "win32":
        import _winapi

        create: Any = _winapi.CreateProcess  # multiprocessing has no way to pass it a flag
        flag = subprocess.CREATE_NEW_PROCESS_GROUP
        _winapi.CreateProcess = lambda *given: create(*given[:5], given[5] | flag, *given[6:])
        try:
            yield
        finally:
            _winapi.CreateProcess = create
    else:
        if method == "spawn":
            multiprocessing.resource_tracker.ensure_running()  # later, it would undo the mask
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _live(life: Callable[..., None], *arguments: Any) -> None:
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):  # the parent decides when to stop
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    with suppress(EOFError, ConnectionError):  # the parent is gone
        life(*arguments)
