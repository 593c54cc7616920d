"""Which recordings the store holds of one feature, and where."""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any

from featurestore.folders import Folder, is_remote
from featurestore.storage import zarr_format as zarr
from featurestore.storage.keys import PACK
from featurestore.storage.pack import Pack

REQUESTS = 16
"""At once, on S3."""


class Holdings:
    """One feature's entries at one moment."""

    def __init__(self, loose: set[str], packs: list[Pack]) -> None:
        self.loose, self.packs = loose, packs

    @cached_property
    def packed(self) -> dict[str, Pack]:
        """The first pack that holds each audio key."""
        return {key: pack for pack in reversed(self.packs) for key in pack.keys}

    def keys(self) -> set[str]:
        return self.loose.union(*(pack.keys for pack in self.packs))


class FeatureIndex:
    """Shared by a feature's entries. Nothing is listed until one of them is not found loose."""

    def __init__(self, store: Folder, feature_key: str) -> None:
        self.store, self.feature_key = store, feature_key
        self.last = Holdings(set(), [])

    def pack_of(self, audio_key: str) -> Pack | None:
        """As of the last listing. A loose entry comes before a packed one."""
        last = self.last
        return None if audio_key in last.loose else last.packed.get(audio_key)

    def listed(self) -> Holdings:
        """As it is now. Packs never change, so each is opened once."""
        known: dict[str, Pack | None] = {pack.name: pack for pack in self.last.packs}
        while True:
            held = self.store.committed(self.feature_key, zarr.GROUP)
            own = sorted(filter(PACK.fullmatch, held))
            names = [f"{self.feature_key}/{name}" for name in own]
            new = [name for name in names if name not in known]
            known.update(zip(new, self._opened(new), strict=True))
            # A pack that has just gone has a successor, which this listing may lack.
            if all(known[name] for name in new):
                break
        held.difference_update(own)
        packs = [pack for name in names if (pack := known[name])]
        if (held, packs) != (self.last.loose, self.last.packs):
            self.last = Holdings(held, packs)
        return self.last

    def _opened(self, names: list[str]) -> list[Pack | None]:
        opened = partial(Pack.opened, self.store)
        with ThreadPoolExecutor(REQUESTS) as pool:
            return list((pool.map if is_remote(self.store.root) else map)(opened, names))

    def __reduce__(self) -> tuple[Any, ...]:
        return FeatureIndex, (self.store, self.feature_key)


def built_keys(store: Folder, feature_key: str) -> set[str]:
    """The audio keys for which the store holds this feature."""
    return FeatureIndex(store, feature_key).listed().keys()
