"""Computes short clips whole: with a clip in each lane, or with a row of one clip in each.

Blocks of a clip would be mostly overlap, and its low rows would follow seconds of silence.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from math import ceil, floor
from typing import Any

import numpy as np

from featurestore.kernels.scalogram.banks import envelope_density
from featurestore.kernels.scalogram.cpu import NO_WINDOW, joined
from featurestore.kernels.scalogram.envelopes import (
    UNCUT,
    Filter,
    Filters,
    bins_around,
    packed,
    smooth,
)
from featurestore.kernels.scalogram.wavelet import (
    BAND_WIDTHS,
    GAIN,
    REACH_WIDTHS,
    ROLL_OFF_REACH,
    STENCIL,
    Wavelet,
    flushed,
)
from featurestore.kernels.simd.lanes import LANES, POINT, kernel, load, scratch, store
from featurestore.kernels.simd.spectra import plan_real_fft, readable, spectra
from featurestore.kernels.sizes import padded, quick_size

MOST_POINTS, MOST_SAMPLES = 1_600_000, 2**16
"""Of all lanes' envelopes, and of a block. With more, a stream is as quick and needs less."""
LEAST_MARGIN = 4
FEWEST_TOGETHER = LANES // 2
CONJUGATE = np.array([[1], [-1]], np.float32)
FEW_LENGTHS = 1, 3, 5, 9
"""Each length of block has filters of its own, which take time to make and memory to keep."""


