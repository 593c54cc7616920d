"""Many recordings' entries as one lazy array of (recording, time, frequency)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from featurestore.axes import RECORDING, TIME, shared_axes
from featurestore.errors import FeatureStoreError
from featurestore.reading.view import DatasetView
from featurestore.storage.entry import Entry
from featurestore.storage.loose import not_built

BLOCK_VALUES = 1 << 22
"""The size of a Dask block: many short recordings, or part of a long one."""


class Stack(BackendArray):
    """Reads only the chunks that an index touches, and gives NaN past each recording's end."""

    dtype = np.dtype(np.float32)

    def __init__(self, entries: list[Entry], frames: int, width: int) -> None:
        self.entries, self.shape = entries, (len(entries), frames, width)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER
        # xarray cannot turn round a backward slice that is empty.
        key = type(key)(
            tuple(
                slice(0) if isinstance(part, slice) and not range(size)[part] else part
                for part, size in zip(key.tuple, self.shape, strict=True)
            )
        )
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        picked = [
            np.arange(*part.indices(size)) if isinstance(part, slice) else np.atleast_1d(part)
            for part, size in zip(key, self.shape, strict=True)
        ]
        recordings, frames, columns = picked
        values = np.full([len(each) for each in picked], np.nan, np.float32)
        step = max(BLOCK_VALUES // self.shape[2], 1)
        # Frames come in rising order. They are read a block at a time, to bound the memory.
        runs = np.split(np.arange(len(frames)), np.flatnonzero(np.diff(frames // step)) + 1)
        for row, recording in zip(values, recordings, strict=True):
            for run in runs if len(frames) else ():
                wanted = frames[run]
                block = self.entries[recording].read(wanted[0], wanted[-1] + 1)
                if not (np.diff(wanted) == 1).all():
                    block = block[wanted[wanted < wanted[0] + len(block)] - wanted[0]]
                part = key[2] if isinstance(key[2], slice) else columns
                row[run[0] : run[0] + len(block)] = block[:, part]
        return values[tuple(0 if np.isscalar(part) else slice(None) for part in key)]


def stacked(view: DatasetView, feature: str, where: Mapping[str, Any] | None) -> xr.DataArray:
    """A lazy array, with the table's columns as coordinates and block sizes in its encoding."""
    stored, table = view.feature(feature), view.table_with_facts()
    table = table[view.passing(where)]
    if table.empty:
        raise FeatureStoreError(f"no built recording of {view.name} matches {where or 'at all'}.")
    entries = [view.entry(feature, recording) for recording in table[RECORDING]]
    infos = [view.audio[recording] for recording in table[RECORDING]]
    built = view.index(feature).listed().keys()
    for entry, info in zip(entries, infos, strict=True):
        if info.key not in built:
            raise not_built(entry.title)
    # One recording of each rate shows the axes, and the longest ones show the length.
    by_length = sorted(zip(infos, entries, strict=True), key=lambda pair: pair[0].samples)
    probes = {info.sample_rate: entry for info, entry in by_length}
    axes = shared_axes(feature, {(rate, each.title): each.axes for rate, each in probes.items()})
    frames = max(entry.frames for entry in probes.values())

    coords = axes.coordinates(frames)
    for name, cells in table.items():
        own = f"sheet_{name}" if name in (TIME, axes.name, feature) else name
        coords[own] = (RECORDING, cells.to_numpy())
    stack = Stack(entries, frames, len(axes.ticks))
    rows = max(min(frames, BLOCK_VALUES // len(axes.ticks)), 1)
    blocks = {RECORDING: max(BLOCK_VALUES // (rows * len(axes.ticks)), 1), TIME: rows}
    variable = xr.Variable(
        (RECORDING, TIME, axes.name),
        indexing.LazilyIndexedArray(stack),
        stored.settings.describe(),
    )
    array = xr.DataArray(variable, coords, name=feature)
    array.encoding["preferred_chunks"] = blocks
    return array
