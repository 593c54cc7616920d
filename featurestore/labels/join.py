"""Gives each recording its subject, label and other columns, from all of a dataset's sources."""

import unicodedata
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePath

from featurestore.catalog.dataset import ROLES, Dataset
from featurestore.errors import FeatureStoreError, listing, suggest
from featurestore.labels import patterns
from featurestore.labels.names import Names
from featurestore.labels.sheet import Sheet, folded, read_sheet

SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(["valid", "val", "validation", "dev", "devel"], "valid")
SPREADSHEET_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"}

Cells = dict[str, str]


@dataclass(frozen=True)
class Labels:
    columns: list[str]
    cells: dict[str, Cells]
    """The filled cells of every recording in the dataset, by id, in sorted order."""
    unlisted: list[str]
    """Recordings with no row in the sheet or, without a sheet, that fit no pattern."""


def join_labels(
    dataset: Dataset,
    present: Collection[str],
    archived: Collection[str] = (),
    elsewhere: Callable[[], Collection[str]] = tuple,
) -> Labels:
    """Label the `present` recordings, and those of the `archived` ones that the sheet lists.

    A row may also name one of the files from `elsewhere()`, and is then passed over.
    """
    named = {each: patterns.fields(dataset.pattern, each) for each in (*present, *archived)}
    columns = [*patterns.field_names(dataset.pattern), *dataset.constants]
    sheet, rows = None, {}
    if dataset.metadata:
        sheet = read_sheet(Path(dataset.metadata), dataset.columns.given().values(), dataset.sheet)
        sources = _sources(sheet, dataset, columns)
        columns += sources
        if dataset.columns.file:
            pairs = _rows_by_file(sheet, dataset, present, archived, elsewhere)
        else:
            pairs = _rows_by_subject(sheet, dataset, {each: named[each] for each in present})
        rows = _one_row_each(sheet, dataset, pairs)

    labels = Labels(list(dict.fromkeys(columns)), {}, [])
    for recording in sorted({*present, *rows}):
        cells = labels.cells[recording] = {}
        _add(cells, named[recording] or {}, recording, "its path")
        _add(cells, dataset.constants, recording, "constants")
        if sheet and recording in rows:
            row = sheet.rows[rows[recording]]
            given = {name: row[source] for name, source in sources.items() if source in row}
            _add(cells, given, recording, f"{sheet.name} row {rows[recording]}")
        elif sheet or (dataset.pattern and named[recording] is None):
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


def _rows_by_file(
    sheet: Sheet,
    dataset: Dataset,
    present: Collection[str],
    archived: Collection[str],
    elsewhere: Callable[[], Collection[str]],
) -> Iterator[tuple[str, int]]:
    folder = PurePath(dataset.audio).name
    here, cached = Names(present, folder), Names(archived, folder)
    others = cache(lambda: Names(set(elsewhere()), folder))
    for number, row in sheet.rows.items():
        name = row.get(str(dataset.columns.file))
        if name is None:
            raise sheet.error(number, f'no file in "{dataset.columns.file}". Fill or delete it.')
        path = name.replace("\\", "/")
        if path in present or path in archived:
            yield path, number
        elif dataset.excludes(path):
            continue
        elif fits := here.fitting(name) or cached.fitting(name):
            # The row may be meant for a file of the same name that is left out of the dataset.
            fits = [*fits, *(each for each in others().fitting(name) if each not in fits)]
            if len(fits) > 1:
                raise sheet.error(number, f'"{name}" fits {listing(fits)}. Give its whole path.')
            yield fits[0], number
        elif not others().fitting(name):
            hint = suggest(name, present) if present else "Check audio: in the catalog."
            raise sheet.error(number, f'no audio file "{name}" under {folder}/. {hint}')


def _rows_by_subject(
    sheet: Sheet, dataset: Dataset, named: dict[str, Cells | None]
) -> Iterator[tuple[str, int]]:
    numbers: dict[str, list[int]] = {}
    for number, row in sheet.rows.items():
        if (subject := row.get(str(dataset.columns.subject))) is None:
            raise sheet.error(number, f'no subject in "{dataset.columns.subject}". Fill it in.')
        numbers.setdefault(folded(subject), []).append(number)
    for recording, cells in named.items():
        for number in numbers.get(folded((cells or {}).get("subject", "")), []):
            yield recording, number


def _one_row_each(
    sheet: Sheet, dataset: Dataset, pairs: Iterator[tuple[str, int]]
) -> dict[str, int]:
    rows: dict[str, int] = {}
    for recording, number in pairs:
        first = rows.setdefault(recording, number)
        for name in sheet.columns if first != number else ():
            one, other = sheet.rows[first].get(name, ""), sheet.rows[number].get(name, "")
            if one != other and name != dataset.columns.file:
                raise sheet.error(
                    number,
                    f'{recording} has {name} "{other}" here but "{one}" in row {first}. '
                    "Correct or delete one of the rows.",
                )
    return rows


def _add(cells: Cells, more: Cells, recording: str, source: str) -> None:
    for name, typed in more.items():
        value = unicodedata.normalize("NFC", typed)
        if name == "split":
            if folded(value) not in SPLITS:
                raise FeatureStoreError(
                    f'{source}: the split of {recording} is "{value}". Use train, valid or test.'
                )
            value = SPLITS[folded(value)]
        elif value in SPREADSHEET_ERRORS and name in ROLES:
            raise FeatureStoreError(f"{source}: the {name} is {value}. Mend its formula.")
        if name in cells and folded(cells[name]) != folded(value):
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
