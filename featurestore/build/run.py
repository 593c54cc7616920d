"""A whole build. Every dataset is planned before anything is written."""

import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack

from featurestore.audio.info import READER
from featurestore.build.plan import DatasetPlan, Job, plan_features
from featurestore.build.scan import scan
from featurestore.build.summary import Summary, report
from featurestore.errors import FeatureStoreError
from featurestore.parallel import Executor as Executor
from featurestore.plugins import OwnCode
from featurestore.progress import Progress
from featurestore.storage import root
from featurestore.storage.manifest import Built, Manifest
from featurestore.storage.refs import Refs
from featurestore.transforms.device import resolve_device
from featurestore.transforms.own import Own

MANY_RECORDINGS = 100
"""From this many on, clips are packed. Fewer are easier to look at, each in its own folder."""


def build(
    refs: Refs,
    datasets: Sequence[str],
    features: Iterable[str] | None,
    pool: Executor,
    progress: Progress,
    device: str = "auto",
    dry_run: bool = False,
) -> Summary:
    began = time.perf_counter()
    # Looking for a GPU takes a second, which a build that computes nothing need not spend.
    if device != "auto" and not (pool.remote and device == "cuda"):
        resolve_device(device)
    root.check_format(refs.store)
    chosen = None if features is None else refs.catalog.expanded(features)
    plans = [_plan(refs, name, chosen, pool, progress) for name in datasets]
    packed = sum(len(plan.found.recordings) for plan in plans) >= MANY_RECORDINGS
    with ExitStack() as claimed:
        if not dry_run and (jobs := _jobs(refs, plans)):
            from featurestore.build.schedule import schedule

            root.create(refs.store)
            claim = claimed.enter_context(refs.claimed(_claims(plans)))
            faults = schedule(refs.store, claim, jobs, packed, pool, device, progress)
            for plan in plans if faults else ():
                plan.reject(refs.store, faults)
        for plan in () if dry_run else plans:
            _record(refs, plan)
    summary = Summary(dry_run=dry_run)
    for plan in plans:
        plan.found.refuse_losses()
        report(plan, summary, packed)
    summary.seconds = time.perf_counter() - began
    return summary


def _plan(
    refs: Refs, name: str, chosen: Sequence[str] | None, pool: Executor, progress: Progress
) -> DatasetPlan:
    dataset = refs.catalog.dataset(name)
    features = {each: refs.catalog.feature(each) for each in chosen or dataset.features}
    if not features:
        raise FeatureStoreError(f"dataset {name} has no features. Add some under features:.")
    for code in {own.code for own in features.values() if isinstance(own, Own)}:
        if OwnCode.beside(refs.catalog.folder, code.name) != code:
            raise FeatureStoreError(f"{code.name} has been edited. Open the FeatureStore again.")
    history = refs.history(name)
    found = scan(name, dataset, history, pool, progress)
    last = history.last[-1] if history.last else refs.blank_manifest(name)
    if any(found.is_read_anew(id) for id, info in last.recordings.items() if info.reader < READER):
        # All of its features follow it to its new key, and not only those asked for.
        built = [each.settings for each in last.features.values()]
        features |= {k: v for k, v in refs.catalog.features.items() if v.identity() in built}
    return DatasetPlan(name, last, found, plan_features(refs.store, features, found, last))


def _jobs(refs: Refs, plans: list[DatasetPlan]) -> list[Job]:
    """One job for each distinct audio, however many names, features and datasets share it."""
    jobs: dict[str, Job] = {}
    for plan in plans:
        folder = refs.catalog.dataset(plan.name).audio
        for feature in plan.features.values():
            for each in feature.missing:
                if each in plan.found.archived or each in plan.found.failed:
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


def _record(refs: Refs, plan: DatasetPlan) -> None:
    """Save the manifest, if it has changed."""
    found = plan.found
    if found.lost:
        return
    if found.former and any(fault.cause == "transient" for fault in found.unsettled.values()):
        found.notes.append("it stays as it was at the last build, until every file can be read")
        return
    manifest = _manifest(refs, plan)
    _keep_other_features(refs, manifest, plan.last)
    if manifest == plan.last or not (manifest.recordings or plan.last.recordings):
        return
    # Another build of this dataset may have recorded features meanwhile.
    _keep_other_features(refs, manifest, refs.manifest(plan.name) or plan.last)
    root.create(refs.store)
    refs.save(manifest)


def _manifest(refs: Refs, plan: DatasetPlan) -> Manifest:
    manifest, found = refs.blank_manifest(plan.name), plan.found
    manifest.recordings = found.recordings
    # A stray file that is not audio leaves no trace in the store.
    manifest.failed = {
        each: fault.reason
        for each, fault in found.failed.items()
        if each not in found.recordings and (each in found.expected or each in found.remembered)
    }
    manifest.archived, manifest.excluded = sorted(found.archived), found.excluded
    manifest.retired = {
        each: info for each, info in found.remembered.items() if each not in manifest.recordings
    }
    for name, feature in plan.features.items():
        settings, version, key = feature.stored
        manifest.features[name] = Built(key, version, settings.identity())
    return manifest


def _keep_other_features(refs: Refs, manifest: Manifest, last: Manifest) -> None:
    """Features that this build left alone stay recorded while the catalog defines them."""
    for name, settings in refs.catalog.features.items():
        identity = settings.identity()
        if name not in manifest.features and any(
            built.settings == identity for built in last.features.values()
        ):
            _, version, key = last.stored(settings)
            manifest.features[name] = Built(key, version, identity)
