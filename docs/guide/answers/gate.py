"""Each context is used twice: to set the gate, and in the mixture."""

import numpy as np

from tinymsnmt.nn import Layer, Linear


class Gate(Layer):
    def __init__(self, sources, context_size, query_size, rng):
        assert sources == 2
        self.linear = Linear(2 * context_size + query_size, context_size, rng)
        self.size = context_size

    def __call__(self, contexts, s):
        first, second = contexts[:, 0], contexts[:, 1]
        z, backward_linear = self.linear(np.hstack([first, second, s]))
        g = (1 + np.tanh(z / 2)) / 2  # the sigmoid

        def backward(dy):
            dz = dy * (first - second) * g * (1 - g)
            dfirst, dsecond, ds = np.split(backward_linear(dz), [self.size, 2 * self.size], axis=1)
            return np.stack([dfirst + dy * g, dsecond + dy * (1 - g)], axis=1), ds

        return g * first + (1 - g) * second, backward
