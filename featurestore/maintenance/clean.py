"""Finds what nothing refers to, and removes it when asked."""

import json
import os
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from featurestore.audio.file import AudioFile
from featurestore.errors import DamagedEntryError, FeatureStoreError
from featurestore.folders import Folder, folder_at, is_remote
from featurestore.folders.local import STAGED, STAGING
from featurestore.storage.entry import Entry
from featurestore.storage.index import FeatureIndex, built_keys
from featurestore.storage.keys import AUDIO_KEY, FEATURE_KEY, PACK
from featurestore.storage.loose import withdraw
from featurestore.storage.manifest import Manifest
from featurestore.storage.pack import Pack, values_file
from featurestore.storage.refs import BUILDS, DATASETS, RUNS, Refs, read_ref
from featurestore.storage.root import check_format

DAY = 24 * 3600
LONGEST_BUILD = 30 * DAY
"""A claim that is older than this was left by a build that was killed."""
UNKNOWN = "unknown"
"""Stands for the audio of a pack whose list of clips is lost."""


class Unused(NamedTuple):
    name: str
    """Relative to the store."""
    size: int
    digests: tuple[str, ...] = ()
    """The audio that it would take to make it again."""
    irreplaceable: bool = False
    pack: str = ""
    """The pack that holds it, if any."""
    duplicate: bool = False
    """Whether a pack that readers prefer has a sound copy, as two builds at once may leave."""

    @property
    def section(self) -> str:
        """A feature key, `staging` or `refs`."""
        return self.name.partition("/")[0]


def find_unused(refs: Refs, irreplaceable: bool = False) -> list[Unused]:
    """What no dataset, run or running build uses, and is over a day old.

    What could not be computed again is left out, unless it is asked for.
    """
    store = refs.store
    if not check_format(store):
        return []
    # Listed before the references are read, so that a build that starts between them is seen.
    old = [
        item
        for section in store.children()
        if (FEATURE_KEY.fullmatch(section) or section == STAGING) and _is_inside(store, section)
        for item in _old_items(store, section)
    ]
    used, lapsed = _references(refs)
    at_hand = _audio_finder(refs)
    unused = [item for item in old if not _is_needed(store, item, used)]
    # References go last, since they say where the entries' audio is.
    found = [
        item._replace(irreplaceable=not all(map(at_hand, item.digests)))
        for item in [*sorted(unused), *sorted(lapsed)]
    ]
    return [item for item in found if irreplaceable or not item.irreplaceable]


def remove(refs: Refs, agreed: Collection[Unused]) -> list[Unused]:
    """Remove those of `agreed` that are as they were, since the user may have taken a while."""
    removed = []
    state, used = None, set[str]()
    groups: dict[str, list[Unused]] = defaultdict(list)
    for item in filter(set(agreed).__contains__, find_unused(refs, True)):
        groups[item.pack or item.name].append(item)
    packs = {
        item.pack: Pack.opened(refs.store, item.pack) for item, *_ in groups.values() if item.pack
    }

    def turn(items: list[Unused]) -> tuple[bool, bool]:
        """Keeping part of a pack takes room, which a full disk has only after the rest."""
        pack = packs.get(items[0].pack)
        return items[0].section == "refs", pack is not None and len(items) < len(pack.keys)

    for place, (first, *others) in enumerate(sorted(groups.values(), key=turn)):
        # A build may also start while this runs.
        if (first.pack or place % 20 == 0) and (now := refs.store.walk("refs")) != state:
            state, used = now, _references(refs)[0]
        going = [item for item in (first, *others) if not _is_needed(refs.store, item, used)]
        if not going:
            continue
        if first.pack:
            if not (pack := packs[first.pack]):
                continue
            pack.rewrite({item.name.partition("/")[2] for item in going}, cleaned=True)
        elif FEATURE_KEY.fullmatch(first.section):
            withdraw(refs.store, first.name)
        else:
            refs.store.remove(first.name)
        removed += going
    return removed


def describe(store: Folder, item: Unused) -> str:
    """The settings with which an unused entry was computed."""
    try:
        settings = json.loads(Entry(store, item.name, "").provenance["settings"])
    except DamagedEntryError:
        return "incomplete"
    return ", ".join(f"{key}: {value}" for key, value in settings.items() if value is not None)


def _is_inside(store: Folder, name: str) -> bool:
    return is_remote(store.root) or not os.path.islink(store.address(name))


