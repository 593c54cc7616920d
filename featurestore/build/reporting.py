"""Adds what became of one dataset to a build's summary."""

from featurestore.build.jobs import Fault
from featurestore.build.plan import DatasetPlan
from featurestore.build.summary import Failure, Summary, Tally
from featurestore.errors import listing
from featurestore.storage.form import entry_bytes
from featurestore.text import counted


def report(plan: DatasetPlan, faults: dict[str, Fault], summary: Summary) -> None:
    found, failed, notes = plan.found, dict(plan.found.failed), list(plan.found.notes)
    for name, feature in plan.features.items():
        tally = Tally(plan.name, name, cached=len(found.recordings) - len(feature.missing))
        empty = []
        for each in feature.missing:
            audio = found.recordings[each]
            if each in found.unreachable:
                failed[each] = f"its audio is gone, and {name} was never built. Restore the file."
            elif audio.key in faults:
                failed[each] = faults[audio.key].reason
            elif feature.axes:
                frames = feature.stored.settings.frames(audio.samples, audio.sample_rate)
                tally.computed += 1
                tally.size += entry_bytes(frames, feature.axes)
                empty += [] if frames else [each]
        if empty:
            notes.append(
                f"{counted(len(empty), 'recording')} shorter than one frame of {name}, "
                f"stored with no frames: {listing(empty)}"
            )
        summary.tallies.append(tally)
    summary.failed += [Failure(each, failed[each], plan.name) for each in sorted(failed)]
    summary.notes += [f"{plan.name}: {note}" for note in notes]
