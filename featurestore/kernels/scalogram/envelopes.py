"""Turns spectra into rows' smoothed envelopes, on the processor."""

from collections import defaultdict
from functools import cache, lru_cache
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from featurestore.kernels.scalogram.wavelet import RUN, TAPS, Wavelet
from featurestore.kernels.simd.butterfly import BY_LANE, FOLDED, PLAIN, first_pass, last_pass
from featurestore.kernels.simd.fft import Fft, fft, plan_fft, point, set_point
from featurestore.kernels.simd.lanes import (
    LANES,
    POINT,
    filled,
    helper,
    kernel,
    load,
    repeated,
    store,
)

SHORTEST = 8
"""A filter's FFT needs a first pass and a last one."""


class Filter(NamedTuple):
    """An inverse FFT of `size` points that gives an envelope, with `density` samples a frame."""

    first: int
    gains: np.ndarray
    """For the bins that `bins_around` gives. With [bin, lane], lanes are rows of one signal."""
    size: int
    """A multiple of 4, and at least `SHORTEST`."""
    density: int
    kept: range
    """The samples that are free of wrap-around."""
    start: int = 0
    """The first of those in the first window, counted from the first frame's."""
    spacing: int = 0
    """For a clip: how many bins of its spectrum make one of the filter's."""


def bins_around(low: float, high: float, size: int, lowest: int = 0) -> np.ndarray:
    """A filter's bins: those from `low` to `high`, and as many beside them as cost nothing."""
    radix, stride = inverse_fft(size).steps[0, [0, 3]]
    legs = max(ceil((high - low) / stride), 1)
    count = stride * (max(legs, radix) if 2 * legs > radix else legs)
    return max(ceil((low + high - count) / 2), lowest) + np.arange(count)


@lru_cache(maxsize=512)
def inverse_fft(size: int) -> Fft:
    """An inverse FFT is a forward one that is read backwards."""
    plan = plan_fft(size)
    return plan._replace(order=plan.order[-np.arange(size)])


FIRST, GAP, BINS, GAIN, WAY, START = range(6)
STEP, STEPS, RADIX, GROUPS, ORDER, KEPT, SHARE, SHARES, PER_RUN = range(6, 15)


class Filters(NamedTuple):
    """Many filters in a few arrays, so that one call of a kernel runs them all."""

    table: np.ndarray
    """A row for each filter: its numbers, and its places in the other arrays."""
    gains: np.ndarray
    steps: np.ndarray
    twiddles: np.ndarray
    order: np.ndarray
    """Where each FFT leaves the kept samples, with `RUN` silent ones at either end."""
    shares: np.ndarray
    power: int
    largest: int


def packed(wavelet: Wavelet, filters: list[Filter]) -> Filters:
    parts: dict[str, list[np.ndarray]] = defaultdict(list)
    ends: dict[str, int] = defaultdict(int)
    largest = max(each.size for each in filters)

    def place(name: str, values: np.ndarray) -> tuple[int, int]:
        parts[name].append(values)
        ends[name] += len(values)
        return ends[name] - len(values), len(values)

    @cache
    def shared(size: int, density: int, kept: range) -> tuple[int, ...]:
        steps, twiddles, order = inverse_fft(size)
        radix, steps = steps[-1, 0], steps[steps[:, 3] > 1]
        steps[:, 4] += place("twiddles", twiddles)[0] // 2
        order = np.pad(order[np.arange(kept.start, kept.stop) % size], RUN, constant_values=largest)
        shares = _shares(wavelet, density)
        passes = *place("steps", steps), radix, size // radix
        samples = place("order", order)[0], len(kept)
        return *passes, *samples, *place("shares", shares), density // len(shares)

    table = []
    for first, gains, size, density, kept, start, spacing in filters:
        gain, _ = place("gains", gains.astype(np.float32).ravel())
        # A clip has to give the same bits whether it is in every lane or in one.
        plain = len(gains) == size and not spacing
        way = BY_LANE if gains.ndim == 2 else PLAIN if plain else FOLDED
        gap = (spacing or 1) * (2 if way == BY_LANE else POINT)
        own = first * gap, gap, len(gains), gain, way, start
        table.append(own + shared(size, density, kept))
    arrays = [np.concatenate(parts[name]) for name in Filters._fields[1:6]]
    return Filters._make([np.array(table, np.intp), *arrays, wavelet.power, largest])


@lru_cache(maxsize=256)
def _shares(wavelet: Wavelet, density: int) -> np.ndarray:
    return np.ascontiguousarray(wavelet.shares(density).T, np.float32)


