"""This is layer normalisation without the shift, so dx is the chapter's formula for dc."""

import numpy as np

from tinymsnmt.nn import Layer, Parameter


class RMSNorm(Layer):
    def __init__(self, size):
        self.gain = Parameter(np.ones(size))

    def __call__(self, x):
        rms = np.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-5)
        unit = x / rms

        def backward(dy):
            self.gain.grad += (dy * unit).sum(axis=0)
            dunit = dy * self.gain.value
            return (dunit - unit * (dunit * unit).mean(axis=1, keepdims=True)) / rms

        return unit * self.gain.value, backward
