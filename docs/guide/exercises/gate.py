"""Chapter 7: a learned gate between two sources.

pytest docs/guide/exercises -k gate
"""

import numpy as np  # noqa: F401

from tinymsnmt.nn import Layer, Linear


class Gate(Layer):
    """g = sigmoid(linear([first; second; s]))      y = g * first + (1 - g) * second"""

    def __init__(self, sources, context_size, query_size, rng):
        assert sources == 2
        self.linear = Linear(2 * context_size + query_size, context_size, rng)
        self.size = context_size

    def __call__(self, contexts, s):
        """contexts (N, 2, D), s (N, Q) -> y (N, D), and backward, dy -> (dcontexts, ds)."""
        raise NotImplementedError
