"""Gathering stored recordings into segments."""

import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from featurestore.axes import END, SEGMENT_DRIFT, START, shared_axes
from featurestore.catalog.dataset import ANNOTATION
from featurestore.catalog.experiment import Segment, names_annotations
from featurestore.errors import FeatureStoreError, listing
from featurestore.labels.filters import column
from featurestore.reading.segments import Segments, Track
from featurestore.reading.stretches import Selection, limited
from featurestore.reading.view import DatasetView
from featurestore.settings import as_tuple, validated
from featurestore.target import Target
from featurestore.text import counted

if TYPE_CHECKING:
    import pandas as pd

Place = tuple[DatasetView, str]
"""A recording: its dataset, and its id there."""


def stored_track(
    rows: "pd.DataFrame", places: Sequence[Place], feature: str, length: float
) -> Track:
    """One feature of these stretches, each of the recording at its place.

    Raises unless they share its version and its axes.
    """
    entries = {place: place[0].entry(feature, place[1]) for place in dict.fromkeys(places)}
    kinds = {
        (view.audio[recording].sample_rate, view.name): entry.axes
        for (view, recording), entry in entries.items()
    }
    stored, *others = {view.feature(feature) for view in {view for view, _ in places}}
    if others:
        raise FeatureStoreError(
            f"{feature}: {listing({name: 0 for _, name in kinds})} were built with different"
            " settings or versions. Run `featurestore build`."
        )
    if stored.settings.kind == "calls":
        return _call_track(rows, places, feature, length)
    axes = shared_axes(feature, kinds, SEGMENT_DRIFT)
    frames = min(stored.settings.frames_in(length, rate) for rate, _ in kinds)
    if frames < 1:
        raise FeatureStoreError(
            f"{feature}: a segment of {length:g} s is shorter than one frame."
            " Use a longer segment, or a feature with a shorter window."
        )
    return Track([entries[place] for place in places], axes, frames, stored.settings)


def _call_track(
    rows: "pd.DataFrame", places: Sequence[Place], feature: str, length: float
) -> Track:
    from featurestore.reading.call_statistics import StretchCalls, statistic_axes, stretch_calls
    from featurestore.reading.calls import corrected_calls, read_ridges

    members: dict[Place, list[int]] = {}
    for row, place in enumerate(places):
        members.setdefault(place, []).append(row)
    bounds, sources = rows[[START, END]].to_numpy(float), dict[int, StretchCalls]()
    marked = {view: corrected_calls(view, feature) for view in {view for view, _ in members}}
    for (view, recording), own in members.items():
        entry, ridges = view.entry(feature, recording), read_ridges(view, feature, recording)
        calls = marked[view].get(recording)
        times = (
            np.column_stack(ridges.detected())
            if calls is None
            else calls[["start", "end"]].to_numpy(float)
        )
        found = stretch_calls(ridges, times, bounds[own], entry.frames, entry.axes)
        sources.update(zip(own, found, strict=True))
    settings = places[0][0].catalog.feature(feature)
    return Track([sources[row] for row in range(len(places))], statistic_axes(length), 1, settings)


def absence_note(subjects: Sequence[str], reason: str) -> list[str]:
    """A sentence that names the subjects who are left out, if there are any."""
    count, names = counted(len(subjects), "subject"), listing(subjects, 40)
    return [f"Left out, with no segment {reason}: {count} ({names})."] if len(subjects) else []


def dataset_segments(
    view: DatasetView,
    features: str | Sequence[str],
    *,
    where: Mapping[str, Any] | None = None,
    normalize: str | bool | None = "minmax",
    target: str = "label",
    **cutting: Any,
) -> Segments:
    """Every segment of one dataset. `cutting` holds the keys of an experiment's `segment`."""
    if unused := cutting.keys() & {"test_hop", "per_subject"}:
        raise FeatureStoreError(f"segments: {min(unused)} needs an experiment. Use segments_for.")
    if not isinstance(normalize, str):
        normalize = "minmax" if normalize else "none"
    segment = validated(Segment, cutting | {"normalize": normalize}, "segments")
    names = as_tuple(features)
    rows = parts = view.parts(view.table, where)
    if rows.empty or not names:
        raise FeatureStoreError(
            f"{view.name}: there is nothing to cut. Name a feature, and a filter that matches."
        )
    notes: list[str] = []
    selection = Selection(segment.within, segment.outside, target.startswith(ANNOTATION))
    if selection:
        rows = selection.of(view, limited(parts, segment.start, segment.end), notes.append)
        if rows.empty:
            raise FeatureStoreError(f"{view.name}: nothing is left by {selection}. Widen it.")
    places = [(view, recording) for recording in rows["recording"]]
    tracks = {name: stored_track(rows, places, name, segment.length) for name in names}
    # Classes come from the whole dataset, so that two filtered views number them alike.
    known = view.part_table
    if selection.each_mark:
        within = segment.within if names_annotations(segment.within) else None
        known = Selection(within, None, True).of(view, known, notes.append)
    classes = Target(tuple(sorted(column(known, target).dropna().astype(str).unique())))
    segments = Segments.cut(
        rows,
        tracks,
        segment,
        normalize=segment.normalize or "minmax",
        target=classes,
        labels=classes.encoded(column(rows, target).astype("str")),
    )
    if selection:
        present = segments.recordings["subject"].take(segments.owners)
        subjects = parts["subject"][~parts["subject"].isin(present)].dropna().unique()
        notes += absence_note(list(subjects), f"after {selection}")
    for note in dict.fromkeys(notes):
        warnings.warn(note, stacklevel=3)
    return segments
