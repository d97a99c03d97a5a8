"""Additive attention (Bahdanau, Cho and Bengio 2015), and the memory that a decoder reads by it."""

from typing import Any

from tinymsnmt.backend.arrays import Array, blocks, namespace, tanh_of_sums
from tinymsnmt.backend.twins import has_cuda_twin
from tinymsnmt.nn.linear import Linear
from tinymsnmt.nn.loss import softmax
from tinymsnmt.nn.packing import Packing
from tinymsnmt.nn.parameters import Backward, Layer, Rng, identity, uniform
from tinymsnmt.nn.slots import checked


@has_cuda_twin
def additive_weights(queries: Array, keys: Array, v: Array, mask: Array) -> tuple[Array, Backward]:
    """e_tj = v . tanh(query_t + key_j)    a = softmax(e)    (B, T, A), (B, S, A) -> (B, T, S)"""
    xp, (B, T, A) = namespace(queries), queries.shape
    parts = blocks(keys, times=T)  # a few sentences at a time: `hidden` is (., T, S, A)
    hiddens = [tanh_of_sums(queries[part], keys[part]) for part in parts]
    e = xp.concatenate([hidden.reshape(-1, A) @ v for hidden in hiddens]).reshape(B, T, -1)
    a = softmax(xp.where(mask[:, None], e, -float("inf")))

    def backward(da: Array) -> tuple[Array, Array, Array]:
        de = a * (da - (a * da).sum(axis=2, keepdims=True))  # through the softmax
        dqueries, dkeys, dv = xp.empty_like(queries), xp.empty_like(keys), xp.zeros_like(v)
        for part, hidden in zip(parts, hiddens, strict=True):
            dv += de[part].reshape(-1) @ hidden.reshape(-1, A)
            # d(query_t + key_j) = de_tj (1 - hidden_tj^2) v. The factor v waits for the sums.
            slope = xp.subtract(1, xp.square(hidden, out=hidden), out=hidden)
            dqueries[part] = (de[part, :, None] @ slope)[:, :, 0] * v  # the sum over j
            dkeys[part] = xp.einsum("bts,btsa->bsa", de[part], slope) * v  # over t
        return dqueries, dkeys, dv

    return a, backward


class AdditiveAttention(Layer):
    """Weights (B, T, S), from queries s (B, T, Q), values h (B, S, D) and a mask (B, S) of tokens.

    query_t = s_t U      key_j = W h_j + b      weights = additive_weights(queries, keys)
    """

    def __init__(self, value_size: int, query_size: int, size: int, rng: Rng) -> None:
        self.key = Linear(value_size, size, rng)
        self.U = uniform(rng, query_size, size)
        self.v = uniform(rng, size)

    def __call__(self, queries: Array, values: Any, mask: Any = None) -> tuple[Any, Backward]:
        if isinstance(values, Packing):  # an older way to call it, which programs may still use
            return self._one_step_at_a_time(queries, values)
        keys, backward_key = self.key(values)
        weights, backward_weights = self._weigh(queries, keys, mask)

        def backward(dweights: Array) -> tuple[Array, Array]:
            dqueries, dkeys = backward_weights(dweights)
            return dqueries, backward_key(dkeys)

        return weights, backward

    def _weigh(self, s: Array, keys: Array, mask: Array) -> tuple[Array, Backward]:
        B, T, Q = s.shape
        queries = (s.reshape(B * T, Q) @ self.U.value).reshape(B, T, -1)
        weights, backward_weights = additive_weights(queries, keys, self.v.value, mask)

        def backward(dweights: Array) -> tuple[Array, Array]:
            dqueries, dkeys, dv = backward_weights(dweights)
            dqueries = dqueries.reshape(B * T, -1)
            self.v.grad += dv
            self.U.grad += s.reshape(B * T, Q).T @ dqueries
            return (dqueries @ self.U.value.T).reshape(B, T, Q), dkeys

        return weights, backward

    def _one_step_at_a_time(self, h: Array, packing: Packing) -> tuple[Any, Backward]:
        """`read, backward = attention(h, packing)`, where `read` maps s (B, Q) to the context."""
        memory = Memory(h, packing)

        def read(s: Array) -> tuple[Array, Backward]:
            (context, _), backward_read = memory.read(self, s[:, None])
            return context[:, 0], lambda dcontext: backward_read(dcontext[:, None])[:, 0]

        return read, memory.backward


class Memory:
    """An encoder's states h (N, D), open to a decoder: context_t = sum_j weights_tj h_j.

    The backward pass of a read returns only dqueries, which the step before may be waiting for.
    The rest can wait: after the last of them, `backward()` sums over all reads and returns dh.
    """

    def __init__(self, h: Array, packing: Packing) -> None:
        self._h, self._packing = h, packing
        self.values = packing.pad(h)  # (B, S, D)
        self.mask = packing.pad(namespace(h).ones(len(h), bool))  # (B, S)
        self.keys: Any = None  # made at the first read
        self._backward_keys: Backward
        self._dkeys: Any = None
        self._reads: list[tuple[Array, Array]] = []  # weights, dcontext

    def read(self, attention: Any, queries: Array) -> tuple[tuple[Array, Array], Backward]:
        """Contexts (n, T, D) and weights (n, T, S), for T queries of the first n sentences."""
        # The stock layer's keys are the same at every read. Any other layer gets the values.
        is_stock, (n, T, _) = type(attention) is AdditiveAttention, queries.shape
        if self.keys is None:
            keys, self._backward_keys = (attention.key if is_stock else identity)(self._h)
            self.keys = self._packing.pad(keys)
        keys, values, mask = self.keys[:n], self.values[:n], self.mask[:n]
        weigh = attention._weigh if is_stock else checked(attention, (n, T, mask.shape[1]))
        weights, backward_weights = weigh(queries, keys, mask)

        def backward(dcontext: Array) -> Array:
            dqueries, dkeys = backward_weights(dcontext @ values.swapaxes(1, 2))
            if self._dkeys is None:
                self._dkeys = namespace(keys).zeros_like(self.keys)
            self._dkeys[:n] += dkeys
            self._reads.append((weights, dcontext))
            return dqueries

        return (weights @ values, weights), backward

    def backward(self) -> Array:
        weights, dcontexts = (_join(x, len(self.mask)) for x in zip(*self._reads, strict=True))
        dvalues, unpad = weights.swapaxes(1, 2) @ dcontexts, self._packing.unpad
        dh = unpad(dvalues) + self._backward_keys(unpad(self._dkeys))  # h was value and key
        del self.keys, self.values, self._dkeys, self._reads  # the encoder's turn needs the room
        return dh


def _join(reads: tuple[Array, ...], B: int) -> Array:
    """Arrays (n, T, .) with n <= B -> (B, T times as many, .), filled up with zeros."""
    if len(reads) == 1 and len(reads[0]) == B:
        return reads[0]
    _, T, width = reads[0].shape
    joined = namespace(reads[0]).zeros((B, len(reads), T, width), reads[0].dtype)
    for k, read in enumerate(reads):
        joined[: len(read), k] = read
    return joined.reshape(B, -1, width)
