"""Chapter 5: gradient descent with momentum.

pytest docs/guide/exercises -k momentum
"""

import numpy as np  # noqa: F401


class Momentum:
    """For each parameter: m = 0.9 m + grad, and then value = value - rate m. m starts at zero."""

    def __init__(self, layer, rate):
        self.parameters, self.rate = list(layer.parameters().values()), rate

    def step(self):
        """Updates every parameter, and clears its gradient."""
        raise NotImplementedError
