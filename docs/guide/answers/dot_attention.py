"""The scores are one matrix product, so their backward pass is two."""

import numpy as np

from tinymsnmt.nn import Layer, Linear


def masked_softmax(e, mask):  # (B, T, S), (B, S)
    e = np.where(mask[:, None], e, -np.inf)
    a = np.exp(e - e.max(axis=2, keepdims=True))
    a /= a.sum(axis=2, keepdims=True)
    return a, lambda da: a * (da - (a * da).sum(axis=2, keepdims=True))


class DotAttention(Layer):
    def __init__(self, value_size, query_size, size, rng):
        self.query, self.key = Linear(query_size, size, rng), Linear(value_size, size, rng)
        self.scale = size**-0.5

    def __call__(self, s, h, mask):
        queries, backward_query = self.query(s)
        keys, backward_key = self.key(h)
        a, backward_softmax = masked_softmax(queries @ keys.swapaxes(1, 2) * self.scale, mask)

        def backward(da):
            de = backward_softmax(da) * self.scale
            return backward_query(de @ keys), backward_key(de.swapaxes(1, 2) @ queries)

        return a, backward
