"""The files under `refs/`, which say what datasets, trained runs and running builds use."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import xxhash

from featurestore.catalog.catalog import Catalog
from featurestore.errors import FeatureStoreError
from featurestore.folders import Folder, folder_at, is_remote
from featurestore.storage.keys import short_hash
from featurestore.storage.manifest import Manifest

DATASETS, RUNS, BUILDS = "refs/datasets", "refs/runs", "refs/builds"


class DamagedRefError(FeatureStoreError):
    """A file under `refs/` fails its checksum."""


class Refs:
    """One catalog's way into a store's references."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog, self.store = catalog, folder_at(catalog.store)

    def relative(self, location: object) -> str:
        """A place as seen from the store, which stays the same if the two move together."""
        address = str(location)
        drives = {os.path.splitdrive(each)[0] for each in (address, self.store.root)}
        if is_remote(address) or is_remote(self.store.root) or len(drives) > 1:
            return address
        return Path(os.path.relpath(address, self.store.root)).as_posix()

    def manifest_name(self, dataset: str) -> str:
        return f"{DATASETS}/{short_hash([self.relative(self.catalog.path), dataset])}.json"

    def blank_manifest(self, dataset: str) -> Manifest:
        audio = self.catalog.dataset(dataset).audio
        places = [short_hash(self.relative(audio)), short_hash(audio)]
        return Manifest(self.relative(self.catalog.path), dataset, places)

    def manifest(self, dataset: str) -> Manifest | None:
        """The dataset as last built: under this name or, until it is built again, a former one.

        None if it was never built, or if `audio:` now names another folder.
        """
        blank = self.blank_manifest(dataset)
        with suppress(FileNotFoundError):
            own = Manifest.from_json(read_ref(self.store, self.manifest_name(dataset)))
            if own.same_audio(blank) or not folder_at(self.catalog.dataset(dataset).audio).exists():
                return own
        former = [each for each in self.manifests() if each.same_audio(blank) and self._left(each)]
        return former[0] if len(former) == 1 else None

    def manifests(self) -> Iterator[Manifest]:
        """Every sound manifest in the store, of any catalog."""
        for name in self.store.walk(DATASETS):
            with suppress(DamagedRefError, FileNotFoundError):
                yield Manifest.from_json(read_ref(self.store, f"{DATASETS}/{name}"))

    def _left(self, manifest: Manifest) -> bool:
        """Whether its dataset or its catalog is no longer there under that name."""
        if manifest.catalog == self.relative(self.catalog.path):
            return manifest.dataset not in self.catalog.datasets
        return not os.path.exists(os.path.join(self.store.root, manifest.catalog))

    def save(self, manifest: Manifest) -> None:
        write_ref(self.store, self.manifest_name(manifest.dataset), manifest.to_json())

    def pin(self, run: Path, entries: Iterable[str]) -> None:
        """Record the entries, named `<feature key>/<audio key>`, that a trained run uses."""
        by_feature = defaultdict(list)
        for name in sorted(set(entries)):
            feature, audio = name.split("/")
            by_feature[feature].append(audio)
        where = self.relative(run.resolve())
        content = {"run": where, "entries": by_feature}
        # Named by content too, so a run that was moved away keeps its pin when its place is reused.
        write_ref(self.store, f"{RUNS}/{short_hash(content)}.json", content)

    @contextmanager
    def claimed(self, entries: dict[str, list[str]]) -> Iterator[None]:
        """Keep these entries from `clean` while a build relies on them."""
        name = f"{BUILDS}/{os.urandom(8).hex()}.json"
        write_ref(self.store, name, {"entries": entries})
        try:
            yield
        finally:
            self.store.remove(name)


def write_ref(store: Folder, name: str, content: dict[str, Any]) -> None:
    """A flipped bit here could pair a label with the wrong audio, so there is a checksum."""
    body = json.dumps(content).encode()
    store.replace(name, _opening(body) + body + b"}")


def read_ref(store: Folder, name: str) -> dict[str, Any]:
    document = store.read(name)
    body = document[len(_opening(b"")) : -1]
    if not document.startswith(_opening(body)):
        remedy = "Run `featurestore verify --repair`" if DATASETS in name else "Delete it"
        raise DamagedRefError(f"{store.address(name)} fails its checksum. {remedy}.")
    return json.loads(body)


def _opening(body: bytes) -> bytes:
    return b'{"checksum": "%s", "content": ' % xxhash.xxh3_64_hexdigest(body).encode()
