"""Multi-head scaled dot-product attention (Vaswani et al. 2017).

Only `dot_attend` sees padding. Every product with a weight matrix is on packed rows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tinymsnmt.backend.arrays import Array, namespace
from tinymsnmt.backend.twins import has_cuda_twin
from tinymsnmt.nn.linear import Linear
from tinymsnmt.nn.loss import softmax
from tinymsnmt.nn.packing import Grid, Layout, Packing
from tinymsnmt.nn.parameters import Backward, Layer, Rng


@has_cuda_twin
def dot_attend(
    queries: Array,  # (B, T, E)
    pairs: Array,  # (B, S, 2 E): each position's key, then its value
    mask: Array,  # added to the scores (B, heads, T, S); -inf hides a position
    heads: int,
) -> tuple[tuple[Array, Array], Backward]:
    """In each head, a = softmax(q k^T / sqrt(D) + mask) and context = a v. Returns both."""
    xp, (B, _, E) = namespace(queries), queries.shape
    scale = (E // heads) ** -0.5

    def split(x: Array) -> Array:  # (B, T, E) -> (B, heads, T, D)
        return x.reshape(B, -1, heads, E // heads).swapaxes(1, 2)

    def join(x: Array) -> Array:
        return x.swapaxes(1, 2).reshape(B, -1, E)

    q, k, v = split(queries * scale), split(pairs[:, :, :E]), split(pairs[:, :, E:])
    a = softmax(q @ k.swapaxes(2, 3) + mask)  # (B, heads, T, S)

    def backward(dcontext: Array) -> tuple[Array, Array]:
        dcontext = split(dcontext)
        da = dcontext @ v.swapaxes(2, 3)
        de = a * (da - (a * da).sum(axis=3, keepdims=True))  # through the softmax
        dq, dk, dv = de @ k, de.swapaxes(2, 3) @ q, a.swapaxes(2, 3) @ dcontext
        return join(dq) * scale, xp.concatenate([join(dk), join(dv)], axis=2)

    return (join(a @ v), a), backward


def padding_mask(x: Array, packing: Packing) -> Array:
    """(B, 1, 1, S): hides the padding of the sentences that x packs."""
    zeros = namespace(x).zeros(len(x), x.dtype)
    return packing.pad(zeros, fill=-float("inf"))[:, None, None]


def future_mask(x: Array, packing: Layout) -> Array:
    """(T, T): hides later positions, and with them a real token's view of the padding."""
    xp, T = namespace(x), len(packing.steps)
    return xp.triu(xp.full((T, T), -float("inf"), x.dtype), 1)


@dataclass
class Cache:
    """What an attention keeps from one step of decoding to the next."""

    pairs: Array  # (B, S, 2 E) the keys and values so far
    weights: Any = None  # (B, heads, K, S) of the last step


class CrossAttention(Layer):
    """Each token of x (N, E) looks at the tokens of `source` in its own sentence.

    With a cache, `source` has only the tokens that are new, or is None.
    """

    def __init__(self, size: int, heads: int, rng: Rng) -> None:
        self.query, self.pair = Linear(size, size, rng), Linear(size, 2 * size, rng)
        self.output, self.heads = Linear(size, size, rng), heads

    def __call__(
        self,
        x: Array,
        packing: Layout,
        source: Array | None,
        source_packing: Layout,
        mask: Array,
        cache: Cache | None = None,
    ) -> tuple[Array, Backward]:
        queries, backward_query = self.query(x)
        parts = [cache.pairs] if cache else []
        if source is not None:
            new, backward_pair = self.pair(source)
            parts.append(source_packing.pad(new))
        pairs = namespace(x).concatenate(parts, axis=1) if len(parts) > 1 else parts[0]
        (context, a), backward_attend = dot_attend(packing.pad(queries), pairs, mask, self.heads)
        if cache:
            cache.pairs, cache.weights = pairs, a
        y, backward_output = self.output(packing.unpad(context))

        def backward(dy: Array) -> tuple[Array, Array]:
            dqueries, dpairs = backward_attend(packing.pad(backward_output(dy)))
            dx = backward_query(packing.unpad(dqueries))
            return dx, backward_pair(source_packing.unpad(dpairs))

        return y, backward


class SelfAttention(Layer):
    """x is its own source, so its gradient is the sum over both roles."""

    def __init__(self, size: int, heads: int, rng: Rng) -> None:
        self.attention = CrossAttention(size, heads, rng)

    def __call__(
        self, x: Array, packing: Layout, mask: Array, cache: Cache | None = None
    ) -> tuple[Array, Backward]:
        if cache:  # each hypothesis has a past of its own
            packing = Grid(np.arange(len(x)), namespace(x))
        y, backward_roles = self.attention(x, packing, x, packing, mask, cache)

        def backward(dy: Array) -> Array:
            dx, dsource = backward_roles(dy)
            return dx + dsource

        return y, backward
