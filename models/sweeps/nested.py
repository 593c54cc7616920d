"""Scores a sweep as a procedure: in each outer fold, that fold's own winner gives the answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from featurestore.splits.cohorts import INDIVIDUAL, UNIT
from featurestore.splits.split import Partition
from models.evaluation.predictions import Predictions
from models.runs.record import Record
from models.sweeps.ranking import LEVELS, Finished, Score, by_setting, fold_orders


@dataclass(frozen=True)
class Nested:
    winners: list[str]
    """Each outer fold's setting."""
    scores: list[dict[str, Any]]
    """As `test` in a run's metrics, once for each seed."""
    measure: str
    runs: list[Finished]
    """Each winner's, with its first seed."""

    @classmethod
    def of(cls, runs: Sequence[Finished], *partitions: Partition) -> "Nested":
        """`runs` are in the catalog's order, so that other folds' subjects break no tie.

        The `partitions` differ only in the parts of the recordings that they use.
        """
        settings = by_setting(runs)
        names = []
        for fold, order in enumerate(fold_orders([*settings.values()]), 1):
            ranked = ([*settings][place] for place in order)
            names.append(next(name for name in ranked if fold not in settings[name][0].trials))
        folds = list(zip(*(each.outer_folds for each in partitions), strict=True))
        scores = []
        for seed in range(max(len(settings[name]) for name in names)):
            chosen = (settings[name][seed % len(settings[name])] for name in names)
            parts = [*map(_test_answers, chosen, folds)]
            scores.append(Predictions.joined(parts).at(parts[0].threshold).scores())
        return cls(
            names,
            [each for each in scores if each],
            runs[0].measure,
            [settings[name][0] for name in names],
        )

    @property
    def test(self) -> dict[str, Score] | None:
        """The mean over the seeds."""
        if not self.scores or self.scores[0]["segment"][self.measure] is None:
            return None
        return {level: self._mean([each[level] for each in self.scores]) for level in LEVELS}

    def _mean(self, own: list[dict[str, Any]]) -> Score:
        spans = [each["intervals"][self.measure] for each in own]
        interval = tuple(np.mean(spans, axis=0).tolist()) if all(spans) else None
        value = float(np.mean([each[self.measure] for each in own]))
        return Score(value, interval, self.scores[0]["subject"]["count"])


def _test_answers(run: Finished, fold: Sequence[Partition]) -> Predictions:
    """A run's saved answers on one outer fold's test subjects."""
    record, rows = Record.read(run.folder), run.table("segment")
    rows = rows[(rows["split"] == "test") & (rows["test_fold"] == str(fold[0].test_fold))]
    target = record.target
    places = ["dataset", "recording"]
    known = pd.concat(each.table for each in fold)
    known = known[[*places, "subject", INDIVIDUAL, UNIT, "test_fold"]].drop_duplicates(places)
    if not target.classes:
        answers, rows = rows[["predicted"]].to_numpy(float), rows.astype({"target": float})
    elif target.positive:
        answers = np.column_stack([1 - (p := rows["probability"].to_numpy(float)), p])
    else:
        answers = rows[[f"probability_{name}" for name in target.classes]].to_numpy(float)
    table = rows[[*places, "target"]].merge(known, "left", places)
    return Predictions(table, answers, target, record.threshold)