def _is_needed(store: Folder, item: Unused, used: set[str]) -> bool:
    if UNKNOWN not in item.digests:
        return item.name in used and not item.duplicate
    # Nothing says what this pack holds, so it may be any entry that is in use and not found.
    parts = (name.partition("/") for name in used)
    wanted = {key for feature, _, key in parts if feature == item.section}
    return not wanted <= built_keys(store, item.section)


def _old_items(store: Folder, section: str) -> Iterator[Unused]:
    sizes: dict[str, int] = {}
    young = set()
    for file, stamp in store.walk(section).items():
        child = file.partition("/")[0]
        sizes[child] = sizes.get(child, 0) + stamp.size
        if time.time() - stamp.modified < DAY:
            young.add(child)
    index = FeatureIndex(store, section)
    held = index.listed() if any(map(PACK.fullmatch, sizes)) else index.last
    published = {pack.name: pack for pack in held.packs}
    for child, size in sizes.items():
        name, old = f"{section}/{child}", child not in young
        if not _is_inside(store, name):
            continue
        if section == STAGING:
            yield from [Unused(name, size)] if old and STAGED.fullmatch(child) else []
        elif old and AUDIO_KEY.fullmatch(child):
            yield Unused(name, size, (_digest(child),))
        elif PACK.fullmatch(child):
            if pack := published.get(name) or (old and Pack.opened(store, name)):
                yield from _old_clips(pack, held.packed, old)
            elif old:
                yield Unused(name, size, (UNKNOWN,) if store.exists(values_file(name)) else ())


def _old_clips(pack: Pack, homes: dict[str, Pack], old: bool) -> Iterator[Unused]:
    """Only old files count as duplicates: a new pack may be about to replace what it copies."""
    for place, key in enumerate(pack.keys if old or pack.cleaned else ()):
        name = f"{pack.name.partition('/')[0]}/{key}"
        size = pack.offsets[place + 1] - pack.offsets[place]
        home = homes.get(key, pack)
        if old and home.name != pack.name and home.values(home.places[key]) is not None:
            yield Unused(name, size, pack=pack.name, duplicate=True)
        else:
            yield Unused(name, size, (_digest(key),), pack=pack.name)


def _digest(audio_key: str) -> str:
    return audio_key.partition("-")[0]


def _references(refs: Refs) -> tuple[set[str], list[Unused]]:
    """The entries in use, and the references that no longer count."""
    used: set[str] = set()
    lapsed = []
    # Claims come first: a build saves its manifest before it drops its claim.
    for section in (BUILDS, RUNS, DATASETS):
        for file, stamp in refs.store.walk(section).items():
            name = f"{section}/{file}"
            if not file.endswith(".json"):
                continue
            with suppress(FileNotFoundError):
                content = read_ref(refs.store, name)
                if section == DATASETS:
                    manifest = Manifest.from_json(content)
                    entries, stale = manifest.entries(), _was_removed(refs, manifest)
                    digests = tuple(info.digest for info in manifest.known.values())
                else:
                    entries, digests = content["entries"], ()
                    stale = section == BUILDS and time.time() - stamp.modified > LONGEST_BUILD
                if stale:
                    lapsed.append(Unused(name, stamp.size, digests))
                else:
                    used.update(f"{key}/{each}" for key, audio in entries.items() for each in audio)
    return used, lapsed


def _audio_finder(refs: Refs) -> Callable[[str], bool]:
    """Tells whether a file with this digest is now where any build has seen one."""
    places = defaultdict(list)
    own = {dataset.audio for dataset in refs.catalog.datasets.values()}
    for manifest in refs.manifests():
        folders = list(dict.fromkeys([refs.absolute(manifest.folder), *own]))
        for recording, info in manifest.known.items():
            places[info.digest].append((folders, recording, info.stamp))

    @cache
    def at_hand(digest: str) -> bool:
        for folders, recording, stamp in places[digest]:
            for folder in folders:
                with suppress(OSError, FeatureStoreError):
                    now = folder_at(folder).stamp(recording)
                    # A copied or touched file has a new stamp, and may still hold the same bytes.
                    if now == stamp or AudioFile(f"{folder}/{recording}").probe().digest == digest:
                        return True
        return False

    return at_hand


def _was_removed(refs: Refs, manifest: Manifest) -> bool:
    """Whether this catalog has dropped the dataset, as opposed to renaming it."""
    catalog = refs.catalog
    if manifest.catalog != refs.relative(catalog.path) or manifest.dataset in catalog.datasets:
        return False
    return all(refs.store.exists(refs.manifest_name(name)) for name in catalog.datasets)
