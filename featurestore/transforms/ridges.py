"""Derives a recording's calls, and their measures and types, from the frames of `kind: calls`."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from featurestore.axes import Axes
from featurestore.kernels.calls import FREQUENCY, LEVEL, SHOWN, SNR, contours, notes
from featurestore.transforms.calls import Calls

TYPES = (
    "short",
    "flat",
    "up",
    "down",
    "chevron",
    "reverse chevron",
    "complex",
    "step up",
    "step down",
    "two steps",
    "multiple steps",
)
"""VocalMat's (Fonseca et al. 2021)."""
UNCLEAR = "unclear"
"""The type of a marked call in which no whistle shows."""
SHORT = 0.012
MEASURES = {
    "duration": ("call duration", "s"),
    "gap": ("gap before a call", "s"),
    "mean_frequency": ("mean frequency", "Hz"),
    "peak_frequency": ("peak frequency", "Hz"),
    "min_frequency": ("lowest frequency", "Hz"),
    "max_frequency": ("highest frequency", "Hz"),
    "start_frequency": ("first frequency", "Hz"),
    "end_frequency": ("last frequency", "Hz"),
    "bandwidth": ("bandwidth", "Hz"),
    "slope": ("slope", "Hz/s"),
    "sinuosity": ("sinuosity", ""),
    "jumps": ("number of jumps in a call", ""),
    "harmonics": ("share of a call with a harmonic", ""),
    "level": ("call level", "dB"),
    "snr": ("signal-to-noise ratio", "dB"),
}
"""Each measure of a call, with its name in a sentence and its unit."""
COLUMNS = ("start", "end", *MEASURES, "bout", "type", "doubt")
FAINT = 7.0
"""A marked call that the detector missed is still measured if it stands out by this many dB."""

LOUD = 15.0
"""The loudest bin of steady noise stays within this many dB of the floor."""
SAME_PITCH = 1500.0

Columns = dict[str, np.ndarray]


def share_column(kind: str) -> str:
    """The column with the share of one type of call, such as `share_step_up`."""
    return f"share_{kind.replace(' ', '_')}"


class _Traces(NamedTuple):
    """Some sounds, and the frames of their contours."""

    spans: np.ndarray
    """The first frame of each, and the frame after its last."""
    places: np.ndarray
    shown: np.ndarray

    @classmethod
    def of(
        cls, frames: np.ndarray, first: int, spans: np.ndarray, rows: np.ndarray, fmin: float
    ) -> Self:
        """`rows` are those of `frames` that are in notes, and `first` is where `frames` start."""
        rows = rows[ranges(np.searchsorted(rows, spans))]
        shown, bounds = frames[rows], np.searchsorted(rows, spans)
        contours.fold_harmonics(shown, bounds, fmin)
        clear = contours.clear_rows(rows, shown, bounds)
        return cls(spans + first, rows[clear] + first, shown[clear])

    def bridged(self, noise: np.ndarray, longest: float) -> Self:
        """Joined where a sound goes on at the same pitch after a noise about as loud as itself.

        `noise` is each frame's level, and `longest` is in frames.
        """
        spans, bounds = self.spans.copy(), np.searchsorted(self.places, self.spans)
        for i in np.flatnonzero(spans[1:, 0] - spans[:-1, 1] <= longest):
            was, now = (np.median(self.shown[slice(*bounds[j])], axis=0) for j in (i, i + 1))
            drowning = noise[spans[i, 1] : spans[i + 1, 0]] > min(was[LEVEL], now[LEVEL]) - 10
            if abs(was[FREQUENCY] - now[FREQUENCY]) < SAME_PITCH and drowning.mean() > 0.6:
                spans[i, 1] = spans[i + 1, 0]
        return self._replace(spans=notes.merged(spans, 0.5))


