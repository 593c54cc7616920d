"""One table of the recordings in an experiment's datasets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from featurestore.catalog.experiment import Experiment
from featurestore.errors import FeatureStoreError, suggest
from featurestore.labels.filters import matches

if TYPE_CHECKING:
    from featurestore.reading.view import DatasetView
    from featurestore.store import FeatureStore

OWN_COLUMNS = ("dataset", "subject_key", "digest", "target", "side", "fold")
"""A sheet's column with one of these names is kept as `sheet_<name>`."""


@dataclass(frozen=True)
class Cohorts:
    table: pd.DataFrame
    """A row a recording: the dataset's columns, then `dataset`, `cohort`, `digest` and
    `subject_key`. The key is `dataset/subject`, and so is `subject` with several datasets."""
    views: Mapping[str, "DatasetView"]
    notes: tuple[str, ...]


def gather(store: "FeatureStore", experiment: Experiment) -> Cohorts:
    """The built recordings that pass the experiment's `where`."""
    views = {name: store.dataset(name) for name in experiment.datasets}
    table = pd.concat([_cohort(view) for view in views.values()], ignore_index=True)
    if len(views) > 1:
        table["subject"] = table["subject_key"]
    table = table[select(table, experiment.where)].reset_index(drop=True)
    if table.empty:
        raise FeatureStoreError("No recording passes the experiment's where. Widen it.")
    present = set(table["dataset"].unique())
    notes = [f"No recording of {name} passes where." for name in views if name not in present]
    notes += [
        f"{name} has no subject column, so each recording is treated as one subject. If"
        " individuals have several recordings, scores are too high: set columns.subject."
        for name, view in views.items()
        if name in present and not view.has_subjects
    ]
    return Cohorts(table, views, tuple(notes))


def column(table: pd.DataFrame, name: str) -> pd.Series:
    """The column that a user means by this name."""
    if name not in table:
        raise FeatureStoreError(f'There is no column "{name}". {suggest(name, table.columns)}')
    return table[_as_kept(table, name)]


def select(table: pd.DataFrame, where: Mapping[str, Any]) -> pd.Series:
    """Which rows pass a user's filter."""
    return matches(table, {_as_kept(table, name): values for name, values in where.items()})


def _as_kept(table: pd.DataFrame, name: str) -> str:
    return f"sheet_{name}" if name in OWN_COLUMNS and f"sheet_{name}" in table else name


def _cohort(view: "DatasetView") -> pd.DataFrame:
    table = view.table.rename(columns={name: f"sheet_{name}" for name in OWN_COLUMNS})
    # Sorted, so that the order of a sheet's rows changes no model.
    table = table.sort_values("recording")
    return table.assign(
        dataset=view.name,
        cohort=table["cohort"].fillna(view.name) if "cohort" in table else view.name,
        subject_key=view.name + "/" + table["subject"],
        digest=[view.audio[recording].digest for recording in table["recording"]],
    )
