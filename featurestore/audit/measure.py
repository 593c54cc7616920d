"""The few measurements of a recording that the audit works from."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from featurestore.audit.fingerprint import BITS, CONTEXT, fingerprint
from featurestore.storage.entry import Entry
from featurestore.transforms.feature import Feature
from featurestore.transforms.spectral import Spectral

STEP = 0.016
"""Seconds between frames."""
STRETCH = 625
"""Frames summarised together: 10 s. Memory stays small, and a drifting floor does no harm."""
NOTHING = -200.0
"""The level of digital silence, in dB."""
_FRAMES_FOR_CONTRAST = 150
WINDOW = 2 * STEP
"""In seconds, so that bin `k` is at `k` times 31.25 Hz whatever the sample rate."""
LONGEST_QUIET_STEP = 0.06
"""Frames further apart are too long to fall between calls."""
_AT_ONCE = 2**18

Bounds = tuple[float, ...]
"""The start and end of a part of a recording, in seconds, and those of any later parts."""
WHOLE: Bounds = (0.0, np.inf)


class Measurements(NamedTuple):
    """Levels are in dB. What could not be measured is NaN."""

    frequencies: np.ndarray
    quiet: np.ndarray
    """The spectrum of the quietest tenth of the frames."""
    mean: np.ndarray
    """The spectrum of all frames."""
    fingerprint: np.ndarray
    peak: float
    contrast: float
    """How far any band of any frame stands above its usual level, in standard deviations."""
    dead: float
    """The share of frames that are digital silence."""
    clipped: float = np.nan
    """The share of samples stuck at the highest or lowest value."""
    sound: str = ""
    """A hash of the samples, which a file's tags and lossless encoding do not change."""
    offset: float = np.nan
    """The mean sample, as a share of full scale. Sound has none, so it is the recorder's."""


class Bands(NamedTuple):
    """How a spectrum's bins are merged, for the measured spectra and for the fingerprint."""

    frequencies: np.ndarray
    spectrum_edges: np.ndarray
    fingerprint_edges: np.ndarray

    def merge(self, power: np.ndarray) -> np.ndarray:
        """The mean power in each band of both kinds, side by side."""
        merged = [
            np.add.reduceat(power[:, : edges[-1]], edges[:-1], axis=1) / np.diff(edges)
            for edges in (self.spectrum_edges, self.fingerprint_edges)
            if len(edges) > 1
        ]
        return np.concatenate(merged, axis=1, dtype=np.float32)


def summarise(powers: Iterable[np.ndarray], bands: Bands) -> Measurements:
    """Measures a recording, given its power spectra as `[frame, bin]` blocks of any length."""
    width = len(bands.frequencies)
    recent = np.empty((0, len(bands.fingerprint_edges) - 1), np.float32)
    quiets, contrasts, sizes, prints = [], [], [], [fingerprint(recent)]
    total, frames, loudest = np.zeros(width), 0, 0.0
    for stretch in _stretches(map(bands.merge, powers)):
        recent = np.concatenate([recent[-CONTEXT:], stretch[:, width:]])
        prints.append(fingerprint(recent))
        power = stretch[:, :width]
        frames += len(power)
        total += power.sum(axis=0)
        loudest = max(loudest, power.mean(axis=1).max())
        if len(power := power[power.any(axis=1)]):
            quiet, contrast = _quiet_and_contrast(power)
            quiets.append(quiet)
            contrasts.append(contrast)
            sizes.append(len(power))
    # A short last stretch may hold no pause.
    full = [quiet for quiet, size in zip(quiets, sizes, strict=True) if 2 * size >= max(sizes)]
    return Measurements(
        frequencies=bands.frequencies,
        quiet=np.median(full, axis=0) if full else np.full(width, np.nan, np.float32),
        mean=decibels(total / max(frames, 1)).astype(np.float32),
        fingerprint=np.concatenate(prints),
        peak=float(decibels(np.array(loudest))) if frames else np.nan,
        contrast=float(np.fmax.reduce([np.nan, *contrasts])),
        dead=1 - sum(sizes) / frames if frames else np.nan,
    )


