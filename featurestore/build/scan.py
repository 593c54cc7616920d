"""Finds out what a dataset holds now: the files in its folder, and those that `archived` names."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial

from featurestore.audio.folder import Listing, find_audio, no_recordings
from featurestore.audio.info import READER, AudioInfo, audio_notes
from featurestore.catalog.dataset import Dataset
from featurestore.errors import Fault, FeatureStoreError, listing
from featurestore.folders import folder_at, reachable_files
from featurestore.folders.base import CLUTTER
from featurestore.folders.local import BROKEN_LINK
from featurestore.labels.join import join_labels
from featurestore.labels.rows import Candidates
from featurestore.parallel import Executor as Executor
from featurestore.parallel import batched
from featurestore.progress import Progress
from featurestore.storage.manifest import Manifest, read_as
from featurestore.storage.refs import Manifests
from featurestore.text import counted

PROCESS_FILES = 500
"""From this many files on, worker processes repay the second that they take to start."""
ANOTHER_FILE = Fault("a Dask worker sees another file at this path. Share one folder.", "transient")
USURPER = Fault("another file has taken its name. Rename that file, to use both.", "audio")
CACHED = "It is in the cache: to keep it without its file, list it under archived:."


@dataclass
class Scan:
    name: str
    dataset: Dataset
    recordings: dict[str, AudioInfo] = field(default_factory=dict)
    failed: dict[str, Fault] = field(default_factory=dict)
    archived: set[str] = field(default_factory=set)
    """Recordings that stay in the dataset although their files are gone or ruined."""
    expected: set[str] = field(default_factory=set)
    """The ids that have a row or a label, as opposed to stray files."""
    former: set[str] = field(default_factory=set)
    """The ids of the last build."""
    excluded: list[str] = field(default_factory=list)
    remembered: dict[str, AudioInfo] = field(default_factory=dict)
    """All that earlier builds knew of this folder, leaving out files that have been renamed."""
    notes: list[str] = field(default_factory=list)

    @property
    def unreachable(self) -> set[str]:
        """The archived recordings of which no copy is at hand."""
        if not self.archived:
            return set()
        keys = {info.key for each, info in self.recordings.items() if each not in self.archived}
        return {each for each in self.archived if self.recordings[each].key not in keys}

    @property
    def unsettled(self) -> dict[str, Fault]:
        """The faults that another try may mend, in recordings that a result would depend on."""
        return {
            each: fault
            for each, fault in self.failed.items()
            if fault.cause != "audio" and (each in self.expected or each in self.former)
        }

    @property
    def lost(self) -> list[str]:
        """The labelled recordings of the last build that would now be left out."""
        return sorted((self.former & self.expected) - self.recordings.keys())

    def is_read_anew(self, recording: str) -> bool:
        """Whether this release gets other samples from its file than an earlier one did."""
        old, new = self.remembered.get(recording), self.recordings.get(recording)
        return bool(old and new and old.reader != new.reader and old.key != new.key)

    def reject(self, faults: Mapping[str, Fault]) -> None:
        """Only a fault in its own bytes takes a recording out of a dataset."""
        for each, fault in faults.items():
            self.recordings.pop(each, None)
            ruined = fault.cause == "audio"
            if ruined and each in self.remembered and self.dataset.archives(each):
                self.recordings[each] = self.remembered[each]
                self.archived.add(each)
                self.notes.append(f"{each} is kept from the cache, as archived: {fault.reason}")
                continue
            self.failed[each] = fault
            if not ruined and each in self.former:
                self.recordings[each] = self.remembered[each]

    def refuse_losses(self) -> None:
        if not (lost := self.lost):
            return
        ruined = [each for each in lost if each in self.failed]
        state = "ruined" if ruined == lost else "gone or ruined" if ruined else "gone"
        reason = f" {ruined[0]}: {self.failed[ruined[0]].reason}" if ruined else ""
        one = len(lost) == 1
        raise FeatureStoreError(
            f"{self.name}: {counted(len(lost), 'labelled recording')} of the last build"
            f" {'is' if one else 'are'} {state}: {listing(lost)}.{reason}\n"
            f"Bring {'it' if one else 'them'} back or, in the catalog, list"
            f" {'it' if one else 'them'} under archived: (to keep the cached features) or"
            " exclude: (to do without)."
        )

    def note(self, which: Collection[str], noun: str, what: str) -> None:
        if which:
            self.notes.append(f"{counted(len(which), noun)} {what}: {listing(sorted(which), 20)}")


def scan(
    name: str, dataset: Dataset, history: Manifests, pool: Executor, progress: Progress
) -> Scan:
    """Raises for a fault in the sheet, and if a labelled recording has been lost."""
    files = _Files(dataset, _recordings(history.same_folder, dataset))
    elsewhere = _recordings(history.other_folders, dataset)
    if not (files.present or files.absent(files.known)):
        raise files.none_found()
    if _worth_processes(len(files.present) - len(files.known), pool):
        pool.prepare(__name__)
    # A fault in the sheet shows before hours of audio are hashed. A missing file's row must wait
    # for the hashes, which tell a renamed file from a lost one.
    absent = files.absent([*files.known, *elsewhere])
    labels = join_labels(dataset, files.candidates((), absent))
    found = Scan(name, dataset, notes=list(files.listing.notes))
    found.recordings, faults = _probe_changed(files, pool, progress)

    moved = [each for each in history.other_folders if _has_moved(each, found, faults)]
    known = _recordings([*moved, *history.same_folder], dataset) if moved else files.known
    found.former = known.keys() & {each for own in history.last or moved for each in own.recordings}
    missing = files.absent(known)
    renamed = _renamed(found, known, missing)
    found.remembered = {each: info for each, info in known.items() if each not in renamed}
    found.archived = {each for each in missing - renamed.keys() if dataset.archives(each)}
    gone = (missing & found.former) - renamed.keys() - found.archived
    if not (moved or history.last):
        _leave_folders(history, files, found)
    if absent:
        hints = dict.fromkeys(missing, CACHED)
        hints |= {old: f'It has been renamed "{new}".' for old, new in renamed.items()}
        labels = join_labels(dataset, files.candidates(found.archived | gone, (), hints))
    labelled = (
        each for each, cells in labels.cells.items() if dataset.metadata or "label" in cells
    )
    found.expected = set(labelled).difference(labels.unlisted)
    found.excluded = files.excluded() if dataset.metadata else []

    # Deleting a file with its row is for good, as when consent is withdrawn.
    withdrawn = (found.archived - found.former - found.expected) if dataset.metadata else set()
    found.archived -= withdrawn
    faults |= _note_changes(found, history.last or moved)

    no_source = "with no row in the sheet" if dataset.metadata else "that no pattern fits"
    unlisted = set(labels.unlisted) - faults.keys() - gone - withdrawn
    found.note(unlisted, "recording", f"{no_source}, built but never scored")
    found.note(labels.idle, "subject", "in the sheet with no recording")
    found.note(found.archived, "recording", "whose audio is gone, kept from the cache")
    found.note(gone, "unlabelled recording", "whose audio is gone, dropped from the dataset")
    found.notes += audio_notes(found.recordings)
    found.recordings |= {each: known[each] for each in found.archived}
    found.reject(faults)
    found.refuse_losses()
    _check_archive(found)
    if not (files.present or found.archived):
        raise files.none_found()
    found.recordings = dict(sorted(found.recordings.items()))
    return found


class _Files:
    """A dataset's folder. What `exclude` names is opened only to look for a row's file."""

    def __init__(self, dataset: Dataset, known: dict[str, AudioInfo]) -> None:
        self.dataset, self.known = dataset, known
        self._skipped: list[str] = []
        self._sought: list[str] = []
        all_archived = any(map(dataset.archives, known)) and not folder_at(dataset.audio).exists()
        self.listing = Listing({}, []) if all_archived else find_audio(dataset.audio, self._skips)
        # A link whose target has been archived counts as gone.
        self.present = {
            each: stamp
            for each, stamp in self.listing.recordings.items()
            if stamp != BROKEN_LINK or each not in known
        }
        self._seek = cache(self._within_skipped)

    def absent(self, ids: Iterable[str]) -> set[str]:
        return {each for each in ids if each not in self.present and not self._barred(each)}

    def candidates(
        self, kept: Collection[str], spare: Collection[str], hints: Mapping[str, str] = {}
    ) -> Candidates:
        barred = filter(self._barred, self.known.keys() - self.present.keys())
        ids = [*self.present, *kept]
        return Candidates(ids, self._skipped_files, self._seek, lambda: [*spare, *barred], hints)

    def excluded(self) -> list[str]:
        return sorted({*self._skipped_files, *self._sought})

    def none_found(self) -> FeatureStoreError:
        if self._skipped:
            folder = self.dataset.audio
            return FeatureStoreError(f"exclude: leaves out every recording under {folder}.")
        return no_recordings(self.dataset.audio, self.listing.notes)

    @cached_property
    def _skipped_files(self) -> list[str]:
        return [each for each in self._skipped if not each.endswith("/")]

    def _skips(self, path: str) -> bool:
        if excluded := self.dataset.excludes(path):
            self._skipped.append(path)
        return excluded

    def _barred(self, recording: str) -> bool:
        return self.dataset.excludes(recording) or bool(CLUTTER.search(recording))

    def _within_skipped(self) -> list[str]:
        for folder in (each for each in self._skipped if each.endswith("/")):
            self._sought += [folder + f for f in reachable_files(f"{self.dataset.audio}/{folder}")]
        return self._sought


def _probe_changed(
    files: _Files, pool: Executor, progress: Progress
) -> tuple[dict[str, AudioInfo], dict[str, Fault]]:
    """The facts about each file, which is read only if it has changed, or else its fault."""
    present, known, faults = files.present, files.known, {}
    recordings = {
        each: info
        for each, stamp in present.items()
        if (info := known.get(each)) and (info.stamp, info.reader) == (stamp, READER)
    }

    def finished(batch: list[str], results: Sequence[AudioInfo | Fault]) -> None:
        for each, result in zip(batch, results, strict=True):
            if isinstance(result, Fault):
                faults[each] = result
            elif pool.remote and result.stamp[:2] != present[each][:2]:
                faults[each] = ANOTHER_FILE
            else:
                recordings[each] = result
        progress(len(recordings) + len(faults), len(present), "Reading headers")

    if changed := [each for each in present if each not in recordings]:
        batches = batched(changed, lambda each: present[each].size // 20, pool.count)
        processes = _worth_processes(len(changed), pool)
        pool.map("scan", partial(_probe, files.dataset), batches, finished, processes=processes)
        if processes:
            pool.prepare("featurestore.kernels.compiled")
    return recordings, faults


def _worth_processes(files: int, pool: Executor) -> bool:
    return files >= PROCESS_FILES and pool.count > 1


def _probe(dataset: Dataset, batch: list[str]) -> list[AudioInfo | Fault]:
    results: list[AudioInfo | Fault] = []
    for each in batch:
        try:
            results.append(dataset.file(each).probe())
        except Exception as error:
            results.append(Fault.of(error))
    return results


def _has_moved(manifest: Manifest, found: Scan, faults: Collection[str]) -> bool:
    """Whether this is its folder in a new place: all of its files are here, and few others."""
    kept = manifest.recordings.keys() - set(manifest.archived)
    wanted = {
        manifest.recordings[each].digest
        for each in kept
        if each not in faults and not found.dataset.excludes(each)
    }
    here = {info.digest for info in found.recordings.values()}
    known = here & {info.digest for info in manifest.known.values()}
    return wanted <= here and 2 * len(known) > len(here)


def _renamed(found: Scan, known: dict[str, AudioInfo], missing: set[str]) -> dict[str, str]:
    """The new name of each missing file. One that was moved onto another has cost a recording."""
    digests = {info.digest for info in found.recordings.values()} if missing else set()
    arrived = {
        info.digest: each
        for each, info in (found.recordings.items() if missing else ())
        if each not in found.former or info.digest != known[each].digest in digests
    }
    return {each: arrived[known[each].digest] for each in missing if known[each].digest in arrived}


def _leave_folders(history: Manifests, files: _Files, found: Scan) -> None:
    """This folder has not been built, and nothing carries over from another."""
    for manifest in history.other_folders:
        left = files.absent(manifest.recordings) - found.archived
        if stranded := sorted(filter(found.dataset.archives, left)):
            raise FeatureStoreError(
                f"{found.name}: the archived {listing(stranded)} were built from another folder"
                f" ({manifest.typed or 'its audio'}).\nIf that has moved here, build once with just"
                " the files that it had. If this is other audio, remove archived:."
            )
        if manifest is history.own:
            found.note(left, "recording", "of the last build's folder not in this one")


def _note_changes(found: Scan, last: list[Manifest]) -> dict[str, Fault]:
    """Names files with new bytes. One that takes an archived recording's name is not used."""
    changed = {
        each
        for each, info in found.recordings.items()
        if each in found.former and found.remembered[each].digest != info.digest
    }
    archived = {each for manifest in last for each in manifest.archived}
    usurpers = set(filter(found.dataset.archives, changed & archived))
    found.note(changed - usurpers, "recording", "whose file has changed since the last build")
    return dict.fromkeys(sorted(usurpers), USURPER)


def _check_archive(found: Scan) -> None:
    if idle := found.dataset.idle_archive_rules(found.recordings):
        found.notes.append(f"archived: {listing(idle)} names no file and nothing in the cache")
    # The first reader took a time-expanded file for an ordinary one, and cannot be asked again.
    unread = {
        found.recordings[e].file_rate: e for e in found.archived if found.recordings[e].reader == 1
    }
    for each, info in found.recordings.items() if unread else ():
        if info.guano_rate and not info.true_rate and info.file_rate in unread:
            raise FeatureStoreError(
                f"{found.name}: {each} is time-expanded, and the archived {unread[info.file_rate]}"
                " was built without regard to that. Restore the archived audio or, to keep all of"
                f" it slowed down, set true_rate: {info.file_rate}."
            )


def _recordings(manifests: list[Manifest], dataset: Dataset) -> dict[str, AudioInfo]:
    """All that they know. The later ones count for more."""
    known: dict[str, AudioInfo] = {}
    for manifest in manifests:
        known |= manifest.known
    return read_as(known, dataset)
