"""Reads a new cohort's label sheet as a run's own was read."""

import math
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, takewhile
from pathlib import Path

import pandas as pd

from featurestore.axes import END, START
from featurestore.catalog import patterns
from featurestore.catalog.dataset import Dataset
from featurestore.errors import FeatureStoreError, listing, suggest
from featurestore.folders import is_remote, reachable_files
from featurestore.labels.guess import guess_columns
from featurestore.labels.join import Part, join_labels
from featurestore.labels.rows import Candidates
from featurestore.labels.sheet import HEADER_WITHIN, grids
from featurestore.labels.spelling import folded
from featurestore.settings import validated
from featurestore.splits.cohorts import OWN_COLUMNS
from models.runs.record import Record


@dataclass(frozen=True)
class CohortSheet:
    """A label sheet, and what the user says about it."""

    path: str | Path
    columns: Mapping[str, str] = field(default_factory=dict)
    """The `file`, `subject`, `label`, `start` and `end` columns. By default, the run's."""
    pattern: Sequence[str] = ()
    exact: Sequence[str] = ()
    worksheet: str | None = None


def read_cohort(
    sheet: CohortSheet, record: Record, paths: Sequence[str], folder: str, notes: list[str]
) -> tuple[pd.DataFrame, set[str]]:
    """A row for each part of each `recording`, and the columns whose look-alikes differ.

    `label` is the target, unless that is in the annotations.
    """
    path = Path(sheet.path)
    if not path.is_file():
        raise FeatureStoreError(f"--labels: there is no file {path}. Check the path.")
    ids = relative_ids(paths, folder)
    dataset = _dataset(sheet, record, ids, folder)
    named = ", ".join(f"{role}: {name}" for role, name in dataset.columns.given().items())
    notes.append(f"The columns of {path.name} are taken as {named}.")

    def others() -> list[str]:
        """A sheet may list more recordings than are asked for."""
        return [*reachable_files(folder), *reachable_files(path.parent)]

    labels = join_labels(dataset, Candidates(ids, spare=others, complete=False))
    parts = [
        (ids[id], part)
        for id, cells in labels.cells.items()
        for part in labels.parts.get(id, [Part(0.0, math.inf, 0, cells)])
    ]
    table = pd.DataFrame([part.cells for _, part in parts], [own for own, _ in parts], dtype="str")
    table = table.reindex(columns=[*dict.fromkeys(["subject", "label", *labels.columns])])
    if "subject" not in labels.columns:
        table["subject"] = table.index
        notes.append(
            "No column names the subjects, so each recording counts as one. If individuals have"
            " several recordings, the intervals are too narrow: give --subject COLUMN."
        )
    if labels.idle:
        notes.append(f"No recording is given for {listing(labels.idle)}.")
    table = table.astype("str").rename(columns={own: f"sheet_{own}" for own in OWN_COLUMNS})
    table[[START, END]] = [part[:2] for _, part in parts]
    return table.assign(recording=table.index).reset_index(drop=True), labels.exact


def relative_ids(paths: Sequence[str], folder: str) -> dict[str, str]:
    """The paths by their names under the folder, which is how a sheet or annotations know them."""
    return {absolute(each).removeprefix(folder).lstrip("/"): each for each in paths}


def shared_folder(audio: Sequence[str | Path]) -> str:
    """The innermost folder that holds all these files and folders."""
    places = [absolute(str(each)) for each in audio]
    folders = [each if Path(each).is_dir() else each.rpartition("/")[0] for each in places]
    # commonpath would close up the slashes of s3://.
    levels = map(set, zip(*(each.split("/") for each in folders), strict=False))
    return "/".join(names.pop() for names in takewhile(lambda names: len(names) == 1, levels))


def absolute(path: str) -> str:
    return path if is_remote(path) else Path(os.path.abspath(path)).as_posix()


def _dataset(sheet: CohortSheet, record: Record, ids: Collection[str], folder: str) -> Dataset:
    path, each_mark = Path(sheet.path), record.experiment.each_mark
    target = None if each_mark else record.experiment.target
    if each_mark and "label" in sheet.columns:
        raise FeatureStoreError("This run's labels are in the annotations. Leave out --label.")
    trained = [audio.labelling for audio in record.audio.values()]
    rows = (islice(grid.values(), HEADER_WITHIN) for _, grid in grids(path, sheet.worksheet))
    tops = [row for each in rows for row in each]
    cells = {folded(cell) for row in tops for cell in row}
    columns = {
        role: name
        for each in trained
        for role, name in each.get("columns", {}).items()
        if role != "split" and folded(name) in cells
    }
    if target and folded(target) != "label":
        columns["label"] = target
    columns |= sheet.columns
    pattern = sheet.pattern or next(_fitting(trained, ids), ())
    fields = patterns.field_names(pattern)
    if {"file", "subject", "label"} - columns.keys():
        guessed = guess_columns(path, ids, folder.rpartition("/")[2], columns)
        if "subject" in fields and guessed.get("file") == columns.get("subject"):
            guessed.pop("file", None)
        columns = {role: name for role, name in guessed.items() if role != "split"} | columns
    if not sheet.pattern and {"file", "subject"} <= columns.keys():
        pattern, fields = (), []
    if not ("file" in columns or ("subject" in columns and "subject" in fields)):
        raise FeatureStoreError(
            f"No column of {path.name} names these recordings. Give --file COLUMN or, if it has a"
            ' row a subject, --subject COLUMN and a --pattern such as "{subject}_*".'
        )
    if not each_mark and folded(columns.get("label", "\0")) not in cells:
        header = max(tops, key=lambda row: sum(map(bool, row)))
        wanted = f'"{columns["label"]}"' if "label" in columns else "of labels"
        raise FeatureStoreError(
            f"{path.name} has no column {wanted}. Name the one that the run predicts, with"
            f" --label COLUMN. {suggest(columns.get('label', ''), filter(None, header))}"
        )
    exact = [*sheet.exact, *["label"] * (not record.classes and not each_mark)]
    for each in trained:
        own = {folded(name) for name in each.get("exact", ())}
        roles = each.get("columns", {}) | ({"label": target} if target else {})
        exact += [
            role
            for role in ("subject", "label")
            if role in (*columns, *fields) and own & {role, folded(roles.get(role, role))}
        ]
    settings = {"audio": folder or "/", "metadata": str(path), "sheet": sheet.worksheet}
    settings |= {"columns": columns, "pattern": list(pattern), "exact": exact}  # type: ignore[dict-item]
    return validated(Dataset, settings, path.name)


def _fitting(
    trained: Sequence[Mapping[str, list[str]]], ids: Collection[str]
) -> Iterator[list[str]]:
    """The run's patterns that find a subject in every new recording's path."""
    for each in trained:
        pattern = each.get("pattern", [])
        if all("subject" in (patterns.fields(pattern, id) or ()) for id in ids):
            yield pattern
