"""Dropout."""

from tinymsnmt.backend.arrays import Array, namespace
from tinymsnmt.nn.parameters import Backward, identity


class Dropout:
    """Zeroes each element with probability `rate`, and scales the others to keep the mean.

    Make one for each batch. Its masks follow from `seed`, so a resumed run needs no saved
    generator.
    """

    def __init__(self, rate: float = 0.0, seed: int = 0) -> None:
        if not 0 <= rate < 1:
            raise ValueError(f"a dropout rate is at least 0 and below 1, not {rate}")
        self._rate, self._seed = rate, seed
        self._rng = None

    def __call__(self, x: Array) -> tuple[Array, Backward]:
        if self._rate == 0:
            return identity(x)
        xp = namespace(x)
        rng = self._rng = self._rng or xp.random.default_rng(self._seed)
        mask = (rng.random(x.shape, dtype=xp.float32) >= self._rate).astype(x.dtype)
        mask *= 1 / (1 - self._rate)

        def backward(dy: Array) -> Array:
            return dy * mask

        return x * mask, backward
