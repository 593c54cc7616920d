"""Finds what nothing refers to, and removes it when asked."""

import json
import os
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from featurestore.errors import DamagedEntryError
from featurestore.folders import Folder, is_remote
from featurestore.folders.local import STAGED, STAGING
from featurestore.storage.entry import Entry, withdraw
from featurestore.storage.keys import AUDIO_KEY, FEATURE_KEY
from featurestore.storage.manifest import Manifest
from featurestore.storage.refs import BUILDS, DATASETS, RUNS, Refs, read_ref
from featurestore.storage.root import check_format

DAY = 24 * 3600
LONGEST_BUILD = 30 * DAY
"""A claim that is older than this was left by a build that was killed."""


class Unused(NamedTuple):
    name: str
    """Relative to the store."""
    size: int

    @property
    def section(self) -> str:
        """A feature key, `staging` or `refs`."""
        return self.name.partition("/")[0]

    @property
    def handles(self) -> tuple[str, str]:
        """What a reference can keep it by: its name, or the digest of its audio."""
        return self.name, self.name.partition("/")[2].partition("-")[0]


def find_unused(refs: Refs) -> list[Unused]:
    """What no dataset, run or running build uses, and is over a day old."""
    store = refs.store
    if not check_format(store):
        return []
    # Listed before the references are read, so that a build that starts between them is seen.
    old = [
        item
        for section in store.children()
        if (FEATURE_KEY.fullmatch(section) or section == STAGING) and _is_inside(store, section)
        for item in _old_directories(store, section)
    ]
    used, lapsed = _references(refs)
    return sorted([*lapsed, *(item for item in old if used.isdisjoint(item.handles))])


def remove(refs: Refs, agreed: Collection[Unused]) -> list[Unused]:
    """Remove those of `agreed` that are still unused, since the user may have taken a while."""
    names = {item.name for item in agreed}
    removed = []
    state, used = None, set[str]()
    for place, item in enumerate(each for each in find_unused(refs) if each.name in names):
        # A build may also start while this runs.
        if place % 20 == 0 and (now := refs.store.walk("refs")) != state:
            state, used = now, _references(refs)[0]
        if not used.isdisjoint(item.handles):
            continue
        if FEATURE_KEY.fullmatch(item.section):
            withdraw(refs.store, item.name)
        else:
            refs.store.remove(item.name)
        removed.append(item)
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


def _old_directories(store: Folder, section: str) -> Iterator[Unused]:
    sizes: dict[str, int] = {}
    young = set()
    for file, stamp in store.walk(section).items():
        child = file.partition("/")[0]
        sizes[child] = sizes.get(child, 0) + stamp.size
        if time.time() - stamp.modified < DAY:
            young.add(child)
    for child in sizes.keys() - young:
        name = f"{section}/{child}"
        if (STAGED if section == STAGING else AUDIO_KEY).fullmatch(child) and _is_inside(
            store, name
        ):
            yield Unused(name, sizes[child])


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
                    # No entry of an archived recording can be made again, whatever its settings.
                    archived = () if stale else manifest.archived
                    used.update(manifest.recordings[each].digest for each in archived)
                else:
                    entries = content["entries"]
                    stale = section == BUILDS and time.time() - stamp.modified > LONGEST_BUILD
                if stale:
                    lapsed.append(Unused(name, stamp.size))
                else:
                    used.update(f"{key}/{each}" for key, audio in entries.items() for each in audio)
    return used, lapsed


def _was_removed(refs: Refs, manifest: Manifest) -> bool:
    """Whether this catalog has dropped the dataset, as opposed to renaming it."""
    catalog = refs.catalog
    if manifest.catalog != refs.relative(catalog.path) or manifest.dataset in catalog.datasets:
        return False
    return all(refs.store.exists(refs.manifest_name(name)) for name in catalog.datasets)
