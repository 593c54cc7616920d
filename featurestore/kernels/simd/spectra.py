"""Spectra of real frames of any length, one in each lane."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from featurestore.kernels.simd.fft import fft, interleaved, plan_fft, point, set_point
from featurestore.kernels.simd.lanes import (
    LANES,
    POINT,
    filled,
    helper,
    kernel,
    load,
    root,
    scratch,
    store,
    transpose,
)
from featurestore.kernels.sizes import padded, quick_size, radices


class RealFft(NamedTuple):
    """A plan. Frames of even length are folded into complex ones of half the length.

    If that length has a large prime factor, the transform is a convolution with a chirp
    (Bluestein), which takes two FFTs of a quick length.
    """

    size: int
    averaged: int
    """A windowed frame loses the mean of this many of its first samples."""
    steps: np.ndarray
    twiddles: np.ndarray
    order: np.ndarray
    unfolding: np.ndarray
    chirp: np.ndarray
    chirp_spectrum: np.ndarray
    natural: np.ndarray
    backwards: np.ndarray

    def memory(self, bins: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """`work` and `out` for `spectra`, valid until this thread asks again."""
        size = (len(self.order) + LANES) * POINT
        return scratch("work", size), scratch("spectra", max(size, bins * POINT))


@lru_cache(maxsize=256)
def plan_real_fft(size: int) -> RealFft:
    points, needed = (size, size // 2 + 1) if size % 2 else (size // 2, size // 2)
    unfolding = interleaved(np.exp(-2j * np.pi * np.arange(size // 4 + 1) / size) / 2j)
    if radices(points) is not None:
        plan = plan_fft(points)
        return RealFft(size, size, *plan, unfolding, *[unfolding[:0]] * 2, *[plan.order[:0]] * 2)
    length = quick_size(points + needed - 1)
    plan = plan_fft(length)
    chirp = np.exp(-1j * np.pi * (np.arange(points) ** 2 % (2 * points)) / points)
    lags = np.arange(1 - points, needed)
    response = np.zeros(length, complex)
    response[lags] = chirp[abs(lags)].conj() / length
    tables = interleaved(chirp), interleaved(np.fft.fft(response))
    natural = np.arange(points, dtype=np.uint32)
    return RealFft(size, size, *plan, unfolding, *tables, natural, plan.order[-np.arange(needed)])


def readable(samples: np.ndarray, frames: int, hop: int, size: int) -> np.ndarray:
    """Samples from which `spectra` can read these frames. Always read-only, so it compiles once."""
    view = padded(samples, (max(frames, LANES) - 1) * hop + max(size, LANES)).view()
    view.flags.writeable = False
    return view


@kernel
def spectra(
    samples: np.ndarray,
    hop: int,
    window: np.ndarray,
    plan: RealFft,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    """Transforms `LANES` frames that start `hop` apart.

    Given a window, frames lose their mean and take the window, and `out` gets a vector of
    magnitudes for each bin. With an empty window, `out` gets a complex point for each bin.
    """
    size, order, magnitudes = plan.size, plan.order, len(window) > 0
    _gather(samples, hop, size, plan.averaged, window, work)
    if len(plan.chirp):
        _multiply(work, plan.natural, plan.chirp, work)
        for k in range(len(plan.natural), len(order)):
            set_point(work, k, filled(0), filled(0))
    fft(work, plan.steps, plan.twiddles)
    if len(plan.chirp):
        _multiply(work, order, plan.chirp_spectrum, out)
        fft(out, plan.steps, plan.twiddles)
        _multiply(out, plan.backwards, plan.chirp, work)
        order = plan.natural

    half = size // 2
    if size % 2:
        for k in range(half + 1):
            re, im = point(work, order[k])
            _emit(out, k, re, im, magnitudes)
        return
    turns = plan.unfolding
    for k in range(half // 2 + 1):
        a, b = point(work, order[k])
        c, d = point(work, order[half - k if k else 0])
        even_re, even_im, odd_re, odd_im = (a + c) * 0.5, (b - d) * 0.5, a - c, b + d
        re = odd_re * turns[2 * k] - odd_im * turns[2 * k + 1]
        im = odd_re * turns[2 * k + 1] + odd_im * turns[2 * k]
        _emit(out, k, even_re + re, even_im + im, magnitudes)
        _emit(out, half - k, even_re - re, im - even_im, magnitudes)


@helper
def _emit(out: np.ndarray, k: int, re: Any, im: Any, magnitudes: bool) -> None:
    if magnitudes:
        store(out, k * LANES, root(re * re + im * im))
    else:
        set_point(out, k, re, im)


@helper
def _multiply(source: np.ndarray, picks: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    for k in range(len(picks)):
        re, im = point(source, picks[k])
        c, s = factors[2 * k], factors[2 * k + 1]
        set_point(out, k, re * c - im * s, re * s + im * c)


@helper
def _gather(
    samples: np.ndarray, hop: int, size: int, averaged: int, window: np.ndarray, work: np.ndarray
) -> None:
    spread = POINT if size % 2 else LANES
    if len(window):
        # The mean is kept in two parts, so that no trace of a large offset is left.
        for i in range(LANES):
            mean = _total(samples, i * hop, averaged) / max(averaged, 1)
            work[i] = mean
            work[LANES + i] = mean - work[i]
    coarse, fine = point(work, 0)
    for next_sample in range(0, size, LANES):
        # The last samples overlap those before, so that nothing past a frame is read.
        first = max(min(next_sample, size - LANES), 0)
        transpose(samples, first, hop, work, first * spread, spread)
        for j in range(first, min(first + LANES, len(window))):
            store(work, j * spread, (load(work, j * spread) - coarse - fine) * window[np.uint64(j)])
    if size % 2:
        for j in range(size):
            store(work, j * POINT + LANES, filled(0))


@register_jitable(fastmath={"reassoc"})
def _total(samples: np.ndarray, first: int, count: int) -> float:
    result = 0.0
    for i in range(np.uint64(first), np.uint64(first + count)):
        result += samples[i]
    return result
