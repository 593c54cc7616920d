"""The lengths at which an FFT is quick."""

from itertools import count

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


def quick_size(least: float) -> int:
    """The next length of the form 2^k times 4, 5, 6 or 7, or below 4. Few sizes need few plans."""
    for doublings in count():
        for base in range(1, 8):
            if base << doublings >= least:
                return base << doublings
    raise AssertionError
