"""The CUDA twins: the same functions as their NumPy namesakes, by the kernels in kernels.cu."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from tinymsnmt.backend.arrays import Array, namespace

THREADS = 256  # in a block
_MAX_BLOCKS = 4096  # for a loop that the whole grid shares


def source(dtype: Any) -> str:
    real = {"float32": "float", "float64": "double"}[np.dtype(dtype).name]
    return f"#define REAL {real}\n" + Path(__file__).with_name("kernels.cu").read_text()


@cache
def kernel(cupy: Any, dtype: Any, name: str) -> Callable[..., None]:
    return cupy.RawModule(code=source(dtype)).get_function(name)  # CuPy caches the compilation


def _launch(name: str, blocks: int, *arguments: Any) -> None:
    """A kernel sees only addresses, so each argument must have exactly the type that it declares.

    Arrays to write are contiguous already; those to read are made so here.
    """
    cupy, dtype = namespace(arguments[0]), arguments[0].dtype

    def convert(x: Any) -> Any:
        if isinstance(x, cupy.ndarray):
            return cupy.ascontiguousarray(x, dtype if x.dtype.kind == "f" else np.int64)
        return {int: np.int32, float: dtype.type}.get(type(x), type(x))(x)

    kernel(cupy, dtype, name)((blocks,), (THREADS,), tuple(map(convert, arguments)))


def _blocks_for(elements: int) -> int:
    return min(-(-elements // THREADS), _MAX_BLOCKS)


def lstm_cell(z: Array, c_before: Array) -> Any:
    cupy, (B, H) = namespace(z), c_before.shape
    gates, (c, h) = cupy.empty(z.shape, z.dtype), cupy.empty((2, B, H), z.dtype)
    _launch("lstm_forward", _blocks_for(B * H), z, c_before, gates, c, h, B, H)

    def backward(dh: Array, dc: Array) -> tuple[Array, Array]:
        dz, dc_before = cupy.empty_like(gates), cupy.empty_like(c)
        _launch(
            "lstm_backward", _blocks_for(B * H), dh, dc, gates, c_before, c, dz, dc_before, B, H
        )
        return dz, dc_before

    return (h, c), backward


def attend(query: Array, keys: Array, values: Array, mask: Array, v: Array) -> Any:
    cupy, (B, K, A), (_, S, D) = namespace(query), query.shape, values.shape
    a, context = cupy.empty((B, K, S), query.dtype), cupy.empty((B, K, D), query.dtype)
    _launch("attend_forward", B * K, query, keys, values, mask, v, a, context, K, S, A, D)

    def backward(dcontext: Array, dkeys: Array) -> tuple[Array, Array]:
        da, (dquery, dv) = cupy.empty_like(a), cupy.empty((2, B, A), query.dtype)
        inputs = dcontext, query, keys, values, v, a
        _launch("attend_backward", B, *inputs, da, dquery, dv, dkeys, S, A, D)
        return dquery, dv.sum(axis=0)

    return (context, a), backward


def cross_entropy(logits: Array, targets: Array, smoothing: float = 0.0) -> Any:
    cupy, (N, V), smoothing = namespace(logits), logits.shape, float(smoothing)
    normalisers, losses = cupy.empty((2, N), logits.dtype)
    _launch("cross_entropy_forward", N, logits, targets, normalisers, losses, smoothing, V)

    def backward(dloss: float | Array = 1.0) -> Array:
        dlogits, inputs = cupy.empty((N, V), logits.dtype), (logits, targets, normalisers)
        _launch("cross_entropy_backward", N, *inputs, dlogits, float(dloss), smoothing, V)
        return dlogits

    return losses.sum(), backward


def add_rows(table: Array, ids: Array, rows: Array) -> None:
    _launch("add_rows", len(ids), table, ids, rows, *rows.shape)


def adam_update(
    values: Array, grads: Array, m: Array, v: Array, clip: Any, *scalars: float
) -> None:
    arrays = values, grads, m, v, namespace(values).asarray(clip, values.dtype)
    P = len(values)
    _launch("adam_update", _blocks_for(P), *arrays, *map(float, scalars), np.int64(P))
