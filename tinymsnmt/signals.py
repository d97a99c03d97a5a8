"""Private. Holding back Ctrl-C and SIGTERM until the program can stop cleanly."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def handled_signals(handle: Callable[[int], None], *others: int) -> Iterator[None]:
    """Calls `handle` for SIGTERM, SIGHUP and these others."""
    is_main = threading.current_thread() is threading.main_thread()  # no other may set handlers
    numbers = [signal.SIGTERM, *others]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)  # a closed terminal, except under nohup
    before = {n: signal.signal(n, lambda n, _: handle(n)) for n in numbers if is_main}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def collected_signals() -> Iterator[list[int]]:
    """Gives a list that collects the signals, in place of their usual effect."""
    received: list[int] = []

    def collect(number: int) -> None:
        if received and number == signal.SIGINT:  # a second Ctrl-C does not wait
            raise KeyboardInterrupt
        received.append(number)

    with handled_signals(collect, signal.SIGINT):
        yield received


def deliver(received: list[int]) -> None:
    """Lets the first collected signal have its usual effect."""
    if received:
        signal.raise_signal(received[0])
        raise KeyboardInterrupt  # it was being ignored, but the run is unfinished all the same
