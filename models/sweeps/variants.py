"""Expands an experiment's `sweep:` into the experiments that it stands for."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

from featurestore.catalog.catalog import Catalog
from featurestore.catalog.experiment import Experiment
from featurestore.errors import FeatureStoreError, suggest
from featurestore.plugins import is_own
from featurestore.settings import as_tuple, validated
from models.registry import LEARNERS
from models.runs.identity import OF_SWEEPS

MOST_RUNS = 1000
_FIXED = {"dataset", "where", "split", "target", "task", "control", "positive", *OF_SWEEPS}
_FILTERS = ("segment.within", "segment.outside")

Changes = dict[str, Any]
"""Values by dotted key, such as `training.learning_rate`."""


@dataclass(frozen=True)
class Variant:
    """One run of a sweep."""

    changes: Changes
    experiment: Experiment

    @property
    def title(self) -> str:
        return _worded(self.changes)


@dataclass(frozen=True)
class FailedRun:
    """A run that could not be made."""

    changes: Changes
    reason: str

    def __str__(self) -> str:
        return f"{_worded(self.changes)}: {self.reason}"


def variants(catalog: Catalog, name: str) -> tuple[list[Variant], list[FailedRun]]:
    """Each distinct run, in the order written, and those with a wrong value."""
    base = catalog.experiment(name)
    if not base.sweep:
        raise FeatureStoreError("sweep: is empty. List what to vary, as in sweep: {seed: [0, 1]}.")
    every = (each for given in _combinations(base.sweep) for each in _members(given, catalog))
    wanted = list(islice(every, MOST_RUNS + 1))
    if len(wanted) > MOST_RUNS:
        raise FeatureStoreError(f"sweep: makes over {MOST_RUNS:,} runs. Vary fewer settings.")
    distinct: dict[str, Variant] = {}
    failed = []
    for changes in wanted:
        if fixed := [key for key in changes if key.partition(".")[0] in _FIXED]:
            raise FeatureStoreError(
                f"sweep: cannot vary {fixed[0]}, because its runs must be scored on the same"
                " subjects and labels. Write a separate experiment for each value."
            )
        try:
            experiment = _changed(base, changes, catalog)
        except FeatureStoreError as error:
            failed.append(FailedRun(changes, str(error)))
        else:
            distinct.setdefault(experiment.model_dump_json(), Variant(changes, experiment))
    return list(distinct.values()), failed


def setting(changes: Changes) -> str:
    """Names the changes but for the seed, so that the runs of one setting share it."""
    return _worded({key: value for key, value in changes.items() if key != "seed"})


def shown(value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(f"{key}:{shown(each)}" for key, each in value.items())
    return "+".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _combinations(sweep: dict[str, Any] | list[dict[str, Any]]) -> Iterator[Changes]:
    if isinstance(sweep, list):
        return map(_dotted, sweep)
    grid = {key: as_tuple(values) for key, values in _dotted(sweep, whole=()).items()}
    if empty := [key for key, values in grid.items() if not values]:
        raise FeatureStoreError(f"sweep: {empty[0]} has no values. Give it one, or remove it.")
    return (_dotted(dict(zip(grid, values, strict=True))) for values in product(*grid.values()))


def _members(changes: Changes, catalog: Catalog) -> Iterator[Changes]:
    """A grid of features stands for a run on each of its members."""
    if "features" not in changes:
        return iter([changes])
    choices = [catalog.grids.get(str(name), [name]) for name in as_tuple(changes["features"])]
    return (changes | {"features": list(names)} for names in product(*choices))


def _dotted(nested: dict[str, Any], whole: tuple[str, ...] = _FILTERS) -> Changes:
    """A filter that is kept `whole` replaces the experiment's own, rather than adding to it."""
    flat: Changes = {}
    for key, value in nested.items():
        if isinstance(value, dict) and key not in whole:
            flat |= _dotted({f"{key}.{inner}": each for inner, each in value.items()}, whole)
        else:
            flat[key] = value
    return flat


def _changed(base: Experiment, changes: Changes, catalog: Catalog) -> Experiment:
    settings = base.model_dump(exclude_unset=True, exclude={"sweep"})
    for key, value in changes.items():
        *blocks, last = key.split(".")
        place = settings
        for block in blocks:
            if not isinstance(place.get(block), dict):
                place[block] = {}
            place = place[block]
        place[last] = value
    experiment = validated(Experiment, settings)
    for name in experiment.features:
        catalog.feature(name)
    for key, name in experiment.segment.detectors.items():
        catalog.calls_feature(f"segment.{key}", name)
    if (model := experiment.model) not in LEARNERS and not is_own(model):
        raise FeatureStoreError(f'there is no model "{model}". {suggest(model, LEARNERS)}')
    return experiment


def _worded(changes: Changes) -> str:
    """The names of features and models speak for themselves."""
    words = (
        shown(value) if key in ("features", "model") else f"{key}={shown(value)}"
        for key, value in changes.items()
    )
    return ", ".join(words) or "as written"
