"""Writing a split to split.csv, and reusing it."""

from pathlib import Path

import pandas as pd

from featurestore.errors import FeatureStoreError, suggest
from featurestore.text import read_csv, write_csv

SIDES = ("train", "valid", "test")
UNUSED = "unused"


def write_split(table: pd.DataFrame, path: Path) -> None:
    """A row for each recording used. A subject with none is listed as, say, `unused test`."""
    used = table["split"] != UNUSED
    rows = table.assign(
        split=table["split"].where(used, f"{UNUSED} " + table["side"]),
        fold=table["fold"].astype(str).replace("0", ""),
    )
    rows = rows[used | ~table["subject"].isin(table["subject"][used])]
    write_csv(rows[["dataset", "recording", "subject", "label", "split", "fold"]], path)


def read_split(path: Path, table: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """The side and fold that a file gives each recording's subject: missing and 0 for new ones."""
    if not path.is_file():
        raise FeatureStoreError(f"split.from: there is no file {path}. Name a run's split.csv.")
    rows = read_csv(path)
    if not {"subject", "split"} <= set(rows.columns):
        raise FeatureStoreError(
            f'split.from: {path} lacks a "subject" or "split" column. Name a run\'s split.csv.'
        )
    rows = rows.reindex(columns=["dataset", "subject", "split", "fold"]).astype(object)
    rows = rows.dropna(subset=["subject", "split"]).fillna("")
    rows["split"] = rows["split"].str.removeprefix(f"{UNUSED} ")
    if unknown := sorted(set(rows["split"]) - set(SIDES)):
        raise FeatureStoreError(f'{path}: "{unknown[0]}" is no side. {suggest(unknown[0], SIDES)}')
    sides = rows.groupby("subject")["split"].nunique()
    if (sides > 1).any():
        raise FeatureStoreError(
            f'{path}: subject "{sides.idxmax()}" is on two sides. Keep each subject on one.'
        )
    rows = rows.drop_duplicates("subject")
    # One dataset on each side is the same cohort, whatever it is now called.
    keys = table["subject"]
    if rows["dataset"].nunique() > 1:
        keys = table["subject_key"]
    elif table["subject"].equals(table["subject_key"]):
        rows["subject"] = [
            subject if not dataset or subject.startswith(f"{dataset}/") else f"{dataset}/{subject}"
            for dataset, subject in zip(rows["dataset"], rows["subject"], strict=True)
        ]
    elif not keys.isin(rows["subject"]).any():
        keys = table["subject_key"]
    rows = rows.set_index("subject")
    side = keys.map(rows["split"])
    if side.isna().all():
        raise FeatureStoreError(
            f"split.from: {path} holds none of this experiment's subjects."
            " Name the split of a run on the same dataset."
        )
    folds = pd.to_numeric(rows["fold"], errors="coerce")
    return side, keys.map(folds).fillna(0).astype(int)
