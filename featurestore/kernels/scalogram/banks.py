"""The filters of one tier, for blocks of one length."""

from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import groupby
from types import ModuleType
from typing import Any

import numpy as np

from featurestore.kernels.scalogram.tiers import Tier
from featurestore.kernels.scalogram.wavelet import Wavelet
from featurestore.kernels.sizes import quick_size, radices

LEAST_DENSITY = 16
SLOW_DENSITY, SLOW_WIDTH = 8, 0.02
"""Envelope samples a frame. An envelope that takes many frames to change needs fewer."""
GENEROUS_WIDTHS, GENEROUS_DENSITY = 16, 80
"""With few samples a frame, the beat of two steady tones often aliases to a steady error."""
NO_FIVES = 1, 3, 9, 27
"""Keeps envelope rates off round numbers, where the beats of test tones would meet them."""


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


@lru_cache(maxsize=128)
def lay_out(tier: Tier, block: int, xp: ModuleType) -> list[tuple[Bank, np.ndarray]]:
    """A tier's banks in the order of its rows, each with its `Wavelet.shares`.

    `xp` is NumPy or CuPy, and says where the arrays live.
    """
    wavelet, samples, banks = tier.wavelet, block * tier.hop, []
    for density, run in groupby(tier.centres, partial(envelope_density, wavelet)):
        centres, size = np.array(list(run)), block * density
        middle = np.mean(wavelet.band(centres), axis=0) * block
        first = np.maximum(np.minimum(np.ceil(middle - size / 2), samples // 2 - size), 0)
        gains = np.empty((len(centres), size), np.float32)
        for row, centre in enumerate(centres):
            frequencies = (first[row] + np.arange(size)) / block
            gains[row] = wavelet.response(centre, frequencies) * (frequencies < tier.hop / 2)
        shares = xp.asarray(wavelet.shares(density), np.float32)
        banks.append((_bank(tier, block, xp, first, gains, density), shares))
    return banks


@lru_cache(maxsize=128)
def lowpass_bank(tier: Tier, block: int, xp: ModuleType) -> Bank | None:
    """The filter that gives the signal for the tier below."""
    if not (lowpass := tier.lowpass):
        return None
    frequencies = np.arange(block * lowpass.hop) / block
    # Doubled, as the real part of the analytic signal stands in for the negative frequencies.
    gains = np.where(frequencies, 2, 1) * lowpass.response(frequencies)
    return _bank(tier, block, xp, np.zeros(1), gains[None], lowpass.hop)


def _bank(
    tier: Tier, block: int, xp: ModuleType, first: np.ndarray, gains: np.ndarray, density: int
) -> Bank:
    arrays = xp.asarray(first, np.int64), xp.asarray(gains / (block * tier.hop), np.float32)
    kept = (block - tier.overlap) * density
    return Bank(*arrays, density, block * density, tier.overlap * density // 2, kept)


@lru_cache(maxsize=2**14)
def envelope_density(wavelet: Wavelet, centre: Any) -> int:
    """How many samples of a row's envelope a frame has, on every device."""
    low, high = wavelet.band(centre)
    least = SLOW_DENSITY if wavelet.width(centre) < SLOW_WIDTH else LEAST_DENSITY
    generous = min(GENEROUS_WIDTHS * wavelet.width(centre), GENEROUS_DENSITY)
    density = 2 * quick_size(max(high - low, generous, least) / 2, NO_FIVES)
    return wavelet.hop if density >= wavelet.hop and radices(wavelet.hop) is not None else density
