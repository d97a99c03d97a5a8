"""Chapter 8: RMS normalisation.

pytest docs/guide/exercises -k rms_norm
"""

import numpy as np

from tinymsnmt.nn import Layer, Parameter


class RMSNorm(Layer):
    """y = gain * x / sqrt(mean(x^2) + 1e-5), where the mean is over each row."""

    def __init__(self, size):
        self.gain = Parameter(np.ones(size))

    def __call__(self, x):
        """x (N, size) -> y, and the backward pass, dy -> dx, which also adds into gain.grad."""
        raise NotImplementedError
