"""Running a search, or any other work, on batches of like length, one batch on each core."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any

from threadpoolctl import threadpool_limits

from tinymsnmt.backend.cpu import MAX_BLAS_THREADS

_lock, _callers, _limits = threading.Lock(), list[None](), ExitStack()


def in_batches(
    work: Callable[[list[Any]], list[Any]],  # gives a result for each item of a batch
    items: Sequence[Any],
    length: Callable[[Any], int],
    size: int,
    threads: int,
    side_by_side: bool,  # or else the threads are BLAS's, and share one batch
) -> list[Any]:
    order = sorted(range(len(items)), key=lambda i: -length(items[i]))
    batches = [[items[i] for i in order[k : k + size]] for k in range(0, len(order), size)]
    workers = max(1, min(threads if side_by_side else 1, len(batches)))
    with _blas_threads(min(threads // workers, MAX_BLAS_THREADS)):
        pool = ThreadPoolExecutor(workers)
        try:
            done = (pool.map if workers > 1 else map)(work, batches)
            results = dict(zip(order, chain.from_iterable(done), strict=True))
        finally:
            pool.shutdown(cancel_futures=True)
    return [results[i] for i in range(len(items))]


@contextmanager
def _blas_threads(count: int) -> Iterator[None]:
    """The limit is the whole process's. Of callers that overlap, the last to leave restores it."""
    with _lock:
        if not _callers:
            _limits.enter_context(threadpool_limits(count, "blas"))
        _callers.append(None)
    try:
        yield
    finally:
        with _lock:
            _callers.pop()
            if not _callers:
                _limits.close()
