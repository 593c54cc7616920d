"""Writes one entry in a staging directory, frame by frame, and then publishes it whole."""

import math
import os
import shutil
from collections.abc import Iterator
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


class EntryForm:
    """What all entries of one feature share. `method` goes into each group's attributes."""

    def __init__(
        self, variable: str, axes: Axes, described: dict[str, str], method: dict[str, Any]
    ) -> None:
        self.variable, self.axes, self._described = variable, axes, described
        layout = {"variable": variable, "time_start": axes.start, "time_step": axes.step}
        self.attributes = layout | method
        width, textual = len(axes.ticks), isinstance(axes.ticks[0], str)
        data_type = "string" if textual else "float64"
        self._across = zarr.array_document(
            (axes.name,), (width,), width, data_type, units=axes.units
        )
        self._ticks = zarr.encoded(np.array(axes.ticks, str if textual else "<f8"))

    def documents(self, frames: int, rows: int) -> dict[str, bytes]:
        """The metadata of each array, for values in chunks of `rows`."""
        axes = self.axes
        shape, time_rows = (frames, len(axes.ticks)), even_rows(frames, TIME_ROWS)
        data = zarr.array_document(
            (TIME, axes.name), shape, rows, "float32", False, **self._described
        )
        along = zarr.array_document(
            (TIME,), (frames,), time_rows, "float64", packed=_packs_times(axes), units="s"
        )
        return {self.variable: data, TIME: along, axes.name: self._across}

    def files(self, frames: int, rows: int) -> Iterator[tuple[str, bytes]]:
        """Every file that does not depend on the audio."""
        time_rows, packed = even_rows(frames, TIME_ROWS), _packs_times(self.axes)
        for index, first in enumerate(range(0, frames, time_rows)):
            times = self.axes.times(first, first + time_rows)
            yield zarr.chunk_name(TIME, index, 1), zarr.encoded(times, packed)
        yield zarr.chunk_name(self.axes.name, 0, 1), self._ticks
        for array, document in self.documents(frames, rows).items():
            yield f"{array}/{zarr.GROUP}", document


@lru_cache(2048)
def _short(form: EntryForm, frames: int, rows: int) -> tuple[dict[str, bytes], bytes]:
    return dict(form.files(frames, rows)), zarr.members(form.documents(frames, rows))


class EntryWriter:
    """`expected` frames only sizes the chunks: the entry has as many as are appended.

    A small entry stays in memory until it is published.
    """

    def __init__(self, store: Folder, form: EntryForm, expected: int) -> None:
        self.store, self.form = store, form
        width = len(form.axes.ticks)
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
                self._write_values(index, self.buffer if filled else part.astype("<f4", copy=False))

    def seal(self, origin: dict[str, Any]) -> None:
        """End the entry. `origin` goes into the group's attributes."""
        form, frames = self.form, self.frames
        index, filled = divmod(frames, self.rows)
        if filled:
            self.buffer[filled:] = np.nan
            self._write_values(index, self.buffer)
        if frames <= SHORT:
            files, members = _short(form, frames, self.rows)
            self.unwritten |= files
        else:
            members = zarr.members(form.documents(frames, self.rows))
            for name, content in form.files(frames, self.rows):
                self._write(name, content)
        self.unwritten[zarr.GROUP] = zarr.group_document(form.attributes | origin, members)

    def publish(self, name: str) -> None:
        self.store.commit(self._flush(), name, zarr.GROUP)
        self.staged = None

    def discard(self) -> None:
        """Remove what has not been published."""
        if self.staged:
            shutil.rmtree(self.staged, ignore_errors=True)

    def _write_values(self, index: int, chunk: np.ndarray) -> None:
        self._write(zarr.chunk_name(self.form.variable, index, 2), zarr.encoded(chunk))

    def _write(self, name: str, content: bytes) -> None:
        self.unwritten[name] = content
        if len(content) > HELD_BYTES or len(self.unwritten) > HELD_FILES:
            self._flush()

    def _flush(self) -> str:
        """System calls are most of a short clip's cost, and are cheapest bare and back to back."""
        if self.staged is None:
            self.staged = self.store.stage()
            for array in (self.form.variable, TIME, self.form.axes.name):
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
