"""Loads a catalog file, and checks that its parts refer to each other correctly."""

import math
import os
import posixpath
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import Field

from featurestore.catalog.dataset import Dataset
from featurestore.catalog.document import read_document
from featurestore.catalog.experiment import Experiment
from featurestore.errors import FeatureStoreError, listing, suggest
from featurestore.folders import is_remote
from featurestore.plugins import OwnCode, is_own
from featurestore.settings import Settings, check_name, validated
from featurestore.transforms import KINDS, Feature
from featurestore.transforms.own import list_settings, own_feature

MOST_FEATURES = 1000


class Outline(Settings):
    """A catalog of features, datasets and experiments. Paths are relative to this file."""

    store: str = Field("store", min_length=1)
    """A folder, or s3://bucket/prefix."""
    features: dict[str, dict[str, Any]] | None = None
    """What to compute. A list of values makes a grid."""
    datasets: dict[str, Any] | None = None
    """Where the recordings and their labels are."""
    experiments: dict[str, Any] | None = None
    """What to train, and how to judge it."""


@dataclass(frozen=True)
class Catalog:
    """A validated catalog, with its paths made absolute and its grids expanded."""

    path: Path
    store: str
    features: dict[str, Feature]
    grids: dict[str, tuple[str, ...]]
    """The features that each name in the file stands for."""
    datasets: dict[str, Dataset]
    experiments: dict[str, Experiment]
    typed_audio: dict[str, str]
    """Each dataset's `audio:` as it is written, which stays the same on another machine."""

    @property
    def folder(self) -> Path:
        return self.path.parent

    def feature(self, name: str) -> Feature:
        if name in self.grids and name not in self.features:
            raise FeatureStoreError(f'"{name}" is a grid. Name one of {listing(self.grids[name])}.')
        return _named("feature", name, self.features)

    def calls_feature(self, key: str, name: str) -> str:
        """The name, if a feature of kind `calls` has it. `key` is the setting that gives it."""
        known = [own for own, feature in self.features.items() if feature.kind == "calls"]
        if name not in known:
            hint = suggest(name, known) if known else "Add one, with kind: calls."
            raise FeatureStoreError(
                f'{key}: there is no calls feature "{name}". {hint} To pick annotations, name a'
                " column and its value, such as tier and CHI."
            )
        return name

    def dataset(self, name: str) -> Dataset:
        return _named("dataset", name, self.datasets)

    def experiment(self, name: str) -> Experiment:
        return _named("experiment", name, self.experiments)

    def expanded(self, names: Iterable[str]) -> tuple[str, ...]:
        """These features, with each grid replaced by its members."""
        known = {name: (name,) for name in self.features} | self.grids
        return tuple(dict.fromkeys(one for name in names for one in _named("feature", name, known)))


def load_catalog(file: Path | str) -> Catalog:
    path = Path(file).expanduser().resolve()
    document = read_document(path)
    try:
        return _assemble(path, validated(Outline, document))
    except FeatureStoreError as error:
        raise FeatureStoreError(f"{path.name}: {error}") from None


