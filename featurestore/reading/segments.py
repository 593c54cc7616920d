"""Fixed-length segments, as views over stored recordings."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, cast

import numpy as np

from featurestore.axes import END, FREQUENCY, START, STATISTIC, Axes
from featurestore.catalog.experiment import Normalize, Segment
from featurestore.errors import FeatureStoreError
from featurestore.target import Target
from featurestore.transforms.feature import Feature

if TYPE_CHECKING:
    import pandas as pd

    from featurestore.reading.call_statistics import StretchCalls

UNLABELLED = -1
NO_TARGET = Target()
MOST_SEGMENTS = 50_000_000


class Source(Protocol):
    """One feature of one recording."""

    @property
    def frames(self) -> int: ...

    @property
    def axes(self) -> Axes: ...

    def read(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """float32[time, width], in an array that is the caller's own or else read-only."""


@dataclass(frozen=True)
class Track:
    """One feature of many recordings, and the number of its frames that make a segment."""

    sources: Sequence["Source | StretchCalls"]
    axes: Axes
    frames: int
    settings: Feature
    summaries: dict[tuple, np.ndarray] = field(default_factory=dict, compare=False, repr=False)
    """Kept by `Segments.summarised`. Tracks of some of these sources share it, as folds do."""

    def usable(self, bounds: np.ndarray, begins: np.ndarray) -> np.ndarray:
        """[row, 2]: the first frame of each stretch, and the one after its last.

        They hear nothing beyond its `bounds`. `begins` may be later, and is rounded to a frame.
        """
        sizes = [(own.frames, own.axes.start, own.axes.step) for own in self.sources]
        frames, centre, step = np.reshape(sizes, (-1, 3)).T
        (start, end), margin = bounds.T, self.settings.margin(self.axes)
        width = np.maximum(2 * centre, step)
        first = np.where(start > 0, np.ceil((start + margin) / step - 1e-6), 0)
        stop = np.floor((end - margin - width) / step + 1e-6) + 1
        # Nothing lies beyond a recording's own end, which resampling may move by a sample.
        slack = 1 / self.settings.sample_rate if self.settings.sample_rate else 1e-9
        stop = np.where(end + slack >= (frames - 1) * step + width, frames, stop)
        first, stop = (
            np.maximum(first, np.round(begins / step)),
            np.minimum(stop, np.ceil(end / step)),
        )
        return np.column_stack([first, stop]).astype(np.int64)


