"""Each parameter has an m of its own shape, which lasts from one step to the next."""

import numpy as np


class Momentum:
    def __init__(self, layer, rate):
        self.parameters, self.rate = list(layer.parameters().values()), rate
        self.means = [np.zeros_like(p.value) for p in self.parameters]

    def step(self):
        for p, m in zip(self.parameters, self.means, strict=True):
            m[...] = 0.9 * m + p.grad
            p.value -= self.rate * m
            p.grad.fill(0)
