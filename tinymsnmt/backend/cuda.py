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
            return cupy.ascontiguousarray(x, {"f": dtype, "b": bool}.get(x.dtype.kind, np.int64))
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


def additive_weights(queries: Array, keys: Array, v: Array, mask: Array) -> Any:
    cupy, (B, T, A), S = namespace(queries), queries.shape, keys.shape[1]
    a = cupy.empty((B, T, S), queries.dtype)
    _launch("attention_forward", B * T, queries, keys, v, mask, a, T, S, A)

    def backward(da: Array) -> tuple[Array, Array, Array]:
        shapes = a.shape, queries.shape, keys.shape, (B, A)
        _, dqueries, dkeys, dv = outputs = [cupy.empty(shape, a.dtype) for shape in shapes]
        _launch("attention_backward", B, da, queries, keys, v, a, *outputs, T, S, A)
        return dqueries, dkeys, dv.sum(axis=0)

    return a, backward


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
