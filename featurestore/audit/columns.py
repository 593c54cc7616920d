"""What the columns of an experiment's sheet stand for: covariates, and ties between relatives."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from featurestore.catalog.dataset import ROLES
from featurestore.catalog.experiment import Experiment
from featurestore.labels.kinship import KINSHIP
from featurestore.labels.spelling import folded, plain
from featurestore.numerals import numbers
from featurestore.reading.view import DatasetView
from featurestore.splits.cohorts import OWN_COLUMNS, column, sheet_columns
from featurestore.target import VALUE

_ANSWERS = {"yes", "no", "y", "n", "true", "false"}


def kinship_columns(table: pd.DataFrame) -> list[str]:
    """Those that name a litter or a family. A yes or no does not, nor does the target."""
    cells = {name: table[name] for name in table if KINSHIP.fullmatch(name)}
    return [
        name
        for name, own in cells.items()
        if not set(own.dropna().str.lower()) <= _ANSWERS and not _repeats(own, table[VALUE])
    ]


def relatives(table: pd.DataFrame) -> list[str]:
    """The columns that tie subjects together, widest first: a dam comes before her litters."""
    related = [name for name in kinship_columns(table) if not table[name].equals(table["subject"])]
    return sorted(related, key=lambda name: table[name].nunique() + table[name].isna().sum())


def covariates(
    table: pd.DataFrame, views: Mapping[str, DatasetView], experiment: Experiment
) -> dict[str, pd.Series]:
    """The columns that might tell the target without being it, by the names that the user typed."""
    roles = [view.settings.columns.given() for view in views.values()]
    taken = {folded(own) for given in roles for own in given.values()}
    group = column(table, experiment.split.group).name if experiment.split.group else None
    # A fact such as the duration is in the table only if the experiment names it.
    in_sheets = {name for view in views.values() for name in view.table}
    found = {}
    for name in sheet_columns(table):
        typed = name.removeprefix("sheet_") if name[6:] in (*ROLES, *OWN_COLUMNS) else name
        if (typed in in_sheets or name in in_sheets) and folded(typed) not in taken:
            found[typed] = table[name]
    if experiment.target and not _restates(table, experiment):
        found[next((given["label"] for given in roles if "label" in given), "label")] = table.label
    return {
        name: cells
        for name, cells in found.items()
        if cells.name != group and not _repeats(cells, table[VALUE])
    }


def cohort_columns(table: pd.DataFrame, experiment: Experiment) -> dict[str, pd.Series]:
    """The cohort and, if that is something else, the dataset. Neither, if it is the target."""
    names = ["cohort"] if table["cohort"].equals(table["dataset"]) else ["cohort", "dataset"]
    chosen = column(table, experiment.target or "label").name in ("cohort", "dataset")
    return {
        name: table[name] for name in names if not (chosen and table[name].equals(table[VALUE]))
    }


def amounts(cells: pd.Series) -> pd.Series | None:
    """A column as numbers, if most of its cells are. They may share a unit, as in `5.1 g`."""
    parts = cells.str.extract(r"^([+-]?[\d.,]+) ?([^\d.,]{0,12})$")
    unit = parts[1].str.lower().str.rstrip("s").replace("", None).mode()
    if len(unit):
        cells = parts[0].where(parts[1].str.lower().str.rstrip("s").isin(["", unit[0]]), cells)
    values, unclear = numbers(cells)
    values = values.mask(unclear & (unclear.sum() < cells.count()))
    return values if values.nunique() > 2 and values.count() >= 0.8 * cells.count() else None


def _repeats(cells: pd.Series, target: pd.Series) -> bool:
    """Whether a column has the target's own values. One that only goes with them is a confound."""
    pairs = pd.DataFrame({"own": cells, "target": target}).dropna().drop_duplicates()
    return len(pairs) > 0 and all(plain(own) == plain(other) for own, other in pairs.to_numpy())


def _restates(table: pd.DataFrame, experiment: Experiment) -> bool:
    """Whether the label is another target told more or less finely, as child and adult tell age."""
    pairs = table[["label", VALUE]].dropna().drop_duplicates()
    if experiment.task == "classification":
        return pairs["label"].is_unique or pairs[VALUE].is_unique
    values = amounts(pairs[VALUE])
    ranges = (pairs[VALUE] if values is None else values).groupby(pairs["label"])
    return bool((ranges.min().sort_values().to_numpy()[1:] > np.sort(ranges.max())[:-1]).all())
