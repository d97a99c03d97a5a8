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


def _launch(name: str, blocks: int, *arguments: Any, like: Any = None) -> None:
    """A kernel sees only addresses, so each argument must have exactly the type that it declares.

    Arrays to write are contiguous already, and of the precision of `like` or else of the first
    argument. Those to read are made so here.
    """
    cupy, dtype = namespace(arguments[0]), (arguments[0] if like is None else like).dtype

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
    _launch("lstm_forward", _blocks_for(B * H), z, gates, c_before, gates, c, h, h, B, H, 0, 0)

    def backward(dh: Array, dc: Array) -> tuple[Array, Array]:
        outputs = cupy.empty_like(gates), cupy.empty_like(c)
        _launch(
            "lstm_backward",
            _blocks_for(B * H),
            dh,
            c,
            dc,
            gates,
            c_before,
            c,
            *outputs,
            B,
            H,
            0,
            like=c,
        )
        return outputs

    return (h, c), backward


def through_time(z: Array, U: Any, c: Array, steps: list[slice]) -> Any:
    """Two launches a step each way: the product with U, and a kernel that writes into place."""
    cupy, (B, H), sizes = namespace(z), c.shape, [step.stop - step.start for step in steps]
    gates, recurrent = cupy.empty(z.shape, z.dtype), cupy.empty((B, 4 * H), z.dtype)
    before, states, cells = cupy.empty((3, len(z), H), z.dtype)
    cells_before = [c, *(cells[step] for step in steps)]
    plan = list(zip(steps, sizes, [*sizes[1:], 0], cells_before, strict=False))
    for step, n, next_n, c_before in plan:
        if step.start:
            cupy.matmul(before[step], U.value, out=recurrent[:n])
        outputs = gates[step], cells[step], states[step], before[step.stop :] if next_n else before
        inputs, added = (z[step], recurrent, c_before), n if step.start else 0
        _launch("lstm_forward", _blocks_for(n * H), *inputs, *outputs, n, H, added, next_n)

    def backward(dstates: Array) -> Array:
        (dh, dc), dstates = cupy.zeros((2, B, H), z.dtype), cupy.ascontiguousarray(dstates)
        for step, n, next_n, c_before in reversed(plan):
            inputs = dstates[step], dh, dc, gates[step], c_before, cells[step]
            _launch(
                "lstm_backward", _blocks_for(n * H), *inputs, gates[step], dc, n, H, next_n, like=z
            )
            if step.start:
                cupy.matmul(gates[step], U.value.T, out=dh[:n])
        U.grad += before[B:].T @ gates[B:]
        return gates  # now dz

    return (states, cells_before[-1]), backward


def additive_weights(queries: Array, keys: Array, v: Array, mask: Array) -> Any:
    cupy, (B, T, A), S = namespace(queries), queries.shape, keys.shape[1]
    a = cupy.empty((B, T, S), queries.dtype)
    _launch("attention_forward", B * T, queries, keys, v, mask, a, T, S, A)

    def backward(da: Array) -> tuple[Array, Array, Array]:
        shapes = a.shape, queries.shape, keys.shape, (B, A)
        _, dqueries, dkeys, dv = outputs = [cupy.empty(shape, a.dtype) for shape in shapes]
        _launch("attention_backward", B, da, queries, keys, v, a, *outputs, T, S, A, like=a)
        return dqueries, dkeys, dv.sum(axis=0)

    return a, backward


def follow_tracks(c: Array, M: Array, q: Array, sources: Array) -> Any:
    """One launch each way, whatever the length: a block takes a sentence through all its steps."""
    cupy, (B, T, S), K = namespace(c), c.shape, sources.shape[1]
    qs, (reach, a) = cupy.empty((B, T + 1, 1 + S), c.dtype), cupy.empty((2, B, T, S), c.dtype)
    _launch("tracks_forward", B, c, M, q, sources, qs, reach, a, T, S, K)

    def backward(da: Array, dq: Array) -> tuple[Array, Array, Array]:
        (dc, dreach), dq = cupy.empty((2, B, T, S), c.dtype), dq.astype(c.dtype, order="C")
        inputs = da, c, M, sources, qs, reach, a
        _launch("tracks_backward", B, *inputs, dc, dreach, dq, T, S, K, like=c)
        return dc, qs[:, :T].reshape(B * T, -1).T @ dreach.reshape(B * T, S), dq

    return (a, qs[:, T]), backward


def dot_attend(queries: Array, pairs: Array, mask: Array, heads: int) -> Any:
    cupy, (B, T, E), S = namespace(queries), queries.shape, pairs.shape[1]
    a, context = (cupy.empty(shape, queries.dtype) for shape in [(B, heads, T, S), (B, T, E)])
    mask, sizes = cupy.broadcast_to(mask, (B, 1, T, S)), (heads, T, S, E // heads)
    _launch("dot_forward", B * heads * T, queries, pairs, mask, a, context, *sizes)

    def backward(dcontext: Array) -> tuple[Array, Array]:
        _, dqueries, dpairs = outputs = [cupy.empty(x.shape, a.dtype) for x in (a, queries, pairs)]
        _launch("dot_backward", B * heads, dcontext, queries, pairs, a, *outputs, *sizes, like=a)
        return dqueries, dpairs

    return (context, a), backward


def layer_norm(x: Array, gain: Any, b: Any) -> Any:
    cupy, (N, E), x = namespace(x), x.shape, x.astype(gain.value.dtype, copy=False)
    unit, inverse_std, y = (cupy.empty(shape, x.dtype) for shape in [(N, E), N, (N, E)])
    _launch("norm_forward", N, x, gain.value, b.value, unit, inverse_std, y, E)

    def backward(dy: Array) -> Array:
        dx = cupy.empty_like(y)
        inputs = dy, gain.value, unit, inverse_std
        _launch("norm_backward", N + E, *inputs, dx, gain.grad, b.grad, N, E, like=y)
        return dx

    return y, backward


def hashed_mask(x: Array, rate: float, key: int) -> Array:
    mask = namespace(x).empty(x.shape, x.dtype)
    integers = np.array([key, rate * 2**32, x.size], np.int64)
    _launch("hashed_mask", _blocks_for(x.size), mask, 1 / (1 - rate), *integers)
    return mask


def top_k(x: Array, k: int) -> tuple[Array, Array]:
    values, columns = (namespace(x).empty((len(x), k), dtype) for dtype in (x.dtype, np.int64))
    _launch("top_k", len(x), x, values, columns, -np.inf, x.shape[1], int(k))
    return values, columns


def log_softmax(logits: Array) -> Array:
    logp = namespace(logits).empty(logits.shape, logits.dtype)
    _launch("log_softmax", len(logits), logits, logp, logits.shape[1])
    return logp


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
    values: Array, grads: Array, m: Array, v: Array, clip: Any, rate: float, betas: Any, step: int
) -> None:
    scalars = rate, *betas, *(1 - beta**step for beta in betas)
    arrays = values, grads, m, v, namespace(values).asarray(clip, values.dtype)
    P = len(values)
    _launch("adam_update", _blocks_for(P), *arrays, *map(float, scalars), np.int64(P))
