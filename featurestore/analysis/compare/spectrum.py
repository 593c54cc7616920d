"""The spectrum in broad bands, of only those frames in which the subject sounds."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import cast

import numpy as np
import pandas as pd

from featurestore.axes import END, RECORDING, SEGMENT_DRIFT, START, Axes, shared_axes
from featurestore.errors import FeatureStoreError
from featurestore.reading.view import DatasetView
from featurestore.storage.entry import Entry
from featurestore.transforms.cwt import Cwt
from featurestore.transforms.fourier import Fourier
from featurestore.transforms.spectral import Spectral

type Spans = pd.DataFrame
"""A row for each sound: `recording`, `start`, `end`, and a column that says whose it is."""
MOST_BANDS = 20
MOST_PIECES = 16
"""A recording with sounds in more chunks than this is represented by evenly spaced ones."""
LOUD = 20
"""How many dB below a recording's loudest frame a loud one can lie."""
CONTRAST = 10
"""A recording whose loudest frame is fewer dB above its quiet ones has nothing that stands out."""


def frame_length(settings: Spectral) -> float:
    """The seconds of sound behind one frame."""
    return settings.window if isinstance(settings, Fourier) else 1 / cast(Cwt, settings).rate


class Bands:
    """A spectral feature's rows within `limits`, in Hz, joined into at most `MOST_BANDS`."""

    def __init__(
        self, view: DatasetView, feature: str, names: Sequence[str], limits: tuple[float, float]
    ) -> None:
        self._entries = {name: view.entry(feature, name) for name in names}
        self._settings = cast(Spectral, view.feature(feature).settings)
        examples = {view.audio[name].sample_rate: name for name in names}
        found = {(rate, name): self._entries[name].axes for rate, name in examples.items()}
        ticks = np.array(shared_axes(feature, found, SEGMENT_DRIFT).ticks, float)
        (rows,) = np.nonzero((ticks >= limits[0]) & (ticks <= limits[1]))
        if len(rows) < 2:
            raise FeatureStoreError(
                f"{feature} has too few rows from {limits[0]:,g} to {limits[1]:,g} Hz. Widen it."
            )
        self._bounds = np.append(rows[:: -(-len(rows) // MOST_BANDS)], rows[-1] + 1)
        outer = np.pad(ticks, 1, "reflect", reflect_type="odd")
        edges = ((outer[1:] + outer[:-1]) / 2).clip(min=0)[self._bounds].tolist()
        self.edges = list(pairwise(edges))
        self.sampled = False

    def levels(self, spans: Spans, by: str) -> pd.DataFrame:
        """Mean dB over the frames that lie wholly inside spans: a row for each value of `by`.

        Each frame becomes dB before the mean. The other way round, many calls would fill bands
        that a few leave empty, and so look louder.
        """
        reach = frame_length(self._settings) / 2
        sums: dict[int, np.ndarray] = {}
        for (owner, recording), own in spans.groupby([by, RECORDING]):
            entry = self._entries[recording]
            inside = covered(entry.axes, entry.frames, own["start"] + reach, own["end"] - reach)
            if count := int(inside.sum()):
                read = np.concatenate(list(self._pieces(entry, inside)))
                self.sampled |= len(read) < count
                total = np.append(count * read.mean(axis=0, dtype=float), count)
                sums[owner] = sums.get(owner, 0) + total
        names = [f"spectrum_{low:.0f}_{high:.0f}" for low, high in self.edges]
        means = [total[:-1] / total[-1] for total in sums.values()]
        return pd.DataFrame(means, list(sums), names, float)

    def _pieces(self, entry: Entry, inside: np.ndarray) -> Iterator[np.ndarray]:
        size, bounds = entry.chunk_frames, self._bounds
        pieces = np.unique(np.flatnonzero(inside) // size)
        chosen = np.linspace(0, len(pieces) - 1, min(len(pieces), MOST_PIECES)).round().astype(int)
        for first in pieces[chosen] * size:
            (wanted,) = np.nonzero(inside[first : first + size])
            values = entry.read(first + wanted[0], first + wanted[-1] + 1)[wanted - wanted[0]]
            levels = self._settings.to_linear(values[:, : bounds[-1]])
            means = np.add.reduceat(levels, bounds[:-1], axis=1) / np.diff(bounds)
            yield self._settings.to_decibels(means)


def loud_spans(view: DatasetView, feature: str, stretches: pd.DataFrame, by: str) -> Spans:
    """Where each recording is near its loudest, for want of calls or a pitch to go by."""
    settings, found = cast(Spectral, view.feature(feature).settings), []
    for (owner, recording), own in stretches.groupby([by, RECORDING]):
        entry = view.entry(feature, recording)
        if (inside := covered(entry.axes, entry.frames, own[START], own[END])).any():
            size = entry.chunk_frames
            pieces = (entry.read(at, at + size) for at in range(0, entry.frames, size))
            levels = np.concatenate([settings.to_linear(each).mean(axis=1) for each in pieces])
            levels = settings.to_decibels(levels)
            quiet, top = np.quantile(levels[inside], [0.1, 1])
            # The margin keeps out the background of a faint recording.
            least = top - (min(LOUD, (top - quiet) / 2) if top - quiet >= CONTRAST else LOUD)
            times = runs(entry.axes, inside & (levels >= least))
            found.append((top - quiet >= CONTRAST, [(recording, *run, owner) for run in times]))
    # Sustained vowels have no pauses. Among recordings that have them, one without is silent.
    pausing = 2 * sum(stands_out for stands_out, _ in found) > len(found)
    rows = [row for stands_out, own in found if stands_out or not pausing for row in own]
    return pd.DataFrame(rows, columns=[RECORDING, "start", "end", by])


def covered(axes: Axes, frames: int, starts: pd.Series, ends: pd.Series) -> np.ndarray:
    """Which frames have their centres between a start and its end."""
    first, stop = (
        np.ceil((times.to_numpy(float) - axes.start) / axes.step).clip(0, frames).astype(int)
        for times in (starts, ends)
    )
    opened, closed = (np.bincount(at[first < stop], minlength=frames + 1) for at in (first, stop))
    return np.cumsum(opened - closed)[:frames] > 0


def runs(axes: Axes, kept: np.ndarray) -> list[list[float]]:
    """The start and the end of each run of kept frames, in seconds."""
    edges = np.flatnonzero(np.diff(kept, prepend=False, append=False))
    return (axes.start + (edges.reshape(-1, 2) - 0.5) * axes.step).tolist()
