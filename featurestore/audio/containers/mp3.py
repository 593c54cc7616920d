"""Checks an MP3's length, which only the optional Xing tag in its first frame states."""

import io
import re
from typing import Any, BinaryIO

from featurestore.audio.containers.raw import at, cut_off, joined

XING = re.compile(rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f]....(....)", re.S)
ID3V1 = 128
BITRATE_RANGE = 56
"""The highest bit rate over the lowest."""


def checked_mp3(file: BinaryIO, size: int) -> BinaryIO:
    start = _after_tag(file, 0)
    if at(file, start, 4) == b"fLaC":
        return file
    tag = XING.search(at(file, start, 64))
    if not tag:
        return Unmeasured(file, size)  # type: ignore[return-value]
    stated = int.from_bytes(tag[1], "big")
    # Some encoders count the leading tag in this length.
    if stated > size:
        raise cut_off(size, stated, "bytes")
    end = start + stated + (ID3V1 if at(file, start + stated, 3) == b"TAG" else 0)
    if size - end > 2048 and re.match(rb"\xff[\xe0-\xff]", at(file, _after_tag(file, end), 2)):
        raise joined()
    return file


def _after_tag(file: BinaryIO, offset: int) -> int:
    head = at(file, offset, 10)
    if not head.startswith(b"ID3"):
        return offset
    return offset + 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:])))


class Unmeasured(io.RawIOBase):
    """An MP3 that seems far longer than it is, so that it is decoded to its real end.

    libsndfile guesses the length from the first frame's bit rate, and stops at its guess.
    """

    def __init__(self, file: BinaryIO, size: int) -> None:
        self.file, self.size, self.place = file, size, 0
        self.apparent = size * BITRATE_RANGE + ID3V1

    def seek(self, offset: int, whence: int = 0) -> int:
        self.place = offset + (0, self.place, self.apparent)[whence]
        return self.place

    def readinto(self, buffer: Any) -> int:
        # The decoder looks for a tag at the apparent end, and must be able to read there.
        if self.place >= self.apparent - ID3V1:
            content = bytes(min(len(buffer), max(self.apparent - self.place, 0)))
        else:
            content = at(self.file, min(self.place, self.size), len(buffer))
        buffer[: len(content)] = content
        self.place += len(content)
        return len(content)
