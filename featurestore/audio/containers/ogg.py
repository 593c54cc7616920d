"""Checks every page of an Ogg file, since its decoder skips a bad one and shifts the rest."""

import struct
import zlib
from itertools import count
from typing import BinaryIO

from featurestore.audio.containers.raw import damaged, joined

HEADER = struct.Struct("<5sBQIIIB")
LAST_PAGE = 4
MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def check_ogg(file: BinaryIO) -> None:
    file.seek(0)
    for expected in count():
        head = file.read(HEADER.size).ljust(HEADER.size, b"\0")
        magic, flags, _, _, number, checksum, segments = HEADER.unpack(head)
        lengths = file.read(segments)
        page = head[:22] + bytes(4) + head[26:] + lengths + file.read(sum(lengths))
        if (magic, number, checksum) != (b"OggS\0", expected, _crc(page)):
            raise damaged(f"page {expected + 1} is missing or fails its checksum")
        if flags & LAST_PAGE:
            break
    if file.read(4) == b"OggS":
        raise joined()


def _crc(page: bytes) -> int:
    """Ogg's CRC is zlib's with the bits in the other order, and no inversions."""
    mirrored = zlib.crc32(page.translate(MIRRORED), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return int.from_bytes(mirrored.to_bytes(4, "little").translate(MIRRORED), "big")
