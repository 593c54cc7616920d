"""Computes the spectrograms that share one FFT."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from featurestore.kernels import FULL_SCALE
from featurestore.kernels.compiled import compiled
from featurestore.kernels.simd.lanes import LANES, filled, helper, kernel, lane, load
from featurestore.kernels.simd.spectra import RealFft, plan_real_fft, readable, spectra
from featurestore.kernels.sizes import padded

JOB_SAMPLES = 2**19
SUM_RUN = 64
SAFE_DEPTH = 500
"""A bin this many times under its frame's level is rounded by about 0.0005 dB."""
FLOOR = 10 ** (-90 / 20)
FEW_BANDS = 0.005
MOST_FRAMES, SYNTHETIC = 0.25, 0.9
"""Shares of a full job. They bound the cost for noiseless signals, which doubt every frame."""


class Spectrogram:
    """Tapered frames, `hop` apart, gathered into several sets of bands.

    A set is its bands, and the power of their levels. Bands that are given as their first bins, and
    then the bin after the last, are means of a density in 16-bit counts. Bands that are given as
    weights[band, bin] are weighted sums of the plain FFT.
    """

    def __init__(
        self,
        taper: np.ndarray,
        hop: int,
        rate: float,
        sets: list[tuple[np.ndarray, int]],
        fft: int,
        detrend: bool,
    ) -> None:
        self._size, self._hop, self._sets = fft, hop, sets
        self._plan = plan_real_fft(fft)._replace(averaged=len(taper) if detrend else 0)
        gain = FULL_SCALE / np.sqrt(rate * (taper**2).sum())
        self._taper = padded(taper * gain, fft)
        self._window = self._taper.astype(np.float32)
        bands, weights = [], list[float]()
        for given, power in sets:
            if given.ndim == 1:
                bands += [(*ends, power, -1) for ends in pairwise(given.tolist())]
                continue
            for row in given:
                first, last = np.flatnonzero(row)[[0, -1]]
                bands.append((first, last + 1, power, len(weights)))
                weights += (row[first : last + 1] / gain**power).tolist()
        self._bands, self._weights = np.array(bands, np.int64), np.array(weights, np.float32)
        self.span, self.job = fft, LANES * max(1, JOB_SAMPLES // LANES // fft)

    def levels(self, samples: np.ndarray, frames: int) -> Iterator[np.ndarray]:
        """For each set, linear float32[frame, band]."""
        size, hop, plan = self._size, self._hop, self._plan
        rest = np.empty((frames, len(self._bands)), np.float32)
        samples = readable(samples, frames, hop, size)
        _levels(samples, hop, self._window, plan, *plan.memory(), self._bands, self._weights, rest)
        for starts, power in self._sets:
            bins = len(starts) - (starts.ndim == 1)
            levels, rest = np.ascontiguousarray(rest[:, :bins]), rest[:, bins:]
            width = int(starts[-1] - starts[0]) / bins if starts.ndim == 1 else 0
            if width and (again := _doubtful_frames(levels, power, width, self.job)) is not None:
                stretches = sliding_window_view(samples, size)[again * hop]
                levels[again] = _precise(stretches, self._taper, plan.averaged, starts, power)
            yield levels


def _precise(
    frames: np.ndarray, taper: np.ndarray, averaged: int, starts: np.ndarray, power: int
) -> np.ndarray:
    """The levels of a few frames, in float64."""
    centred = frames - frames[:, :averaged].sum(axis=1, keepdims=True, dtype=float) / max(
        averaged, 1
    )
    spectrum = abs(np.fft.rfft(centred * taper)[:, : starts[-1]]) ** power
    return np.add.reduceat(spectrum, starts[:-1], axis=1) / np.diff(starts)


@kernel
def _levels(
    samples: np.ndarray,
    hop: int,
    window: np.ndarray,
    plan: RealFft,
    work: np.ndarray,
    magnitudes: np.ndarray,
    bands: np.ndarray,
    weights: np.ndarray,
    levels: np.ndarray,
) -> None:
    for next_frame in range(0, len(levels), LANES):
        # The last frames overlap those before, so that the samples need no padding.
        frame = max(min(next_frame, len(levels) - LANES), 0)
        spectra(samples[frame * hop :], hop, window, plan, work, magnitudes)
        for band in range(len(bands)):
            start, stop, power = bands[band, 0], bands[band, 1], bands[band, 2]
            if bands[band, 3] < 0:
                total = _mean(magnitudes, start, stop, power)
            else:
                total = _weighted(magnitudes, start, stop, power, weights, bands[band, 3] - start)
            for i in range(min(LANES, len(levels) - frame)):
                levels[frame + i, band] = lane(total, i)


@helper
def _level(magnitudes: np.ndarray, k: int, power: int) -> Any:
    magnitude = load(magnitudes, k * LANES)
    return magnitude * magnitude if power == 2 else magnitude


@helper
def _mean(magnitudes: np.ndarray, start: int, stop: int, power: int) -> Any:
    total = lost = filled(0)
    # Short runs, added with Kahan's correction, keep a wide band's sum accurate.
    for first in range(start, stop, SUM_RUN):
        run = lost
        for k in range(first, min(first + SUM_RUN, stop)):
            run += _level(magnitudes, k, power)
        before, total = total, total + run
        lost = run - (total - before)
    return total * (1 / (stop - start))


@helper
def _weighted(
    magnitudes: np.ndarray, start: int, stop: int, power: int, weights: np.ndarray, shift: int
) -> Any:
    total = filled(0)
    for k in range(start, stop):
        total += _level(magnitudes, k, power) * weights[k + shift]
    return total


def _doubtful_frames(
    levels: np.ndarray, power: int, band_bins: float, job: int
) -> np.ndarray | None:
    """The frames most worth computing again in float64, if any. A full job has `job` frames.

    An FFT's rounding is spread evenly over frequency, in proportion to the whole frame's level. It
    shows only in bands far under that level, as in loud speech that was low-pass filtered.
    """
    counts = np.zeros(len(levels), np.int64)
    # Averaging hides less than it would of noise, as neighbouring bins' errors are alike.
    depth = SAFE_DEPTH * band_bins**0.25
    if _count_deep(levels, power, depth, counts) <= FEW_BANDS * levels.size:
        return None
    if (doubtful := np.count_nonzero(counts)) > SYNTHETIC * job:
        return None
    return np.argsort(-counts, kind="stable")[: min(doubtful, int(MOST_FRAMES * job))]


@compiled(fastmath={"reassoc"})
def _count_deep(levels: np.ndarray, power: int, depth: float, counts: np.ndarray) -> int:
    frames, bands = levels.shape
    # No level is negative, so their bits have their order, and that search vectorises.
    highest, bits = np.int32(0), levels.ravel().view(np.int32)
    for i in range(len(bits)):
        highest = max(highest, bits[i])
    peak = np.float64(np.int32(highest).view(np.float32))
    total, floor = 0, FLOOR * peak ** (1 / power)
    for frame in range(frames):
        energy = np.float32(0)
        for band in range(bands):
            energy += levels[frame, band] ** 2 if power == 1 else levels[frame, band]
        deep = np.float32(max(np.sqrt(energy / bands) / depth - floor, 0) ** power)
        if deep:
            count = 0
            for band in range(bands):
                count += levels[frame, band] < deep
            counts[frame] = count
            total += count
    return total
