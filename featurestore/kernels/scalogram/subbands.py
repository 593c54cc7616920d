"""Plans a tier's rows for the processor, so that their inverse FFTs are short.

A block is long, to hold whole frames and the roll-off's ringing, but most wavelets are brief. So
one inverse FFT gives the signal of a band that holds many rows, already rolled off. That signal
is cut into windows of a few hundred samples, whose FFTs stay in the processor's first cache.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import ceil, floor, gcd
from typing import NamedTuple

import numpy as np

from featurestore.kernels.scalogram.banks import envelope_density
from featurestore.kernels.scalogram.envelopes import (
    SHORTEST,
    UNCUT,
    Filter,
    Filters,
    Windows,
    bins_around,
    inverse_fft,
    packed,
    windows,
)
from featurestore.kernels.scalogram.tiers import Tier
from featurestore.kernels.scalogram.wavelet import BAND_WIDTHS, GAIN, REACH_WIDTHS, Wavelet, flushed
from featurestore.kernels.sizes import quick_size

MOST_KINDS = 14
"""Of rows in one subband. It bounds the search."""
WINDOWS = np.unique([4 * quick_size(2 ** (step / 12)) for step in range(120)])
CALL = 30_000
BRIEF_REACH_WIDTHS = 3.75
"""In a window of a frame or less, the tail that wraps round lands beside the sound's own frame."""
FADE_WIDTHS, PAST_NYQUIST = 3.85, 2.2
"""Past Nyquist there is no sound, so a row's Gaussian goes on only so far, to keep it brief."""
CACHED_POINTS = 200
"""The longest FFT that fits the first cache beside its spectrum."""


@dataclass(frozen=True)
class Subband:
    """The block's bins from `first` on, times `gains`, make the signal that `windows` cuts.

    With no gains, the filters take the block's own spectrum.
    """

    filters: Filters
    bins: int
    """How far the block's spectrum is read. Past Nyquist, gains are zero."""
    first: int = 0
    gains: np.ndarray | None = None
    windows: Windows = UNCUT


class _Cut(NamedTuple):
    """A way to compute some rows. Time is in ticks, at which every envelope has a sample."""

    work: float
    rows: slice
    window: int = 0
    """Zero for the whole block."""
    overlap: int = 0
    ticks: int = 0
    """In a frame."""
    first: int = 0
    """The block's bin at which the subband starts."""
    rate: int = 0
    """The subband's samples a tick."""