class Windows(NamedTuple):
    """Stretches of a signal that wraps round, each as long as `ones`."""

    starts: np.ndarray
    order: np.ndarray
    """Where each of the signal's samples is."""
    plan: Fft
    ones: np.ndarray


def windows(starts: np.ndarray, length: int, size: int) -> Windows:
    """Of a signal of `length` samples, as its inverse FFT leaves it."""
    order = inverse_fft(length).order
    return Windows(starts % length, order, plan_fft(size), np.ones(size, np.float32))


UNCUT = windows(np.zeros(0, np.intp), 4, 4)


@kernel
def weighed_fft(
    spectrum: np.ndarray,
    gains: np.ndarray,
    span: tuple[int, int, int, int, int],
    steps: np.ndarray,
    twiddles: np.ndarray,
    work: np.ndarray,
) -> None:
    """The FFT of some bins times their gains. `span` is the end of a step of `first_pass`."""
    first_pass(spectrum, gains, work, twiddles, (steps[0, 0], steps[0, 3], steps[0, 4], *span))
    fft(work, steps[1:], twiddles)


@kernel
def smooth(
    signal: np.ndarray,
    cuts: Windows,
    spectrum: np.ndarray,
    filters: Filters,
    frames: int,
    work: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Adds the shares of the first `frames` frames to `sums[filter]`, a vector a frame.

    The filters take the spectrum of each window of `signal`, or else `spectrum` as it is given.
    `work` has room for any of the FFTs, and one point more.
    """
    size, plan, zero = len(cuts.ones), cuts.plan, np.intp(0)
    for window in range(max(len(cuts.starts), 1)):
        if len(cuts.starts):
            at = cuts.starts[window]
            for k in range(size):
                _copy(signal, cuts.order[np.uint64(at)], spectrum, k)
                at = at + 1 if at + 1 < len(cuts.order) else 0
            span = zero, np.intp(POINT), size, zero, np.intp(PLAIN)
            weighed_fft(spectrum, cuts.ones, span, plan.steps, plan.twiddles, work)
            for k in range(size):
                _copy(work, plan.order[k], spectrum, k)
        store(work, filters.largest * POINT, filled(0))
        for row in range(len(filters.table)):
            own = filters.table[row]
            span = own[FIRST], own[GAP], own[BINS], own[GAIN], own[WAY]
            steps = filters.steps[own[STEP] :][: own[STEPS]]
            weighed_fft(spectrum, filters.gains, span, steps, filters.twiddles, work)
            last_pass(work, own[RADIX], own[GROUPS])
            _share(work, filters, own, window, frames, sums[row])


@helper
def _copy(source: np.ndarray, index: int, target: np.ndarray, to: int) -> None:
    re, im = point(source, index)
    set_point(target, to, re, im)


@helper
def _level(work: np.ndarray, filters: Filters, at: int) -> Any:
    level = load(work, filters.order[np.uint64(at)] * POINT)
    return level if filters.power == 1 else level * level


@helper
def _share(
    work: np.ndarray, filters: Filters, own: np.ndarray, window: int, frames: int, sums: np.ndarray
) -> None:
    """Counts in runs of samples. One that two windows share takes its samples from each in turn."""
    shares, weights, run = filters.shares, own[SHARES], own[PER_RUN]
    taps, start = shares.shape[1], own[START] + window * own[KEPT]
    first, last = max(start, 0) // run, min(-(-(start + own[KEPT]) // run), frames * weights)
    origin, share = own[ORDER] + RUN - start, own[SHARE]
    for frame in range(first // weights, -(-last // weights)):
        begun = frame * weights
        for tap in range(0, taps, TAPS):
            a = b = c = d = e = f = g = filled(0)
            for i in range(max(first - begun, 0), min(last - begun, weights)):
                at = origin + (begun + i) * run
                level = _level(work, filters, at)
                if run > 1:
                    for j in range(1, RUN):
                        level += _level(work, filters, at + j)
                at = (share + i) * taps + tap
                a += level * repeated(shares, at)
                b += level * repeated(shares, at + 1)
                c += level * repeated(shares, at + 2)
                d += level * repeated(shares, at + 3)
                e += level * repeated(shares, at + 4)
                f += level * repeated(shares, at + 5)
                g += level * repeated(shares, at + 6)
            at = (frame + tap) * LANES
            for part in (a, b, c, d, e, f, g):
                store(sums, at, load(sums, at) + part)
                at += LANES
