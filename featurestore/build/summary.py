"""What a build did, or would do."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from featurestore.build.plan import FEWEST_PACKED, DatasetPlan, longest_packed
from featurestore.errors import FeatureStoreError, listing
from featurestore.storage.form import entry_bytes
from featurestore.text import byte_size, counted


class Failure(NamedTuple):
    recording: str
    reason: str
    dataset: str

    def __str__(self) -> str:
        return f"{self.recording} ({self.dataset}): {self.reason}"


@dataclass
class Tally:
    """One feature of one dataset."""

    dataset: str
    feature: str
    computed: int = 0
    cached: int = 0
    size: int = 0
    """About how many bytes the computed entries take."""


@dataclass
class Summary:
    """`computed` and `cached` count (recording, feature) pairs."""

    tallies: list[Tally] = field(default_factory=list, repr=False)
    failed: list[Failure] = field(default_factory=list)
    unfinished: list[Failure] = field(default_factory=list, repr=False)
    """Those of `failed` that still belong to their dataset, so that training must wait."""
    notes: list[str] = field(default_factory=list)
    seconds: float = 0.0
    dry_run: bool = False

    @property
    def computed(self) -> int:
        return sum(tally.computed for tally in self.tallies)

    @property
    def cached(self) -> int:
        return sum(tally.cached for tally in self.tallies)

    @property
    def size(self) -> int:
        return sum(tally.size for tally in self.tallies)

    def remarks(self) -> list[str]:
        """What to tell those who go on to use the features. Raises if some are unfinished."""
        # A new recording whose audio is at fault never joins the dataset, and is only noted.
        if self.unfinished:
            raise FeatureStoreError(str(self.unfinished[0]))
        return [*self.notes, *(f"Not built: {each}" for each in self.failed)]

    def to_json(self) -> dict[str, Any]:
        failed = [{"recording": each.recording, "reason": each.reason} for each in self.failed]
        counts = {"computed": self.computed, "cached": self.cached, "failed": failed}
        return counts | ({"bytes": self.size} if self.dry_run else {})

    def table(self) -> tuple[list[str], list[list[str]]]:
        """A header and a row for each feature of each dataset."""
        rows = [
            [
                each.dataset,
                each.feature,
                f"{each.computed:,}",
                f"{each.cached:,}",
                byte_size(each.size),
            ]
            for each in self.tallies
        ]
        verb = "To compute" if self.dry_run else "Computed"
        return ["Dataset", "Feature", verb, "Cached", "New size"], rows

    def __repr__(self) -> str:
        verb = "Would compute" if self.dry_run else "Computed"
        size = f" ({byte_size(self.size)})" if self.computed else ""
        took = "" if self.dry_run else f" in {self.seconds:.1f} s"
        failed = f"; {counted(len(self.failed), 'recording')} failed" if self.failed else ""
        arrays = counted(self.computed, "array")
        return f"{verb} {arrays}{size}{took}; {self.cached:,} already cached{failed}."


def report(plan: DatasetPlan, summary: Summary, packed: bool) -> None:
    found, notes = plan.found, list(plan.found.notes)
    failed = {each: fault.reason for each, fault in found.failed.items()}
    needed, unreachable = set(found.unsettled), found.unreachable
    for name, feature in plan.features.items():
        cached = found.recordings.keys() - set(feature.missing)
        tally, empty = Tally(plan.name, name, cached=len(cached)), []
        enough = packed and len(feature.missing) >= FEWEST_PACKED
        for each in feature.missing:
            if each in unreachable:
                needed.add(each)
                failed[each] = (
                    f"its audio is gone, and {name} was never built. Restore or exclude the file,"
                    " or set back a setting that has changed."
                )
            elif each not in found.failed and feature.axes:
                audio = found.recordings[each]
                samples, rate = audio.samples, audio.sample_rate
                frames = feature.stored.settings.frames(samples, rate)
                small = enough and samples <= longest_packed(feature.axes, rate)
                tally.computed += 1
                tally.size += entry_bytes(frames, feature.axes, small)
                empty += [] if frames else [each]
        if empty:
            notes.append(
                f"{counted(len(empty), 'recording')} shorter than one frame of {name}, "
                f"stored with no frames: {listing(empty)}"
            )
        summary.tallies.append(tally)
    failures = [Failure(each, failed[each], plan.name) for each in sorted(failed)]
    summary.failed += failures
    summary.unfinished += [each for each in failures if each.recording in needed]
    summary.notes += [f"{plan.name}: {note}" for note in notes]
