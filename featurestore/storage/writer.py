"""Writes one entry in a staging directory, frame by frame, and then publishes it whole."""

import math
import os
import shutil
from functools import lru_cache
from typing import Any

import numpy as np

from featurestore.axes import TIME, Axes
from featurestore.folders import Folder
from featurestore.storage import zarr_format as zarr

CHUNK_BYTES = 1 << 20
TIME_ROWS = CHUNK_BYTES // 8
SHORT = 1000
"""In frames. Clips this short come in thousands, and few lengths."""
HELD_BYTES, HELD_FILES = 1 << 18, 8
NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


def even_rows(frames: int, most: int) -> int:
    """Rows for equal chunks, since Zarr pads the last chunk to the size of the others."""
    return math.ceil(frames / math.ceil(frames / most)) if frames else 1


def _packs_times(axes: Axes) -> bool:
    """Left raw, a waveform's times would take twice the room of its samples."""
    return len(axes.ticks) == 1


def entry_bytes(frames: int, axes: Axes) -> int:
    """About how much an entry takes."""
    width = len(axes.ticks)
    return frames * (4 * width + (1 if _packs_times(axes) else 8)) + 8 * width + 3500


def _time_chunk(axes: Axes, first: int, rows: int) -> bytes:
    return zarr.encoded(axes.times(first, first + rows), _packs_times(axes))


_short_time_chunk = lru_cache(2048)(_time_chunk)


@lru_cache(256)
def _second_axis(axes: Axes) -> tuple[bytes, bytes]:
    """Its metadata and its one chunk, which are the same in thousands of entries."""
    width, textual = len(axes.ticks), isinstance(axes.ticks[0], str)
    data_type = "string" if textual else "float64"
    document = zarr.array_document((axes.name,), (width,), width, data_type, units=axes.units)
    return document, zarr.encoded(np.array(axes.ticks, str if textual else "<f8"))


class EntryWriter:
    """`expected` frames only sizes the chunks: the entry has as many as are appended."""

    def __init__(self, store: Folder, variable: str, axes: Axes, expected: int) -> None:
        self.store, self.variable, self.axes = store, variable, axes
        width = len(axes.ticks)
        self.rows = even_rows(expected, max(CHUNK_BYTES // (4 * width), 1))
        self.buffer = np.empty((self.rows, width), "<f4")
        self.frames = 0
        self.staged: str | None = None
        self.unwritten: dict[str, bytes] = {}

    def append(self, frames: np.ndarray) -> None:
        while len(frames):
            index, filled = divmod(self.frames, self.rows)
            part, frames = frames[: self.rows - filled], frames[self.rows - filled :]
            self.frames += len(part)
            if len(part) < self.rows:
                self.buffer[filled : filled + len(part)] = part
            if filled + len(part) == self.rows:
                chunk = self.buffer if filled else part.astype("<f4", copy=False)
                self._write(zarr.chunk_name(self.variable, index, 2), zarr.encoded(chunk))

    def commit(self, name: str, described: dict[str, str], provenance: dict[str, Any]) -> None:
        axes, frames = self.axes, self.frames
        index, filled = divmod(frames, self.rows)
        if filled:
            self.buffer[filled:] = np.nan
            self._write(zarr.chunk_name(self.variable, index, 2), zarr.encoded(self.buffer))
        time_rows, packed = even_rows(frames, TIME_ROWS), _packs_times(axes)
        for index, first in enumerate(range(0, frames, time_rows)):
            times = _time_chunk if frames > SHORT else _short_time_chunk
            self._write(zarr.chunk_name(TIME, index, 1), times(axes, first, time_rows))
        across, ticks = _second_axis(axes)
        self._write(zarr.chunk_name(axes.name, 0, 1), ticks)

        shape = frames, len(axes.ticks)
        data = zarr.array_document(
            (TIME, axes.name), shape, self.rows, "float32", False, **described
        )
        along = zarr.array_document((TIME,), (frames,), time_rows, "float64", packed, units="s")
        documents = {self.variable: data, TIME: along, axes.name: across}
        for array, document in documents.items():
            self._write(f"{array}/{zarr.GROUP}", document)
        layout = {"variable": self.variable, "time_start": axes.start, "time_step": axes.step}
        self._write(zarr.GROUP, zarr.group_document(layout | provenance, documents))
        self.store.commit(self._flush(), name, zarr.GROUP)
        self.staged = None

    def discard(self) -> None:
        """Remove what has not been published."""
        if self.staged:
            shutil.rmtree(self.staged, ignore_errors=True)

    def _write(self, name: str, content: bytes) -> None:
        self.unwritten[name] = content
        if len(content) > HELD_BYTES or len(self.unwritten) > HELD_FILES:
            self._flush()

    def _flush(self) -> str:
        """System calls are most of a short clip's cost, and are cheapest bare and back to back."""
        if self.staged is None:
            self.staged = self.store.stage()
            for array in (self.variable, TIME, self.axes.name):
                os.mkdir(f"{self.staged}/{array}")
        for name, content in self.unwritten.items():
            file = os.open(f"{self.staged}/{name}", NEW_FILE, 0o666)
            try:
                while content:
                    content = content[os.write(file, content) :]
            finally:
                os.close(file)
        self.unwritten.clear()
        return self.staged
