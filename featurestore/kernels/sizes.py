"""The lengths at which an FFT is quick, and padding to a length."""

from functools import lru_cache
from math import ceil

import numpy as np

RADICES = (4, 6, 2, 3, 5, 7, 11)
"""In the order of the passes. Even ones go first, so that strides spread over the cache's sets."""


@lru_cache(maxsize=4096)
def radices(size: int) -> tuple[int, ...] | None:
    """The fewest passes of an FFT of this length, or None if it has a large prime factor."""
    if size == 1:
        return ()
    rests = {radix: radices(size // radix) for radix in RADICES if size % radix == 0}
    ways = [(radix, *rest) for radix, rest in rests.items() if rest is not None]
    return min(ways, key=lambda way: (len(way), sum(way)), default=None)


def quick_size(least: float, odd_parts: tuple[int, ...] = (1, 3, 5, 9, 15, 27)) -> int:
    """The next length that is a power of two times one of a few odd numbers."""
    return min(odd << (-(-ceil(least) // odd) - 1).bit_length() for odd in odd_parts)


def padded(values: np.ndarray, length: int) -> np.ndarray:
    """One-dimensional values, followed by zeros if they are fewer than `length`."""
    if len(values) >= length:
        return values
    longer = np.empty_like(values, shape=(length,))
    longer[: len(values)] = values
    longer[len(values) :] = 0
    return longer
