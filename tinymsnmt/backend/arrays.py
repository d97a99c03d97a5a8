"""NumPy and CuPy arrays behind one name, `xp`, and helpers that suit each of them."""

import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]  # or CuPy's, which has the same interface
# A float, or a number that stays on the GPU, because reading it would wait for all queued work.
Scalar: TypeAlias = Any

_CACHE_FLOATS = 1 << 17  # a few arrays of this size fit in one core's cache


def namespace(x: Any) -> Any:
    """The module that made `x`: numpy or cupy."""
    cupy = sys.modules.get("cupy")
    return cupy if cupy and isinstance(x, cupy.ndarray) else np


def to_numpy(x: Any) -> Array:
    return np.asarray(x) if namespace(x) is np else x.get()


def scalar(x: Any) -> Scalar:
    return float(x) if namespace(x) is np else x


def upload(arrays: Sequence[Array], xp: Any) -> list[Array]:
    """Moves flat integer arrays to the device in one transfer."""
    ends = np.cumsum([len(array) for array in arrays]).tolist()
    return xp.split(xp.asarray(np.concatenate(arrays)), ends[:-1])


def blocks(x: Array, times: int = 1) -> list[slice]:
    """Cuts the rows of `x` so that a block, or one `times` as large, stays in the CPU's cache."""
    if namespace(x) is not np:
        return [slice(0, len(x))]
    rows = max(1, _CACHE_FLOATS * len(x) // max(1, x.size * times))
    return [slice(start, start + rows) for start in range(0, len(x), rows)]


def tanh_of_sums(x: Array, y: Array) -> Array:
    """tanh(x_t + y_s) for every pair: (B, T, A) and (B, S, A) -> (B, T, S, A).

    It is 2 p / (p + q) - 1, with p = exp(2 x) and q = exp(-2 y). That takes T + S exponentials in
    place of T S tanhs, which cost ten times as much as a division.
    """
    xp, x, y = namespace(x), x[:, :, None], y[:, None]
    if xp is not np or x.shape[1] < 3 or not max(abs(x).max(), abs(y).max()) < 40:  # or overflow
        return xp.tanh(total := x + y, out=total)
    p = np.exp(2 * x)
    result = p + np.exp(-2 * y)
    np.divide(2 * p, result, out=result)
    result -= 1
    return result
