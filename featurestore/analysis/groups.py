"""The order of a column's groups, which every picture and table shares: the control first."""

import re
from collections.abc import Iterable

from featurestore.labels.guess import guess_control
from featurestore.labels.spelling import folded
from featurestore.reading.view import DatasetView


def in_order(values: Iterable[str], control: str | None = None) -> list[str]:
    """Each value once. After the control, numbers count by their size, so P4 precedes P12."""
    return sorted(set(values), key=lambda value: (value != control, _natural(value), value))


def usual_control(view: DatasetView, name: str, values: list[str]) -> str | None:
    """The `control` of an experiment that predicts this column, or else a name such as WT."""
    roles = view.settings.columns.given()

    def in_sheet(column: str) -> str:
        return folded(roles.get(column, column))

    for experiment in view.catalog.experiments.values():
        alike = in_sheet(experiment.target or "label") == in_sheet(name)
        if alike and view.name in experiment.datasets and experiment.control in values:
            return str(experiment.control)
    return guess_control(values)


def _natural(value: str) -> list[tuple[float, str]]:
    parts = re.findall(r"(\d+(?:\.\d+)?)|(\D)", value, re.ASCII)
    return [(float(digits), "") if digits else (float("inf"), text) for digits, text in parts]
