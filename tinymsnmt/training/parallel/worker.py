"""One worker's part of a training step, in three phases that all workers take together."""

import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from tinymsnmt.backend.arrays import Array, Scalar, blocks, scalar
from tinymsnmt.backend.cpu import keep_freed_memory
from tinymsnmt.messages import explain
from tinymsnmt.models.decodable import Sources, Targets
from tinymsnmt.nn import Dropout
from tinymsnmt.nn.adam import adam_step
from tinymsnmt.nn.parameters import bind


class Share(NamedTuple):
    """A worker's rows of a batch."""

    sources: Sources
    targets: Targets
    drop: Dropout
    smoothing: float
    dloss: float  # 1 / the target tokens of the whole batch


class Worker:
    """It backpropagates through the whole model, but sums and updates only its own columns.

    All share `memory` (3 + workers, P): the weights, Adam's two moments, and a gradient for each.
    """

    def __init__(self, network: Any, memory: Array, index: int) -> None:
        self._network, self._grads = network, memory[3 + index]
        bind(network, memory[0], self._grads)
        start, stop = (memory.shape[1] * k // (len(memory) - 3) for k in (index, index + 1))
        self._columns = memory[:, start:stop]
        keep_freed_memory(memory.shape[1])

    def backpropagate(self, *shares: Share) -> Scalar:
        """Takes the shares one after another. Returns their part of the batch's mean loss."""
        self._grads.fill(0)
        return sum(self._add_gradient(*share) for share in shares if share.targets)

    def _add_gradient(
        self, sources: Sources, targets: Targets, drop: Dropout, smoothing: float, dloss: float
    ) -> Scalar:
        with np.errstate(all="ignore"):  # the trainer reports a divergence, with advice
            loss, backward = self._network(sources, targets, drop, smoothing)
            backward(dloss)
        return scalar(loss) * dloss

    def sum_gradients(self) -> Scalar:
        """Adds all gradients into the first worker's. Returns its columns' sum of squares."""
        total, *others = self._columns[3:]
        squares = 0.0
        with np.errstate(all="ignore"):
            for block in blocks(total):
                for other in others:
                    total[block] += other[block]
                squares += scalar(total[block] @ total[block])
        return squares

    def update(self, step: int, rate: float, betas: Any, clip: Scalar, decay: float) -> None:
        if decay:  # apart from the gradient, as in AdamW (Loshchilov and Hutter 2019)
            self._columns[0] *= max(0.0, 1 - rate * decay)
        with np.errstate(all="ignore"):
            values, moments, grads = self._columns[0], self._columns[1:3], self._columns[3]
            adam_step(values, grads, moments, step, rate, betas, clip)


def serve(
    connection: Any, build: Callable[[], Any], shared: Any, workers: int, index: int, threads: int
) -> None:
    """A worker's life in a child process: it runs the methods that it is sent."""
    threadpool_limits(threads, "blas")
    worker = Worker(build(), np.frombuffer(shared, np.float32).reshape(3 + workers, -1), index)
    result: Any = None  # the first answer says that it is ready
    while True:
        connection.send(result)
        method, *arguments = connection.recv()
        try:
            result = getattr(worker, method)(*arguments)
        except Exception as error:
            result = error if explain(error) else RuntimeError(traceback.format_exc())
