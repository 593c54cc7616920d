"""Dividing an experiment's subjects into training, validation and test sets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from featurestore.catalog.experiment import Experiment, Split
from featurestore.errors import FeatureStoreError, listing, suggest
from featurestore.experiments.cohorts import gather, select
from featurestore.experiments.drawing import Drawing, draw_test, unit_names
from featurestore.experiments.leaks import find_leaks
from featurestore.experiments.splitfile import UNUSED, read_split
from featurestore.text import counted

if TYPE_CHECKING:
    from featurestore.reading.view import DatasetView
    from featurestore.store import FeatureStore


@dataclass(frozen=True)
class Division:
    experiment: Experiment
    table: pd.DataFrame
    """The cohorts' table, with four more columns.

    `side` is the subject's: train, valid or test. `split` is the same, or `unused` where a
    filter leaves the recording out. `fold` is the fold that validates on it, or 0. `target` is
    its class, missing without a label.
    """
    classes: tuple[str, ...]
    """What the model tells apart. Of two, the second is positive. Empty without labels."""
    views: Mapping[str, "DatasetView"]
    leaks: list[str]
    notes: list[str]

    @property
    def folds(self) -> range:
        """The number of each model to train."""
        return range(1, ((self.experiment.split.folds or 1) if self.classes else 1) + 1)

    def rows(self, side: str, fold: int = 1) -> pd.Series:
        """Which recordings are on a side for one fold's model, labelled or not."""
        split = self.table["split"]
        validating = (split == "valid") | ((split == "train") & (self.table["fold"] == fold))
        if side == "valid":
            return validating
        return (split == side) & ~validating

    def refuse_leaks(self) -> None:
        if self.leaks:
            raise FeatureStoreError(self.leaks[0])


def divide(store: "FeatureStore", experiment: Experiment) -> Division:
    """The experiment's split. Leaks are listed, for the caller to report or refuse."""
    cohorts = gather(store, experiment)
    table, split, notes = cohorts.table, experiment.split, list(cohorts.notes)
    names = unit_names(table, split.group)
    stated, fold = table["split"], pd.Series(0, table.index)
    if split.reuse:
        reused, fold = read_split(store.catalog.folder / split.reuse, table)
        stated = reused.fillna(stated.where(stated == "test"))
        if new := table["subject"][reused.isna()].nunique():
            notes.append(
                f"{counted(new, 'subject')} joined since {split.reuse}, and moved no other."
            )
    for together in (table["subject"], names):
        stated = stated.fillna(stated.groupby(together).transform("first"))
    side = stated.fillna("train").astype(str)
    trainable, testable = select(table, split.train), select(table, split.test)

    table["target"] = _targets(table["label"], side != "test", experiment.positive)
    labelled = table["label"].notna()
    learning = bool((labelled & (side != "test")).any())
    if learning:
        _classes(table[side != "test"], experiment.positive)
        pool = _test_pool(table, stated, split, notes) & labelled
        if pool.any():
            drawn, said = draw_test(table, pool, names, split)
            side[drawn & (side == "train")] = "test"
            notes += said
    usable = labelled & trainable & (side != "test")
    table["target"] = _targets(table["label"], usable, experiment.positive)
    classes = _classes(table[usable], experiment.positive) if learning else ()
    leaks = find_leaks(table.assign(side=side), None)  # Before folds merge train and valid.

    if not (classes and split.folds):
        fold[:] = 0
        if classes and not (usable & (side == "valid")).any():
            drawn = names.isin(Drawing(table[usable], names, split).valid())
            side[drawn & (side == "train")] = "valid"
    else:
        side[side == "valid"] = "train"
        if set(fold[usable]) - {0} == set(range(1, split.folds + 1)):
            fold = fold.groupby(names).transform("max")
        else:
            fold = names.map(Drawing(table[usable], names, split).folds(split.folds))
        fold = fold.where(side == "train").fillna(0).astype(int)

    used = trainable.where(side != "test", testable & (split.holdout != 0))
    table = table.assign(side=side, split=side.where(used, UNUSED), fold=fold)
    if split.test and split.holdout != 0 and not (table["split"] == "test").any():
        raise FeatureStoreError(
            "No recording of a test subject passes split.test. Widen it, or choose the test"
            " subjects with split.holdout: [{where: ..., n: ...}]."
        )
    leaks = leaks or find_leaks(table, split.group)
    return Division(experiment, table, classes, cohorts.views, leaks, notes)


def _test_pool(table: pd.DataFrame, stated: pd.Series, split: Split, notes: list[str]) -> pd.Series:
    """The recordings from which test subjects are still to be drawn."""
    tested, free = stated == "test", stated.isna()
    if split.reuse or split.holdout == 0:
        return pd.Series(False, table.index)
    if not tested.any():
        return stated != "valid"
    if split.holdout is None:
        # A cohort that states no sides needs test subjects, unless another is there to be tested.
        by_dataset = table["dataset"]
        return free.groupby(by_dataset).transform("all") & ~tested.groupby(by_dataset).all().any()
    if table["label"][tested].isna().all():
        return ~tested & (stated != "valid")
    if not free.any():
        notes.append("The sheet has its own test set, so split.holdout is not used.")
    return free


def _targets(labels: pd.Series, known: pd.Series, positive: str | None) -> pd.Series:
    """Each recording's class. Only the `known` labels have a say in the classes' names."""
    if positive is None:
        return labels
    others = set(labels[known].dropna()) - {positive}
    rest = others.pop() if len(others) == 1 else f"not {positive}"
    return labels.where(labels.isna() | (labels == positive), rest)


def _classes(training: pd.DataFrame, positive: str | None) -> tuple[str, ...]:
    labels = sorted(training["label"].dropna().unique())
    if labels and positive is not None and positive not in labels:
        raise FeatureStoreError(
            f'positive: no training recording has the label "{positive}".'
            f" {suggest(positive, labels)}"
        )
    if len(labels) < 2:
        found = f'only one class, "{listing(labels)}"' if labels else "no labels"
        raise FeatureStoreError(
            f"The training recordings have {found}, and a model needs two classes."
            " Check columns.label, where and split."
        )
    targets = set(training["target"].dropna())
    return tuple(sorted(targets, key=lambda name: (name == positive, name)))
