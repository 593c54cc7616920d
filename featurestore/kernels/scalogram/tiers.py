"""Splits the rows into tiers that need alike context, each fed by the tier above.

Low rows need seconds of context but little bandwidth, so a tier hands down a decimated signal.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np
from scipy.special import ndtr

from featurestore.kernels.scalogram.wavelet import BAND_WIDTHS, REACH_WIDTHS, Wavelet, flushed
from featurestore.kernels.sizes import quick_size

TIER_RATIO = 16
LONGEST_REACH = 2048
"""In samples. Rows that hear further wait for a decimated signal, if one can be made."""
BLOCK_SAMPLES = 2**14, 2**16
BLOCK_LEVELS = 2**21


@dataclass(frozen=True)
class Lowpass:
    """A filter with a Gaussian edge, after which a frame is `hop` samples."""

    cutoff: float
    width: float
    hop: int

    def response(self, frequency: np.ndarray) -> np.ndarray:
        return flushed(ndtr((self.cutoff - frequency) / self.width))


@dataclass(frozen=True, eq=False)
class Tier:
    """Rows that share the forward FFT of each overlap-save block. Lengths are in frames."""

    wavelet: Wavelet
    centres: np.ndarray
    hop: int
    """Samples a frame in this tier's signal."""
    overlap: int
    lowpass: Lowpass | None

    @property
    def block(self) -> int:
        """A block length that wastes little on overlap, yet stays in the cache."""
        least, most = (samples // max(self.hop, 16) for samples in BLOCK_SAMPLES)
        step = max(min(7 * self.overlap, most - self.overlap), least, self.overlap, 3)
        step = min(step, max(BLOCK_LEVELS // max(len(self.centres), 1), self.overlap // 8))
        return self.block_for(step)

    def block_for(self, step: float) -> int:
        """The shortest block that advances this far."""
        return 4 * quick_size((self.overlap + step) / 4)


def split_tiers(wavelet: Wavelet, centres: np.ndarray) -> list[Tier]:
    """From the highest rows down. Each tier takes the last of the rows that remain."""
    tiers, hop = [], wavelet.hop
    while len(centres):
        reaches = wavelet.reach(centres)
        wanted = reaches[centres >= centres[-1] / TIER_RATIO].max()
        tier = _tier(wavelet, centres, hop, min(wanted, LONGEST_REACH / hop))
        if not len(tier.centres) and not tier.lowpass:
            tier = _tier(wavelet, centres, hop, wanted)
        tiers.append(tier)
        centres = centres[: len(centres) - len(tier.centres)]
        hop = tier.lowpass.hop if tier.lowpass else hop
    return tiers


def _tier(wavelet: Wavelet, centres: np.ndarray, hop: int, reach: float) -> Tier:
    overlap = ceil(2 * reach)
    overlap += overlap * hop % 2
    (too_slow,) = np.nonzero(2 * wavelet.reach(centres) > overlap)
    if not len(too_slow):
        return Tier(wavelet, centres, hop, overlap, None)
    left, taken = np.split(centres, [too_slow[-1] + 1])
    width = REACH_WIDTHS / (np.pi * overlap)
    cutoff = wavelet.band(left)[1].max() + BAND_WIDTHS * width
    lowpass = Lowpass(cutoff, width, 2 * quick_size(cutoff + BAND_WIDTHS * width))
    pays = hop > 16 and 2 * lowpass.hop <= hop
    return Tier(wavelet, taken, hop, overlap, lowpass if pays else None)
