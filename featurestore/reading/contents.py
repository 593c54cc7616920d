"""What the store holds of each dataset's features, and how large it is."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from featurestore.storage.entry import Entry
from featurestore.storage.form import entry_bytes
from featurestore.storage.index import FeatureIndex
from featurestore.storage.manifest import read_as
from featurestore.storage.refs import Refs
from featurestore.text import byte_size

HEADER = ["Dataset", "Feature", "Cached", "Minutes", "Frames/s", "Width", "Size"]


class FeatureStatus(NamedTuple):
    dataset: str
    feature: str
    cached: int = 0
    recordings: int = 0
    seconds: float = 0.0
    frame_rate: float = 0.0
    width: int = 0
    size: int = 0
    """In bytes, from the arrays' shapes, so that no entry has to be opened."""

    def cells(self) -> list[str]:
        if not self.cached:
            return [self.dataset, self.feature, "not built", "", "", "", ""]
        counts = [f"{self.cached:,} of {self.recordings:,}", f"{self.seconds / 60:,.1f}"]
        shape = [f"{self.frame_rate:,.6g}", str(self.width), byte_size(self.size)]
        return [self.dataset, self.feature, *counts, *shape]


def statuses(refs: Refs, dataset: str) -> Iterator[FeatureStatus]:
    settings = refs.catalog.dataset(dataset)
    manifest = refs.manifest(dataset) or refs.blank_manifest(dataset)
    infos = [(info.key, info) for info in read_as(manifest.recordings, settings).values()]
    others = [name for name in manifest.features if name in refs.catalog.features]
    for name in dict.fromkeys([*settings.features, *others]):
        feature = refs.catalog.feature(name)
        index = FeatureIndex(refs.store, manifest.stored(feature).key)
        held = index.listed() if infos else index.last
        built = held.keys()
        cached = [(key, info) for key, info in infos if key in built]
        if not cached:
            yield FeatureStatus(dataset, name, recordings=len(infos))
            continue
        key, info = cached[0]
        first = Entry(refs.store, f"{index.feature_key}/{key}", name, index)
        axes = first.axes if feature.pretrained else feature.axes(info.sample_rate)
        alike = Counter((i.samples, i.sample_rate, k not in held.loose) for k, i in cached).items()
        size = sum(
            count * entry_bytes(feature.frames_in(samples / rate, rate), axes, packed)
            for (samples, rate, packed), count in alike
        )
        seconds = sum(count * samples / rate for (samples, rate, _), count in alike)
        shape = 1 / axes.step, len(axes.ticks)
        yield FeatureStatus(dataset, name, len(cached), len(infos), seconds, *shape, size)
