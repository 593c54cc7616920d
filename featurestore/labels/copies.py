"""Tells a recording from another file of the same name, to which a typed path leads."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

COMPARED_BYTES = 1 << 16


def copies_of(typed: str, beside: Path, recordings: Iterable[str], audio: str) -> list[str] | None:
    """Those recordings under `audio` that can be the file to which a path leads from `beside`.

    None if it leads to no file. A bare name is not sought, nor is another machine's file.
    """
    path = typed.replace("\\", "/")
    sought = "/" in path.removeprefix("./") and not path.startswith("//")
    if not (sought and os.path.isfile(beside / path)):
        return None
    return [each for each in recordings if not _differ(beside / path, Path(audio, each))]


def another_recording(typed: str, recording: str, folder: str) -> str:
    return (
        f'"{typed}" exists, and is not the same as {recording} under {folder}/. If it means that'
        f' one, write "{recording}". Otherwise remove it.'
    )


def _differ(named: Path, recording: Path) -> bool:
    """Whether a file is known to be neither this recording, nor its copy, nor its conversion."""
    with suppress(OSError):
        if named.suffix.lower() == recording.suffix.lower() and not named.samefile(recording):
            return _middle(named) != _middle(recording)
    return False


def _middle(path: Path) -> tuple[int, bytes]:
    with path.open("rb") as file:
        size = path.stat().st_size
        file.seek(max(size - COMPARED_BYTES, 0) // 2)
        return size, file.read(COMPARED_BYTES)
