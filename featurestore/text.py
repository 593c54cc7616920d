"""Keeps users' text as text in a terminal, in a command and in a spreadsheet."""

import re
import shlex
import unicodedata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from featurestore.process import WINDOWS

if TYPE_CHECKING:
    import pandas as pd

# Control codes, the marks that reverse the direction of text, and undecodable bytes of a name.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# A signed number is no formula, and nor is a genotype such as +/-.
_FORMULA = re.compile(r"'*(?![+-][0-9]+(\.[0-9]+)?\Z|[+-]/[+-]\Z)[=+\-@\t\r]")


def printable(text: object) -> str:
    """The text, with anything that a terminal would obey spelled out."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def shell_word(text: object, always_quoted: bool = False) -> str:
    """The text as one word of a command to paste: for PowerShell on Windows, and else for sh."""
    word = str(text)
    if not WINDOWS:
        return shlex.quote(word)
    if not always_quoted and re.fullmatch(r"\w[\w.:=/\\-]*", word):
        return word
    # PowerShell takes curly quotes for straight ones.
    return "'{}'".format(re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word))


def composed(text: str) -> str:
    """Accents in one form. macOS names files with the other, which looks the same."""
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def write_csv(table: "pd.DataFrame", path: Path | str) -> None:
    """Save a table. Text that a spreadsheet would run as a formula gains a leading apostrophe."""

    def guarded(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    table = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(guarded)
    table.rename(columns=guarded).to_csv(path, index=False, encoding="utf-8", lineterminator="\n")


def read_csv(path: Path | str, **options: Any) -> "pd.DataFrame":
    """Read what `write_csv` saved. Every cell is text, and an empty one is missing."""
    import pandas as pd

    def plain(cell: str) -> str:
        return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell

    table = pd.read_csv(path, dtype=str, keep_default_na=False, na_values=[""], **options)
    return table.map(plain, na_action="ignore").rename(columns=plain)


def byte_size(count: float) -> str:
    """A size such as `1.2 GB`."""
    from rich.filesize import decimal

    return decimal(round(count))


def counted(count: int, noun: str, plural: str = "") -> str:
    """A count with its noun, such as `1 recording` or `7,000 recordings`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
