"""Checks every entry that a catalog's datasets use, and rebuilds the damaged ones."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from featurestore.build.run import build
from featurestore.build.summary import Summary
from featurestore.errors import AudioError, DamagedEntryError, FeatureStoreError, listing
from featurestore.parallel import batched, executor, usable_cores
from featurestore.progress import Progress
from featurestore.reading.reader import Reader
from featurestore.reading.view import DatasetView
from featurestore.storage.entry import Entry, unpack
from featurestore.storage.form import EntryForm
from featurestore.storage.loose import LooseEntry, damaged_entry, withdraw
from featurestore.storage.pack import Pack, PackedEntry
from featurestore.storage.refs import DamagedRefError


class Damage(NamedTuple):
    dataset: str
    feature: str
    recording: str
    reason: str


@dataclass
class Verification:
    checked: int = 0
    damaged: list[Damage] = field(default_factory=list)
    """What is still damaged."""
    repaired: list[Damage] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was not checked, and what the builds that repaired had to say."""


class _Copies(NamedTuple):
    """What is checked in one go: a pack's recordings, or one that is in none."""

    feature: str
    pack: Pack | None
    recordings: list[str]
    counted: int
    """How many of them readers take from here."""


def verify(store: Reader, datasets: list[str], repair: bool, progress: Progress) -> Verification:
    report = Verification()
    for name in datasets:
        try:
            if store.refs.manifest(name) is None:
                report.notes.append(f"{name} is not built, so it was not checked.")
                continue
        except DamagedRefError as error:
            damage = Damage(name, "", "", str(error))
            if not (repair and store.audio_present(name)):
                report.damaged.append(damage)
                continue
            report.notes += _rebuild_manifest(store, name, progress).notes
            report.repaired.append(damage)
        view = store.dataset(name)
        damaged = _scan(view, report, progress)
        if repair and damaged:
            remaining = _repair(store, view, damaged, report.notes, progress)
            unmended = {each[:3] for each in remaining}
            report.repaired += [each for each in damaged if each[:3] not in unmended]
            damaged = remaining
        report.damaged += damaged
    return report


def _scan(view: DatasetView, report: Verification, progress: Progress) -> list[Damage]:
    built = [each.settings for each in view.manifest.features.values()]
    features = [name for name, own in view.catalog.features.items() if own.identity() in built]
    if unbuilt := [name for name in view.settings.features if name not in features]:
        report.notes.append(f"{view.name}: not built, so not checked: {listing(unbuilt)}")
    damaged: list[Damage] = []
    before, total = report.checked, len(features) * len(view.audio)

    def check(batch: list[_Copies]) -> list[dict[str, str]]:
        return [_faults(view, copies) for copies in batch]

    def record(batch: list[_Copies], results: Sequence[dict[str, str]]) -> None:
        for copies, faults in zip(batch, results, strict=True):
            report.checked += copies.counted
            damaged.extend(Damage(view.name, copies.feature, *fault) for fault in faults.items())
        progress(report.checked - before, total, view.name)

    def cost(copies: _Copies) -> int:
        return sum(view.audio[recording].samples for recording in copies.recordings)

    places = [copies for feature in features for copies in _copies(view, feature, view.audio)]
    with executor(usable_cores()) as pool:
        pool.map("verify", check, batched(places, cost, pool.count), record)
    return sorted({each[:3]: each for each in damaged}.values())


def _copies(view: DatasetView, feature: str, recordings: Iterable[str]) -> Iterator[_Copies]:
    """Every place that holds any of these recordings. One that is nowhere counts as loose."""
    held, names = view.index(feature).listed(), defaultdict(list)
    for recording in recordings:
        names[view.audio[recording].key].append(recording)
    for key, own in names.items():
        if key in held.loose or key not in held.packed:
            yield from (_Copies(feature, None, [recording], 1) for recording in own)
    for pack in held.packs:
        if keys := [key for key in pack.keys if key in names]:
            first = [key for key in keys if key not in held.loose and held.packed[key] is pack]
            own = [recording for key in keys for recording in names[key]]
            yield _Copies(feature, pack, own, sum(len(names[key]) for key in first))


def _faults(view: DatasetView, copies: _Copies) -> dict[str, str]:
    """Why each of its recordings is damaged, for those that are."""
    feature, pack = copies.feature, copies.pack
    found = pack.faults() if pack else {}
    # Where `clean` has taken a pack away meanwhile, the clips are checked in their new one.
    if pack and (not found or view.store.exists(pack.name)):
        return {
            recording: str(damaged_entry(view.entry(feature, recording).title, fault))
            for recording in (copies.recordings if found else ())
            if (fault := found.get(view.audio[recording].key))
        }
    faults = {each: _fault(view.entry(feature, each)) for each in copies.recordings}
    return {recording: fault for recording, fault in faults.items() if fault}


def _fault(entry: Entry | LooseEntry | PackedEntry) -> str | None:
    try:
        entry.verify()
    except DamagedEntryError as error:
        return str(error)
    return None


