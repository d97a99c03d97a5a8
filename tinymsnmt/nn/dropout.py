"""Dropout."""

from functools import cached_property

import numpy as np

from tinymsnmt.backend.arrays import Array, namespace
from tinymsnmt.backend.twins import has_cuda_twin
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

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self._seed)

    def __call__(self, x: Array) -> tuple[Array, Backward]:
        if self._rate == 0:
            return identity(x)
        if namespace(x) is np:
            mask = np.asarray(self._rng.random(x.shape, np.float32) >= self._rate, x.dtype)
            mask *= 1 / (1 - self._rate)
        else:  # a generator on a GPU is costly to make, and a hash needs none
            mask = hashed_mask(x, float(self._rate), int(self._rng.integers(2**32)))

        def backward(dy: Array) -> Array:
            return dy * mask

        return x * mask, backward


@has_cuda_twin
def hashed_mask(x: Array, rate: float, key: int) -> Array:
    """0 or 1 / (1 - rate) for each element, by its index and the key, mixed as in MurmurHash3."""
    bits = namespace(x).arange(x.size, dtype=np.uint32).reshape(x.shape)
    for _ in range(2):
        bits = bits + np.uint32(key)
        bits = (bits ^ bits >> 16) * np.uint32(0x85EBCA6B)
        bits = (bits ^ bits >> 13) * np.uint32(0xC2B2AE35)
    return (bits >= np.uint32(rate * 2**32)).astype(x.dtype) * (1 / (1 - rate))
