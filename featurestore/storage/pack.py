"""A pack: one feature of many short clips, end to end in one Zarr group that never changes.

The group's attributes list the clips, each with its own checksum, so one can be read alone.
"""

import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO

import google_crc32c
import numpy as np
import xxhash

from featurestore.axes import Axes
from featurestore.folders import Folder
from featurestore.storage import zarr_format as zarr
from featurestore.storage.form import EntryForm
from featurestore.storage.loose import damaged_entry, not_built, shared, withdraw
from featurestore.storage.writer import create

SPARE = "spare.json"
"""A second copy of the group's metadata, so that one flipped bit does not cost every clip."""
KEY, FRAMES, CHECKSUM, CLEANED = "audio_key", "frames", "checksum", "cleaned"
WRITE_BYTES = 1 << 19

Facts = dict[str, Any]


class Pack:
    """What a pack's metadata says. It keeps nothing open."""

    def __init__(self, store: Folder, name: str, group: dict[str, Any]) -> None:
        self.store, self.name = store, name
        self.attributes: Facts = group["attributes"]
        self._arrays = group["consolidated_metadata"]["metadata"]
        clips = self.attributes.pop("clips")
        self.keys: list[str] = clips[KEY]
        self.frames: list[int] = clips[FRAMES]
        self._checksums: list[int] = clips[CHECKSUM]
        self._ticks = tuple(self.attributes.pop("ticks"))
        self._chunk = values_file(name)
        self.cleaned: bool = self.attributes.pop(CLEANED, False)
        """Whether `clean` wrote it, so that its clips are older than its files."""
        del self.attributes[CHECKSUM]

    @classmethod
    def opened(cls, store: Folder, name: str) -> "Pack | None":
        """None if it is gone, or if neither copy of its metadata is sound."""
        group = _group(store, name)
        return cls(store, name, group) if group else None

    @cached_property
    def form(self) -> EntryForm:
        own = self.attributes
        data = self._arrays[own["variable"]]
        name = data["dimension_names"][1]
        units = self._arrays[name]["attributes"].get("units", "")
        axes = Axes(own["time_start"], own["time_step"], name, self._ticks, units)
        return EntryForm(own["variable"], shared(axes), data["attributes"])

    @cached_property
    def places(self) -> dict[str, int]:
        return {key: place for place, key in enumerate(self.keys)}

    @cached_property
    def offsets(self) -> list[int]:
        """The byte at which each clip starts, and then that at which the last one ends."""
        return [0, *accumulate(4 * len(self._ticks) * frames for frames in self.frames)]

    def facts(self) -> list[Facts]:
        """All that is listed of each clip. Reading needs little of it, so it is not kept."""
        group = _group(self.store, self.name)
        clips = group["attributes"]["clips"] if group else {}
        return [dict(zip(clips, row, strict=True)) for row in zip(*clips.values(), strict=True)]

    def values(self, place: int) -> np.ndarray | None:
        """One clip's, or None if they are not as they were written."""
        values = np.empty((self.frames[place], len(self._ticks)), "<f4")
        content = values.reshape(-1).view(np.uint8)
        with suppress(FileNotFoundError):
            offset = self.offsets[place]
            count = self.store.read_part(self._chunk, offset, content.data) if len(values) else 0
            return values if self._is_sound(place, content[:count]) else None
        return None

    def faults(self) -> dict[str, str]:
        """What is wrong, by audio key. A fault in a file that the clips share counts for all."""
        content = self._content()
        parts = enumerate(self._parts(content))
        if ruined := [self.keys[place] for place, part in parts if not self._is_sound(place, part)]:
            return dict.fromkeys(ruined, self.bad_values)
        fault = next(self._shared_faults(content), None)
        return dict.fromkeys(self.keys, fault) if fault else {}

    @property
    def bad_values(self) -> str:
        return f"its values in {self.name} are missing, or fail their checksum"

    def rewrite(self, dropped: Collection[str], cleaned: bool = False) -> None:
        """Replace it by a pack without these clips. At every moment the others are in the store.

        Whatever is left of a damaged clip is carried over, and still fails its checksum.
        """
        if self.places.keys() - dropped:
            if not (listed := self.facts()):
                return  # Another process has rewritten it meanwhile.
            with closing(PackWriter(self.store, self.form)) as writer:
                for facts, part in zip(listed, self._parts(self._content()), strict=True):
                    if facts[KEY] not in dropped and (len(part) or not facts[FRAMES]):
                        whole = np.zeros(4 * self.form.width * facts[FRAMES], np.uint8)
                        whole[: len(part)] = part
                        writer.add([whole.view("<f4").reshape(-1, self.form.width)], facts)
                if writer.keys:
                    writer.publish(
                        self.attributes | {CLEANED: cleaned or self.cleaned}, successor=True
                    )
        withdraw(self.store, self.name)

    def _content(self) -> np.ndarray:
        with suppress(FileNotFoundError):
            return np.frombuffer(self.store.read(self._chunk), np.uint8)
        return np.empty(0, np.uint8)

    def _parts(self, content: np.ndarray) -> list[np.ndarray]:
        return np.split(content, self.offsets[1:])[:-1]

    def _is_sound(self, place: int, part: np.ndarray) -> bool:
        whole = len(part) == self.offsets[place + 1] - self.offsets[place]
        return whole and google_crc32c.value(part) == self._checksums[place]

    def _shared_faults(self, content: np.ndarray) -> Iterator[str]:
        """Our reader does without these, and other Zarr readers do not."""
        size = self.offsets[-1]
        if size and content[size:].tobytes() != zarr.checksum(content[:size]):
            yield f"{self._chunk} fails its checksum"
        for file in _copies(self.name):
            if not _group(self.store, self.name, [file]):
                yield f"{self.name}/{file} is missing, or fails its checksum"
        for file, expected in self.form.timeless_files(self.form.pack_documents(sum(self.frames))):
            with suppress(FileNotFoundError):
                if self.store.read(f"{self.name}/{file}") == expected:
                    continue
            yield f"{self.name}/{file} is missing, or has changed"


