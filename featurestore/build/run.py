"""A whole build. Every dataset is planned before anything is written."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from featurestore.build.jobs import Fault, Job
from featurestore.build.plan import FeaturePlan, plan_features
from featurestore.build.summary import Failure, Summary, Tally
from featurestore.build.survey import Progress, Survey, survey
from featurestore.build.workers import Observer, Workers
from featurestore.errors import FeatureStoreError, listing
from featurestore.storage import root
from featurestore.storage.manifest import Built, Manifest
from featurestore.storage.refs import Refs
from featurestore.storage.writer import entry_bytes
from featurestore.text import counted
from featurestore.transforms.device import resolve_device


@dataclass
class DatasetPlan:
    name: str
    last: Manifest
    found: Survey
    features: dict[str, FeaturePlan]


def build(
    refs: Refs,
    datasets: Sequence[str],
    features: Iterable[str] | None,
    workers: Workers,
    device: str,
    dry_run: bool,
    progress: Progress,
    observe: Observer,
) -> Summary:
    began = time.perf_counter()
    # Looking for a GPU takes a second, which a build that computes nothing need not spend.
    if device != "auto" and not (workers.scheduler and device == "cuda"):
        resolve_device(device)
    root.check_format(refs.store)
    chosen = None if features is None else refs.catalog.expanded(features)
    plans = [_plan(refs, name, chosen, workers, progress) for name in datasets]
    faults: dict[str, Fault] = {}
    if not dry_run:
        if jobs := _jobs(refs, plans):
            from featurestore.build.dispatch import dispatch

            root.create(refs.store)
            with refs.claimed(_claims(plans)):
                faults = dispatch(refs.store, jobs, workers, device, progress, observe)
                _record(refs, plans, faults)
        else:
            _record(refs, plans, faults)
    summary = Summary(dry_run=dry_run)
    for plan in plans:
        _report(plan, faults, summary)
    summary.seconds = time.perf_counter() - began
    return summary


def _plan(
    refs: Refs, name: str, chosen: Sequence[str] | None, workers: Workers, progress: Progress
) -> DatasetPlan:
    dataset = refs.catalog.dataset(name)
    features = {each: refs.catalog.feature(each) for each in chosen or dataset.features}
    if not features:
        raise FeatureStoreError(f"dataset {name} has no features. Add some under features:.")
    last = refs.manifest(name) or refs.blank_manifest(name)
    found = survey(dataset, last, workers, progress)
    return DatasetPlan(name, last, found, plan_features(refs.store, features, found, last))


def _jobs(refs: Refs, plans: list[DatasetPlan]) -> list[Job]:
    """One job for each distinct audio, however many names, features and datasets share it."""
    jobs: dict[str, Job] = {}
    for plan in plans:
        folder = refs.catalog.dataset(plan.name).audio
        for feature in plan.features.values():
            for each in feature.missing:
                if each in plan.found.archived:
                    continue
                audio = plan.found.recordings[each]
                job = jobs.setdefault(audio.key, Job(each, f"{folder}/{each}", audio, []))
                if all(feature.stored.key != queued.key for queued in job.features):
                    job.features.append(feature.stored)
    return list(jobs.values())


def _claims(plans: list[DatasetPlan]) -> dict[str, list[str]]:
    claims: dict[str, list[str]] = {}
    for plan in plans:
        keys = [info.key for info in plan.found.recordings.values()]
        for feature in plan.features.values():
            claims.setdefault(feature.stored.key, []).extend(keys)
    return claims


def _record(refs: Refs, plans: list[DatasetPlan], faults: dict[str, Fault]) -> None:
    for plan in plans:
        manifest = refs.blank_manifest(plan.name)
        manifest.failed = dict(plan.found.failed)
        for each, info in plan.found.recordings.items():
            if faults and (fault := faults.get(info.key)) and fault.in_audio:
                manifest.failed[each] = fault.reason
            else:
                manifest.recordings[each] = info
        for name, feature in plan.features.items():
            settings, version, key = feature.stored
            manifest.features[name] = Built(key, version, settings.identity())
        _keep_other_features(refs, manifest, plan.last)
        if manifest == plan.last or not (manifest.recordings or plan.last.recordings):
            continue
        # Another build of this dataset may have recorded features meanwhile.
        _keep_other_features(refs, manifest, refs.manifest(plan.name) or plan.last)
        root.create(refs.store)
        refs.save(manifest)


def _keep_other_features(refs: Refs, manifest: Manifest, last: Manifest) -> None:
    """Features that this build left alone stay recorded while the catalog defines them."""
    for name, settings in refs.catalog.features.items():
        identity = settings.identity()
        if name not in manifest.features and any(
            built.settings == identity for built in last.features.values()
        ):
            _, version, key = last.stored(settings)
            manifest.features[name] = Built(key, version, identity)


def _report(plan: DatasetPlan, faults: dict[str, Fault], summary: Summary) -> None:
    found, failed, notes = plan.found, dict(plan.found.failed), list(plan.found.notes)
    for name, feature in plan.features.items():
        tally = Tally(plan.name, name, cached=len(found.recordings) - len(feature.missing))
        empty = []
        for each in feature.missing:
            audio = found.recordings[each]
            if each in found.archived:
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
