"""How a feature's entries are laid out: their chunks, and the files that need no audio."""

import math
from collections.abc import Iterator
from typing import Self

import numpy as np

from featurestore.axes import TIME, Axes
from featurestore.storage import zarr_format as zarr
from featurestore.transforms import Feature

CHUNK_BYTES = 1 << 20
TIME_ROWS = CHUNK_BYTES // 8
FRAME = "frame"
"""A pack's first dimension, along which its clips lie end to end."""


def _even_rows(frames: int, most: int) -> int:
    """Rows for equal chunks, since Zarr pads the last chunk to the size of the others."""
    return math.ceil(frames / math.ceil(frames / most)) if frames else 1


def _packs_times(axes: Axes) -> bool:
    """Left raw, a waveform's times would take twice the room of its samples."""
    return len(axes.ticks) == 1


def entry_bytes(frames: int, axes: Axes, packed: bool = False) -> int:
    """About how much an entry takes."""
    width = len(axes.ticks)
    if packed:
        return 4 * frames * width + 250
    return frames * (4 * width + (1 if _packs_times(axes) else 8)) + 8 * width + 3500


class EntryForm:
    """What all entries of one feature have in common. `described` labels their values."""

    def __init__(self, variable: str, axes: Axes, described: dict[str, str]) -> None:
        self.variable, self.axes, self.described = variable, axes, described
        self.attributes = {"variable": variable, "time_start": axes.start, "time_step": axes.step}
        self.width, textual = len(axes.ticks), isinstance(axes.ticks[0], str)
        data_type = "string" if textual else "float64"
        self._across = zarr.array_document(
            (axes.name,), (self.width,), self.width, data_type, units=axes.units
        )
        self._ticks = zarr.encoded(np.array(axes.ticks, str if textual else "<f8"))

    @classmethod
    def of(cls, feature: Feature, audio_rate: float) -> Self:
        return cls(feature.kind, feature.axes(audio_rate), feature.describe())

    def rows(self, frames: int) -> int:
        """The frames in a chunk of values."""
        return _even_rows(frames, max(CHUNK_BYTES // (4 * self.width), 1))

    def documents(self, frames: int, rows: int) -> dict[str, bytes]:
        """The metadata of each array, for values in chunks of `rows`."""
        axes, time_rows = self.axes, _even_rows(frames, TIME_ROWS)
        along = zarr.array_document(
            (TIME,), (frames,), time_rows, "float64", _packs_times(axes), units="s"
        )
        return {self.variable: self._data(TIME, frames, rows), TIME: along, axes.name: self._across}

    def pack_documents(self, frames: int) -> dict[str, bytes]:
        """The same for a pack, whose values are one chunk."""
        data = self._data(FRAME, frames, max(frames, 1))
        return {self.variable: data, self.axes.name: self._across}

    def _data(self, along: str, frames: int, rows: int) -> bytes:
        names, shape = (along, self.axes.name), (frames, self.width)
        return zarr.array_document(names, shape, rows, "float32", False, **self.described)

    def files(self, frames: int, documents: dict[str, bytes]) -> Iterator[tuple[str, bytes]]:
        """Every file but the values' chunks and the group's metadata."""
        time_rows, packed = _even_rows(frames, TIME_ROWS), _packs_times(self.axes)
        for index, first in enumerate(range(0, frames, time_rows)):
            times = self.axes.times(first, first + time_rows)
            yield zarr.chunk_name(TIME, index, 1), zarr.encoded(times, packed)
        yield from self.timeless_files(documents)

    def timeless_files(self, documents: dict[str, bytes]) -> Iterator[tuple[str, bytes]]:
        """Those of `files` that a pack has too."""
        yield zarr.chunk_name(self.axes.name, 0, 1), self._ticks
        for array, document in documents.items():
            yield f"{array}/{zarr.GROUP}", document