@lru_cache(maxsize=128)
def split_subbands(tier: Tier, block: int) -> list[Subband]:
    """In the order of the tier's rows, divided in the way that is least work."""
    densities = np.array([envelope_density(tier.wavelet, centre) for centre in tier.centres], int)
    # A subband may end where the density changes, or where the rows have risen an octave.
    kinds = np.column_stack([densities, np.log2(tier.centres) // 1])
    ends = [0, *np.flatnonzero(np.diff(kinds, axis=0, append=np.nan).any(axis=1)) + 1]
    best: list[list[_Cut]] = [[]]
    for stop in ends[1:]:
        ways = [
            [*before, _cheapest(tier, block, slice(first, stop), densities)]
            for first, before in list(zip(ends, best, strict=False))[-MOST_KINDS:]
        ]
        best.append(min(ways, key=lambda cuts: sum(cut.work for cut in cuts)))
    subbands = []
    for cut in best[-1]:
        rows = tier, block, tier.centres[cut.rows], densities[cut.rows].tolist()
        subbands.append(_in_windows(*rows, cut) if cut.window else _uncut(*rows))
    return subbands


def _cheapest(tier: Tier, block: int, rows: slice, densities: np.ndarray) -> _Cut:
    wavelet, centres = tier.wavelet, tier.centres[rows]
    densities, counts = np.unique(densities[rows], return_counts=True)
    whole = _Cut(_work(densities * block) @ counts + CALL, rows)
    ticks, (lows, highs) = gcd(*densities), _edges(wavelet, centres)
    first = floor(lows.min() * block)
    rate = quick_size((highs.max() - first / block) / ticks)
    reach = wavelet.gaussian_reach(centres.min()) * ticks
    overlaps = np.ceil(2 * reach * np.where(ticks >= WINDOWS, BRIEF_REACH_WIDTHS / REACH_WIDTHS, 1))
    fit = (overlaps < WINDOWS) & (block * ticks > WINDOWS)
    fit &= WINDOWS * densities[0] // ticks >= SHORTEST
    # A wavelet that hears down to 0 Hz is cut off there, which makes it ring.
    if first < 0 or not fit.any():
        return whole
    sizes, overlaps = WINDOWS[fit], overlaps[fit].astype(int)
    each = _work(np.outer(sizes, densities // ticks)) @ counts + 1.5 * _work(sizes * rate)
    works = each * np.ceil(((block - tier.overlap) * ticks + overlaps % 2) / (sizes - overlaps))
    i, shared = works.argmin(), _work(np.array(rate * block * ticks)) + 2 * CALL
    cut = _Cut(works[i] + shared, rows, int(sizes[i]), int(overlaps[i]), ticks, first, rate)
    return cut if cut.work < whole.work else whole


def _work(sizes: np.ndarray) -> np.ndarray:
    """The time of envelopes of these sizes, as measured, in the same unit as `CALL`."""
    uncached = np.log2(np.maximum(sizes / CACHED_POINTS, 1))
    return sizes * (4 + np.log2(sizes) + 1.5 * uncached) + 100


def _edges(wavelet: Wavelet, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    widths = wavelet.width(centres)
    faded = np.maximum(centres + FADE_WIDTHS * widths, wavelet.hop / 2 + PAST_NYQUIST * widths)
    return centres - BAND_WIDTHS * widths, np.minimum(centres + BAND_WIDTHS * widths, faded)


def _in_windows(
    tier: Tier, block: int, centres: np.ndarray, densities: list[int], cut: _Cut
) -> Subband:
    wavelet, (*_, window, overlap, ticks, first, rate) = tier.wavelet, cut
    base, (lows, highs) = first / block, _edges(wavelet, centres)
    # Windows start on a tick, which can put the first one's kept samples half a tick early.
    origin, early = divmod(tier.overlap * ticks - overlap, 2)
    starts = origin + np.arange(0, (block - tier.overlap) * ticks + early, window - overlap)
    filters, spacing, size = [], ticks / window, window * rate
    for centre, low, high, density in zip(centres, lows, highs, densities, strict=True):
        each = density // ticks
        bins = bins_around((low - base) / spacing, (high - base) / spacing, window * each)
        gains = flushed(wavelet.gaussian(centre, base + bins * spacing) * (bins < size))
        skipped = overlap * each // 2
        kept = range(skipped, skipped + (window - overlap) * each)
        start = origin * each + skipped - tier.overlap * density // 2
        filters.append(Filter(bins[0], gains, window * each, density, kept, start))

    length = block * ticks * rate
    stride = inverse_fft(length).steps[0, 3]
    legs = max(ceil((min(highs.max(), tier.hop / 2) * block - first) / stride), 1)
    bins = first + np.arange(legs * stride)
    gains = GAIN * flushed(wavelet.roll_off(bins / block)) * _analytic(tier, block, bins) / size
    cuts = windows(starts * rate, length, size)
    return Subband(packed(wavelet, filters), bins[-1] + 1, first, gains.astype(np.float32), cuts)


def _uncut(tier: Tier, block: int, centres: np.ndarray, densities: list[int]) -> Subband:
    wavelet, filters = tier.wavelet, []
    for centre, density in zip(centres, densities, strict=True):
        low, high = wavelet.band(centre)
        bins = bins_around(float(low * block), float(high * block), block * density)
        gains = wavelet.response(centre, bins / block) * _analytic(tier, block, bins)
        skipped = tier.overlap * density // 2
        kept = range(skipped, skipped + (block - tier.overlap) * density)
        filters.append(Filter(bins[0], gains, block * density, density, kept))
    return Subband(packed(wavelet, filters), max(each.first + len(each.gains) for each in filters))


def _analytic(tier: Tier, block: int, bins: np.ndarray) -> np.ndarray:
    """Zero from Nyquist on, and under it what undoes the gain of the block's FFT."""
    samples = block * tier.hop
    return (2 * bins < samples) / samples
