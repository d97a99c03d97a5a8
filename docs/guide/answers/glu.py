"""The product rule gives each half a gradient, and the halves are joined again."""

import numpy as np


def glu(x):
    left, right = np.split(x, 2, axis=1)
    gate = 1 / (1 + np.exp(-right))

    def backward(dy):
        return np.concatenate([dy * gate, dy * left * gate * (1 - gate)], axis=1)

    return left * gate, backward
