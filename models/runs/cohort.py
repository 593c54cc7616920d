"""A run's scores on a new cohort, without the subjects that it was trained on."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from featurestore.catalog.dataset import ANNOTATION
from featurestore.errors import FeatureStoreError, listing
from featurestore.labels.spelling import folded, plain
from featurestore.splits.cohorts import (
    INDIVIDUAL,
    PLACEHOLDERS,
    UNIT,
    column,
    sheet_columns,
)
from featurestore.target import VALUE
from featurestore.text import counted, read_csv
from models.evaluation.predictions import Predictions
from models.registry import learner_class
from models.runs.cohort_sheet import CohortSheet
from models.runs.folder import SPLIT
from models.runs.record import Record

ROW = "row"
"""Numbers the stretches that `predict` starts from."""
TRAINED, NAMESAKE = "trained on", "namesake"


@dataclass(frozen=True)
class CohortScores:
    record: Record
    scores: dict[str, Any] | None
    """As under `test` in metrics.json. None if no subject counts."""
    without_namesakes: dict[str, Any] | None
    """The same without the subjects that are named as one in training, if there are both kinds."""
    subjects: pd.DataFrame
    """As a run's subjects.csv, with each one's `leak`, whether it is `counted`, and `doubted`."""
    leaks: list[str]

    @property
    def sets(self) -> dict[str, Any]:
        """The scores under their titles."""
        sets = {"Cohort": self.scores, "Without namesakes": self.without_namesakes}
        return {title: scores for title, scores in sets.items() if scores}

    def to_json(self) -> dict[str, Any]:
        subjects = self.subjects.astype(object).where(self.subjects.notna(), None)
        return {
            "scores": self.scores,
            "scores_without_namesakes": self.without_namesakes,
            "subjects": subjects.to_dict("records"),
            "leaks": self.leaks,
        }


@dataclass(frozen=True)
class LabelledCohort:
    record: Record
    table: pd.DataFrame
    """The labelled stretches by their `ROW`, with the columns that scores need."""
    trained: pd.DataFrame
    """The rows of the run's split.csv that any model learned from or was chosen by."""

    @classmethod
    def of(
        cls,
        sheet: CohortSheet,
        record: Record,
        run: Path,
        table: pd.DataFrame,
        exact: Collection[str],
        notes: list[str],
    ) -> Self:
        """From what `read_cohort` gives. Raises for its faults, before a recording is decoded."""
        trained = _trained(record, run, notes)
        met = {*trained["label"].dropna(), *record.classes}
        labels, experiment = table["label"], record.experiment
        remedy = f"{Path(sheet.path).name} labels none of these recordings."
        remedy += " Check its paths, and --label COLUMN."
        if experiment.each_mark:
            labels = column(table, str(experiment.target)).astype("str")
            remedy = "These annotations have no labels to score against. Leave out --labels."
        table = table[[name for name in table if not name.startswith(ANNOTATION)]]
        labels = labels.mask(labels.str.casefold().isin(PLACEHOLDERS) & ~labels.isin(met))
        if record.classes:
            labels = _in_the_runs_words(labels, record, met, "label" in exact, notes)
        table = table.assign(**{VALUE: labels})
        unlabelled = table["recording"][labels.isna()].unique().tolist()
        table = table[labels.notna()]
        if table.empty:
            raise FeatureStoreError(remedy)
        if unlabelled:
            notes.append(f"Not in the scores, for want of a label: {listing(unlabelled)}.")
        if _against_the_rest(record):
            rest, positive = record.classes
            table["target"] = np.where(table[VALUE] == positive, positive, rest)
        else:
            table["target"] = record.target.values(table, table[VALUE].notna(), None)
        table[INDIVIDUAL], table[UNIT] = table["subject"], _units(table, record, notes)
        cohort = table["cohort"].fillna("new") if "cohort" in table else "new"
        return cls(record, table.assign(dataset="new", cohort=cohort), trained)

    def score(self, answers: Predictions, doubts: Mapping[str, list[str]]) -> CohortScores | None:
        """`answers` has each segment's `ROW` and `digest`. None if none has a label."""
        answers = answers.where(answers.rows[ROW].isin(self.table.index))
        if not len(answers):
            return None
        rows = self.table.loc[answers.rows[ROW]].reset_index(drop=True)
        digests, subjects = answers.rows["digest"], rows["subject"]
        folds = (digests.map(self.record.tested_in).fillna(-1) + 1).astype(int)
        # Outer folds answer for a file that the run knows with models that never saw it.
        exposed = (folds == 0) & subjects.isin(subjects[digests.isin(self.trained["digest"])])
        names = set(map(plain, self.trained["subject"].dropna()))
        alike = (folds == 0) & subjects.isin([s for s in subjects.unique() if plain(s) in names])
        alike &= self.record.experiment.split.namesakes == "same"
        leak = dict.fromkeys(subjects[alike], NAMESAKE) | dict.fromkeys(subjects[exposed], TRAINED)
        classes = self.record.classes

        def counts(table: pd.DataFrame) -> pd.Series:
            met = table["target"].isin(classes) if classes else True
            return ~table["subject"].isin(subjects[exposed]) & met

        table = replace(answers, rows=rows).subject_table(sheet_columns(rows))
        table = table.rename(
            columns={own: f"sheet_{own}" for own in ("leak", "counted", "doubted")}
        )
        doubted = self.table["subject"][
            [bool(doubts.get(path)) for path in self.table["recording"]]
        ]
        table["leak"] = [leak.get(subject, "") for subject in table["subject"]]
        table["counted"] = counts(table)
        table["doubted"] = table["subject"].isin(doubted)
        # Only a cohort that is wholly the run's own was scored fold by fold.
        rows["test_fold"] = folds * folds[counts(rows)].all()
        kept = replace(answers, rows=rows).where(counts(rows))
        named = kept.rows["subject"].isin(leak)
        strangers = kept.where(~named).scores() if named.any() else None
        return CohortScores(self.record, kept.scores(), strangers, table, _sentences(leak))


