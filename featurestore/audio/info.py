"""The facts about one recording that a build remembers, and its key in the store."""

from typing import Literal, NamedTuple

from featurestore.folders import Stamp

Channel = int | Literal["mean"] | None


class AudioInfo(NamedTuple):
    """What a file holds, and how a dataset reads it."""

    digest: str
    """A 128-bit hash of the file's bytes."""
    file_rate: int
    samples: int
    channels: int
    encoding: str
    stamp: Stamp
    channel: Channel = None
    true_rate: float | None = None

    @property
    def sample_rate(self) -> float:
        return self.true_rate or self.file_rate

    @property
    def duration(self) -> float:
        return self.samples / self.sample_rate

    @property
    def key(self) -> str:
        """Names the samples that the transforms get. Choices with no effect leave it alone."""
        key = self.digest
        if self.channel is not None and (self.channels > 1 or self.channel not in (0, "mean")):
            key += f"-c{self.channel}"
        if self.sample_rate != self.file_rate:
            key += f"-r{float(self.sample_rate)!r}"
        return key