def _assemble(path: Path, outline: Outline) -> Catalog:
    for section in ("features", "datasets", "experiments"):
        for name in getattr(outline, section) or ():
            check_name(name, section)
    grids = expand(outline.features or {}, path.parent)
    names = Counter(name for members in grids.values() for name in members)
    if twice := [name for name, count in names.items() if count > 1]:
        raise FeatureStoreError(f'features: "{twice[0]}" is also the name of a member of a grid.')
    catalog = Catalog(
        path,
        _location(path, outline.store, "store"),
        {name: feature for members in grids.values() for name, feature in members.items()},
        {name: tuple(members) for name, members in grids.items()},
        datasets={},
        experiments={},
        typed_audio={},
    )
    for name, given in (outline.datasets or {}).items():
        dataset = validated(Dataset, given, where := f"datasets.{name}")
        if is_remote(dataset.metadata):
            raise FeatureStoreError(f"{where}.metadata: keep the label sheet on a local disk.")
        chosen = dataset.features if "features" in dataset.model_fields_set else catalog.features
        try:
            resolved = {
                "audio": _location(path, dataset.audio, "audio"),
                "metadata": dataset.metadata and _location(path, dataset.metadata, "metadata"),
                "annotations": dataset.annotations
                and _location(path, dataset.annotations, "annotations"),
                "features": catalog.expanded(chosen),
            }
        except FeatureStoreError as error:
            raise FeatureStoreError(f"{where}: {error}") from None
        catalog.datasets[name] = dataset.model_copy(update=resolved)
        catalog.typed_audio[name] = posixpath.normpath(dataset.audio.replace("\\", "/"))
    for name, given in (outline.experiments or {}).items():
        experiment = catalog.experiments[name] = validated(Experiment, given, f"experiments.{name}")
        try:
            for each in experiment.datasets:
                catalog.dataset(each)
            for each in experiment.features:
                catalog.feature(each)
            for key, each in experiment.segment.detectors.items():
                catalog.calls_feature(f"segment.{key}", each)
        except FeatureStoreError as error:
            raise FeatureStoreError(f"experiments.{name}: {error}") from None
    return catalog


def _named[Part](what: str, name: str, known: Mapping[str, Part]) -> Part:
    if not isinstance(name, str) or name not in known:
        raise FeatureStoreError(f'there is no {what} "{name}". {suggest(str(name), known)}')
    return known[name]


def _location(catalog: Path, given: str, key: str) -> str:
    if "://" not in given:
        return os.path.realpath(catalog.parent / os.path.expanduser(given.replace("\\", "/")))
    # The address is not quoted back, since it may hold a secret.
    if not is_remote(given) or "@" in given or "?" in given or not given[5:].strip("/"):
        raise FeatureStoreError(
            f"{key}: give a folder or s3://bucket/prefix. Credentials go in the usual AWS settings."
        )
    return given.rstrip("/")


def expand(definitions: dict[str, dict[str, Any]], folder: Path) -> dict[str, dict[str, Feature]]:
    """The members of each definition, named like `grid.window=0.01.bins=100`."""
    varied = {name: _varied(given, folder) for name, given in definitions.items()}
    if sum(math.prod(map(len, lists.values())) for lists in varied.values()) > MOST_FEATURES:
        raise FeatureStoreError(
            f"features: the grids expand past the limit of {MOST_FEATURES:,} features. "
            "Shorten their lists."
        )
    grids: dict[str, dict[str, Feature]] = {}
    for name, lists in varied.items():
        if empty := [key for key, values in lists.items() if not values]:
            raise FeatureStoreError(f"features.{name}.{empty[0]}: the list is empty. Fill it.")
        grids[name] = {}
        for values in product(*lists.values()):
            chosen = dict(zip(lists, values, strict=True))
            member = name + "".join(f".{key}={value}" for key, value in chosen.items())
            grids[name][member] = feature_from(
                definitions[name] | chosen, f"features.{member}", folder
            )
    return grids


def _varied(given: dict[str, Any], folder: Path) -> dict[str, list[Any]]:
    lists = {key: values for key, values in given.items() if isinstance(values, list)}
    if lists and isinstance(kind := given.get("kind"), str) and is_own(kind):
        with suppress(FeatureStoreError):  # `feature_from` tells of it.
            whole = list_settings(OwnCode.beside(folder, kind))
            return {key: values for key, values in lists.items() if key not in whole}
    return lists


def feature_from(given: dict[str, Any], where: str, folder: Path) -> Feature:
    if is_own(kind := given.get("kind")):
        try:
            return own_feature(OwnCode.beside(folder, str(kind)), given)
        except FeatureStoreError as error:
            raise FeatureStoreError(f"{where}: {error}") from None
    if str(kind) not in KINDS:
        problem = f'unknown kind "{kind}"' if kind else "no kind is given"
        raise FeatureStoreError(f"{where}: {problem}. {suggest(str(kind or ''), KINDS)}")
    return validated(KINDS[str(kind)], given, where).located(folder)
