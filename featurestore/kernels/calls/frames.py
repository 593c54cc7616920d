"""What each frame shows of a whistle: how far it stands out, and its frequency and level.

Power is held as float32[block, bin, frame], so that loops over a block's frames vectorise.
"""

import math
from collections import deque
from functools import lru_cache
from typing import cast

import numpy as np

from featurestore.kernels.calls import FREQUENCY, HARMONIC, LEVEL, SCORE, SHOWN, SNR, TONALITY
from featurestore.kernels.compiled import compiled
from featurestore.kernels.simd.lanes import LANES, filled, helper, kernel, lane, load, store
from featurestore.kernels.simd.spectra import RealFft, plan_real_fft, readable, spectra

F = np.float32
BATCH, MOST_SPENT = 1024, 12
BLOCK = 32
"""Frames that share a noise floor."""
PAUSE = 8
"""Frames. A tone in a clip that falls silent for this long is no part of the floor."""
GUARD, NEAR, FLANK = 4, 14, 30
"""In bins of 500 Hz. A bin is compared with those past GUARD, up to NEAR or FLANK away."""
DISTRUST = 0.15
"""The share of a burst's level that is taken off a peak in it: a burst's spectrum is uneven."""
SURE = 12.0
"""Any peak with this score may be the ridge. The loudest is, and not the clearest harmonic."""
DEEPEST = 1e-8
"""No floor lies further under its block's loudest bin, so that noiseless audio has one too."""
SILENCE = 1e-30
DB_PER_OCTAVE = 10 * math.log10(2)


