"""Each weight fills one or more diagonals of M, so it gets the sum of their gradients."""

import numpy as np


def jump_matrix(theta, first, S):
    L, w = len(theta) // 2, first * np.exp(theta)
    d = np.arange(S) - np.arange(-1, S)[:, None]  # (1 + S, S)
    index = d.clip(-L, L) + L

    def backward(dM):
        dw = np.zeros_like(w)
        np.add.at(dw, index, dM)  # dw[index] += dM would count a repeated index only once
        return dw * w, None

    return w[index], backward
