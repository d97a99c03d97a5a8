"""Decoding many rows: batches of like length, a batch on each core."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

from tinymsnmt.backend.cpu import MAX_BLAS_THREADS
from tinymsnmt.messages import check_number

_Result = TypeVar("_Result")


def in_batches(
    work: Callable[[list[int]], list[_Result]],
    lengths: Sequence[int],
    size: int,
    threads: int,
    most_at_once: int,
) -> list[_Result]:
    """Gives `work` the row numbers of each batch. Returns its results in the order of the rows."""
    check_number("--batch-size", size, 1, whole=True)
    order = sorted(range(len(lengths)), key=lambda i: -lengths[i])
    batches = [order[start : start + size] for start in range(0, len(order), size)]
    workers = max(1, min(most_at_once, len(batches)))
    with threadpool_limits(min(threads // workers, MAX_BLAS_THREADS), "blas"):
        pool = ThreadPoolExecutor(workers)
        try:
            done = (pool.map if workers > 1 else map)(work, batches)
            results = dict(zip(order, (result for part in done for result in part), strict=True))
        finally:
            pool.shutdown(cancel_futures=True)
    return [results[i] for i in range(len(lengths))]
