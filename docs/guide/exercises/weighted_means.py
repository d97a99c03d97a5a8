"""Chapter 9: a gradient without its loop.

pytest docs/guide/exercises -k weighted_means
"""

import numpy as np


def weighted_means(a, values):  # (B, T, S), (B, S, H) -> (B, T, H)
    """This is right, but slow. Give the same results with no loop, forward or backward."""
    steps = range(a.shape[1])
    contexts = np.stack([(a[:, t, :, None] * values).sum(axis=1) for t in steps], axis=1)

    def backward(dcontexts):
        da = np.stack([(values * dcontexts[:, t, None]).sum(axis=2) for t in steps], axis=1)
        return da, sum(a[:, t, :, None] * dcontexts[:, t, None] for t in steps)

    return contexts, backward
