"""One table of the recordings in an experiment's datasets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from featurestore.catalog.experiment import Experiment
from featurestore.errors import FeatureStoreError, listing, suggest
from featurestore.labels import filters

if TYPE_CHECKING:
    from featurestore.reading.view import DatasetView
    from featurestore.store import FeatureStore

OWN_COLUMNS = ("dataset", "subject_key", "digest", "target", "side", "fold")
"""A sheet's column with one of these names is kept as `sheet_<name>`."""
PLACEHOLDERS = {"na", "n/a", "n.a.", "nan", "<na>", "?", "??", "unknown", "missing", "tbd"}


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
    nameless = table["subject"].isna()
    unknown = list(table["recording"][nameless])
    table = table[~nameless]
    if len(views) > 1:
        table["subject"] = table["subject_key"]
    strays = _strays(table, experiment)
    table = table[select(table, experiment.where)].reset_index(drop=True)
    if table.empty:
        remedy = strays[0] if strays else "Widen it."
        raise FeatureStoreError(f"No recording passes the experiment's where. {remedy}")
    _refuse_placeholders(table, experiment)
    present = set(table["dataset"].unique())
    notes = [f"No recording of {name} passes where." for name in views if name not in present]
    notes += [
        f"{name} has no subject column, so each recording is treated as one subject. If"
        " individuals have several recordings, scores are too high: set columns.subject."
        for name, view in views.items()
        if name in present and not view.has_subjects
    ]
    notes += [
        f"Left out of {name}, since they could not be built: {listing(view.manifest.failed)}."
        " `featurestore build` gives the reasons."
        for name, view in views.items()
        if view.manifest.failed
    ]
    if unknown:
        notes.append(
            f"Left out for want of a subject, since they could be anyone's: {listing(unknown)}."
        )
    return Cohorts(table, views, (*strays, *notes))


def column(table: pd.DataFrame, name: str) -> pd.Series:
    """The column that a user means by this name."""
    return filters.column(table, _as_kept(table, name))


def select(table: pd.DataFrame, where: Mapping[str, Any]) -> pd.Series:
    """Which rows pass a user's filter."""
    return filters.matches(table, {_as_kept(table, name): values for name, values in where.items()})


def _refuse_placeholders(table: pd.DataFrame, experiment: Experiment) -> None:
    """Taken as a class, an unknown genotype would be trained and scored as a control."""
    meant = {experiment.positive, *(value for each in experiment.where.values() for value in each)}
    for label in table["label"].dropna().unique():
        if label.casefold() in PLACEHOLDERS and label not in meant:
            raise FeatureStoreError(
                f'The label "{label}" of {listing(table["recording"][table["label"] == label], 3)}'
                " looks like a missing one. Empty those cells, or list the labels to use, as in"
                " where: {label: [ASD, WT]}."
            )


def _strays(table: pd.DataFrame, experiment: Experiment) -> list[str]:
    """A sentence for each filter value that no recording has, which is likely a slip."""
    given = [experiment.where, experiment.split.train, experiment.split.test]
    given += [where for each in experiment.test_sets.values() for where in each]
    return [
        f'No recording has {name} "{value}". '
        + suggest(value, column(table, name).dropna().astype(str).unique())
        for where in given
        for name, values in where.items()
        for value in values
        if not select(table, {name: value}).any()
    ]


def _as_kept(table: pd.DataFrame, name: str) -> str:
    return f"sheet_{name}" if name in OWN_COLUMNS and f"sheet_{name}" in table else name


def _cohort(view: "DatasetView") -> pd.DataFrame:
    table = view.table.rename(columns={name: f"sheet_{name}" for name in OWN_COLUMNS})
    # Sorted, so that the order of a sheet's rows changes no model.
    table = table.sort_values("recording")
    # A challenge's test clips name no subject. Nothing learns from them, so each stands alone.
    table["subject"] = table["subject"].fillna(table["recording"].where(table["split"] == "test"))
    return table.assign(
        dataset=view.name,
        cohort=table["cohort"].fillna(view.name) if "cohort" in table else view.name,
        subject_key=view.name + "/" + table["subject"],
        digest=[view.audio[recording].digest for recording in table["recording"]],
    )