def _repair(
    store: Reader,
    view: DatasetView,
    damaged: list[Damage],
    notes: list[str],
    progress: Progress,
) -> list[Damage]:
    """An entry that cannot be computed again keeps its values, since some may be sound."""
    lost = [each for each in damaged if not _has_sound_values(view, each)]
    obstacles = {each: _obstacle(view, each) for each in lost}
    anew = [each for each, obstacle in obstacles.items() if not obstacle]
    if features := {each.feature for each in anew}:
        # Whatever would stop the build does so while the entries are still there.
        _build(store, view.name, features, progress, dry_run=True)
    kept = {each for each, obstacle in obstacles.items() if obstacle}
    _discard(view, damaged, kept)
    if features:
        notes += _build(store, view.name, features, progress).notes
    rebuilt, remaining = store.dataset(view.name), []
    for damage in damaged:
        fault = None if damage in kept else rebuilt.manifest.failed.get(damage.recording)
        fault = fault or _fault(rebuilt.entry(damage.feature, damage.recording))
        if fault and damage in kept:
            title = view.entry(damage.feature, damage.recording).title
            fault = f"{title} is damaged, and {obstacles[damage]}"
        remaining += [damage._replace(reason=fault)] if fault else []
    return remaining


def _holders(view: DatasetView, damage: Damage) -> tuple[LooseEntry | None, list[PackedEntry]]:
    """Its copies, as of the scan."""
    held, key = view.index(damage.feature).last, view.audio[damage.recording].key
    entry = view.entry(damage.feature, damage.recording)
    packs = (pack for pack in held.packs if key in pack.places)
    clips = [PackedEntry(pack, pack.places[key], entry.title) for pack in packs]
    return LooseEntry(view.store, entry.name, entry.title) if key in held.loose else None, clips


def _has_sound_values(view: DatasetView, damage: Damage) -> bool:
    loose, clips = _holders(view, damage)
    return any(not _fault(copy) for copy in filter(None, [*clips, loose]))


def _discard(view: DatasetView, damaged: list[Damage], kept: set[Damage]) -> None:
    """Remove the damaged copies but for those `kept`, and write again what needs no audio."""
    dropped: dict[Pack, set[str]] = {}
    for damage in damaged:
        loose, clips = _holders(view, damage)
        sound = [clip for clip in clips if not _fault(clip)]
        if loose and _fault(loose):
            if damage in kept:
                _restore(view, damage, loose)
            else:
                withdraw(view.store, loose.name)
                # Someone may hold its path.
                for clip in sound[:1]:
                    unpack(clip, view.store)
        for clip in () if damage in kept else clips:
            ruined = () if clip in sound else [view.audio[damage.recording].key]
            dropped.setdefault(clip.pack, set()).update(ruined)
    for pack, keys in dropped.items():
        if keys or pack.faults():
            pack.rewrite(keys)


def _build(
    store: Reader, name: str, features: set[str] | None, progress: Progress, dry_run: bool = False
) -> Summary:
    with executor() as pool:
        return build(store.refs, [name], features, pool, progress, dry_run=dry_run)


def _restore(view: DatasetView, damage: Damage, entry: LooseEntry) -> None:
    """Write the files that need no audio, which may be enough."""
    if (stored := view.feature(damage.feature)).is_current:
        with suppress(DamagedEntryError):
            entry.restore(EntryForm.of(stored.settings, view.audio[damage.recording].sample_rate))


def _obstacle(view: DatasetView, damage: Damage) -> str | None:
    if not view.feature(damage.feature).is_current:
        return "an earlier version of its transform built it. Run `featurestore build`."
    try:
        now = view.settings.file(damage.recording).probe()
    except AudioError as error:
        return f"cannot be rebuilt without its audio: {error} Restore the file."
    if now.digest != view.audio[damage.recording].digest:
        return "its file has changed since. Restore the file, or run `featurestore build`."
    return None


def _rebuild_manifest(store: Reader, dataset: str, progress: Progress) -> Summary:
    """The damaged file is kept, as it is the only record of archived recordings' keys."""
    name = store.refs.manifest_name(dataset)
    if store.catalog.dataset(dataset).archived:
        raise FeatureStoreError(
            f"the manifest of {dataset} is damaged, and only it knows the archived recordings."
            f" Restore {store.folder.address(name)} from a backup, or else restore any archived"
            " audio and remove archived:."
        )
    damaged = store.folder.read(name)
    store.folder.replace(f"damaged/{name}", damaged)
    store.folder.remove(name)
    try:
        return _build(store, dataset, None, progress)
    except FeatureStoreError as error:
        raise FeatureStoreError(
            f"the manifest of {dataset} is damaged. To rebuild it, restore any archived audio, or "
            f"else restore {store.folder.address(name)} from a backup. The build said: {error}"
        ) from None
    finally:
        if not store.folder.exists(name):
            store.folder.replace(name, damaged)
