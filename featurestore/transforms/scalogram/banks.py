"""The filters of one tier, for blocks of one length."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from types import ModuleType

import numpy as np
from scipy.special import ndtr

from featurestore.transforms.scalogram.tiers import Tier
from featurestore.transforms.sizes import quick_size, radices

LEAST_DENSITY = 16
SLOW_DENSITY, SLOW_WIDTH = 8, 0.02
"""Envelope samples a frame. An envelope that takes many frames to change needs fewer."""


@dataclass(frozen=True)
class Bank:
    """Filters whose outputs have `density` samples a frame, and so one length of inverse FFT.

    Filter `i` is `gains[i]` on the bins from `first[i]` on. Of each block's `size` outputs,
    `kept` from `skipped` on are free of wrap-around.
    """

    first: np.ndarray
    gains: np.ndarray
    density: int
    size: int
    skipped: int
    kept: int


@dataclass(frozen=True)
class Layout:
    """A tier's banks in the order of its rows, each with its `Wavelet.shares`."""

    banks: list[tuple[Bank, np.ndarray]]
    lowpass: Bank | None


@lru_cache(maxsize=64)
def lay_out(tier: Tier, block: int, xp: ModuleType) -> Layout:
    """`xp` is NumPy or CuPy, and says where the arrays live."""
    wavelet, samples = tier.wavelet, block * tier.hop

    def bank(first: np.ndarray, gains: np.ndarray, density: int) -> Bank:
        arrays = xp.asarray(first, np.int64), xp.asarray(gains / samples, np.float32)
        kept = (block - tier.overlap) * density
        return Bank(*arrays, density, block * density, tier.overlap * density // 2, kept)

    banks = []
    for density, run in groupby(tier.centres, lambda centre: _density(tier, centre)):
        centres = np.array(list(run))
        low, high = (np.ceil(edge * block).astype(int) for edge in wavelet.band(centres))
        width = min(max((high - low).max(), 1), samples // 2, block * density)
        first = np.minimum(low, samples // 2 - width)
        gains = wavelet.response(centres[:, None], (first[:, None] + np.arange(width)) / block)
        banks.append((bank(first, gains, density), xp.asarray(wavelet.shares(density), np.float32)))
    if not (lowpass := tier.lowpass):
        return Layout(banks, None)
    frequencies = np.arange(block * lowpass.hop // 2) / block
    # Doubled, as the real part of the analytic signal stands in for the negative frequencies.
    gains = np.where(frequencies, 2, 1) * ndtr((lowpass.cutoff - frequencies) / lowpass.width)
    return Layout(banks, bank(np.zeros(1), gains[None], lowpass.hop))


def _density(tier: Tier, centre: np.ndarray) -> int:
    wavelet = tier.wavelet
    low, high = wavelet.band(centre)
    least = SLOW_DENSITY if wavelet.width(centre) < SLOW_WIDTH else LEAST_DENSITY
    density = quick_size(max(high - low, least))
    return wavelet.hop if density >= wavelet.hop and radices(wavelet.hop) is not None else density
