"""Holds the length that a WAV, RF64 or AIFF header states against the bytes that follow it."""

import io
import re
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

from featurestore.audio.containers.raw import at, cut_off
from featurestore.errors import AudioError

# Recorders that stream write one of these in place of the length.
UNSTATED = {0x7FFFF000, 0x7FFFFFFE, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF - 36, 0xFFFFFFFF}
# Some count the header in the length of the samples.
SLACK = 64
CHUNK_NAME = re.compile(rb"[\w ]{4}")
TRAILER = re.compile(rb"(?:guan|wamd|LIST|cue |id3 |ID3 |iXML|bext)(....)", re.S)
TRAILER_WITHIN = 1 << 16


def checked_chunks(file: BinaryIO, size: int, order: str) -> BinaryIO:
    """The file, or a view of it whose header gives the length that its recorder left out."""
    long_length = None
    for name, start, stated in _chunks(file, order):
        if name == b"ds64":
            long_length = int.from_bytes(at(file, start + 8, 8), "little")
        if name not in (b"data", b"SSND"):
            continue
        held, field, form = size - start, start - 4, f"{order}I"
        if long_length is not None:
            stated, field, form = long_length, 28, "<Q"
        if stated == 0 and _is_metadata(file, start, size, order):
            break
        if stated == 0 or (stated in UNSTATED and long_length is None):
            length = _before_trailers(file, start, size, order) - start
            if length < 256 ** struct.calcsize(form):
                return _Patched(file, field, struct.pack(form, length))  # type: ignore[return-value]
        if stated > held + SLACK and stated not in (size, size - 8):
            if held < 2:
                raise AudioError(
                    "the file has no samples: it is cut off after its header. "
                    "Replace or exclude it."
                )
            raise cut_off(held, stated, "bytes")
        end = start + stated
        if end + SLACK < size and not (
            _is_metadata(file, end, size, order) or _is_blank(file, end)
        ):
            raise AudioError(
                f"its header states {stated:,} bytes of samples, but {held:,} follow. "
                "Repair it, for example with sox --ignore-length."
            )
        break
    return file


def _chunks(file: BinaryIO, order: str) -> Iterator[tuple[bytes, int, int]]:
    offset = 12
    while len(head := at(file, offset, 8)) == 8 and any(head):
        name, length = struct.unpack(f"{order}4sI", head)
        yield name, offset + 8, length
        offset += 8 + length + length % 2


def _is_metadata(file: BinaryIO, offset: int, size: int, order: str) -> bool:
    """Whether a chunk or a tag starts here, with or without the pad byte before it."""
    for start in (offset, offset + 1):
        name, length = struct.unpack(f"{order}4sI", at(file, start, 8).ljust(8, b"\0"))
        if name.startswith((b"ID3", b"TAG", b"APET")):
            return True
        if CHUNK_NAME.fullmatch(name) and start + length <= size + SLACK:
            return True
    return False


def _is_blank(file: BinaryIO, offset: int) -> bool:
    file.seek(offset)
    return not any(part.strip(b"\0") for part in iter(lambda: file.read(1 << 20), b""))


def _before_trailers(file: BinaryIO, start: int, end: int, order: str) -> int:
    """Where the samples end, if chunks of metadata run from there to the end of the file."""
    first = max(start, end - TRAILER_WITHIN)
    for found in reversed(list(TRAILER.finditer(at(file, first, end - first)))):
        if end - (first + found.end() + struct.unpack(f"{order}I", found[1])[0]) in (0, 1):
            end = first + found.start()
    return end


class _Patched(io.RawIOBase):
    """A file that reads as if `patch` stood at `offset`."""

    def __init__(self, file: BinaryIO, offset: int, patch: bytes) -> None:
        self.file, self.offset, self.patch = file, offset, patch

    def seek(self, offset: int, whence: int = 0) -> int:
        return self.file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        start = self.file.tell()
        content = bytearray(self.file.read(len(buffer)))
        for place, byte in enumerate(self.patch, self.offset - start):
            if 0 <= place < len(content):
                content[place] = byte
        buffer[: len(content)] = content
        return len(content)
