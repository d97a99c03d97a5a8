"""Additive attention (Bahdanau, Cho and Bengio 2015)."""

from collections.abc import Callable
from typing import NamedTuple

from tinymsnmt.backend.arrays import Array, namespace
from tinymsnmt.nn.linear import Linear
from tinymsnmt.nn.loss import softmax
from tinymsnmt.nn.packing import Packing
from tinymsnmt.nn.parameters import Backward, Layer, Rng, uniform

Read = Callable[[Array], tuple[Array, Backward]]


class Memory(NamedTuple):
    """An encoded source, padded, with all that does not depend on the decoder."""

    keys: Array  # (B, S, A)  W h_j + b
    values: Array  # (B, S, 2 H)  h_j
    mask: Array  # (B, S)  0 at a token, -inf at padding


class Attention(Layer):
    """e_j = v . tanh(W h_j + b + s U)      a = softmax(e)      context = sum_j a_j h_j"""

    def __init__(self, value_size: int, query_size: int, size: int, rng: Rng) -> None:
        self.key = Linear(value_size, size, rng)
        self.U = uniform(rng, query_size, size)
        self.v = uniform(rng, size)

    def remember(self, h: Array, packing: Packing) -> tuple[Memory, Backward]:
        keys, backward_key = self.key(h)
        mask = packing.pad(namespace(h).zeros(len(h), h.dtype), fill=-float("inf"))

        def backward(dkeys: Array, dvalues: Array) -> Array:
            return backward_key(packing.unpad(dkeys)) + packing.unpad(dvalues)

        return Memory(packing.pad(keys), packing.pad(h), mask), backward

    def attend(self, memory: Memory, s: Array) -> tuple[Array, Array, Array]:
        """K queries s (B, K, H) for each of the first B sentences, which share its memory."""
        xp, (B, K, H) = namespace(s), s.shape
        query = s.reshape(B * K, H) @ self.U.value
        hidden = memory.keys[:B, None] + query.reshape(B, K, 1, -1)  # (B, K, S, A)
        xp.tanh(hidden, out=hidden)
        e = hidden.reshape(-1, hidden.shape[3]) @ self.v.value
        a = softmax(e.reshape(B, K, -1) + memory.mask[:B, None])  # (B, K, S)
        return a @ memory.values[:B], a, hidden  # the context is (B, K, 2 H)

    def __call__(self, h: Array, packing: Packing) -> tuple[Read, Backward]:
        """Opens the encoder's states h (N, 2 H) to a decoder, which calls `read` at every step.

        The backward pass of a read returns only ds, which the step before is waiting for. The
        rest can wait: after the last of them, `backward()` sums over all reads and returns dh.
        """
        xp = namespace(h)
        memory, backward_memory = self.remember(h, packing)
        dkeys = xp.zeros_like(memory.keys)
        reads = []

        def read(s: Array) -> tuple[Array, Backward]:
            n = len(s)  # sentences still running
            context, a, hidden = (x[:, 0] for x in self.attend(memory, s[:, None]))

            def backward_read(dcontext: Array) -> Array:
                da = (memory.values[:n] @ dcontext[:, :, None])[:, :, 0]  # (n, S)
                de = a * (da - (a * da).sum(axis=1, keepdims=True))  # through the softmax
                self.v.grad += de.reshape(-1) @ hidden.reshape(de.size, -1)
                # d(key + query) = de v (1 - hidden^2). Every term has the factor v, so it is
                # applied after the sums, where the arrays are small.
                slope = xp.subtract(1, xp.square(hidden, out=hidden), out=hidden)  # (n, S, A)
                dquery = (de[:, None] @ slope)[:, 0] * self.v.value  # (n, A)
                dkeys[:n] += xp.multiply(slope, de[:, :, None], out=slope)
                reads.append((s, dquery, a, dcontext))
                return dquery @ self.U.value.T

            return context, backward_read

        def backward() -> Array:
            s, dquery, a, dcontext = zip(*reads, strict=True)
            self.U.grad += xp.concatenate(s).T @ xp.concatenate(dquery)
            dvalues = _stack(a, len(dkeys)).transpose(0, 2, 1) @ _stack(dcontext, len(dkeys))
            return backward_memory(dkeys * self.v.value, dvalues)

        return read, backward


def _stack(steps: tuple[Array, ...], B: int) -> Array:
    """T arrays (n, D) with n <= B -> (B, T, D), filled up with zeros."""
    stacked = namespace(steps[0]).zeros((B, len(steps), steps[0].shape[1]), steps[0].dtype)
    for t, step in enumerate(steps):
        stacked[: len(step), t] = step
    return stacked
