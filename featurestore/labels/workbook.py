"""Turns the worksheets of an xlsx file into grids of text, as the spreadsheet shows them."""

import re
import zlib
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from featurestore.errors import FeatureStoreError, suggest

UNCALCULATED = "#UNCALCULATED"
"""Stands for a formula whose result was not saved with it."""


def worksheets(path: Path, wanted: str | None) -> Iterator[tuple[str, list[list[str]]]]:
    book, results = _opened(path, data_only=False), None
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
        for cell in (cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"):
            results = results or _opened(path, data_only=True)
            result = results[sheet.title][cell.coordinate]
            unsaved = result.value is None and result.data_type == "n"
            grid[cell.row - 1][cell.column - 1] = UNCALCULATED if unsaved else _shown(result)
        # A value merged down a column, such as one genotype for a litter, holds for every row.
        for merged in sheet.merged_cells.ranges:
            for row in grid[merged.min_row : merged.max_row]:
                row[merged.min_col - 1] = grid[merged.min_row - 1][merged.min_col - 1]
        yield sheet.title, grid


def _opened(path: Path, data_only: bool) -> Any:
    import openpyxl

    try:
        return openpyxl.load_workbook(path, data_only=data_only)
    except (BadZipFile, zlib.error, KeyError, SyntaxError, OSError, ValueError):
        raise FeatureStoreError(
            f"{path.name} does not open as a workbook. Save it again."
        ) from None


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _formatted(value, cell.number_format.partition(";")[0])
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value).strip()


def _formatted(number: float, pattern: str) -> str:
    """The formats in which ids are kept, so that 7 can be `0007`, `M007` or `00-07`."""
    if decimals := re.fullmatch(r"0\.(0+)", pattern):
        return f"{number:.{len(decimals[1])}f}"
    if number != int(number):
        return str(number)
    tokens = re.findall(r'"[^"]*"|\\.|.', pattern.replace("#", ""))
    if "0" not in tokens or number < 0 or set(tokens) & set(".,%eE[_*"):
        return str(int(number))
    digits = str(int(number)).zfill(places := tokens.count("0"))
    # The first place takes any digits that the others have no room for.
    filled = iter([digits[: len(digits) - places + 1], *digits[len(digits) - places + 1 :]])
    return "".join(next(filled) if each == "0" else each.strip('"\\') for each in tokens).strip()
