"""Decides which entries a dataset lacks, and refuses settings that its audio cannot support."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from featurestore.audio.info import AudioInfo
from featurestore.axes import Axes, shared_axes
from featurestore.build.scan import Scan
from featurestore.errors import Fault, FeatureStoreError, listing
from featurestore.folders import Folder
from featurestore.storage.form import CHUNK_BYTES
from featurestore.storage.index import built_keys
from featurestore.storage.keys import StoredFeature
from featurestore.storage.manifest import Manifest
from featurestore.transforms import Feature

CLIP_SAMPLES = 1 << 20
"""About a minute at 16 kHz. A longer recording takes more time to compute than to file."""
FEWEST_PACKED = 16
"""Opening a feature reads every pack's list, so this bounds what that costs for each clip."""


def longest_packed(axes: Axes, rate: float) -> float:
    """In samples. A read checks a whole clip, which is to cost no more than a loose chunk does."""
    return min(CHUNK_BYTES // (4 * len(axes.ticks)) * axes.step * rate, CLIP_SAMPLES)


class Job(NamedTuple):
    """All that is missing of one audio."""

    recording: str
    location: str
    audio: AudioInfo
    features: list[StoredFeature]

    @property
    def is_clip(self) -> bool:
        return self.audio.samples <= CLIP_SAMPLES

    def __str__(self) -> str:
        return self.recording


@dataclass
class FeaturePlan:
    stored: StoredFeature
    axes: Axes | None
    """None if there is no usable recording, or if all is built and its model is not at hand."""
    missing: list[str] = field(default_factory=list)
    """The recordings that lack this feature."""


@dataclass
class DatasetPlan:
    name: str
    last: Manifest
    found: Scan
    features: dict[str, FeaturePlan]

    def reject(self, store: Folder, faults: Mapping[str, Fault]) -> None:
        """Take account of the jobs that failed, which `faults` has by audio key."""
        found = self.found
        tried = {each for feature in self.features.values() for each in feature.missing}
        keys = {each: found.recordings[each].key for each in tried - found.unreachable}
        failed = {each: faults[key] for each, key in sorted(keys.items()) if key in faults}
        found.reject(failed)
        for feature in self.features.values() if (kept := found.archived & failed.keys()) else ():
            built = built_keys(store, feature.stored.key)
            feature.missing = [each for each in feature.missing if each not in kept]
            feature.missing += [each for each in kept if found.recordings[each].key not in built]


def plan_features(
    store: Folder, features: Mapping[str, Feature], found: Scan, last: Manifest
) -> dict[str, FeaturePlan]:
    keys = {each: info.key for each, info in found.recordings.items()}
    rates = {info.sample_rate: each for each, info in found.recordings.items()}

    def lacking(stored: StoredFeature) -> list[str]:
        built = built_keys(store, stored.key)
        return [each for each, key in keys.items() if key not in built]

    plans = {}
    for name, settings in features.items():
        earlier = last.stored(settings)
        if not settings.at_hand() and not lacking(earlier):
            plans[name] = FeaturePlan(earlier, None)
            continue
        axes, current = common_axes(name, settings, rates), StoredFeature.current(settings)
        plans[name] = FeaturePlan(current, axes, lacking(current))
        if earlier.key == current.key:
            continue
        # Another version of the transform built this feature, and a dataset never mixes two.
        unbuilt, unreachable = lacking(earlier), found.unreachable
        if stranded := unreachable.intersection(plans[name].missing).difference(unbuilt):
            if set(unbuilt) - unreachable:
                cause = (
                    f"by version {earlier.version} of its transform, and this release has version"
                    f" {current.version}"
                    if earlier.version != current.version
                    else "with other weights than its model has now"
                )
                raise FeatureStoreError(
                    f"{name} was built {cause}. To add recordings, restore the audio "
                    f"of {listing(sorted(stranded))}, or exclude them."
                )
            plans[name] = FeaturePlan(earlier, axes, unbuilt)
    return plans


def common_axes(name: str, settings: Feature, rates: Mapping[float, str]) -> Axes | None:
    """The axes that all of a dataset's sample rates give. `rates` names a recording of each."""
    found = {}
    for rate, recording in sorted(rates.items()):
        try:
            found[rate, recording] = settings.axes(rate)
        except FeatureStoreError as error:
            # Audio too slow for calls is at fault itself, and not a setting.
            named = len(rates) > 1 or settings.kind == "calls"
            example = f" ({recording} is at that rate.)" if named else ""
            raise FeatureStoreError(f"{name}: {error}{example}") from None
    return shared_axes(name, found) if found else None
