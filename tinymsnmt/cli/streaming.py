"""Feeding rows to a model in chunks, so that memory stays flat and a pipe gets prompt answers."""

import queue
import threading
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from tinymsnmt.text.corpus import Corpus
from tinymsnmt.text.spool import Spool

_FIRST_CHUNK = 8  # rows; small, so that output starts at once
_PAUSE = 0.01  # seconds without a new row, after which a chunk is sent as it is

Rows = list[list[str]]


def chunks(corpus: Corpus, size: int) -> Iterator[Rows]:
    """Files are read to the end first, so that an error in them comes before any output."""
    if corpus.is_piped:
        return _as_they_arrive(corpus.rows, size)
    return _evenly(iter(Spool(corpus.rows)), size)


def _evenly(rows: Iterator[list[str]], size: int) -> Iterator[Rows]:
    chunk = list(islice(rows, _FIRST_CHUNK))
    while chunk:
        yield chunk
        chunk = list(islice(rows, size))


def _as_they_arrive(rows: Iterator[list[str]], size: int) -> Iterator[Rows]:
    arrivals: queue.Queue[list[str] | Exception] = queue.Queue(size)

    def read() -> None:
        try:
            while True:
                arrivals.put(next(rows))
        except Exception as end:  # StopIteration, or bad input
            arrivals.put(end)

    threading.Thread(target=read, daemon=True).start()
    wanted = _FIRST_CHUNK
    while True:
        items = [arrivals.get()]
        with suppress(queue.Empty):
            while len(items) < wanted and isinstance(items[-1], list):
                items.append(arrivals.get(timeout=_PAUSE))
        yield [item for item in items if isinstance(item, list)]
        if isinstance(items[-1], StopIteration):
            return
        if isinstance(items[-1], Exception):
            raise items[-1]
        wanted = size
