"""Proposes a label sheet and its columns, for a first catalog that the user then checks."""

from collections.abc import Collection
from pathlib import Path

from featurestore.folders import is_remote
from featurestore.labels.cells import grids
from featurestore.labels.names import Names
from featurestore.labels.sheet import HEADER_WITHIN, folded

USUAL_NAMES = {
    "subject": ["subject", "mouse", "pup", "animal", "speaker", "participant", "child"],
    "label": ["genotype", "diagnosis", "label", "class"],
    "split": ["split", "official_split", "set", "partition"],
}


def nearby_sheets(audio: str) -> list[Path]:
    """Sheets in the audio folder, or beside it."""
    folders = [] if is_remote(audio) else [Path(audio), Path(audio).parent]
    return [
        path
        for folder in folders
        for path in sorted(folder.iterdir())
        if path.suffix.lower() in (".csv", ".tsv", ".xlsx") and path.name[0] not in ".~"
    ]


def guess_columns(
    sheet: Path, recordings: Collection[str], folder: str, given: dict[str, str]
) -> dict[str, str]:
    """The column that names recordings, and the roles' usual columns. Empty if none names any."""
    names = Names(recordings, folder)
    for _, grid in grids(sheet, None):
        header: list[str] = []
        for row in grid[:HEADER_WITHIN]:
            naming = [own for own, cell in zip(header, row, strict=False) if names.fitting(cell)]
            if any(naming):
                known = {folded(own).removesuffix("id").rstrip("_ "): own for own in header}
                found = {"file": next(filter(None, naming))}
                for role, usual in USUAL_NAMES.items():
                    for own in (known[name] for name in usual if name in known):
                        if own not in given.values():
                            found.setdefault(role, own)
                return found
            if sum(map(bool, row)) > sum(map(bool, header)):
                header = row
    return {}
