"""Reads an entry that has a Zarr group to itself, and checks every chunk.

A plain Zarr reader takes a missing one for NaN.
"""

import json
import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from featurestore.axes import TIME, Axes
from featurestore.errors import DamagedEntryError
from featurestore.folders import Folder
from featurestore.storage import zarr_format as zarr
from featurestore.storage.form import EntryForm


class Shape(NamedTuple):
    variable: str
    frames: int
    rows: int
    time_rows: int
    axes: Axes


@lru_cache(64)
def shared(axes: Axes) -> Axes:
    """Thousands of entries have equal axes, so they hold one copy."""
    return axes


@dataclass(frozen=True)
class LooseEntry:
    """An entry that is in no pack."""

    store: Folder
    name: str
    """`<feature key>/<audio key>`."""
    title: str
    """The recording and the feature, for messages."""

    @property
    def provenance(self) -> dict[str, Any]:
        return self._group()["attributes"]

    @property
    def frames(self) -> int:
        return self._layout.frames

    @property
    def chunk_frames(self) -> int:
        return self._layout.rows

    @property
    def axes(self) -> Axes:
        return self._layout.axes

    def read(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        variable, frames, rows, _, axes = self._layout
        start, stop, _ = slice(start, stop).indices(frames)
        for index in self._unchecked_times(start, stop):
            self._chunk(zarr.chunk_name(TIME, index, 1))
            self._checked_times.add(index)
        values = np.empty((max(stop - start, 0), len(axes.ticks)), np.float32)
        for index in range(start // rows, math.ceil(stop / rows)) if len(values) else ():
            first = index * rows
            wanted = values[max(first - start, 0) : first + rows - start]
            # A chunk that is wanted whole goes straight to its place.
            chunk = wanted if len(wanted) == rows else np.empty((rows, values.shape[1]), "<f4")
            self._fill(zarr.chunk_name(variable, index, 2), chunk)
            if chunk is not wanted:
                wanted[:] = chunk[max(start - first, 0) : stop - first]
        return values

    def verify(self) -> None:
        """Check every file that any Zarr reader would use."""
        for array, metadata in self._group()["consolidated_metadata"]["metadata"].items():
            if self._file(f"{array}/{zarr.GROUP}") != json.dumps(metadata).encode():
                raise self._damaged(f"{array}/{zarr.GROUP} has changed")
            shape, rows = metadata["shape"], zarr.chunk_rows(metadata)
            for index in range(math.ceil(shape[0] / rows)):
                name = zarr.chunk_name(array, index, len(shape))
                if len(shape) == 2:
                    self._fill(name, np.empty((rows, shape[1]), "<f4"))
                else:
                    self._chunk(name)

    def restore(self, form: EntryForm) -> None:
        """Write its axes and its arrays' metadata again, where they differ from the form's."""
        group = self._group()
        arrays = group["consolidated_metadata"]["metadata"]
        data = arrays[group["attributes"]["variable"]]
        frames = data["shape"][0]
        documents = form.documents(frames, zarr.chunk_rows(data))
        expected = {name: json.loads(own) for name, own in documents.items()}
        if expected != arrays or not form.attributes.items() <= group["attributes"].items():
            return
        for name, content in form.files(frames, documents):
            with suppress(DamagedEntryError):
                if self._file(name) == content:
                    continue
            self.store.replace(f"{self.name}/{name}", content)

    def _unchecked_times(self, start: int, stop: int) -> set[int]:
        """Times are worked out, not read. Their chunks are checked once, so damage shows early."""
        rows = self._layout.time_rows
        return set(range(start // rows, math.ceil(stop / rows))) - self._checked_times

    @cached_property
    def _checked_times(self) -> set[int]:
        return set()

    @cached_property
    def _checksums(self) -> zarr.Checksums:
        """As of the last reading of the group, which comes before that of any chunk."""
        return {}

    @cached_property
    def _layout(self) -> Shape:
        group = self._group()
        attributes, arrays = group["attributes"], group["consolidated_metadata"]["metadata"]
        data = arrays[attributes["variable"]]
        name = data["dimension_names"][1]
        content = self._chunk(zarr.chunk_name(name, 0, 1))
        ticks = zarr.decoded_ticks(content, arrays[name]["data_type"])
        units = arrays[name]["attributes"].get("units", "")
        axes = Axes(attributes["time_start"], attributes["time_step"], name, ticks, units)
        rows = zarr.chunk_rows(data), zarr.chunk_rows(arrays[TIME])
        return Shape(attributes["variable"], data["shape"][0], *rows, shared(axes))

    def _group(self) -> dict[str, Any]:
        try:
            group = zarr.parsed_group(self.store.read(f"{self.name}/{zarr.GROUP}"))
        except FileNotFoundError:
            if self.store.exists(self.name):
                raise self._damaged(f"{zarr.GROUP} is missing") from None
            raise not_built(self.title) from None
        if group is None:
            raise self._damaged(f"{zarr.GROUP} fails its checksum")
        attributes = group["attributes"]
        if f"{attributes['feature_key']}/{attributes['audio_key']}" != self.name:
            raise self._damaged("it holds another entry's files")
        self._checksums.update({k: v for k, v in attributes.items() if k.startswith(zarr.LISTED)})
        return group

    def _file(self, name: str) -> bytes:
        try:
            return self.store.read(f"{self.name}/{name}")
        except FileNotFoundError:
            raise self._damaged(f"{name} is missing") from None

    def _chunk(self, name: str) -> bytes:
        """A chunk of an axis, whose size is not known beforehand."""
        chunk = self._file(name)
        self._check(name, chunk[:-4], chunk[-4:])
        return chunk[:-4]

    def _fill(self, name: str, values: np.ndarray) -> None:
        content = values.reshape(-1).view(np.uint8)
        try:
            count, checksum = self.store.read_into(f"{self.name}/{name}", content.data)
        except FileNotFoundError:
            raise self._damaged(f"{name} is missing") from None
        self._check(name, content[:count], checksum)

    def _check(self, name: str, content: Any, checksum: bytes) -> None:
        if not len(content) or checksum != zarr.checksum(content):
            raise self._damaged(f"chunk {name} fails its checksum")
        if not zarr.is_as_listed(self._checksums, name, checksum):
            raise self._damaged(f"chunk {name} has been edited or replaced")

    def _damaged(self, fault: str) -> DamagedEntryError:
        return damaged_entry(self.title, fault)


def damaged_entry(title: str, fault: str) -> DamagedEntryError:
    return DamagedEntryError(f"{title} is damaged: {fault}. Run `featurestore verify --repair`.")


def not_built(title: str) -> DamagedEntryError:
    return DamagedEntryError(f"{title} is not in the store. Run `featurestore build`.")


def withdraw(store: Folder, name: str) -> None:
    store.withdraw(name, zarr.GROUP)
