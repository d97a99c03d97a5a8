"""h_before is used twice in a step: by `recurrent`, and directly in the new h."""

import numpy as np

from tinymsnmt.nn import Layer, Linear


def sigmoid(z):
    return (1 + np.tanh(z / 2)) / 2  # the same, and it cannot overflow


def gru_cell(z, w, before):
    (z_r, z_u, z_g), (w_r, w_u, w_g) = np.split(z, 3, axis=1), np.split(w, 3, axis=1)
    r, u = sigmoid(z_r + w_r), sigmoid(z_u + w_u)
    g = np.tanh(z_g + r * w_g)

    def backward(dh):
        dz_g = dh * (1 - u) * (1 - g * g)
        dz_u = dh * (before - g) * u * (1 - u)
        dz_r = dz_g * w_g * r * (1 - r)
        return np.hstack([dz_r, dz_u, dz_g]), np.hstack([dz_r, dz_u, dz_g * r]), dh * u

    return u * before + (1 - u) * g, backward


class GRU(Layer):
    def __init__(self, inputs, hidden, rng):
        self.input = Linear(inputs, 3 * hidden, rng)
        self.recurrent = Linear(hidden, 3 * hidden, rng)

    def __call__(self, x, packing):
        z, backward_input = self.input(x)
        B, H = len(packing.last), z.shape[1] // 3
        h, states, backward_steps = np.zeros((B, H), x.dtype), np.zeros((len(x), H), x.dtype), []
        for step in packing.steps:
            n = step.stop - step.start
            w, backward_recurrent = self.recurrent(h[:n])
            h, backward_cell = gru_cell(z[step], w, h[:n])
            states[step] = h
            backward_steps.append((step, n, backward_recurrent, backward_cell))

        def backward(dstates):
            dz, dh = np.zeros_like(z), np.zeros((B, H), x.dtype)
            for step, n, backward_recurrent, backward_cell in reversed(backward_steps):
                dz[step], dw, dbefore = backward_cell(dstates[step] + dh[:n])
                dh[:n] = dbefore + backward_recurrent(dw)
            return backward_input(dz)

        return states, backward