class Ridges:
    """The calls of one recording. It keeps only their frames, so silence takes no memory."""

    def __init__(self, pieces: Iterable[np.ndarray], axes: Axes, settings: Calls) -> None:
        self._axes, self._settings = axes, settings
        gap = max(settings.max_gap / axes.step, 0.5)
        calls, faint, noise, fmin = [], [], [], float(settings.fmin or settings.animal.fmin)
        for first, frames, found in _parted(pieces, min(notes.FAINTEST, settings.threshold), gap):
            kept, spans, scores = notes.join_notes(frames, found, gap)
            rows, passed = ranges(kept), scores >= settings.threshold
            passed &= (spans[:, 1] - spans[:, 0]) * axes.step >= settings.min_duration - 1e-9
            calls.append(_Traces.of(frames, first, notes.merged(spans[passed], gap), rows, fmin))
            faint.append(_Traces.of(frames, first, spans[~passed & (scores >= FAINT)], rows, fmin))
            if settings.animal.drowned:
                loud = np.where(frames[:, SNR] > LOUD, frames[:, LEVEL], -np.inf)
                noise.append(loud.astype(np.float16))
        self._calls, self._faint = (
            _Traces(*map(np.concatenate, zip(*parts, strict=True))) for parts in (calls, faint)
        )
        if noise:
            longest = settings.animal.drowned / axes.step
            self._calls = self._calls.bridged(np.concatenate(noise), longest)

    def detected(self) -> tuple[np.ndarray, np.ndarray]:
        """The start and the end of each call, in seconds."""
        start, end = np.round(self._axes.start + (self._calls.spans.T - 0.5) * self._axes.step, 6)
        return start, end

    def measure(self, start: np.ndarray, end: np.ndarray) -> Columns:
        """`COLUMNS` for calls at these times, which are in order of their starts."""
        values = contours.measure_contours(*self._within(start, end))
        table = dict(zip(contours.MEASURED, values.T, strict=True))
        gap = np.round(start - np.append(np.nan, np.maximum.accumulate(end))[:-1], 6)
        threshold = self._settings.threshold
        table |= {
            "start": start,
            "end": end,
            "duration": np.round(end - start, 6),
            "gap": gap,
            "bandwidth": table["max_frequency"] - table["min_frequency"],
            "slope": table["slope"] / self._axes.step,
            "bout": np.cumsum(
                ~(gap <= (self._settings.bout_gap or self._settings.animal.bout_gap))
            ),
            "doubt": np.minimum(2 ** ((threshold - np.nan_to_num(table["tonality"])) / 3), 1),
        }
        table["type"] = _types(table)
        return {name: table[name] for name in COLUMNS}

    def contours(self, start: np.ndarray, end: np.ndarray) -> pd.DataFrame:
        """A row for each frame of these calls: the call's position, time, frequency and level."""
        places, shown, bounds = self._within(start, end)
        rows = ranges(bounds)
        return pd.DataFrame(
            {
                "call": np.repeat(np.arange(len(bounds)), bounds[:, 1] - bounds[:, 0]),
                "time": self._axes.start + places[rows] * self._axes.step,
                "frequency": shown[rows, FREQUENCY],
                "level": shown[rows, LEVEL],
            }
        )

    def _within(self, start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, ...]:
        """The places and the frames of contours, and the bounds of each call's among them."""
        frames = (np.column_stack([start, end]) - self._axes.start) / self._axes.step
        calls, faint = self._calls, self._faint
        bounds = np.searchsorted(calls.places, np.ceil(frames))
        missed = bounds[:, 0] == bounds[:, 1]
        if not missed.any():
            return calls.places, calls.shown, bounds
        bounds[missed] = np.searchsorted(faint.places, np.ceil(frames[missed])) + len(calls.places)
        return np.append(calls.places, faint.places), np.vstack([calls.shown, faint.shown]), bounds


def _parted(
    pieces: Iterable[np.ndarray], faintest: float, gap: float
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """The frames, cut anew at pauses that no call spans: where each part starts, it, its notes."""
    first, held = 0, np.empty((0, len(SHOWN)), np.float32)
    for piece in pieces:
        if len(held):
            found = notes.find_notes(held, faintest)
            # The end may be the start of a note that is still too short to count.
            starts = np.append(found[:, 0], len(held) - notes.SHORTEST_NOTE)
            pauses = np.flatnonzero(starts[1:] - found[:, 1] >= gap) + 1
            count = pauses[-1] if len(pauses) else 0
            cut = max(starts[count], 0)
            yield first, held[:cut], found[:count]
            first, piece = first + cut, np.concatenate([held[cut:], piece])
        held = piece
    yield first, held, notes.find_notes(held, faintest)


def ranges(bounds: np.ndarray) -> np.ndarray:
    """Every number from each row's first up to its second."""
    lengths = bounds[:, 1] - bounds[:, 0]
    return np.arange(lengths.sum()) + np.repeat(bounds[:, 1] - np.cumsum(lengths), lengths)


def _types(table: Columns) -> np.ndarray:
    jumps, sweeps, rises = table["jumps"], table["sweeps"], table["direction"] > 0
    rules = {
        UNCLEAR: np.isnan(jumps),
        "multiple steps": jumps > 2,
        "two steps": jumps == 2,
        "step up": (jumps == 1) & rises,
        "step down": jumps == 1,
        "complex": sweeps > 2,
        "chevron": (sweeps == 2) & rises,
        "reverse chevron": sweeps == 2,
        "up": (sweeps == 1) & rises,
        "down": sweeps == 1,
        "short": table["duration"] < SHORT,
    }
    return np.array([*rules, "flat"], object)[
        np.select(list(rules.values()), range(len(rules)), -1)
    ]
