"""Ranks a sweep's settings on validation subjects, and says which cannot be told from the first."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from featurestore.audit import Finding
from featurestore.errors import FeatureStoreError
from featurestore.target import mean_recall
from featurestore.text import read_csv
from models.evaluation.scores import RESAMPLES, resample_subjects
from models.runs.folder import METRICS, read_json
from models.sweeps.variants import Variant, setting

LEVELS = {"segment": "predictions.csv", "subject": "subjects.csv"}


@dataclass(frozen=True)
class Finished:
    variant: Variant
    folder: Path
    findings: Sequence[Finding] = ()
    """The audit's, on the parts of the recordings that it uses."""
    trials: tuple[int, ...] = ()
    """The outer folds in which it is trained only briefly."""
    lenders: tuple[Path, ...] = ()
    """Finished runs that have some of its models."""

    def __str__(self) -> str:
        return self.variant.title

    @property
    def measure(self) -> str:
        """The score by which it is ranked."""
        return "mae" if self.metrics.get("task") == "regression" else "uar"

    def table(self, level: str) -> pd.DataFrame:
        return read_csv(self.folder / LEVELS[level])

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return read_json(self.folder / METRICS)


@dataclass(frozen=True)
class Score:
    """A UAR or a mean absolute error, as the mean over a setting's seeds."""

    value: float
    interval: tuple[float, float] | None
    subjects: int
    resampled: np.ndarray | None = None
    """The same on resampled subjects and seeds. Every setting gets the same subjects."""

    def __str__(self) -> str:
        spread = " ({:.2f}-{:.2f})".format(*self.interval) if self.interval else ""
        return f"{self.value:.3f}{spread}"


@dataclass(frozen=True)
class Standing:
    """One setting's place."""

    rank: int
    runs: Sequence[Finished]
    """One for each seed."""
    valid: dict[str, Score]
    """Per segment and per subject."""
    leading: bool
    """It is first, or cannot be told from the first. A trial is compared with the best trial."""

    @property
    def setting(self) -> str:
        return setting(self.runs[0].variant.changes)

    @property
    def brief(self) -> bool:
        """Whether its scores are those of a brief trial."""
        return bool(self.runs[0].trials)

    @property
    def against_first(self) -> str:
        if self.brief:
            return (
                "brief trial: "
                + ("cannot be told from" if self.leading else "behind")
                + " the best"
            )
        return "first" if self.rank == 1 else "cannot be told apart" if self.leading else "behind"


def by_setting(runs: Sequence[Finished]) -> dict[str, list[Finished]]:
    """Each setting's runs, one for each seed, in the order given."""
    settings: dict[str, list[Finished]] = {}
    for run in runs:
        settings.setdefault(setting(run.variant.changes), []).append(run)
    return settings


def rank(runs: Sequence[Finished]) -> list[Standing]:
    """Best first: by validation score per segment, per subject, by AUROC, and then as written."""
    settings, sign = list(by_setting(runs).values()), _sign(runs[0])
    valid = scores(settings, "valid")

    def merit(index: int) -> list[float]:
        aurocs = [run.metrics["valid"]["segment"].get("auroc") or 0 for run in settings[index]]
        own = (sign * score.value for score in valid[index].values())
        return [-round(each, 9) for each in (*own, np.mean(aurocs))]

    order = sorted(range(len(settings)), key=merit)
    best, rivals = valid[order[0]]["segment"], len(order) - 1
    return [
        Standing(place, settings[i], valid[i], not _behind(valid[i]["segment"], best, rivals, sign))
        for place, i in enumerate(order, 1)
    ]


def fold_orders(settings: Sequence[Sequence[Finished]]) -> list[list[int]]:
    """For each outer fold, the settings' places, best first by its validation subjects alone."""
    orders, first = [], settings[0][0]
    runs = [run for seeds in settings for run in seeds]
    tallies = []
    for run in runs:
        rows = _side(run.table("segment"), "valid")
        tallies.append([_tally(run, own) for _, own in rows.groupby(rows["test_fold"].astype(int))])
    for place, of_fold in enumerate(zip(*tallies, strict=True)):
        values = dict(zip(map(id, runs), _uars(of_fold)[0], strict=True))
        merits = []
        for seeds in settings:
            valid = [run.metrics["outer_folds"][place]["valid"] for run in seeds]
            segment = np.mean([values[id(run)] for run in seeds])
            subject = np.mean([own["subject"][first.measure] or 0 for own in valid])
            auroc = np.mean([own["segment"].get("auroc") or 0 for own in valid])
            merits.append(
                np.round([_sign(first) * segment, _sign(first) * subject, auroc], 9).tolist()
            )
        orders.append(sorted(range(len(settings)), key=merits.__getitem__, reverse=True))
    return orders


