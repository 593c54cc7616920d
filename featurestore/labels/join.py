"""Gives each recording its subject, label and other columns, from all of a dataset's sources."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path

from featurestore.catalog.dataset import ROLES, Dataset
from featurestore.errors import FeatureStoreError
from featurestore.labels import patterns
from featurestore.labels.rows import Candidates, match_rows
from featurestore.labels.sheet import Sheet, folded, read_sheet
from featurestore.labels.workbook import UNCALCULATED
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


@dataclass(frozen=True)
class Labels:
    columns: list[str]
    cells: dict[str, Cells]
    """The filled cells of every recording in the dataset, by id, in sorted order."""
    unlisted: list[str]
    """Recordings with no row in the sheet or, without a sheet, that fit no pattern."""
    idle: list[str]
    """Subjects that have a row in a sheet of subjects, but no recording."""


def join_labels(dataset: Dataset, ids: Candidates) -> Labels:
    """Label the recordings that are present, and those of the others that the sheet lists."""
    columns = [*patterns.field_names(dataset.pattern), *dataset.constants]
    sheet, idle = None, []
    rows: dict[str, int] = {}
    if dataset.metadata:
        sheet = read_sheet(Path(dataset.metadata), dataset.columns.given().values(), dataset.sheet)
        sources = _sources(sheet, dataset, columns)
        columns += sources
        rows, numbers = match_rows(sheet, dataset, ids)
        idle = [f"{sheet.rows[each][sources['subject']]} (row {each})" for each in numbers]

    labels = Labels(list(dict.fromkeys(columns)), {}, [], idle)
    for recording in sorted({*ids.present, *rows}):
        cells = labels.cells[recording] = {}
        named = patterns.fields(dataset.pattern, recording)
        _add(cells, named or {}, recording, "its path")
        _add(cells, dataset.constants, recording, "constants")
        if sheet and recording in rows:
            row = sheet.rows[rows[recording]]
            given = {name: row[source] for name, source in sources.items() if source in row}
            _add(cells, given, recording, f"{sheet.name} row {rows[recording]}")
        elif sheet or (dataset.pattern and named is None):
            labels.unlisted.append(recording)
        if "label" in cells and "subject" not in cells and "subject" in columns:
            # Scored without its subject, it could land on both sides of a split.
            if sheet and recording in rows:
                raise sheet.error(rows[recording], "a label but no subject. Fill the subject in.")
            del cells["label"]
    _check_spellings(labels, sheet.name if sheet else "the file names")
    return labels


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


def _add(cells: Cells, more: Cells, recording: str, source: str) -> None:
    for name, typed in more.items():
        value = composed(typed)
        if name == "split":
            if folded(value) not in SPLITS:
                raise FeatureStoreError(
                    f'{source}: the split of {recording} is "{value}". Use train, valid or test.'
                )
            value = SPLITS[folded(value)]
        elif value in SPREADSHEET_ERRORS and name in ROLES:
            raise FeatureStoreError(
                f"{source}: the {name} is {value}. Mend its formula, and save it in Excel."
            )
        earlier = cells.get(name, value)
        if earlier != value and (name == "label" or folded(earlier) != folded(value)):
            raise FeatureStoreError(
                f'{source} gives {recording} the {name} "{value}", but its path or constants '
                f'give "{cells[name]}". Correct one of them.'
            )
        cells[name] = value


def _check_spellings(labels: Labels, source: str) -> None:
    """`m01` and `M01` may be one mouse, and `Aa` and `aa` two genotypes, so neither is guessed."""
    for role in ("subject", "label"):
        first: dict[str, str] = {}
        spellings = {cells[role]: each for each, cells in labels.cells.items() if role in cells}
        for value, recording in spellings.items():
            plain = folded(unicodedata.normalize("NFKC", value)).rstrip(".,;")
            if (other := first.setdefault(plain, value)) != value:
                raise FeatureStoreError(
                    f'{source}: the {role} "{value}" of {recording} and "{other}" of '
                    f"{spellings[other]} differ only in letter case, spacing or a full stop. "
                    "Spell them alike or, if they differ, rename one."
                )
