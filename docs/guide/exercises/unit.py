"""Chapter 1: divide each row by its length.

pytest docs/guide/exercises -k unit
"""

import numpy as np  # noqa: F401


def unit(x):
    """y = x / |x|, for each row of x (N, E). Returns y and its backward pass, dy -> dx."""
    raise NotImplementedError
