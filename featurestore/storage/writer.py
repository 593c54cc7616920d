"""Writes a loose entry in a staging directory, frame by frame, and then publishes it whole."""

import os
import shutil
from typing import Any

import numpy as np

from featurestore.axes import TIME
from featurestore.folders import Folder
from featurestore.storage import zarr_format as zarr
from featurestore.storage.form import EntryForm
from featurestore.storage.zarr_format import Checksums

HELD_BYTES, HELD_FILES = 1 << 18, 8
NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


class EntryWriter:
    """`append`, and then `publish`. A small entry is in memory until then.

    `expected` frames only sizes the chunks: the entry has as many as are appended.
    """

    def __init__(self, store: Folder, form: EntryForm, expected: int) -> None:
        self.store, self.form, self.rows = store, form, form.rows(expected)
        self.buffer = np.empty((self.rows, form.width), "<f4")
        self.frames = 0
        self.staged = ""
        self.unwritten: dict[str, bytes] = {}
        self.checksums: Checksums = {}

    def append(self, frames: np.ndarray) -> None:
        while len(frames):
            index, filled = divmod(self.frames, self.rows)
            part, frames = frames[: self.rows - filled], frames[self.rows - filled :]
            self.frames += len(part)
            if len(part) < self.rows:
                self.buffer[filled : filled + len(part)] = part
            if filled + len(part) == self.rows:
                self._add_values(index, self.buffer if filled else part.astype("<f4", copy=False))

    def publish(self, provenance: dict[str, Any]) -> None:
        """`provenance` has the two keys that name the entry."""
        form, frames = self.form, self.frames
        index, filled = divmod(frames, self.rows)
        if filled:
            self.buffer[filled:] = np.nan
            self._add_values(index, self.buffer)
        documents = form.documents(frames, self.rows)
        for name, content in form.files(frames, documents):
            self._add(name, content)
        attributes = form.attributes | provenance | self.checksums
        self.unwritten[zarr.GROUP] = zarr.group_document(attributes, documents)
        self._flush()
        self.store.commit(self.staged, "{feature_key}/{audio_key}".format(**provenance), zarr.GROUP)
        self.staged = ""

    def close(self) -> None:
        """Remove what has not been published."""
        if self.staged:
            shutil.rmtree(self.staged, ignore_errors=True)

    def _add_values(self, index: int, chunk: np.ndarray) -> None:
        self._add(zarr.chunk_name(self.form.variable, index, 2), zarr.encoded(chunk))

    def _add(self, name: str, content: bytes) -> None:
        self.unwritten[name] = content
        zarr.list_checksum(self.checksums, name, content)
        if len(content) > HELD_BYTES or len(self.unwritten) > HELD_FILES:
            self._flush()

    def _flush(self) -> None:
        if not self.staged:
            self.staged = self.store.stage()
            for array in (self.form.variable, TIME, self.form.axes.name):
                os.mkdir(f"{self.staged}/{array}")
        for name, content in self.unwritten.items():
            create(f"{self.staged}/{name}", content)
        self.unwritten.clear()


def create(path: str, content: bytes) -> None:
    """Bare system calls, which are half as many as `open` makes."""
    file = os.open(path, NEW_FILE, 0o666)
    try:
        while content:
            content = content[os.write(file, content) :]
    finally:
        os.close(file)
