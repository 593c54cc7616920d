"""Scoring a run's fitted models, and writing what comes of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from featurestore.reading.segments import Segments
from featurestore.splits.cohorts import INDIVIDUAL, sheet_columns
from featurestore.splits.splitfile import write_split
from featurestore.text import write_csv
from models.evaluation.folds import Fold, Outcome
from models.evaluation.predictions import Predictions
from models.learner import Learner
from models.runs.covariates import covariate_scores
from models.runs.embeddings import labelled_embeddings, save_embeddings
from models.runs.folder import HISTORY, METRICS, SPLIT, write_json
from models.runs.plan import Plan
from models.runs.record import Record

if TYPE_CHECKING:
    import xarray as xr

PLACE = ["test_fold", "dataset", "recording", "subject", "cohort", "start", "label", "target"]


@dataclass(frozen=True)
class Results:
    plan: Plan
    learners: Sequence[Learner]
    """One for each of the record's `models`."""

    @cached_property
    def outcome(self) -> Outcome | None:
        """None for a model that was only pre-trained."""
        if not self.plan.record.target:
            return None
        folds: dict[int, list[Fold]] = {}
        for number, learner in enumerate(self.learners, 1):
            sides, fold = self.plan.model(number)
            outer = sides.partition.test_fold
            valid = _answers(learner, self.plan.labelled[number - 1]["valid"], str(fold), outer)
            test = _answers(learner, sides.labelled("test"), "", outer)
            folds.setdefault(outer, []).append(Fold.tuned(valid, test))
        return Outcome.of(list(folds.values()))

    @cached_property
    def answers(self) -> dict[str, Predictions]:
        """The answers on `valid` and on `test`, where there are any."""
        if self.outcome is None:
            return {}
        sides = {"valid": self.outcome.whole.valid, "test": self.outcome.whole.test}
        return {side: answers for side, answers in sides.items() if len(answers)}

    @cached_property
    def embeddings(self) -> "xr.Dataset | None":
        """The first fold's, of the subjects that it has not heard, or else of those it has."""
        sides = self.plan.sides.parts[0]
        parts = {side: sides.labelled(side) for side in ("valid", "test")}
        parts = {side: segments for side, segments in parts.items() if len(segments)}
        values, rows = [], []
        for side, segments in (parts or {"train": sides.unlabelled()}).items():
            if (embedded := self.learners[0].embeddings(segments.without_labels())) is None:
                return None
            values.append(embedded)
            rows.append(segments.table.assign(split=side))
        return labelled_embeddings(np.concatenate(values), pd.concat(rows))

    def metrics(
        self, findings: Sequence[dict[str, str]], build_notes: Sequence[str]
    ) -> dict[str, Any]:
        """The contents of metrics.json."""
        plan = self.plan
        _ = self.outcome, self.embeddings  # Scoring can add to a learner's notes.
        notes = [*plan.notes, *(note for learner in self.learners for note in learner.notes)]
        return {
            "experiment": plan.record.name,
            "model": plan.partition.experiment.model,
            "target": plan.partition.experiment.target or "label",
            "task": plan.partition.experiment.task,
            "classes": plan.record.classes,
            "threshold": None,
            "valid": None,
            "test": None,
            **(self.outcome.metrics(plan.test_sets) if self.outcome else {}),
            "covariates": covariate_scores(plan.partition),
            "guessing": self._guessing(),
            "counts": plan.counts,
            "notes": list(dict.fromkeys([*notes, *build_notes])),
            "findings": findings,
        }

    def _guessing(self) -> float | None:
        """For a number, the MAE per test subject of always giving the training subjects' mean."""
        if self.plan.partition.experiment.task != "regression" or "test" not in self.answers:
            return None
        errors = []
        for part in self.plan.partition.parts:
            cases = part.table.dropna(subset="target").drop_duplicates(
                [INDIVIDUAL, "target", "split"]
            )
            guess = cases["target"][cases["split"] == "train"].mean()
            errors += list(abs(cases["target"][cases["split"] == "test"] - guess))
        return float(np.mean(errors))

    @cached_property
    def record(self) -> Record:
        """The plan's, with the settings that the models used."""
        return self.plan.record.trained_with(self.learners)

    def write(self, folder: Path, metrics: dict[str, Any]) -> None:
        """Every file of the run but the weights and the report."""
        answers, sheet = self.answers.items(), sheet_columns(self.plan.partition.table)
        sheet = ["sheet_start" if name == "start" else name for name in sheet]
        for file, tables in {
            "predictions.csv": {
                side: each.segment_table(["fold", *PLACE], sheet) for side, each in answers
            },
            "subjects.csv": {side: each.subject_table(sheet) for side, each in answers},
        }.items():
            if tables:
                write_csv(pd.concat(tables, names=["split"]).reset_index("split"), folder / file)
        write_split(self.plan.partition.table, folder / SPLIT, self.plan.partition.absent)
        write_json([learner.history for learner in self.learners], folder / HISTORY)
        if self.embeddings is not None:
            save_embeddings(self.embeddings, folder / "embeddings.zarr")
        write_json(metrics, folder / METRICS)
        thresholds = [each["threshold"] for each in metrics.get("outer_folds", [])]
        chosen = {"threshold": metrics["threshold"], "thresholds": thresholds}
        self.record.model_copy(update=chosen).write(folder)


def _answers(learner: Learner, segments: Segments, fold: str, outer: int) -> Predictions:
    values = np.empty((0, segments.target.outputs))
    if len(segments):
        values = np.asarray(learner.probabilities(segments.without_labels()), float)
    return Predictions(segments.table.assign(fold=fold, test_fold=outer), values, segments.target)