def _side(rows: pd.DataFrame, side: str) -> pd.DataFrame:
    return rows[rows["split"] == side]


def _sign(run: Finished) -> int:
    return -1 if run.measure == "mae" else 1


def scores(settings: Sequence[Sequence[Finished]], side: str) -> list[dict[str, Score]]:
    """Each setting's score on one side, per segment and per subject."""
    runs = [run for seeds in settings for run in seeds]
    ends = np.cumsum([len(seeds) for seeds in settings])[:-1]
    result: list[dict[str, Score]] = [{} for _ in settings]
    for level in LEVELS:
        values, resampled, subjects = _uars(
            [_tally(run, _side(run.table(level), side)) for run in runs]
        )
        for own, seeds in zip(result, np.split(np.arange(len(runs)), ends), strict=True):
            spread, value = None, float(values[seeds].mean())
            spans = [
                runs[i].metrics[side][level].get("intervals", {}).get(runs[i].measure)
                for i in seeds
            ]
            if resampled is not None:
                rng = np.random.default_rng(seeds[0])
                drawn = rng.choice(seeds, (RESAMPLES, len(seeds)))
                spread = np.take_along_axis(resampled, drawn, axis=1).mean(axis=1)
            own[level] = Score(value, _interval(spread, spans), subjects, spread)
    return result


def _interval(spread: np.ndarray | None, spans: list[Any]) -> tuple[float, float] | None:
    """The runs' own intervals, widened where resampling their seeds shows more."""
    found = [np.mean(spans, axis=0)] if all(spans) else []
    found += [] if spread is None else [np.nanpercentile(spread, [2.5, 97.5])]
    return (float(np.min(found)), float(np.max(found))) if found else None


def _tally(run: Finished, rows: pd.DataFrame) -> pd.DataFrame:
    """The right answers or the errors (`sum`), and all answers (`size`), by subject and class."""
    if run.measure == "mae":
        errors = (rows["predicted"].astype(float) - rows["target"].astype(float)).abs()
        return errors.groupby([rows["subject"], rows["split"]]).agg(["sum", "size"])
    right = rows["predicted"] == rows["target"]
    return right.groupby([rows["subject"], rows["target"]]).agg(["sum", "size"])


def _uars(tallies: Sequence[pd.DataFrame]) -> tuple[np.ndarray, np.ndarray | None, int]:
    """Each run's UAR or mean error, the same as `[resample, run]`, and the number of subjects."""
    table = pd.concat(tallies, axis=1, keys=range(len(tallies))).dropna().sort_index()
    # A setting can drop short recordings, and must not gain by losing its hardest subjects.
    if table.empty:
        raise FeatureStoreError("No subject is scored in every run. Set segment.short: pad.")
    right, asked = (table.xs(name, axis=1, level=1).to_numpy(float) for name in ("sum", "size"))
    subjects, labels = (pd.factorize(table.index.get_level_values(i))[0] for i in range(2))

    def uar(weights: np.ndarray) -> np.ndarray:
        members = [labels == label for label in range(labels.max() + 1)]
        counts = ([weights[:, m] @ each[m] for m in members] for each in (right, asked))
        return mean_recall(*(np.stack(each, axis=-1) for each in counts))

    resamples = resample_subjects(subjects, labels)
    resampled = None if resamples is None else uar(resamples[:, subjects])
    return uar(np.ones((1, len(labels))))[0], resampled, int(subjects.max()) + 1


def _behind(score: Score, best: Score, rivals: int, sign: int) -> bool:
    """A paired test at 5%, made stricter because the first was picked from several."""
    if score.resampled is None or best.resampled is None or score is best:
        return False
    freedom = max(best.subjects - 2, 1)
    # Resampling within classes understates the spread of few subjects.
    error = np.nanstd(best.resampled - score.resampled) * np.sqrt(best.subjects / freedom)
    return bool(
        sign * (best.value - score.value) > error * stdtrit(freedom, 1 - 0.025 / rivals) + 1e-9
    )
