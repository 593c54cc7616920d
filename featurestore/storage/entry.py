"""One feature of one recording, wherever the store keeps it: in a group of its own, or a pack."""

import tempfile
import warnings
from collections.abc import Callable
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from featurestore.axes import Axes
from featurestore.errors import DamagedEntryError, TransientError
from featurestore.folders import Folder, LocalFolder
from featurestore.storage.index import FeatureIndex
from featurestore.storage.loose import LooseEntry
from featurestore.storage.pack import PackedEntry
from featurestore.storage.writer import EntryWriter

Copy = LooseEntry | PackedEntry


class Entry:
    """It keeps nothing open, so it can be pickled or forked. Every read is checked."""

    __slots__ = ("_copy", "_index", "name", "store", "title")

    def __init__(
        self, store: Folder, name: str, title: str, index: FeatureIndex | None = None
    ) -> None:
        """`name` is `<feature key>/<audio key>`, and `title` names both in messages."""
        self.store, self.name, self.title = store, name, title
        self._index = index or FeatureIndex(store, name.partition("/")[0])
        self._copy: Copy | None = None

    @property
    def provenance(self) -> dict[str, Any]:
        return self._through(lambda copy: copy.provenance)

    @property
    def frames(self) -> int:
        return self._through(lambda copy: copy.frames)

    @property
    def chunk_frames(self) -> int:
        """A read that starts at a multiple of this, and is no longer, opens one file."""
        return self._through(lambda copy: copy.chunk_frames)

    @property
    def axes(self) -> Axes:
        return self._through(lambda copy: copy.axes)

    def read(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """The frames from `start` up to `stop`, as a slice picks them: float32[time, width]."""
        return self._through(lambda copy: copy.read(start, stop))

    def verify(self) -> None:
        self._through(lambda copy: copy.verify())

    def path(self) -> str:
        """The address of a sound Zarr group with only this entry, written now if it is packed."""
        return self._through(self._unpacked)

    def _unpacked(self, copy: Copy) -> str:
        store = self.store
        if isinstance(copy, PackedEntry):
            try:
                unpack(copy, store)
            except (OSError, TransientError):
                unpack(copy, store := LocalFolder(Path(_scratch().name).as_posix()))
                warnings.warn(
                    f"{self.store.root} cannot be written to, so clips are unpacked under"
                    f" {store.root}, which lasts until Python exits.",
                    stacklevel=5,
                )
        LooseEntry(store, self.name, self.title).verify()
        return store.address(self.name)

    def _through[Result](self, use: Callable[[Copy], Result]) -> Result:
        """Follows a clip to another pack, since `clean` and repairs move clips under readers."""
        copy = self._copy or self._found()
        while True:
            try:
                self._copy = copy
                return use(copy)
            except DamagedEntryError:
                if self._found().name == copy.name:
                    self._index.listed()
                if (found := self._found()).name == copy.name:
                    raise
                copy = found

    def _found(self) -> Copy:
        key = self.name.partition("/")[2]
        if pack := self._index.pack_of(key):
            return PackedEntry(pack, pack.places[key], self.title)
        return LooseEntry(self.store, self.name, self.title)

    def __reduce__(self) -> tuple[Any, ...]:
        """Dask pickles every entry of a lazy array, and pickle's own way with slots is slow."""
        return Entry, (self.store, self.name, self.title, self._index)

    def __repr__(self) -> str:
        return f"<Entry: {self.title}>"


def unpack(clip: PackedEntry, store: Folder) -> None:
    """Write a clip as a loose entry, unless there is one. The pack keeps it too."""
    provenance = clip.provenance
    if not store.exists("{feature_key}/{audio_key}/zarr.json".format(**provenance)):
        with closing(EntryWriter(store, clip.pack.form, clip.frames)) as writer:
            writer.append(clip.read())
            writer.publish(provenance)


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="featurestore-")
