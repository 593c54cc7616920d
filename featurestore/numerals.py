"""Times and other numbers, as people type them."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d(?:[.,]\d+)?)")
_GROUPED = {mark: re.compile(rf"[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}
_SPACING = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))")


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that a table's numbers use, if any tells. `1,250` alone does not."""
    marks = {
        mark
        for cell in cells
        if (mark := cell[max(map(cell.rfind, ".,"))] if cell else "") in _GROUPED
        and not _GROUPED[mark].fullmatch(cell)
    }
    return marks.pop() if len(marks) == 1 else None


def number(typed: str, mark: str | None = None) -> float | None:
    """Reads `1.5`, `1,5` or `1,234.5`. `1,250` is 1.25, unless the table's `mark` is a point."""
    text = _SPACING.sub("", unicodedata.normalize("NFKC", typed).removeprefix("'"))
    if "." in text and "," in text:
        whole, _, fraction = text.rpartition(text[max(map(text.rfind, ".,"))])
        if not any(grouped.fullmatch(whole) for grouped in _GROUPED.values()):
            return None
        text = f"{re.sub('[.,]', '', whole)}.{fraction}"
    elif mark and _GROUPED[other := ",."[mark == ","]].fullmatch(text):
        text = text.replace(other, "")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return None
    return value + 0.0 if math.isfinite(value) and "_" not in text else None


def numbers(cells: "pd.Series") -> tuple["pd.Series", "pd.Series"]:
    """A column as floats, and which cells are like `1,250`, with no other to tell its meaning."""
    typed = cells.dropna().unique()
    mark = decimal_mark(typed)
    unclear = [text for text in typed if not mark and _GROUPED[","].fullmatch(text.lstrip("+-"))]
    return cells.map({text: number(text, mark) for text in typed}).astype(float), cells.isin(
        unclear
    )


def seconds(typed: str, mark: str | None = None) -> float | None:
    """A number of seconds, or a time such as `1:30.5` or `0:01:30`."""
    if clock := _CLOCK.fullmatch(typed):
        hours, minutes, rest = clock.groups("0")
        return 3600 * int(hours) + 60 * int(minutes) + float(rest.replace(",", "."))
    return number(re.sub(r"(?<=\d) ?s(ec)?$", "", typed), mark)
