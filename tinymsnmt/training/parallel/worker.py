"""One core's part in a training step. It sums its gradient with the other workers'."""

import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from tinymsnmt.backend.arrays import Array, Scalar, blocks, scalar
from tinymsnmt.backend.cpu import keep_freed_memory
from tinymsnmt.messages import explain
from tinymsnmt.models.decodable import Sources, Targets
from tinymsnmt.nn import Adam, Dropout, Parameter
from tinymsnmt.nn.parameters import bind
from tinymsnmt.settings import Settings
from tinymsnmt.system import System

VALUES, MOMENTS, GRADS = 0, slice(1, 3), 3  # rows of the shared memory; each worker has its GRADS


class Share(NamedTuple):
    """Some rows of a batch."""

    sources: Sources
    targets: Targets
    drop: Dropout


class Worker:
    """It backpropagates through the whole network, but its Adam has only a stretch of the weights.

    `meet(x)` waits for all workers, and returns the sum of their x.
    """

    def __init__(
        self, network: Any, settings: Settings, memory: Array, index: int, meet: Callable[..., Any]
    ) -> None:
        self.network, self.settings, self._meet = network, settings, meet
        bind(network, memory[VALUES], memory[GRADS + index])
        workers, size = len(memory) - GRADS, memory.shape[1]
        stretch = memory[:, size * index // workers : size * (index + 1) // workers]
        self._blocks = [stretch[:, block] for block in blocks(stretch[VALUES])]  # to fit the cache
        parameters = [Parameter(block[VALUES]) for block in self._blocks]
        for parameter, block in zip(parameters, self._blocks, strict=True):
            parameter.grad = block[GRADS]
        betas, decay = (settings.adam_beta1, settings.adam_beta2), settings.weight_decay
        self.adam = Adam(parameters, settings.learning_rate, betas, settings.clip_norm, decay)
        self.adam.moments = [block[MOMENTS] for block in self._blocks]
        keep_freed_memory(size)

    def sum_gradients(self) -> Scalar:
        """Moves all workers' gradients into the one that Adam reads. Returns its whole length."""
        self._meet(None)  # all have finished their backward passes
        squares = 0.0
        for block in self._blocks:
            total, *others = block[GRADS:]
            for other in others:
                total += other
                other.fill(0)
            squares += scalar(total @ total)
        return self._meet(squares) ** 0.5


def serve(
    connection: Any, system: System, shared: Any, workers: int, index: int, threads: int
) -> None:
    """A worker's life in a child process: it runs the functions that it is sent."""

    def exchange(message: Any) -> Any:
        connection.send(message)
        return connection.recv()

    threadpool_limits(threads, "blas")
    memory = np.frombuffer(shared, np.float32).reshape(GRADS + workers, -1)
    worker = Worker(system.build_network(), system.settings, memory, index, exchange)
    result: Any = None  # the first answer says that it is ready
    while True:
        work, *arguments = exchange(result)
        try:
            result = work(worker, *arguments)
        except Exception as error:
            result = error if explain(error) else RuntimeError(traceback.format_exc())
