"""One worker's part of a training step, in three phases that all workers take together."""

from typing import NamedTuple

import numpy as np

from tinymsnmt.backend.arrays import Array, Scalar, blocks, scalar
from tinymsnmt.models.decodable import Sources, Targets
from tinymsnmt.nn import Dropout
from tinymsnmt.nn.adam import adam_step
from tinymsnmt.nn.parameters import bind
from tinymsnmt.storage.system import Blueprint


class Share(NamedTuple):
    """A worker's rows of a batch."""

    sources: Sources
    targets: Targets
    drop: Dropout
    smoothing: float
    dloss: float  # 1 / the target tokens of the whole batch


class Buffers(NamedTuple):
    """Views into one array (3 + workers, P), which the workers share."""

    values: Array  # (P,)
    moments: Array  # (2, P)
    grads: Array  # (workers, P); the first also takes the sum

    @classmethod
    def within(cls, memory: Array) -> "Buffers":
        return cls(memory[0], memory[1:3], memory[3:])


class Worker:
    """It backpropagates through the whole model, but sums and updates only its own columns."""

    def __init__(self, blueprint: Blueprint, memory: Array, index: int) -> None:
        self.network = blueprint.build()
        values, _, grads = Buffers.within(memory)
        self._grads = grads[index]
        bind(self.network, values, self._grads)
        start, stop = (len(values) * k // len(grads) for k in (index, index + 1))
        self._columns = Buffers.within(memory[:, start:stop])

    def backpropagate(self, *shares: Share) -> Scalar:
        """Takes the shares one after another. Returns their part of the batch's mean loss."""
        self._grads.fill(0)
        return sum(map(self._add_gradient, shares))

    def _add_gradient(self, share: Share) -> Scalar:
        if not share.targets:
            return 0.0
        with np.errstate(all="ignore"):  # the trainer reports a divergence, with advice
            loss, backward = self.network(share.sources, share.targets, share.drop, share.smoothing)
            backward(share.dloss)
        return scalar(loss) * share.dloss

    def sum_gradients(self) -> Scalar:
        """Adds all gradients into the first worker's. Returns its columns' sum of squares."""
        total, *others = self._columns.grads
        squares = 0.0
        with np.errstate(all="ignore"):
            for block in blocks(total):
                for other in others:
                    total[block] += other[block]
                squares += scalar(total[block] @ total[block])
        return squares

    def update(self, step: int, rate: float, betas: tuple[float, float], clip: Scalar) -> None:
        values, moments, grads = self._columns
        adam_step(values, grads[0], moments, step, rate, betas, clip)