def _sentences(leak: Mapping[str, str]) -> list[str]:
    found = {
        TRAINED: "The run was trained on audio of {count}, which the scores leave out: {names}.",
        NAMESAKE: "The run was trained on the same names as {count}: {names}. Their audio is"
        " new, and they are counted. If they are the same individuals, the scores are too high.",
    }
    return [
        sentence.format(count=counted(len(names), "subject"), names=listing(names, 40))
        for kind, sentence in found.items()
        if (names := [name for name, own in leak.items() if own == kind])
    ]


def _trained(record: Record, run: Path, notes: list[str]) -> pd.DataFrame:
    columns = ["dataset", "subject", "label", "split", "test_fold", "digest"]
    if not (run / SPLIT).is_file():
        notes.append(f"{run} has no {SPLIT}, so subjects that it was trained on are not found.")
        return pd.DataFrame(columns=columns)
    whole, experiment = read_csv(run / SPLIT), record.experiment
    rows = whole.reindex(columns=columns)
    if experiment.target:
        own = (whole[name] for name in whole if folded(name) == folded(experiment.target))
        rows["label"] = next(own, None)
    if learner_class(experiment.model).needs_labels and rows["label"].notna().any():
        rows = rows[rows["label"].notna()]
    if len(experiment.datasets) > 1:
        rows = rows.assign(subject=rows["subject"].str.partition("/")[2])
    tested = (rows["split"] == "test") & rows["test_fold"].notna()
    return rows[rows["split"].isin(["train", "valid"]) | tested]


def _against_the_rest(record: Record) -> bool:
    """Whether the run learned one label against several others, so that any other is negative."""
    return f"not {record.experiment.positive}" in record.classes


def _in_the_runs_words(
    labels: pd.Series, record: Record, met: Collection[str], exact: bool, notes: list[str]
) -> pd.Series:
    """Look-alikes take the run's spelling. Labels that it never met are named."""
    spellings = {plain(label): label for label in met}
    for label in labels.dropna().unique():
        if not exact and label not in met and (known := spellings.get(plain(label))):
            labels = labels.replace(label, known)
            notes.append(f'The label "{label}" is taken as the run\'s "{known}".')
    given = set(labels.dropna())
    if not (new := sorted(given - set(met))):
        return labels
    merged = _against_the_rest(record)
    # With the positive class missing, a new label may well be another name for it.
    if given.isdisjoint(met) or (merged and record.classes[1] not in given):
        raise FeatureStoreError(
            f"The run never met the labels {listing(new)}. Use its own ({listing(sorted(met))}),"
            " or name another column with --label COLUMN."
        )
    fate = f'they count as "{record.classes[0]}"' if merged else "the scores leave them out"
    notes.append(f"The run never met the labels {listing(new)}, so {fate}.")
    return labels


def _units(table: pd.DataFrame, record: Record, notes: list[str]) -> pd.Series:
    """Relatives are not independent, so intervals need the group that the run kept together."""
    subjects, group = table["subject"], record.experiment.split.group
    if not group:
        return subjects
    if not (names := [name for name in table if folded(name) == folded(group)]):
        notes.append(f"The sheet has no {group}, so the intervals treat subjects as unrelated.")
        return subjects
    groups = table[names[0]].groupby(subjects).transform("first")
    return ("group " + groups.map(plain, na_action="ignore").astype("str")).fillna(subjects)
