"""Computes the spectrograms that share one FFT."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from featurestore.transforms.rounding import doubtful_frames
from featurestore.transforms.simd.lanes import LANES, filled, kernel, lane, load
from featurestore.transforms.simd.spectra import RealFft, plan_real_fft, readable, spectra
from featurestore.transforms.sliding import Batch, Sliding, Workers, padded
from featurestore.transforms.spectral import FULL_SCALE
from featurestore.transforms.stft import Stft

JOB_SAMPLES = 2**19
SUM_RUN = 64


def spectrogram(features: tuple[Stft, ...], rate: float, workers: Workers) -> Sliding:
    return _planned(features, rate)(workers)


@lru_cache(maxsize=256)
def _planned(features: tuple[Stft, ...], rate: float) -> Callable[[Workers], Sliding]:
    size, hop = features[0].framing(rate)
    plan = plan_real_fft(size)
    taper = _tukey(size)
    taper *= FULL_SCALE / np.sqrt(rate * (taper**2).sum())
    window = padded(taper.astype(np.float32), size + LANES)
    starts = [feature.band_starts(rate) for feature in features]
    bands = np.concatenate([_bands(*pair) for pair in zip(features, starts, strict=True)])
    ends = np.cumsum([feature.bins for feature in features]).tolist()
    widths = [float(np.diff(first).mean()) for first in starts]
    job = LANES * max(1, JOB_SAMPLES // LANES // size)

    def compute(samples: np.ndarray, frames: int) -> Batch:
        joined = np.empty((frames, len(bands)), np.float32)
        samples = readable(samples, (max(frames, LANES) - 1) * hop + size)
        _levels(samples, hop, window, plan, *plan.memory(), bands, joined)
        batch = []
        for feature, first, end, width in zip(features, starts, ends, widths, strict=True):
            levels = np.ascontiguousarray(joined[:, end - feature.bins : end])
            if (again := doubtful_frames(levels, feature.power, width, job)) is not None:
                stretches = sliding_window_view(samples, size)[again * hop]
                levels[again] = _precise(stretches, taper, first, feature.power)
            batch.append(feature.to_scale(levels))
        return batch

    return partial(Sliding, compute, hop=hop, span=size + LANES, batch=job)


def _tukey(size: int) -> np.ndarray:
    """SciPy's periodic Tukey(0.25), without the second that importing `scipy.signal` takes."""
    from_edge = np.minimum(np.arange(size), size - np.arange(size)) / size
    return np.sin(np.pi / 2 * np.minimum(8 * from_edge, 1)) ** 2


def _bands(feature: Stft, starts: np.ndarray) -> np.ndarray:
    return np.column_stack([starts[:-1], starts[1:], np.full(feature.bins, feature.power)])


def _precise(frames: np.ndarray, taper: np.ndarray, starts: np.ndarray, power: int) -> np.ndarray:
    """The levels of a few frames, in float64."""
    centred = frames - frames.mean(axis=1, keepdims=True, dtype=float)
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
    levels: np.ndarray,
) -> None:
    for next_frame in range(0, len(levels), LANES):
        # The last eight frames overlap those before, so that the samples need no padding.
        frame = max(min(next_frame, len(levels) - LANES), 0)
        spectra(samples[frame * hop :], hop, window, plan, work, magnitudes)
        for band in range(len(bands)):
            start, stop, power = bands[band, 0], bands[band, 1], bands[band, 2]
            total = lost = filled(0)
            # Short runs, added with Kahan's correction, keep a wide band's sum accurate.
            for first in range(start, stop, SUM_RUN):
                run = lost
                for k in range(first, min(first + SUM_RUN, stop)):
                    magnitude = load(magnitudes, k * LANES)
                    run += magnitude * magnitude if power == 2 else magnitude
                before, total = total, total + run
                lost = run - (total - before)
            total *= 1 / (stop - start)
            for i in range(min(LANES, len(levels) - frame)):
                levels[frame + i, band] = lane(total, i)
