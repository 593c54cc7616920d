"""The lengths at which an FFT is quick."""

from math import ceil

RADICES = (4, 6, 2, 3, 5, 7, 11)
"""In the order of the passes. Even ones go first, so that strides spread over the cache's sets."""


def radices(size: int) -> list[int] | None:
    """The passes of an FFT of this length, or None if it has a large prime factor."""
    passes = []
    for radix in RADICES:
        while size % radix == 0:
            passes.append(radix)
            size //= radix
    return passes if size == 1 else None


def quick_size(least: float, odd_parts: tuple[int, ...] = (1, 3, 5, 9, 15, 27)) -> int:
    """The next length that is a power of two times one of a few odd numbers."""
    return min(odd << (-(-ceil(least) // odd) - 1).bit_length() for odd in odd_parts)