def on_shared_bands(measurements: Sequence[Measurements]) -> tuple[np.ndarray, np.ndarray]:
    """The frequencies that every recording holds, and `[recording, band]` quiet levels there."""
    shared = min(
        (measured.frequencies for measured in measurements), key=lambda hz: hz.max(initial=0)
    )
    if not shared.size:
        return shared, np.empty((len(measurements), 0))
    return shared, np.array([np.interp(shared, s.frequencies, s.quiet) for s in measurements])


def decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(np.maximum(power, 10 ** (NOTHING / 10)))


def _quiet_and_contrast(power: np.ndarray) -> tuple[np.ndarray, float]:
    frames = len(power)
    ordered = np.sort(power.T, axis=1)[:, [frames // 4, frames // 2, -1]].T
    # Each band counts against its own floor. Otherwise a loud rumble would choose the frames,
    # and faint calls, which may rightly differ between groups, would be among them.
    activity = (power / np.maximum(ordered[0], 10 ** (NOTHING / 10))).mean(axis=1)
    quietest = power[np.argsort(activity)[: max(1, frames // 10)]]
    # The cube root of a noise's power is close to normal.
    low, middle, top = np.cbrt(ordered)
    deviations = 0.674 * (top - middle) / np.maximum(middle - low, 1e-12)
    # Sounds that fill most frames widen that spread, but then tower over the floor: noise does
    # so by 16 dB at most.
    deviations = np.maximum(deviations, (decibels(ordered[2]) - decibels(ordered[0])) / 3)
    contrast = float(deviations.max()) if frames >= _FRAMES_FOR_CONTRAST else np.nan
    return decibels(np.median(quietest, axis=0)), contrast


def _stretches(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    held: list[np.ndarray] = []
    for block in blocks:
        held.append(block)
        while sum(map(len, held)) >= STRETCH:
            joined = np.concatenate(held)
            yield joined[:STRETCH]
            held = [joined[STRETCH:]]
    if sum(map(len, held)):
        yield np.concatenate(held)


def measure_samples(blocks: Iterable[np.ndarray], rate: float) -> Measurements:
    """Measures mono float32 samples, given in blocks of any length."""
    extremes = _Extremes()
    size = max(4, round(WINDOW * rate))
    measured = summarise(_powers(map(extremes.note, blocks), rate, size), _bands(size // 2))
    peak, samples = float(decibels(np.square(extremes.peak))), max(extremes.samples, 1)
    return measured._replace(
        peak=peak, clipped=extremes.stuck / samples, offset=extremes.total / samples
    )


def measure_feature(entry: Entry, feature: Feature, bounds: Bounds = WHOLE) -> Measurements:
    """Measures a cached waveform, spectrogram or scalogram."""
    width = len(entry.axes.ticks)
    pooled = max(1, round(STEP / entry.axes.step)) if isinstance(feature, Spectral) else 1
    stride = pooled * max(1, _AT_ONCE // (width * pooled))
    edges = np.reshape(
        [round(min(time / entry.axes.step, entry.frames)) for time in bounds], (-1, 2)
    )
    blocks = (
        entry.read(start, min(start + stride, end - (end - first) % pooled))
        for first, end in edges.tolist()
        for start in range(first, end - pooled + 1, stride)
    )
    if not isinstance(feature, Spectral):
        return measure_samples((block[:, 0] for block in blocks), 1 / entry.axes.step)
    powers = (
        (feature.to_linear(block) ** (2 // feature.power)).reshape(-1, pooled, width).mean(axis=1)
        for block in blocks
    )
    fingerprinted = min(width // BITS, 8) * BITS
    bits = np.linspace(0, width, fingerprinted + 1).round().astype(int)
    frequencies = np.array(entry.axes.ticks, np.float32)
    measured = summarise(powers, Bands(frequencies, np.arange(width + 1), bits))
    if entry.axes.step > LONGEST_QUIET_STEP:
        return measured._replace(quiet=np.full_like(measured.quiet, np.nan))
    return measured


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
        self.samples, self.total = 0, 0.0
        self._tops, self._counts = [0.0, 0.0], [0, 0]

    def note(self, block: np.ndarray) -> np.ndarray:
        self.samples += len(block)
        self.total += float(block.sum())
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
