"""NumPy and CuPy arrays behind one name, `xp`, and helpers that suit each of them."""

import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]  # or CuPy's, which has the same interface
# A float, or a number that stays on the GPU, because reading it would wait for all queued work.
Scalar: TypeAlias = Any

_FEW = 64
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


def blocks(x: Array) -> list[slice]:
    """Cuts the rows of `x` so that several passes over one block stay in the CPU's cache."""
    if namespace(x) is not np:
        return [slice(0, len(x))]
    rows = max(1, _CACHE_FLOATS * len(x) // max(1, x.size))
    return [slice(start, start + rows) for start in range(0, len(x), rows)]


def top_k(x: Array, k: int) -> tuple[Array, Array]:
    """The k largest of each row and their columns, best first. May overwrite x.

    For a beam's small k, k passes of argmax are several times faster than a partial sort.
    """
    xp = namespace(x)
    if k > _FEW:
        columns = (-x).argsort(axis=1)[:, :k]
        return x[xp.arange(len(x))[:, None], columns], columns
    values, columns = xp.empty((len(x), k), x.dtype), xp.empty((len(x), k), xp.int64)
    for block in blocks(x):
        part = x[block]
        rows = xp.arange(len(part))
        for rank in range(k):
            columns[block, rank] = best = part.argmax(axis=1)
            values[block, rank] = part[rows, best]
            part[rows, best] = -np.inf
    return values, columns
