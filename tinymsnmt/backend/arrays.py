"""NumPy and CuPy arrays behind one name, `xp`, and the primitives that differ between them."""

import sys
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]  # or CuPy's, which has the same interface

_CACHE_FLOATS = 1 << 17  # a few arrays of this size fit in one core's cache


def namespace(x: Any) -> Any:
    """The module that made `x`: numpy or cupy."""
    cupy = sys.modules.get("cupy")
    return cupy if cupy and isinstance(x, cupy.ndarray) else np


def to_numpy(x: Any) -> Array:
    return np.asarray(x) if namespace(x) is np else x.get()


def blocks(x: Array) -> list[slice]:
    """Cuts the rows of `x` so that several passes over one block stay in the CPU's cache."""
    if namespace(x) is not np:
        return [slice(0, len(x))]
    rows = max(1, _CACHE_FLOATS * len(x) // max(1, x.size))
    return [slice(start, start + rows) for start in range(0, len(x), rows)]


def add_rows(table: Array, ids: Array, rows: Array) -> None:
    """table[ids] += rows, where a repeated id adds every time. `table` must be contiguous."""
    xp, width = namespace(table), table.shape[1]
    cells = ids.astype(xp.int64)[:, None] * width + xp.arange(width)
    xp.add.at(table.reshape(-1), cells.reshape(-1), rows.reshape(-1))  # fast only when flat


def top_k(x: Array, k: int) -> tuple[Array, Array]:
    """The k largest of each row and their columns, best first, on the host. Overwrites x.

    For a beam's small k, k passes of argmax are several times faster than a partial sort.
    """
    xp = namespace(x)
    values, columns = xp.empty((len(x), k), x.dtype), xp.empty((len(x), k), xp.int64)
    for block in blocks(x):
        part = x[block]
        rows = xp.arange(len(part))
        for rank in range(k):
            columns[block, rank] = best = part.argmax(axis=1)
            values[block, rank] = part[rows, best]
            part[rows, best] = -np.inf
    return to_numpy(values), to_numpy(columns)
