"""The small summary of a recording that the audit works from."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from featurestore.audit.fingerprint import fingerprint

STEP = 0.016
"""Seconds between the frames of a survey."""
STRETCH = 625
"""Frames summarised together: 10 s. Memory stays small, and a drifting floor does no harm."""
NOTHING = -200.0
"""The level of digital silence, in dB."""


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
    """How far the liveliest frame stands above a quiet one."""
    dead: float
    """The share of frames that are digital silence."""
    clipped: float = np.nan
    """The share of samples stuck at the highest or lowest value."""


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
    quiets, contrasts, sizes, prints = [], [], [], []
    total, frames, loudest = np.zeros(width), 0, 0.0
    for stretch in _stretches(map(bands.merge, powers)):
        prints.append(stretch[:, width:].copy())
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
        fingerprint=fingerprint(np.concatenate(prints or [np.empty((0, 0))])),
        peak=float(decibels(np.array(loudest))) if frames else np.nan,
        contrast=max(contrasts, default=np.nan),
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
    # Each band counts against its own floor. Otherwise a loud rumble would choose the
    # frames, and faint calls, which may rightly differ between groups, would be among them.
    floor = np.partition(power, len(power) // 4, axis=0)[len(power) // 4]
    activity = (power / np.maximum(floor, 10 ** (NOTHING / 10))).mean(axis=1)
    order = np.argsort(activity)
    quietest = power[order[: max(1, len(order) // 10)]]
    contrast = decibels(activity[order[-1]] / activity[order[len(order) // 10]])
    return decibels(quietest.mean(axis=0)), float(contrast)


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
