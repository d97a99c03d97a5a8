"""Private. How far some work has come, and how long the rest will take at the rate so far."""

import threading
import time

from tqdm import tqdm


class Bar(tqdm):  # type: ignore[misc]
    """It is drawn only on a terminal."""

    def __init__(self, total: float, done: float = 0, hidden: bool = False, **style: str) -> None:
        super().__init__(total=total, initial=done, disable=hidden or None, smoothing=0, **style)
        self._began, self._done_before, self._done = time.monotonic(), done, done

    def advance_to(self, done: float) -> None:
        self.update(done - self._done)
        self._done = done

    def time_left(self) -> str:
        """The end of a line of the notes, or nothing while it is unknown."""
        done, left = self._done - self._done_before, self.total - self._done
        if done <= 0 or left <= 0:
            return ""
        return f", about {duration((time.monotonic() - self._began) * left / done)} left"


Bar.set_lock(threading.RLock())  # tqdm's own would fix multiprocessing's start method for good


def duration(seconds: float) -> str:
    for unit, size in (("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"
