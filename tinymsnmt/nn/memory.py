"""An encoder's states as a decoder sees them, and reading them by attention."""

from typing import Any, NamedTuple

from tinymsnmt.backend.arrays import Array, namespace
from tinymsnmt.nn.attention import AdditiveAttention
from tinymsnmt.nn.packing import Packing
from tinymsnmt.nn.parameters import Backward, identity
from tinymsnmt.nn.slots import checked


class Memory(NamedTuple):
    keys: Array  # (B, S, .) decide where attention goes
    values: Array  # (B, S, D) are what it finds there
    mask: Array  # (B, S) is true at tokens

    def of(self, sentences: Array | slice) -> "Memory":
        return Memory(self.keys[sentences], self.values[sentences], self.mask[sentences])


def remember(attention: Any, h: Array, packing: Packing) -> tuple[Memory, Backward]:
    """From an encoder's states h (N, D). A user's attention gets h itself as the keys."""
    keys, backward_keys = (attention.key if _is_stock(attention) else identity)(h)
    mask = packing.pad(namespace(h).ones(len(h), bool))

    def backward(dkeys: Array, dvalues: Array) -> Array:
        return backward_keys(packing.unpad(dkeys)) + packing.unpad(dvalues)  # h was key and value

    return Memory(packing.pad(keys), packing.pad(h), mask), backward


def weigh(attention: Any, queries: Array, memory: Memory) -> tuple[Array, Backward]:
    """Queries (B, T, Q) -> weights (B, T, S). The backward pass returns dqueries and dkeys."""
    shape = (*queries.shape[:2], memory.mask.shape[1])
    layer = attention.weigh if _is_stock(attention) else checked(attention, shape)
    return layer(queries, memory.keys, memory.mask)


def read(weights: Array, memory: Memory) -> tuple[Array, Backward]:
    """context_t = sum_j weights_tj values_j, (B, T, D). Backward returns dweights and dvalues."""

    def backward(dcontext: Array) -> tuple[Array, Array]:
        by_position = weights.swapaxes(1, 2)  # (B, S, T). NumPy's @ is slow where T is 1
        dvalues = by_position * dcontext if weights.shape[1] == 1 else by_position @ dcontext
        return dcontext @ memory.values.swapaxes(1, 2), dvalues

    return weights @ memory.values, backward


def _is_stock(attention: Any) -> bool:
    return type(attention) is AdditiveAttention
