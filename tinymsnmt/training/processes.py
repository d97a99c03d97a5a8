"""Workers in processes of their own, which share one block of memory.

Threads would be simpler, but they queue for Python's lock between NumPy calls. `multiprocessing`
would run the user's script again in each child, unless it has a __main__ guard. So a child is a
fresh interpreter that gets its calls through a pipe, and ends when the pipe closes.
"""

import mmap
import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import suppress
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from tinymsnmt.backend.arrays import Array
from tinymsnmt.backend.cpu import keep_freed_memory
from tinymsnmt.storage.system import Blueprint
from tinymsnmt.training.worker import Worker

_CHILD = """
import signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when to stop
signal.signal(signal.SIGTERM, signal.SIG_IGN)
sys.path[:] = sys.argv[1:]
from tinymsnmt.training.processes import serve
serve()
"""


class SharedMemory:
    """Zeroed float32 memory with no name in the file system, so a killed run leaves nothing."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape, self._bytes = shape, 4 * shape[0] * shape[1]
        self._tag = f"tinymsnmt-{os.urandom(8).hex()}"  # how Windows finds it
        self.descriptors: list[int] = []  # how the others do
        if sys.platform == "linux":
            self.descriptors = [os.memfd_create(self._tag)]
        elif sys.platform != "win32":
            with tempfile.TemporaryFile() as file:
                self.descriptors = [os.dup(file.fileno())]
        for descriptor in self.descriptors:
            os.ftruncate(descriptor, self._bytes)

    def array(self) -> Array:
        if sys.platform == "win32":
            buffer = mmap.mmap(-1, self._bytes, self._tag)
        else:
            buffer = mmap.mmap(self.descriptors[0], self._bytes)
        return np.frombuffer(buffer, np.float32).reshape(self.shape)

    def close(self) -> None:
        """Arrays stay valid."""
        for descriptor in self.descriptors:
            os.close(descriptor)


class WorkerProcess:
    def __init__(
        self, blueprint: Blueprint, memory: SharedMemory, index: int, blas_threads: int
    ) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _CHILD, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=memory.descriptors,
            start_new_session=True,  # out of reach of the terminal's Ctrl-C
        )
        self.send(blueprint, memory, index, blas_threads)

    def send(self, *message: Any) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # `receive` reports it
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()

    def receive(self) -> Any:
        assert self._process.stdout
        try:
            result = pickle.load(self._process.stdout)
        except EOFError:
            raise ChildProcessError(
                "a worker process died, perhaps for lack of memory. "
                "Go on with --resume and fewer --threads"
            ) from None
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()


def serve() -> None:
    """A child's life: it builds a Worker, then runs the methods that it is sent."""
    calls = sys.stdin.buffer
    with suppress(EOFError, OSError, pickle.UnpicklingError):  # the parent is gone
        blueprint, memory, index, blas_threads = pickle.load(calls)
        threadpool_limits(blas_threads, "blas")
        keep_freed_memory()
        worker = Worker(blueprint, memory.array(), index)
        result: Any = None  # the first answer says that it is ready
        while True:
            os.write(sys.stdout.fileno(), pickle.dumps(result))
            method, *arguments = pickle.load(calls)
            try:
                result = getattr(worker, method)(*arguments)
            except MemoryError as error:
                result = MemoryError(str(error))
