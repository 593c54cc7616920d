"""The small summary of a recording that the audit works from."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from featurestore.audit.fingerprint import CONTEXT, fingerprint

STEP = 0.016
"""Seconds between the frames of a survey."""
STRETCH = 625
"""Frames summarised together: 10 s. Memory stays small, and a drifting floor does no harm."""
NOTHING = -200.0
"""The level of digital silence, in dB."""
_FRAMES_FOR_CONTRAST = 150


class Survey(NamedTuple):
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


class Bands(NamedTuple):
    """How a spectrum's bins are merged, for the survey's spectra and for its fingerprint."""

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


def summarise(powers: Iterable[np.ndarray], bands: Bands) -> Survey:
    """Survey a recording, given its power spectra as `[frame, bin]` blocks of any length."""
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
    return Survey(
        frequencies=bands.frequencies,
        quiet=np.median(full, axis=0) if full else np.full(width, np.nan, np.float32),
        mean=decibels(total / max(frames, 1)).astype(np.float32),
        fingerprint=np.concatenate(prints),
        peak=float(decibels(np.array(loudest))) if frames else np.nan,
        contrast=float(np.fmax.reduce([np.nan, *contrasts])),
        dead=1 - sum(sizes) / frames if frames else np.nan,
    )


def on_shared_bands(surveys: Sequence[Survey]) -> tuple[np.ndarray, np.ndarray]:
    """The frequencies that every recording holds, and `[recording, band]` quiet levels there."""
    shared = min((survey.frequencies for survey in surveys), key=lambda hz: hz.max(initial=0))
    if not shared.size:
        return shared, np.empty((len(surveys), 0))
    return shared, np.array([np.interp(shared, s.frequencies, s.quiet) for s in surveys])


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
