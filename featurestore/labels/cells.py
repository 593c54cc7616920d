"""Turns a CSV, TSV or xlsx file into grids of text."""

import csv
import io
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

from featurestore.errors import FeatureStoreError, suggest

Grid = list[list[str]]
LARGEST = 200_000_000


def grids(path: Path, worksheet: str | None) -> Iterator[tuple[str, Grid]]:
    """Each way to read the file: by worksheet, which is named, or by delimiter, which is not."""
    if not path.is_file():
        raise FeatureStoreError(f"there is no label sheet {path}. Check metadata: in the catalog.")
    if path.stat().st_size > LARGEST:
        raise FeatureStoreError(f"{path.name} is over 200 MB, the limit for a label sheet.")
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise FeatureStoreError(f"{path.name} cannot be read. Save it as xlsx or CSV.")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _worksheets(path, worksheet)
    return _delimited(path)


def _delimited(path: Path) -> Iterator[tuple[str, Grid]]:
    from ftfy import guess_bytes

    try:
        text = guess_bytes(path.read_bytes())[0].removeprefix("\ufeff")
    except UnicodeError:
        raise FeatureStoreError(
            f"{path.name} is not readable text. Save it as CSV UTF-8."
        ) from None
    for delimiter in ",;\t|":
        lines = io.StringIO(text, newline="")
        try:
            rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            yield "", [[cell.strip() for cell in row] for row in rows]
        except csv.Error as error:
            raise FeatureStoreError(f"{path.name}: {error}. Look for an unclosed quote.") from None


def _worksheets(path: Path, wanted: str | None) -> Iterator[tuple[str, Grid]]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(path, data_only=True)
    except (BadZipFile, KeyError, ParseError):
        raise FeatureStoreError(f"{path.name} is not an xlsx workbook. Save it again.") from None
    sheets = [
        sheet
        for sheet in book.worksheets
        if wanted is None or sheet.title.strip().casefold() == wanted.strip().casefold()
    ]
    if wanted and not sheets:
        raise FeatureStoreError(
            f'{path.name} has no worksheet "{wanted}". {suggest(wanted, book.sheetnames)}'
        )
    for sheet in sheets:
        grid = [[_shown(cell) for cell in row] for row in sheet.iter_rows()]
        # A value merged down a column, such as one genotype for a litter, holds for every row.
        for merged in sheet.merged_cells.ranges:
            for row in grid[merged.min_row : merged.max_row]:
                row[merged.min_col - 1] = grid[merged.min_row - 1][merged.min_col - 1]
        yield sheet.title, grid


def _shown(cell: Any) -> str:
    """A cell's text as the spreadsheet shows it, so that 0575 keeps its zero."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and value == int(value):
        digits = re.fullmatch("0+", cell.number_format)
        return str(int(value)).zfill(len(digits[0]) if digits else 0)
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value).strip()
