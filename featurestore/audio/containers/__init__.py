"""Finds files that are cut off or damaged, which libsndfile opens without complaint."""

from typing import BinaryIO

from featurestore.audio.containers.chunked import SLACK, checked_chunks
from featurestore.audio.containers.mp3 import checked_mp3
from featurestore.audio.containers.ogg import check_ogg
from featurestore.audio.containers.raw import at, cut_off

CHECKED_FORMATS = {"WAV", "WAVEX", "RF64", "W64", "AIFF", "AU", "FLAC", "OGG", "MP3"}
"""In libsndfile's names. FLAC's decoder has checksums of its own."""


def checked(file: BinaryIO, size: int) -> BinaryIO:
    """The file, or a view of it through which libsndfile reads all of its samples."""
    head = at(file, 0, 24)
    magic, stated = head[:4], 0
    if magic in (b"RIFF", b"RIFX", b"RF64", b"BW64", b"FORM"):
        return checked_chunks(file, size, ">" if magic in (b"RIFX", b"FORM") else "<")
    if magic.startswith((b"ID3", b"\xff")):
        return checked_mp3(file, size)
    if magic == b"OggS":
        check_ogg(file)
    elif magic == b"riff":
        stated = int.from_bytes(head[16:], "little")
    elif magic == b".snd" and head[8:12] != b"\xff" * 4:
        stated = int.from_bytes(head[4:8], "big") + int.from_bytes(head[8:12], "big")
    if stated > size + SLACK:
        raise cut_off(size, stated, "bytes")
    return file
