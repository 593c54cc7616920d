"""Gives each recording its subject, label and other columns, from all of a dataset's sources."""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from featurestore.catalog import patterns
from featurestore.catalog.dataset import ANNOTATION, ROLES, Dataset
from featurestore.errors import FeatureStoreError, suggest
from featurestore.labels.rows import Candidates, match_rows
from featurestore.labels.sheet import Sheet, read_sheet
from featurestore.labels.spelling import folded, lookalikes, refuse_lookalikes
from featurestore.labels.workbook import UNCALCULATED
from featurestore.numerals import decimal_mark, seconds
from featurestore.text import composed

SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(["valid", "val", "validation", "dev", "devel"], "valid")
SPREADSHEET_ERRORS = {
    "#N/A",
    "#REF!",
    "#VALUE!",
    "#NAME?",
    "#DIV/0!",
    "#NUM!",
    "#NULL!",
    UNCALCULATED,
}

Cells = dict[str, str]


class Part(NamedTuple):
    """The stretch of a recording that one row of the sheet is about."""

    start: float
    end: float
    row: int
    cells: Cells


@dataclass(frozen=True)
class Labels:
    columns: list[str]
    cells: dict[str, Cells]
    """The filled cells of every recording in the dataset, by id, in sorted order."""
    unlisted: list[str]
    """Recordings with no row in the sheet or, without a sheet, that fit no pattern."""
    idle: list[str]
    """Subjects that have a row in a sheet of subjects, but no recording."""
    exact: set[str]
    """The columns in which values that look alike differ on purpose."""
    parts: dict[str, list[Part]] = field(default_factory=dict)
    """Where the sheet has starts or ends. `cells` then holds what a recording's parts share."""


def join_labels(dataset: Dataset, ids: Candidates) -> Labels:
    """Label the recordings that are present, and those of the others that the sheet lists."""
    columns = [*patterns.field_names(dataset.pattern), *dataset.constants]
    sheet, idle, sources = None, [], {}
    rows: dict[str, list[int]] = {}
    if dataset.metadata:
        sheet = read_sheet(Path(dataset.metadata), dataset.columns.given().values(), dataset.sheet)
        sources = _sources(sheet, dataset, columns)
        columns += sources
    exact = _exact(dataset, columns, sources)
    if sheet:
        rows, numbers = match_rows(sheet, dataset, ids, exact)
        idle = [f"{sheet.rows[each][sources['subject']]} (row {each})" for each in numbers]

    labels = Labels(list(dict.fromkeys(columns)), {}, [], idle, exact)
    limits = [dataset.columns.start, dataset.columns.end]
    typed = (
        (row.get(own or "", "") for row in sheet.rows.values() for own in limits) if sheet else ()
    )
    mark = decimal_mark(typed) if any(limits) else None

    def described(recording: str, number: int | None) -> Cells:
        cells: Cells = {}
        named = patterns.fields(dataset.pattern, recording)
        if named:
            _add(cells, named, recording, "its path", exact)
        if dataset.constants:
            _add(cells, dataset.constants, recording, "constants", exact)
        if sheet and number:
            row = sheet.rows[number]
            given = {name: row[source] for name, source in sources.items() if source in row}
            if not dataset.columns.file:
                del cells["subject"]  # The row was found by it, and has the spelling to keep.
            _add(cells, given, recording, f"{sheet.name} row {number}", exact)
        elif sheet or (dataset.pattern and named is None):
            labels.unlisted.append(recording)
        if "label" in cells and "subject" not in cells and "subject" in columns:
            # Scored without its subject, it could land on both sides of a split.
            if sheet and number:
                raise sheet.error(number, "a label but no subject. Fill the subject in.")
            del cells["label"]
        return cells

    for recording in sorted({*ids.present, *rows}):
        if sheet and recording in rows and any(limits):
            parts = labels.parts[recording] = sorted(
                Part(*_limits(sheet, number, limits, mark), number, described(recording, number))
                for number in rows[recording]
            )
            labels.cells[recording] = _shared(sheet, recording, parts)
        else:
            labels.cells[recording] = described(recording, rows.get(recording, [None])[0])
    _check_spellings(labels)
    return labels


