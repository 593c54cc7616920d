"""Finds files that are cut off, which libsndfile opens without complaint."""

import io
import re
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

from featurestore.errors import AudioError

# Recorders that stream write one of these in place of the length.
UNSTATED = {0x7FFFF000, 0x7FFFFFFE, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF - 36, 0xFFFFFFFF}
# Some count the header in the length of the samples.
SLACK = 64
CHUNK_NAME = re.compile(rb"[\w ]{4}")
LARGEST_OGG_PAGE = 65307


def checked(file: BinaryIO, size: int) -> BinaryIO:
    """The file, or a view of it whose header gives the length that its recorder left out."""
    file.seek(0)
    magic = file.read(4)
    if magic in (b"RIFF", b"RIFX", b"RF64", b"BW64", b"FORM"):
        return _checked_chunks(file, size, ">" if magic in (b"RIFX", b"FORM") else "<")
    if magic == b"OggS":
        _check_ogg(file, size)
    elif magic.startswith((b"ID3", b"\xff")):
        _check_mp3(file, size)
    return file


def cut_off(held: int, stated: int, unit: str) -> AudioError:
    return AudioError(
        f"the file is cut off (truncated): it holds {held:,} of the {stated:,} {unit} "
        "that its header states. Copy it again from the original."
    )


def _at(file: BinaryIO, offset: int, count: int) -> bytes:
    file.seek(offset)
    return file.read(count)


def _chunks(file: BinaryIO, order: str) -> Iterator[tuple[bytes, int, int]]:
    offset = 12
    while len(head := _at(file, offset, 8)) == 8 and any(head):
        name, length = struct.unpack(f"{order}4sI", head)
        yield name, offset + 8, length
        offset += 8 + length + length % 2


def _checked_chunks(file: BinaryIO, size: int, order: str) -> BinaryIO:
    long_length = None
    for name, start, stated in _chunks(file, order):
        if name == b"ds64":
            long_length = int.from_bytes(_at(file, start + 8, 8), "little")
        if name not in (b"data", b"SSND"):
            continue
        held, field, form = size - start, start - 4, f"{order}I"
        if long_length is not None:
            stated, field, form = long_length, 28, "<Q"
        elif stated in UNSTATED:
            stated = 0 if held > stated else held
        if stated > held + SLACK and stated not in (size, size - 8):
            if held < 2:
                raise AudioError(
                    "the file has no samples: it is cut off after its header. "
                    "Replace or exclude it."
                )
            raise cut_off(held, stated, "bytes")
        spare = held - stated
        if spare <= (SLACK if stated else 0) or _is_metadata(file, start + stated, size, order):
            return file
        if stated == 0 and held < 256 ** struct.calcsize(form):
            return _Patched(file, field, struct.pack(form, held))  # type: ignore[return-value]
        if any(_at(file, start + stated, 4096)):
            raise AudioError(
                f"its header states {stated:,} bytes of samples, but {held:,} follow. "
                "Repair it, for example with sox --ignore-length."
            )
        break
    return file


def _is_metadata(file: BinaryIO, offset: int, size: int, order: str) -> bool:
    """Whether a chunk or a tag starts here, with or without the pad byte before it."""
    for start in (offset, offset + 1):
        name, length = struct.unpack(f"{order}4sI", _at(file, start, 8).ljust(8, b"\0"))
        if name.startswith((b"ID3", b"TAG", b"APET")):
            return True
        if CHUNK_NAME.fullmatch(name) and start + length <= size + SLACK:
            return True
    return False


def _check_ogg(file: BinaryIO, size: int) -> None:
    tail = _at(file, max(size - LARGEST_OGG_PAGE, 0), LARGEST_OGG_PAGE)
    page = tail[tail.rfind(b"OggS\0") :]
    ends_stream = len(page) > 27 and page[5] & 4
    if not ends_stream or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]]):
        raise AudioError(
            "the file is cut off (truncated): its last page is missing. Copy it again."
        )


def _check_mp3(file: BinaryIO, size: int) -> None:
    """Only the optional Xing tag in the first frame states an MP3's length."""
    head, start = _at(file, 0, 10), 0
    if head.startswith(b"ID3"):
        start = 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:])))
    if tag := re.search(
        rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f]....(....)", _at(file, start, 64), re.S
    ):
        stated = int.from_bytes(tag[1], "big")
        if stated > size + SLACK:
            raise cut_off(size, stated, "bytes")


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
