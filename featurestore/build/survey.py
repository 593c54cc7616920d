"""Finds out what a dataset holds now, reading only the files that have changed."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from featurestore.audio.folder import find_audio, no_recordings
from featurestore.audio.info import AudioInfo
from featurestore.build.batches import PROCESS_FILES, batched
from featurestore.build.workers import WorkerDied, Workers
from featurestore.catalog.dataset import Dataset
from featurestore.errors import AudioError, FeatureStoreError, listing
from featurestore.labels.join import join_labels
from featurestore.storage.manifest import Manifest
from featurestore.text import counted

Progress = Callable[[float, float, str], Any]
"""Takes the amount done, the total, and what is being done."""


@dataclass
class Survey:
    recordings: dict[str, AudioInfo]
    archived: set[str]
    """Recordings that stay in the dataset although their files are gone."""
    failed: dict[str, str]
    notes: list[str]


def survey(dataset: Dataset, last: Manifest, workers: Workers, progress: Progress) -> Survey:
    files = find_audio(dataset.audio)
    present = {each: stamp for each, stamp in files.items() if not dataset.excludes(each)}
    known = last.read_as(dataset)
    gone = {each for each in known if each not in files and not dataset.excludes(each)}
    if not present and not (gone and dataset.columns.file):
        if files:
            raise FeatureStoreError(f"exclude: leaves out every recording under {dataset.audio}.")
        raise no_recordings(dataset.audio)
    labels = join_labels(dataset, present, gone, lambda: files.keys() - present.keys())

    found = Survey({}, gone & labels.cells.keys(), {}, [])
    changed = []
    for each in labels.cells:
        if each in found.archived or (each in known and known[each].stamp == present[each]):
            found.recordings[each] = known[each]
        else:
            changed.append(each)

    def record(results: dict[str, AudioInfo | str]) -> None:
        for each, result in results.items():
            if isinstance(result, str):
                found.failed[each] = result
            else:
                found.recordings[each] = result
        progress(len(found.recordings) + len(found.failed), len(labels.cells), "Reading headers")

    if changed:
        workers.processes |= len(changed) >= PROCESS_FILES and workers.count > 1
        batches = batched(changed, lambda each: present[each].size // 20, workers.count)
        workers.each([partial(_probed, workers, dataset, batch) for batch in batches], record)
        found.recordings = dict(sorted(found.recordings.items()))

    digests = {info.digest for info in found.recordings.values()}
    dropped = [each for each in gone - found.archived if known[each].digest not in digests]
    no_source = "with no row in the sheet" if dataset.metadata else "that no pattern fits"
    for which, what in [
        (labels.unlisted, f"{no_source}, built but never scored"),
        (found.archived, "whose audio is gone, kept from the cache"),
        (dropped, "whose audio is gone, dropped from the dataset"),
    ]:
        if which:
            found.notes.append(
                f"{counted(len(which), 'recording')} {what}: {listing(sorted(which), 20)}"
            )
    return found


def _probed(workers: Workers, dataset: Dataset, batch: list[str]) -> dict[str, AudioInfo | str]:
    with suppress(WorkerDied):
        return workers.call(_probe, dataset, batch)
    return _probe(dataset, batch)


def _probe(dataset: Dataset, batch: list[str]) -> dict[str, AudioInfo | str]:
    from featurestore.audio.file import AudioFile

    results: dict[str, AudioInfo | str] = {}
    for each in batch:
        try:
            results[each] = AudioFile.of(dataset, each).probe()
        except AudioError as error:
            results[each] = str(error)
    return results
