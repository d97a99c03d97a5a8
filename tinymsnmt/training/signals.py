"""Holding back Ctrl-C and SIGTERM until a run can stop cleanly."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collected_signals() -> Iterator[list[int]]:
    """Gives a list that collects the signals, in place of their usual effect."""
    received: list[int] = []

    def collect(number: int, _frame: object) -> None:
        if received and number == signal.SIGINT:  # a second Ctrl-C does not wait
            raise KeyboardInterrupt
        received.append(number)

    is_main = threading.current_thread() is threading.main_thread()  # no other may set handlers
    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)  # a closed terminal, except under nohup
    before = {number: signal.signal(number, collect) for number in numbers if is_main}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def deliver(received: list[int]) -> None:
    """Lets the first collected signal have its usual effect."""
    if received:
        signal.raise_signal(received[0])
        raise KeyboardInterrupt  # it was being ignored, but the run is unfinished all the same
