"""A faster x @ W for the thin products of a time loop, on processors where there is one."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from tinymsnmt.backend.arrays import Array, namespace

_SMALL_WEIGHTS = 1 << 21


def multiplier(W: Array, uses: int) -> Callable[[Array], Array]:
    """Returns x -> x @ W. W must not change while it is in use.

    BLAS rearranges all of W for every product, and when x has few rows that takes as long as the
    arithmetic. OpenBLAS on AVX-512 skips it for small matrices, so there W is cut into tiles once.
    """
    return tiled(W) if uses > 1 and namespace(W) is np and _tiles_pay(W) else lambda x: x @ W


def tiled(W: Array) -> Callable[[Array], Array]:
    height = _divisor(W.shape[0], 256 if W.size <= _SMALL_WEIGHTS else 512)  # by measurement
    width = _divisor(W.shape[1], 32)
    down, across = W.shape[0] // height, W.shape[1] // width
    tiles = W.reshape(down, height, across, width).transpose(0, 2, 1, 3)
    if W.strides[1] % 1024 == 0:  # a transposed W whose rows collide in the cache: gather first
        tiles = tiles.swapaxes(2, 3).copy().swapaxes(2, 3)
    tiles = tiles.copy()

    def times(x: Array) -> Array:
        n = len(x)
        strips = x.reshape(n, down, 1, height).transpose(1, 2, 0, 3)  # (down, 1, n, height)
        parts = np.empty((down, n, across, width), W.dtype)
        np.matmul(strips, tiles, out=parts.transpose(0, 2, 1, 3))
        return (parts.sum(axis=0) if down > 1 else parts).reshape(n, -1)

    return times


def _divisor(size: int, wanted: int) -> int:
    """The divisor of `size` that is nearest to `wanted`, among multiples of 4 and `size`."""
    candidates = [d for d in range(4, 2 * wanted, 4) if size % d == 0]
    return min([*candidates, size], key=lambda d: abs(np.log(d / wanted)))


def _tiles_pay(W: Array) -> bool:
    if W.size < 1 << 16 or not _has_small_kernels():
        return False
    # A tile is too small for BLAS threads to share, so with those a large W is better left whole.
    limiter = sys.modules.get("threadpoolctl")  # not imported here: the core needs NumPy alone
    blas = _openblas(limiter).lib_controllers if limiter else []
    return W.size <= _SMALL_WEIGHTS or any(each.num_threads == 1 for each in blas)


@cache
def _has_small_kernels() -> bool:
    config: Any = np.show_config(mode="dicts")
    is_openblas = "openblas" in config.get("Build Dependencies", {}).get("blas", {}).get("name", "")
    found = config.get("SIMD Extensions", {}).get("found", [])
    return is_openblas and ("X86_V4" in found or "AVX512_SKX" in found)


@cache
def _openblas(threadpoolctl: Any) -> Any:
    return threadpoolctl.ThreadpoolController().select(internal_api="openblas")