@dataclass(frozen=True, eq=False, repr=False)
class Segments:
    """A map-style dataset, for any PyTorch `DataLoader` with forked or spawned workers.

    `segments[i]` is `{"features": {name: float32[time, width]}, "label": int, "index": i}`.
    The label indexes `classes`, and is -1 where there is none.
    """

    recordings: "pd.DataFrame"
    """A row for each stretch of a recording, whether or not it gives a segment."""
    tracks: Mapping[str, Track]
    segment: Segment
    normalize: Normalize
    target: Target
    labels: np.ndarray
    """Each segment's class."""
    owners: np.ndarray
    """Each segment's row in `recordings`, which is also its place in every track's sources."""
    starts: np.ndarray
    """Each segment's start, in seconds."""
    bounds: np.ndarray
    """[row, 2]: the seconds between which each row's segments lie."""
    usable: Mapping[str, np.ndarray]
    """[row, 2] for each track: the frames between which they lie."""
    short: Mapping[str, int] = field(default_factory=dict)
    """How many stretches shorter than a segment were `padded`, and how many `left_out`."""

    @classmethod
    def cut(
        cls,
        recordings: "pd.DataFrame",
        tracks: Mapping[str, Track],
        segment: Segment,
        *,
        normalize: Normalize = "minmax",
        target: Target = NO_TARGET,
        labels: np.ndarray | None = None,
    ) -> "Segments":
        """Cut stretches, which have a start, an end, a label and one source in each track."""
        hop = segment.hop or segment.length
        bounds = recordings[[START, END]].to_numpy(float)
        begins = bounds[:, 0].clip(min=segment.start)
        spare = bounds[:, 1].clip(max=segment.end or np.inf) - begins - segment.length
        whole = np.maximum(np.floor((spare + 1e-7) / hop) + 1, 0)
        has_frames = spare > -segment.length
        usable = {name: track.usable(bounds, begins) for name, track in tracks.items()}
        for frames in usable.values():
            has_frames &= frames[:, 1] > frames[:, 0]
        padded = has_frames & (whole == 0) & (segment.short == "pad")
        counts = ((whole + padded) * has_frames).astype(np.int64)
        if counts.sum() > MOST_SEGMENTS:
            raise FeatureStoreError(
                f"A hop of {hop:g} s gives {counts.sum():,} segments, over the limit of"
                f" {MOST_SEGMENTS:,}. Use a longer hop, or fewer recordings."
            )
        owners = np.repeat(np.arange(len(counts)), counts)
        place = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
        return cls(
            recordings.drop(columns=[START, END]).reset_index(drop=True),
            tracks,
            segment,
            normalize,
            target,
            np.full(len(owners), UNLABELLED) if labels is None else labels[owners],
            owners,
            np.round(begins[owners] + place * hop, 9),
            np.column_stack([begins, bounds[:, 1]]),
            usable,
            {"padded": int(padded.sum()), "left_out": int((counts == 0).sum())},
        )

    @property
    def classes(self) -> list[str]:
        return list(self.target.classes)

    @property
    def shapes(self) -> dict[str, tuple[int, int]]:
        """Each feature's (time, width) in one segment."""
        return {name: (track.frames, len(track.axes.ticks)) for name, track in self.tracks.items()}

    @property
    def axes(self) -> dict[str, Axes]:
        return {name: track.axes for name, track in self.tracks.items()}

    @cached_property
    def table(self) -> "pd.DataFrame":
        """A row for each segment: `recording`, `subject`, `start` and the sheet's columns."""
        table = self.recordings.rename(columns={"start": "sheet_start"})
        table = table.take(self.owners).reset_index(drop=True)
        table.insert(min(2, table.shape[1]), "start", self.starts)
        return table

    @cached_property
    def subjects(self) -> np.ndarray:
        """Each segment's subject as a number from 0, in order of first appearance."""
        import pandas as pd

        return pd.factorize(pd.factorize(self.recordings["subject"])[0][self.owners])[0]

    def take(self, indices: np.ndarray | Sequence[int] | slice) -> "Segments":
        """The segments at these indices, or under this mask."""
        labels, owners, starts = self.labels[indices], self.owners[indices], self.starts[indices]
        return replace(self, labels=labels, owners=owners, starts=starts)

    def without_labels(self) -> "Segments":
        """The same segments with nothing that tells their class."""
        names = self.recordings[["recording", "subject"]]
        return replace(self, recordings=names, labels=np.full(len(self), UNLABELLED))

    def span(self, index: int) -> tuple[float, float]:
        """A segment's start and end, in seconds. One that is padded ends with its stretch."""
        start = float(self.starts[index])
        return start, min(start + self.segment.length, float(self.bounds[self.owners[index], 1]))

    def absent_subjects(self) -> list[str]:
        """Those of `recordings` who have no segment."""
        subjects = self.recordings["subject"]
        return list(subjects[~subjects.isin(subjects.take(np.unique(self.owners)))].unique())

    def read(self, name: str, index: int, out: np.ndarray | None = None) -> np.ndarray:
        """One feature of one segment: float32[time, width]."""
        track = self.tracks[name]
        source = track.sources[self.owners[index]]
        if track.axes.name == STATISTIC:
            values = cast("StretchCalls", source).statistics(*self.span(index))
        else:
            lowest, stop = self.usable[name][self.owners[index]].tolist()
            # Rounding to a frame can put a stretch's last segment one frame past the end.
            first = min(round(float(self.starts[index]) / source.axes.step), stop - track.frames)
            first = max(first, lowest)
            values = cast("Source", source).read(first, min(first + track.frames, stop))
        if len(values) < track.frames:
            values = np.resize(values, (track.frames, values.shape[1]))
        if out is None:
            out = values if values.flags.writeable else np.empty_like(values)
        if self.normalize == "level":
            out[...] = track.settings.levelled(values)
        else:
            _rescale(values, self.normalize if track.axes.name == FREQUENCY else "none", out)
        return out

    def batch(self, indices: Sequence[int] | np.ndarray) -> dict[str, np.ndarray]:
        """Several segments at once: `{name: float32[segment, time, width]}`."""
        batch = {
            name: np.empty((len(indices), *shape), np.float32)
            for name, shape in self.shapes.items()
        }
        for name, values in batch.items():
            for index, out in zip(indices, values, strict=True):
                self.read(name, index, out)
        return batch

    def identities(self) -> list[tuple]:
        """A key for each segment. It has the same one in every fold that is cut from its tracks."""
        sources, bounds = next(iter(self.tracks.values())).sources, self.bounds.tolist()
        places = zip(self.owners.tolist(), self.starts.tolist(), strict=True)
        return [(id(sources[owner]), start, *bounds[owner]) for owner, start in places]

    def summarised(self, name: str, summary: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`summary` of one feature of each segment, computed once for all folds and sides."""
        track, rows = self.tracks[name], []
        for index, identity in enumerate(self.identities()):
            key = summary, self.normalize, *identity
            if key not in track.summaries:
                track.summaries[key] = summary(self.read(name, index))
            rows.append(track.summaries[key])
        return np.array(rows)

    def __len__(self) -> int:
        return len(self.owners)

    def __getitem__(self, index: int) -> dict[str, Any]:
        index = range(len(self))[index]
        features = {name: self.read(name, index) for name in self.tracks}
        return {"features": features, "label": int(self.labels[index]), "index": index}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"<Segments: {len(self):,} of {self.segment.length:g} s, {self.shapes}>"


def _rescale(values: np.ndarray, how: Normalize, out: np.ndarray) -> None:
    """Missing values stay missing and do not move the others. A flat segment becomes zeros."""
    if how == "none":
        if out is not values:
            out[...] = values
        return
    if how == "minmax":
        offset = np.fmin.reduce(values, axis=None)
        spread = np.fmax.reduce(values, axis=None) - offset
    else:
        present = values[~np.isnan(values)]
        offset = np.float32(present.mean(dtype=float) if present.size else 0)
        spread = np.float32(present.std(dtype=float) if present.size else 0)
    np.subtract(values, offset, out=out)
    if spread > 0:
        out /= spread
