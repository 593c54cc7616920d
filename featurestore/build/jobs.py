"""The unit of work of a build, and how one can fail."""

from typing import NamedTuple

from featurestore.audio.info import AudioInfo
from featurestore.storage.keys import StoredFeature


class Job(NamedTuple):
    recording: str
    location: str
    audio: AudioInfo
    features: list[StoredFeature]


class Fault(NamedTuple):
    reason: str
    in_audio: bool
    """Otherwise the fault is the machine's, and the recording stays in its dataset."""
