"""What the checks of all containers share."""

from typing import BinaryIO

from featurestore.errors import AudioError


def at(file: BinaryIO, offset: int, count: int) -> bytes:
    file.seek(offset)
    return file.read(count)


def cut_off(held: int, stated: int, unit: str) -> AudioError:
    return AudioError(
        f"the file is cut off (truncated): it holds {held:,} of the {stated:,} {unit} "
        "that its header states. Copy it again from the original."
    )


def damaged(evidence: str) -> AudioError:
    return AudioError(
        f"the file is cut off (truncated) or damaged: {evidence}. Copy it again from the original."
    )


def joined() -> AudioError:
    return AudioError(
        "it holds several streams joined end to end, and only the first would be read. "
        "Convert it to WAV or FLAC with ffmpeg."
    )
