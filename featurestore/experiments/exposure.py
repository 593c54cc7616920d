"""Whom a set of weights has heard, so that it is never tested on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Exposure:
    """Subjects, each named `dataset/subject`, with the digests of their audio."""

    audio: Mapping[str, Sequence[str]]
    """Plain JSON: `Exposure(json.loads(json.dumps(exposure.audio)))` is the same exposure."""

    @classmethod
    def of(cls, recordings: "pd.DataFrame") -> "Exposure":
        """The subjects in some rows of an experiment's table."""
        audio: dict[str, set[str]] = {}
        for subject, digest in zip(recordings["subject_key"], recordings["digest"], strict=True):
            audio.setdefault(subject, set()).add(digest)
        return cls({subject: sorted(digests) for subject, digests in sorted(audio.items())})

    def __or__(self, other: "Exposure") -> "Exposure":
        names = sorted({*self.audio, *other.audio})
        return Exposure(
            {
                name: sorted({*self.audio.get(name, ()), *other.audio.get(name, ())})
                for name in names
            }
        )

    def heard(self, others: "Exposure") -> list[str]:
        """Those of `others` who are here too, by name or by audio under any name."""
        known = {digest for digests in self.audio.values() for digest in digests}
        return [
            subject
            for subject, digests in others.audio.items()
            if subject in self.audio or not known.isdisjoint(digests)
        ]