@dataclass(frozen=True, slots=True)
class PackedEntry:
    """One clip of a pack."""

    pack: Pack
    place: int
    title: str

    @property
    def name(self) -> str:
        return self.pack.name

    @property
    def provenance(self) -> Facts:
        """As a loose entry would have it."""
        if not (facts := self.pack.facts()):
            raise not_built(self.title)
        own = {
            key: fact for key, fact in facts[self.place].items() if key not in (FRAMES, CHECKSUM)
        }
        return self.pack.attributes | own

    @property
    def frames(self) -> int:
        return self.pack.frames[self.place]

    @property
    def chunk_frames(self) -> int:
        return max(self.frames, 1)

    @property
    def axes(self) -> Axes:
        return self.pack.form.axes

    def read(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        if (values := self.pack.values(self.place)) is None:
            raise damaged_entry(self.title, self.pack.bad_values)
        part = values[start:stop]
        return values if len(part) == len(values) else part.copy()

    def verify(self) -> None:
        self.read()


class PackWriter:
    """`add` each clip, and then `publish`. `close` removes what has not been published."""

    def __init__(self, store: Folder, form: EntryForm) -> None:
        self.store, self.form = store, form
        self.size = 0
        self._clips: list[Facts] = []
        self._staged, self._checksum, self._sound = "", 0, True
        self._chunk = zarr.chunk_name(form.variable, 0, 2)
        self._file: BinaryIO | None = None

    @property
    def keys(self) -> list[str]:
        return [facts[KEY] for facts in self._clips]

    def add(self, pieces: Sequence[np.ndarray], facts: Facts) -> None:
        """A clip's frames, in pieces. `facts` has its audio key, and any earlier checksum."""
        frames = checksum = 0
        for piece in pieces:
            flat = np.ascontiguousarray(piece, "<f4").reshape(len(piece) * self.form.width)
            content = flat.view(np.uint8)
            checksum = google_crc32c.extend(checksum, content)
            self._checksum = google_crc32c.extend(self._checksum, content)
            frames, self.size = frames + len(piece), self.size + len(content)
            if len(content):
                (self._file or self._opened()).write(content.data)
        self._clips.append({FRAMES: frames, CHECKSUM: checksum} | facts)
        self._sound &= self._clips[-1][CHECKSUM] == checksum

    def publish(self, provenance: Facts, successor: bool = False) -> None:
        """Its content names it, so that two builds at once leave one copy.

        A `successor` takes the place of a pack that may be the only copy. It always has a new name,
        and is on the disk before this returns.
        """
        form, staged = self.form, self._stage()
        if self._file:
            # Other Zarr readers see only this checksum, which must not vouch for damage.
            self._file.write((self._checksum ^ (not self._sound)).to_bytes(4, "little"))
            self._file.close()
        clips = {name: [facts[name] for facts in self._clips] for name in self._clips[0]}
        documents = form.pack_documents(sum(clips[FRAMES]))
        attributes = form.attributes | provenance | {"ticks": form.axes.ticks, "clips": clips}
        group = zarr.group_document(attributes, documents)
        prefix = f"{provenance['feature_key']}/pack-"
        files = dict(form.timeless_files(documents)) | dict.fromkeys(_copies(prefix), group)
        for file, content in files.items():
            create(f"{staged}/{file}", content)
        for path in filter(Path.is_file, Path(staged).rglob("*")) if successor else ():
            with path.open("r+b") as written:
                os.fsync(written.fileno())
        name = prefix + xxhash.xxh3_128_hexdigest(repr((clips[KEY], clips[CHECKSUM])).encode())
        if successor or (self.store.exists(name) and not _group(self.store, name, [zarr.GROUP])):
            name = prefix + os.urandom(16).hex()
        self.store.commit(staged, name, zarr.GROUP)
        self._staged = ""

    def close(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()
        if self._staged:
            shutil.rmtree(self._staged, ignore_errors=True)

    def _stage(self) -> str:
        if not self._staged:
            self._staged = self.store.stage()
            for array in (self.form.variable, self.form.axes.name):
                os.mkdir(f"{self._staged}/{array}")
        return self._staged

    def _opened(self) -> BinaryIO:
        self._file = open(f"{self._stage()}/{self._chunk}", "xb", WRITE_BYTES)  # noqa: SIM115
        return self._file


def values_file(name: str) -> str:
    """Where a pack of this name has its values, whatever has become of its metadata."""
    return f"{name}/{zarr.chunk_name(_variable(name), 0, 2)}"


def _variable(name: str) -> str:
    """A feature's key starts with its kind, which also names its values."""
    return name.partition("-")[0]


def _copies(name: str) -> list[str]:
    return [zarr.GROUP, f"{_variable(name)}/{SPARE}"]


def _group(store: Folder, name: str, files: Sequence[str] = ()) -> dict[str, Any] | None:
    """The first sound copy of a pack's metadata."""
    for file in files or _copies(name):
        with suppress(FileNotFoundError, NotADirectoryError):
            group = zarr.parsed_group(store.read(f"{name}/{file}"))
            own = group["attributes"] if group else {}
            if "clips" in own and own["feature_key"] == name.partition("/")[0]:
                return group
    return None
