"""Chapter 4: dot-product attention.

pytest docs/guide/exercises -k dot_attention
"""

import numpy as np

from tinymsnmt.nn import Layer, Linear


def masked_softmax(e, mask):  # (B, T, S), (B, S)
    e = np.where(mask[:, None], e, -np.inf)
    a = np.exp(e - e.max(axis=2, keepdims=True))
    a /= a.sum(axis=2, keepdims=True)
    return a, lambda da: a * (da - (a * da).sum(axis=2, keepdims=True))


class DotAttention(Layer):
    """a = masked_softmax(e), where e_tj = query(s_t) . key(h_j) / sqrt(size)"""

    def __init__(self, value_size, query_size, size, rng):
        self.query, self.key = Linear(query_size, size, rng), Linear(value_size, size, rng)
        self.scale = size**-0.5

    def __call__(self, s, h, mask):
        """s (B, T, Q), h (B, S, D), mask (B, S) -> a (B, T, S), and backward, da -> (ds, dh)."""
        raise NotImplementedError
