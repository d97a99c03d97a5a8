"""Chapter 3: a gated recurrent unit, through time.

pytest docs/guide/exercises -k gru
"""

import numpy as np  # noqa: F401

from tinymsnmt.nn import Layer, Linear


class GRU(Layer):
    """z = input(x_t) and w = recurrent(h_before) are each cut into three parts: r, u and g.

    r = sigmoid(z_r + w_r)      u = sigmoid(z_u + w_u)      g = tanh(z_g + r * w_g)
    h = u * h_before + (1 - u) * g, where h is zero before the first step
    """

    def __init__(self, inputs, hidden, rng):
        self.input = Linear(inputs, 3 * hidden, rng)
        self.recurrent = Linear(hidden, 3 * hidden, rng)

    def __call__(self, x, packing):
        """Packed x (N, inputs) -> every h (N, hidden), and the backward pass, dstates -> dx."""
        raise NotImplementedError
