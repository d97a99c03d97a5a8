"""Additive attention (Bahdanau, Cho and Bengio 2015)."""

from collections.abc import Callable
from typing import NamedTuple

from tinymsnmt.backend.arrays import Array, namespace
from tinymsnmt.backend.twins import has_cuda_twin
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


@has_cuda_twin
def attend(
    query: Array, keys: Array, values: Array, mask: Array, v: Array
) -> tuple[tuple[Array, Array], Backward]:
    """e_j = v . tanh(key_j + query)      a = softmax(e)      context = sum_j a_j value_j

    A sentence's K queries (B, K, A) share its memory. The backward pass is for training: K = 1.
    """
    xp, (B, K, A) = namespace(query), query.shape
    hidden = keys[:, None] + query[:, :, None]  # (B, K, S, A)
    xp.tanh(hidden, out=hidden)
    a = softmax((hidden.reshape(-1, A) @ v).reshape(B, K, -1) + mask[:, None])  # (B, K, S)

    def backward(dcontext: Array, dkeys: Array) -> tuple[Array, Array]:
        """Returns dquery and dv. Adds the keys' gradient, without its factor v, into `dkeys`."""
        da = (values @ dcontext[:, :, None]).reshape(B, 1, -1)
        de = a * (da - (a * da).sum(axis=2, keepdims=True))  # (B, 1, S), through the softmax
        dv = de.reshape(-1) @ hidden.reshape(-1, A)
        # d(key + query) = de v (1 - hidden^2). Every term has the factor v, so it is applied
        # after the sums, where the arrays are small.
        slope = xp.subtract(1, xp.square(hidden, out=hidden), out=hidden)[:, 0]  # (B, S, A)
        dquery = (de @ slope)[:, 0] * v  # (B, A)
        dkeys += xp.multiply(slope, de.transpose(0, 2, 1), out=slope)
        return dquery, dv

    return (a @ values, a), backward  # the context is (B, K, 2 H)


class AdditiveAttention(Layer):
    """Attends to an encoder's states: key_j = W h_j + b, value_j = h_j and query = s U."""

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

    def look(self, memory: Memory, s: Array) -> tuple[tuple[Array, Array], Backward]:
        """`attend`, for K states s (B, K, H) of each of the first B sentences."""
        B, K, H = s.shape
        query = (s.reshape(B * K, H) @ self.U.value).reshape(B, K, -1)
        return attend(query, memory.keys[:B], memory.values[:B], memory.mask[:B], self.v.value)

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
            (context, a), backward_attend = self.look(memory, s[:, None])

            def backward_read(dcontext: Array) -> Array:
                dquery, dv = backward_attend(dcontext, dkeys[: len(s)])
                self.v.grad += dv
                reads.append((s, dquery, a[:, 0], dcontext))
                return dquery @ self.U.value.T

            return context[:, 0], backward_read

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
