"""Content keys: what a feature's values depend on, and nothing else."""

import json
import re
from typing import Any, NamedTuple, Self

import xxhash

from featurestore.transforms import Feature

FEATURE_KEY = re.compile(r"\w+-[0-9a-f]{16}")
AUDIO_KEY = re.compile(r"[0-9a-f]{32}(-[a-z][\w.+]*)*")
PACK = re.compile(r"pack-[0-9a-f]{32}")


def short_hash(content: Any) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(content, sort_keys=True).encode())


class StoredFeature(NamedTuple):
    """A feature's settings, with the version of the transform that computes or computed it."""

    settings: Feature
    version: int
    key: str

    @classmethod
    def current(cls, settings: Feature) -> Self:
        return cls._keyed(settings, settings.provenance())

    @classmethod
    def unbuilt(cls, settings: Feature) -> Self:
        """`current`, as far as that is known without a pretrained model."""
        return cls._keyed(settings, settings.identity())

    @classmethod
    def _keyed(cls, settings: Feature, content: dict[str, Any]) -> Self:
        key = f"{settings.kind}-{short_hash([content, settings.version])}"
        return cls(settings, settings.version, key)

    @property
    def is_current(self) -> bool:
        """Whether this release would compute it as it was computed."""
        return self.key == self.current(self.settings).key