class PowerSpectra:
    """Hann frames of two hops each, up to `BATCH` at once. A full-scale sine has a power of 1."""

    def __init__(self, hop: int, bins: range) -> None:
        size = 2 * hop
        self._hop, self._bins, self._plan = hop, bins, plan_real_fft(size)
        taper = np.sin(np.pi * (np.arange(size) + 0.5) / size) ** 2
        self._window = (2 * taper / taper.sum()).astype(F)
        self._spent: deque[np.ndarray] = deque(maxlen=MOST_SPENT)
        self.span = (BLOCK + 1) * hop
        """The samples that may be read from the last frame's start, since blocks are whole."""

    def recycle(self, power: np.ndarray) -> None:
        """Take back a result, to be written over: new pages of memory cost more than the FFT."""
        self._spent.append(cast(np.ndarray, power.base))

    def __call__(self, samples: np.ndarray, frames: int) -> tuple[np.ndarray, np.ndarray]:
        """The power, and its mean as [block, bin]. A last, partial block has no mean."""
        blocks, plan = -(-frames // BLOCK), self._plan
        try:
            power = self._spent.pop()[:blocks]
        except IndexError:
            power = np.empty((BATCH // BLOCK, len(self._bins), BLOCK), F)[:blocks]
        means = np.empty(power.shape[:2], F)
        samples = readable(samples, blocks * BLOCK, self._hop, plan.size)
        _power(samples, self._hop, self._window, plan, *plan.memory(), self._bins[0], power, means)
        if frames % BLOCK:
            power[-1, :, frames % BLOCK :] = 0
        return power, means[: frames // BLOCK]


power_spectra = lru_cache(4)(PowerSpectra)


@kernel
def _power(
    samples: np.ndarray,
    hop: int,
    window: np.ndarray,
    plan: RealFft,
    work: np.ndarray,
    magnitudes: np.ndarray,
    lowest: int,
    power: np.ndarray,
    means: np.ndarray,
) -> None:
    blocks, bins = means.shape
    for block in range(blocks):
        out = power[block]
        for first in range(0, BLOCK, LANES):
            spectra(samples[(block * BLOCK + first) * hop :], hop, window, plan, work, magnitudes)
            for k in range(bins):
                magnitude = load(magnitudes, (lowest + k) * LANES)
                store(out, k * BLOCK + first, magnitude * magnitude)
        for k in range(bins):
            sums = filled(0)
            for first in range(0, BLOCK, LANES):
                sums += load(out, k * BLOCK + first)
            total = F(0)
            for i in range(LANES):
                total += lane(sums, i)
            means[block, k] = total / F(BLOCK)


def noise_floor(means: np.ndarray, steady: int, first: int, stop: int) -> np.ndarray:
    """For some blocks, each bin's highest level that is kept up for `steady` blocks around them.

    This is a morphological opening. It follows a step in the noise at once, and takes in a steady
    tone, however much of the time is filled by shorter sounds.
    """
    steady = min(steady, len(means))
    lows = np.zeros((len(means) + steady - 1, means.shape[1]), F)
    lows[steady - 1 : len(means)] = _running(np.minimum, means, steady)
    floor = _running(np.maximum, lows[first : stop + steady - 1], steady)
    # A tone that wavers spills into the next bin.
    floor[:, 1:-1] = _running(np.maximum, floor.T, 3).T
    deepest = means[first:stop].max(axis=1, keepdims=True) * F(DEEPEST) + F(SILENCE)
    return np.maximum(floor, deepest)


def floor_ceiling(power: np.ndarray, frames: int) -> np.ndarray:
    """The most that the floor can be in a clip, which one call may all but fill.

    It is the mean spectrum without its narrow peaks, but for tones that never pause.
    """
    along = power.transpose(0, 2, 1).reshape(-1, power.shape[1])[:frames]
    few = min(PAUSE, frames)
    quietest = along[: frames - frames % few].reshape(-1, few, along.shape[1]).mean(1).min(0)
    quietest = np.minimum(quietest, along[-few:].mean(0))
    mean = along.mean(0)
    reach = min(NEAR, len(mean)) // 2
    smooth = _running(np.minimum, np.pad(mean, 2 * reach, "edge"), 2 * reach + 1)
    return np.maximum(_running(np.maximum, smooth, 2 * reach + 1), 2 * quietest)


def _running(extreme: np.ufunc, rows: np.ndarray, length: int) -> np.ndarray:
    """The extreme of every `length` consecutive rows, by doubling."""
    covered = 1
    while covered < length:
        shift = min(covered, length - covered)
        rows = extreme(rows[:-shift], rows[shift:])
        covered += shift
    return rows


@helper
def _decibels(ratio: float) -> np.float32:
    """Within 0.02 dB, from the number's bits."""
    bits = F(ratio).view(np.int32)
    rest = F(np.int32(bits & 0x7FFFFF)) * F(2.0**-23)
    octaves = F(np.int32(bits - (127 << 23))) * F(2.0**-23) + F(0.346) * rest * (F(1) - rest)
    return octaves * F(DB_PER_OCTAVE)


@helper
def _flanks(k: int, guard: int, reach: int, bins: int) -> tuple[int, int, int, int]:
    """The bounds of the bins below and above `k`. At the spectrum's ends they keep its last."""
    return (
        max(k - reach, 0),
        max(k - guard, 1),
        min(k + guard + 1, bins - 1),
        min(k + reach + 1, bins),
    )


@compiled(error_model="numpy", fastmath={"contract", "nnan", "nsz"})
def show_frames(
    power: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    floor: np.ndarray,
    low: int,
    high: int,
    first_bin: int,
    spacing: float,
) -> np.ndarray:
    """`SHOWN` for each frame. `before` and `after` are the spectra that adjoin these blocks.

    Whistles are sought in the bins from `low` up to `high`. Bin 0 is at `first_bin * spacing` Hz.
    """
    blocks, bins = floor.shape
    shown = np.empty((blocks * BLOCK, len(SHOWN)), F)
    raised = np.empty((bins, BLOCK), F)
    decibels = np.empty((bins, BLOCK), F)
    sums = np.zeros((bins + 1, BLOCK), F)
    contrast = np.zeros((bins, BLOCK), F)
    best, loudest, ridge = np.empty(BLOCK, F), np.empty(BLOCK, F), np.empty(BLOCK, np.int32)
    row = np.empty(BLOCK + 2, F)
    for block in range(blocks):
        own = power[block]
        for k in range(bins):
            row[0] = power[block - 1, k, BLOCK - 1] if block else before[k]
            row[BLOCK + 1] = power[block + 1, k, 0] if block + 1 < blocks else after[k]
            for t in range(BLOCK):
                row[t + 1] = own[k, t]
            scale = F(1 / 3) / floor[block, k]
            for t in range(BLOCK):
                raised[k, t] = (row[t] + row[t + 1] + row[t + 2]) * scale
        for k in range(bins):
            a, b, c, d = max(k - 2, 0), max(k - 1, 0), min(k + 1, bins - 1), min(k + 2, bins - 1)
            for t in range(BLOCK):
                total = raised[a, t] + raised[b, t] + raised[k, t] + raised[c, t] + raised[d, t]
                decibels[k, t] = _decibels(max(total * F(0.2), F(0.5)))
                sums[k + 1, t] = sums[k, t] + decibels[k, t]
        best[:] = 0
        for k in range(low, high):
            a, b, c, d = _flanks(k, GUARD, FLANK, bins)
            below, above, both = F(1) / F(b - a), F(1) / F(d - c), F(1) / F(b - a + d - c)
            for t in range(BLOCK):
                left, right = sums[b, t] - sums[a, t], sums[d, t] - sums[c, t]
                burst = min(max(min(left * below, right * above) - F(2), F(0)), F(10))
                contrast[k, t] = decibels[k, t] - (left + right) * both - F(DISTRUST) * burst
                best[t] = max(best[t], contrast[k, t])
        loudest[:], ridge[:] = -1, low
        for k in range(low, high):
            for t in range(BLOCK):
                enough = min(F(0.75) * best[t], F(SURE))
                candidate = own[k, t] if contrast[k, t] >= enough else F(-1)
                ridge[t] = np.int32(k) if candidate > loudest[t] else ridge[t]
                loudest[t] = max(loudest[t], candidate)
        for t in range(BLOCK):
            k, frame = ridge[t], block * BLOCK + t
            peak = own[k, t] + F(SILENCE)
            left = np.sqrt(own[max(k - 1, 0), t] / peak)
            right = np.sqrt(own[min(k + 1, bins - 1), t] / peak)
            # Exact for a steady tone under a Hann window.
            offset = min(max(F(2) * (right - left) / (left + F(2) + right), F(-1)), F(1))
            place = first_bin + k + offset
            harmonic = F(0)
            for multiple in (0.5, 1.5, 2.0):
                other = int(place * multiple + 0.5) - first_bin
                if low <= other < high:
                    harmonic = max(harmonic, contrast[other, t])
            # The three bins of a tone hold 1.5 times its power.
            level = peak * (F(1) + left * left + right * right) / F(1.5)
            a, b, c, d = _flanks(k, GUARD - 1, NEAR, bins)
            left, right = (sums[b, t] - sums[a, t]) / F(b - a), (sums[d, t] - sums[c, t]) / F(d - c)
            top = max(decibels[max(k - 1, 0), t], decibels[k, t], decibels[min(k + 1, bins - 1), t])
            # The louder side counts for more, or the edge of a band of noise would stand out.
            sharpness = top - F(0.75) * max(left, right) - F(0.25) * min(left, right)
            shown[frame, SCORE] = best[t]
            loud = F(DISTRUST) * max(max(left, right) - F(10), F(0))
            shown[frame, TONALITY] = F(0.7) * sharpness + F(0.3) * best[t] - loud
            shown[frame, FREQUENCY] = place * spacing
            shown[frame, LEVEL] = _decibels(level)
            shown[frame, SNR] = _decibels(level / floor[block, k])
            shown[frame, HARMONIC] = harmonic
    return shown