class Clips:
    """A clip and a margin of silence make one block. Rows that hear further take a double block."""

    def __init__(self, wavelet: Wavelet, centres: np.ndarray) -> None:
        self.wavelet, self._rows = wavelet, len(centres)
        self.margin = max(ceil(ROLL_OFF_REACH / wavelet.hop), LEAST_MARGIN)

        def kind(centre: Any) -> tuple[int, int]:
            return envelope_density(wavelet, centre), 1 + int(wavelet.reach(centre) > self.margin)

        runs = [(*key, np.array(list(run))) for key, run in groupby(centres, kind)]
        self.groups = [
            (density, blocks, own[first : first + LANES])
            for density, blocks, own in runs
            for first in range(0, len(own), LANES)
        ]
        """The rows that share the lanes, after their density and their number of blocks."""
        self._columns = np.cumsum([0, *(len(own) for *_, own in self.groups)])
        points = LANES * sum(density * blocks for density, blocks, _ in self.groups)
        block = min(MOST_POINTS // points, MOST_SAMPLES // wavelet.hop)
        self.longest = (block - self.margin - wavelet.spread) * wavelet.hop
        """In samples."""

    def levels(self, clips: dict[int, np.ndarray]) -> Iterator[tuple[list[int], np.ndarray]]:
        """Some clips' keys, and their envelopes as [clip, frame, row], as long as the longest's.

        At least `STENCIL` rows of zeros follow. No value depends on the other clips.
        """
        hop, alike = self.wavelet.hop, defaultdict(list)
        for key, clip in clips.items():
            alike[_block(-(-len(clip) // hop) + self.wavelet.spread + self.margin)].append(key)
        for block, keys in alike.items():
            while len(keys) >= FEWEST_TOGETHER:
                some, keys = keys[:LANES], keys[LANES:]
                yield some, self._together([clips[key] for key in some], block)
            for key in keys:
                yield [key], self._alone(clips[key], block)

    def _together(self, clips: list[np.ndarray], block: int) -> np.ndarray:
        hop, skipped = self.wavelet.hop, 2 * self.wavelet.spread
        signals = scratch("clips", LANES * 2 * block * hop).reshape(LANES, -1)
        signals.fill(0)
        for signal, clip in zip(signals, clips, strict=False):
            signal[: len(clip)] = clip
        frames = max(map(len, clips)) // hop
        sums = self._sums(signals, block, frames, self._rows + STENCIL)
        levels = joined(sums, sums.shape[1] // LANES).reshape(LANES, -1, len(sums))
        return levels[: len(clips), skipped : skipped + frames]

    def _alone(self, clip: np.ndarray, block: int) -> np.ndarray:
        hop = self.wavelet.hop
        signal = padded(clip, 2 * block * hop)[None]
        sums = self._sums(signal, block, len(clip) // hop, len(self.groups))
        levels = np.zeros((len(clip) // hop, self._rows + max(STENCIL, LANES)), np.float32)
        _join_groups(sums, 2 * self.wavelet.spread, self._columns, levels)
        return levels[None]

    def _sums(self, signals: np.ndarray, block: int, frames: int, rows: int) -> np.ndarray:
        """What `smooth` gives for one signal, or one a lane, from `spread` frames before them."""
        (count, size), together = signals.shape, len(signals) > 1
        filters, below, above = _filters(self, block, together)
        plan, apart, end = plan_real_fft(size), size * together, below + size // 2 + 1
        work, memory = plan.memory(below + max(above, len(plan.order) + LANES))
        samples = readable(signals.ravel(), count, apart, size)
        spectra(samples, apart, NO_WINDOW, plan, work, memory[below * POINT :])
        bins = memory.reshape(-1, 2, LANES)
        bins[:below], bins[end : below + above] = bins[2 * below : below : -1] * CONJUGATE, 0
        spectrum = (bins if together else bins[: below + above, :, :1].copy())[below:].ravel()
        covered = frames + 2 * self.wavelet.spread
        sums = scratch("sums", rows * (covered + self.wavelet.taps - 1) * LANES).reshape(rows, -1)
        sums.fill(0)
        work = scratch("work", (filters.largest + 1) * POINT)
        smooth(spectrum, UNCUT, spectrum, filters, covered, work, sums)
        return sums


@lru_cache(maxsize=1024)
def _block(frames: int) -> int:
    return 4 * quick_size(frames / 4, FEW_LENGTHS)


@lru_cache(maxsize=32)
def _filters(clips: Clips, block: int, together: bool) -> tuple[Filters, int, int]:
    """With the bins of the double block that they read, below and above 0 Hz."""
    wavelet, lags, filters = clips.wavelet, block - clips.margin, []
    for density, blocks, centres in clips.groups:
        kept, size = range(-wavelet.spread * density, lags * density), blocks * block * density
        first, gains = _gains(wavelet, centres, blocks * block, lags, size)
        for each in gains.T[: len(centres)] if together else [gains]:
            filters.append(Filter(first, each, size, density, kept, spacing=2 // blocks))
    below = -min(0, *(each.first * each.spacing for each in filters))
    above = max((each.first + len(each.gains)) * each.spacing for each in filters)
    return packed(wavelet, filters), int(below), int(above)


def _gains(
    wavelet: Wavelet, centres: np.ndarray, block: int, lags: int, size: int
) -> tuple[int, np.ndarray]:
    """The first bin, and gains[bin, lane] that are right for sound up to `lags` frames away.

    A wavelet that would reach round the block is faded out beyond those lags. That blurs its
    response by the spectrum of the fade, a box of the block's length with Gaussian edges.
    """
    lows, highs = wavelet.band(centres)
    reaches = wavelet.reach(centres)
    (faded,) = np.nonzero(reaches > block - lags)
    blur = REACH_WIDTHS / (np.pi * (block - 2 * lags)) if len(faded) else 0
    low, high = (
        (lows.min() - BAND_WIDTHS * blur) * block,
        (highs.max() + BAND_WIDTHS * blur) * block,
    )
    bins = bins_around(low, high, size, min(floor(low), 0))
    frequencies = bins[:, None] / block
    gains = np.zeros((len(bins), LANES))
    gains[:, : len(centres)] = wavelet.response(centres, frequencies) * (frequencies >= 0)
    for row in faded:
        period = block + reaches[row]
        fine = np.arange(ceil(lows[row] * period), highs[row] * period) / period
        gaps = frequencies - fine
        fade = np.sinc(gaps * block) * np.exp(-0.5 * (gaps / blur) ** 2) * block / period
        gains[:, row] = GAIN * flushed(fade @ wavelet.gaussian(centres[row], fine))
    return bins[0], gains * (frequencies < wavelet.hop / 2) / (block * wavelet.hop)


@kernel
def _join_groups(sums: np.ndarray, skipped: int, columns: np.ndarray, out: np.ndarray) -> None:
    """Each group overwrites the unused lanes of the one before, which are zero."""
    for frame in range(len(out)):
        for group in range(len(sums)):
            levels = load(sums, group * sums.shape[1] + (skipped + frame) * LANES)
            store(out, frame * out.shape[1] + columns[group], levels)