def _limits(
    sheet: Sheet, row: int, columns: list[str | None], mark: str | None
) -> tuple[float, float]:
    """An empty cell stands for the recording's own start or end."""
    times = [0.0, math.inf]
    for at, name in enumerate(columns):
        if typed := sheet.rows[row].get(name or ""):
            if (time := seconds(typed, mark)) is None or time < 0:
                raise sheet.error(
                    row, f'{name} is "{typed}". Write seconds from the start, as in 90.5 or 1:30.5.'
                )
            times[at] = time
    if times[1] <= times[0]:
        raise sheet.error(row, f"it runs from {times[0]:g} to {times[1]:g} s. Correct its times.")
    return times[0], times[1]


def _shared(sheet: Sheet, recording: str, parts: list[Part]) -> Cells:
    """The cells in which a recording's parts agree, as they must on its subject and its side."""
    for one, other in pairwise(parts):
        if other.start < one.end:
            raise sheet.error(
                other.row, f"this part of {recording} overlaps that in row {one.row}. Correct one."
            )
        for role in ("subject", "split"):
            if one.cells.get(role) != other.cells.get(role):
                raise sheet.error(
                    other.row,
                    f"{recording} has another {role} here than in row {one.row}. A recording has"
                    f" one {role}: correct a row, or cut the file in two.",
                )
    first = parts[0].cells
    return {k: v for k, v in first.items() if all(part.cells.get(k) == v for part in parts)}


def _sources(sheet: Sheet, dataset: Dataset, others: list[str]) -> dict[str, str]:
    """The sheet's column behind each of ours. A role's name means the role and nothing else."""
    given = dataset.columns.given()
    sources = {role: given[role] for role in ROLES if role in given}
    alike = {folded(name): name for name in others if name not in ROLES}
    for name in sheet.columns:
        if name not in (*ROLES, "recording"):
            sources[alike.get(folded(name), name)] = name
        elif sources.get(name) != name:
            sources[f"sheet_{name}"] = name
    return sources


def _exact(dataset: Dataset, columns: list[str], sources: dict[str, str]) -> set[str]:
    """The columns that `exact` names. A role and the sheet's column behind it are one."""
    behind = {name: sources.get(name, name) for name in columns}
    known = {own: own for own in behind.values()} | dataset.columns.given() | behind
    known = {folded(name): own for name, own in known.items()} | known
    meant = set()
    for name in dataset.exact:
        if name.startswith(ANNOTATION):
            continue
        if (own := known.get(name) or known.get(folded(name))) is None:
            raise FeatureStoreError(f'exact: there is no column "{name}". {suggest(name, columns)}')
        meant.add(own)
    return {name for name, own in behind.items() if own in meant}


def _add(cells: Cells, more: Cells, recording: str, source: str, exact: set[str]) -> None:
    for name, typed in more.items():
        value = typed if typed.isascii() else composed(typed)
        if name == "split":
            if (side := SPLITS.get(value) or SPLITS.get(folded(value))) is None:
                raise FeatureStoreError(
                    f'{source}: the split of {recording} is "{value}". Use train, valid or test.'
                )
            value = side
        elif value in SPREADSHEET_ERRORS and name in ROLES:
            raise FeatureStoreError(
                f"{source}: the {name} is {value}. Mend its formula, and save it in Excel."
            )
        if (
            name in cells
            and cells[name] != value
            and (name in ("label", *exact) or folded(cells[name]) != folded(value))
        ):
            raise FeatureStoreError(
                f'{source} gives {recording} the {name} "{value}", but its path or constants '
                f'give "{cells[name]}". Correct one of them.'
            )
        cells[name] = value


def _check_spellings(labels: Labels) -> None:
    for role in ("subject", "label"):
        if role not in labels.exact:
            rows = [(each, part.cells) for each, own in labels.parts.items() for part in own]
            rows += labels.cells.items()
            holders = {cells[role]: each for each, cells in rows if role in cells}
            refuse_lookalikes(role, lookalikes(holders), holders.__getitem__)
