"""Chapter 2: a gated linear unit.

pytest docs/guide/exercises -k glu
"""

import numpy as np  # noqa: F401


def glu(x):
    """y = left * sigmoid(right), for the two halves of each row: (N, 2 R) -> (N, R).

    Returns y and its backward pass, dy -> dx.
    """
    raise NotImplementedError
