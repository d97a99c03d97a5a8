"""The slope of the length r with respect to x_i is y_i, so dx = (dy - y (dy . y)) / r."""

import numpy as np


def unit(x):
    length = np.linalg.norm(x, axis=1, keepdims=True)
    y = x / length

    def backward(dy):
        return (dy - y * (dy * y).sum(axis=1, keepdims=True)) / length

    return y, backward
