"""Reads a CSV, TSV or xlsx label sheet: its header, and the numbered rows under it."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from featurestore.errors import FeatureStoreError, listing, suggest
from featurestore.labels.spelling import folded
from featurestore.labels.workbook import Grid, worksheets

HEADER_WITHIN = 100
DELIMITERS = ",;\t|"
LARGEST = 200_000_000
END = "\0end"
UNCLOSED = [END]
"""Stands for a row in which a quote is never closed."""


@dataclass(frozen=True)
class Sheet:
    name: str
    columns: list[str]
    rows: dict[int, dict[str, str]]
    """The filled cells of each row, by the row's number in a spreadsheet."""

    def error(self, row: int, message: str) -> FeatureStoreError:
        return FeatureStoreError(f"{self.name} row {row}: {message}")


def read_sheet(path: Path, wanted: Collection[str], worksheet: str | None = None) -> Sheet:
    """Read the table whose header holds the `wanted` names, in any letter case."""
    names = {folded(name) for name in wanted}
    found: dict[str, tuple[Grid, int]] = {}
    nearest: list[str] = []

    def likeness(row: list[str]) -> tuple[int, int]:
        return len(names.intersection(map(folded, row))), sum(map(bool, row))

    for title, grid in grids(path, worksheet):
        for number, row in islice(grid.items(), HEADER_WITHIN):
            if likeness(row)[0] == len(names):
                found[title] = grid, number
                break
            nearest = max(nearest, row, key=likeness)
        if "" in found:
            break
    if len(found) > 1:
        raise FeatureStoreError(
            f"{path.name} has these columns on several worksheets: {listing(found)}. "
            "Pick one with sheet: in the catalog."
        )
    if not found and not any(nearest):
        raise FeatureStoreError(f"{path.name} is empty. Give it a header, and then its rows.")
    if not found:
        missing = next(name for name in wanted if folded(name) not in map(folded, nearest))
        raise FeatureStoreError(
            f'{path.name} has no column "{missing}". {suggest(missing, filter(None, nearest))}'
        )
    return table_under(path.name, *found.popitem()[1], wanted)


def table_under(name: str, grid: Grid, top: int, wanted: Collection[str]) -> Sheet:
    """The table whose header is row `top`."""
    header = list(grid[top])
    for given in wanted:
        if given not in header:
            header = [given if folded(own) == folded(given) else own for own in header]
    sheet = Sheet(name, [own for own in header if own], {})
    if twice := [own for own in sheet.columns if header.count(own) > 1]:
        raise sheet.error(top, f'two columns are named "{twice[0]}". Rename one.')
    for number, row in grid.items():
        if number <= top:
            continue
        if any(row[len(header) :]):
            raise sheet.error(
                number,
                f"{len(row)} cells under a header of {len(header)}. "
                "Quote any value that holds the delimiter.",
            )
        cells = {own: cell for own, cell in zip(header, row, strict=False) if own and cell}
        if row is UNCLOSED or (not "".join(row).isprintable() and _runs_on(cells, wanted, header)):
            raise sheet.error(
                number,
                "a cell runs on into the next line. Close its quote, or remove a ditto mark.",
            )
        if cells and row != grid[top]:
            sheet.rows[number] = cells
    return sheet


def _runs_on(cells: dict[str, str], wanted: Collection[str], header: list[str]) -> bool:
    """A note may have several lines, but none that looks like a row. Ditto marks cause those."""
    return any(
        own in wanted
        or max(line.count(d) - line.count(f"{d} ") for d in DELIMITERS) >= max(len(header) - 1, 2)
        for own, cell in cells.items()
        for line in cell.splitlines()[1:]
    )


def grids(path: Path, worksheet: str | None) -> Iterable[tuple[str, Grid]]:
    """Each way to read the file: by worksheet, which is named, or by delimiter, which is not."""
    if not path.is_file():
        raise FeatureStoreError(f"there is no label sheet {path}. Check metadata: in the catalog.")
    if path.stat().st_size > LARGEST:
        raise FeatureStoreError(f"{path.name} is over 200 MB, the limit for a label sheet.")
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise FeatureStoreError(f"{path.name} cannot be read. Save it as xlsx or CSV.")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return worksheets(path, worksheet)
    return _delimited(path)


def read_text(path: Path) -> str:
    if (content := path.read_bytes()).isascii():
        return content.decode()
    from ftfy import guess_bytes

    try:
        return str(guess_bytes(content)[0]).removeprefix("\ufeff")
    except UnicodeError:
        raise FeatureStoreError(
            f"{path.name} is not readable text. Save it as CSV UTF-8."
        ) from None


def _stripped(row: list[str], delimiter: str) -> list[str]:
    """A ditto mark at a line's end opens a quote, whose cell is then the whole of the next row."""
    swallowed = any(cell[:1] in ("\r", "\n") and delimiter in cell for cell in row)
    return UNCLOSED if swallowed else [cell.strip() for cell in row]


def _delimited(path: Path) -> Iterator[tuple[str, Grid]]:
    text = read_text(path)
    quoted = '"' in text
    for delimiter in DELIMITERS:
        lines = io.StringIO(f"{text}\n{END}", newline="")
        try:
            rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            *grid, last = (
                _stripped(row, delimiter) if quoted else [*map(str.strip, row)] for row in rows
            )
            # An unclosed quote swallows every line after it, and so the last one too.
            grid += [] if last == [END] else [UNCLOSED]
            yield "", {number: row for number, row in enumerate(grid, 1) if any(row)}
        except csv.Error as error:
            raise FeatureStoreError(f"{path.name}: {error}. Look for an unclosed quote.") from None
