"""Chapter 4: the matrix of jumps, from its parameters.

pytest docs/guide/exercises -k jump_matrix
"""

import numpy as np  # noqa: F401


def jump_matrix(theta, first, S):
    """M (1 + S, S), where row 0 is position -1, and column 0 is position 0.

    theta and first have 2 L + 1 elements, for the jumps d = -L .. L. A jump from position j to
    position k has the weight w = first * exp(theta) at d = k - j, or at -L or L if it is longer.

    Returns M and its backward pass, dM -> (dtheta, None), since `first` is a constant.
    """
    raise NotImplementedError
