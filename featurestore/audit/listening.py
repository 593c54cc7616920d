"""Surveys a recording from its samples, or from a cached feature when the audio is gone."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from featurestore.audit.fingerprint import BITS
from featurestore.audit.survey import STEP, Bands, Survey, decibels, summarise
from featurestore.transforms.feature import Feature
from featurestore.transforms.spectral import Spectral

if TYPE_CHECKING:
    from featurestore.storage.entry import Entry

WINDOW = 2 * STEP
"""In seconds, so that bin `k` is at `k` times 31.25 Hz whatever the sample rate."""
LONGEST_QUIET_STEP = 0.06
"""Frames further apart are too long to fall between calls."""
_AT_ONCE = 2**18


def survey_samples(blocks: Iterable[np.ndarray], rate: float) -> Survey:
    """Survey mono float32 samples, given in blocks of any length."""
    extremes = _Extremes()
    size = max(4, round(WINDOW * rate))
    survey = summarise(_powers(map(extremes.note, blocks), rate, size), _bands(size // 2))
    peak = float(decibels(np.square(extremes.peak)))
    return survey._replace(peak=peak, clipped=extremes.stuck / max(extremes.samples, 1))


def survey_feature(entry: "Entry", feature: Feature) -> Survey:
    """Survey a cached waveform, spectrogram or scalogram."""
    width = len(entry.axes.ticks)
    pooled = max(1, round(STEP / entry.axes.step)) if isinstance(feature, Spectral) else 1
    stride = pooled * max(1, _AT_ONCE // (width * pooled))
    end = entry.frames // pooled * pooled
    blocks = (entry.read(start, min(start + stride, end)) for start in range(0, end, stride))
    if not isinstance(feature, Spectral):
        return survey_samples((block[:, 0] for block in blocks), 1 / entry.axes.step)
    powers = (
        (feature.to_linear(block) ** (2 // feature.power)).reshape(-1, pooled, width).mean(axis=1)
        for block in blocks
    )
    fingerprinted = min(width // BITS, 8) * BITS
    edges = np.linspace(0, width, fingerprinted + 1).round().astype(int)
    frequencies = np.array(entry.axes.ticks, np.float32)
    survey = summarise(powers, Bands(frequencies, np.arange(width + 1), edges))
    if entry.axes.step > LONGEST_QUIET_STEP:
        return survey._replace(quiet=np.full_like(survey.quiet, np.nan))
    return survey


@cache
def _bands(bins: int) -> Bands:
    """Bands that are the same at every rate: one bin or 1.5% wide, and eighths of an octave."""
    edges = [1]
    while (edge := edges[-1] + max(1, round(0.015 * edges[-1]))) <= bins:
        edges.append(edge)
    spectrum = np.array(edges)
    # Whole octaves from 440 Hz, below the top tenth, which codecs and resamplers remove.
    octaves = int(np.log2(max(0.9 * bins / 14, 1)))
    eighths = (14 * 2 ** (np.arange(octaves * BITS + 1) / BITS)).round().astype(int)
    centres = (spectrum[:-1] + spectrum[1:] - 1) / 2 / WINDOW
    return Bands(centres.astype(np.float32), spectrum, eighths)


def _powers(blocks: Iterable[np.ndarray], rate: float, size: int) -> Iterator[np.ndarray]:
    """Power spectral density, in full scale squared per Hz. Frame times do not drift."""
    window = np.hanning(size + 1)[:-1]
    window = (window * np.sqrt(2 / rate / np.sum(window**2))).astype(np.float32)
    hop, batch = STEP * rate, max(1, _AT_ONCE // size)
    held, offset, done = np.empty(0, np.float32), 0, 0
    for block in blocks:
        held = np.concatenate([held, block])
        ready = int((offset + len(held) - size) // hop) + 1
        for first in range(done, ready, batch):
            starts = (np.arange(first, min(first + batch, ready)) * hop).astype(int) - offset
            frames = sliding_window_view(held, size)[starts]
            frames -= frames.mean(axis=1, keepdims=True)
            frames *= window
            yield np.abs(fft.rfft(frames, overwrite_x=True)) ** 2
        done = max(done, ready)
        held, offset = held[int(done * hop) - offset :], int(done * hop)


class _Extremes:
    """Counts the samples at the highest and lowest values, where clipping piles them up.

    That finds clipping at any level, also in a recording that was turned down afterwards.
    """

    _FULL_SCALE = 0.99

    def __init__(self) -> None:
        self.samples = 0
        self._tops, self._counts = [0.0, 0.0], [0, 0]

    def note(self, block: np.ndarray) -> np.ndarray:
        self.samples += len(block)
        for side, top in enumerate([block.max(initial=0), -block.min(initial=0)]):
            level = min(top, self._FULL_SCALE)
            before = min(self._tops[side], self._FULL_SCALE)
            if level >= before and level > 0:
                count = np.count_nonzero(block <= -level if side else block >= level)
                self._counts[side] = int(count) + (self._counts[side] if level == before else 0)
            self._tops[side] = max(self._tops[side], float(top))
        return block

    @property
    def peak(self) -> float:
        return max(self._tops)

    @property
    def stuck(self) -> int:
        # Any recording reaches its peak once or a few times.
        return sum(count for count in self._counts if count > 4)
