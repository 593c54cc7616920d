"""How often intervals hold the truth, and p-values mislead, in simulated studies.

Features are simulated. The splits, the method, its choice of setting and threshold on validation
subjects, and the scores are the product's. Prints the figures that docs/accuracy.md sums up.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn import config_context

from featurestore.axes import END, START
from featurestore.catalog.experiment import Experiment
from featurestore.splits.cohorts import INDIVIDUAL, UNIT
from featurestore.splits.split import Partition, partition_subjects
from featurestore.target import decide, uar
from models.classical.methods import METHODS
from models.evaluation.decisions import vote
from models.evaluation.folds import Fold, Outcome
from models.evaluation.predictions import Predictions

MEASURES, SEGMENTS = 5, 3
SEGMENT_NOISE = 0.5
LITTER_SHARE = 0.6
"""Of the variance between subjects, where there are litter effects."""
FRESH = 1000
"""Subjects, each from a litter of its own, on whom a study's truth is measured."""
SPLITS = 10
"""Drawn for each design. Its studies take turns with them, and have features of their own."""
LITTERS = ("none", "mixed", "whole")
HEADER = """\
| Litters | Subjects a class | True UAR | Holds the truth | Median width | Least width | p ≤ 0.05 |
|---|--:|--:|--:|--:|--:|--:|"""


@dataclass(frozen=True)
class Cohort:
    """Two classes, in no litters, in `mixed` ones, or in `whole` litters of one class."""

    litters: str
    size: int
    model: str
    holdout: float | None = None

    @cached_property
    def sheet(self) -> pd.DataFrame:
        label, place = np.divmod(np.arange(2 * self.size), self.size)
        # About four pups a litter, and fewer where the folds would otherwise lack litters.
        litter = {
            "none": 2 * place + label,
            "mixed": place % max(4, self.size // 2),
            "whole": 2 * (place % max(3, self.size // 4)) + label,
        }[self.litters]
        names = [f"{number:04}" for number in range(len(label))]
        columns = {"recording": names, "subject": names, "label": label, "litter": litter}
        return pd.DataFrame(columns | {"split": None}).astype("str")

    def partition(self, seed: int) -> Partition:
        """A split depends only on the sheet, so this store needs no audio."""
        audio = {name: SimpleNamespace(digest=name, duration=1.0) for name in self.sheet["subject"]}
        view = SimpleNamespace(
            name="pups",
            table=self.sheet,
            has_subjects=True,
            exact_values=lambda name: set(),
            table_with_facts=self.sheet.copy,
            parts=lambda rows, where: rows.assign(**{START: 0.0, END: 1.0}),
            manifest=SimpleNamespace(failed={}),
            audio=audio,
        )
        store: Any = SimpleNamespace(dataset=lambda _: view, catalog=SimpleNamespace(folder=Path()))
        group = None if self.litters == "none" else "litter"
        split = {"seed": seed, "group": group, "holdout": self.holdout}
        settings = {"dataset": "pups", "features": "f", "segment": {"length": 1}, "split": split}
        return partition_subjects(store, Experiment.model_validate(settings))

    @cached_property
    def splits(self) -> list[list[dict[str, Predictions]]]:
        """[split][outer fold][side], with no answers yet. A row's index is its segment's."""
        return [[*map(_sides, self.partition(seed).parts)] for seed in range(SPLITS)]

    def features(
        self, labels: np.ndarray, litters: np.ndarray, gap: float, random: np.random.Generator
    ) -> np.ndarray:
        """[segment, measure]. The classes' means are `gap` apart."""
        share = 0 if self.litters == "none" else LITTER_SHARE
        shared = random.normal(0, share**0.5, (litters.max() + 1, MEASURES))[litters]
        own = random.normal(0, (1 - share) ** 0.5, shared.shape)
        means = np.repeat(shared + own + labels[:, None] * gap / MEASURES**0.5, SEGMENTS, axis=0)
        return means + random.normal(0, SEGMENT_NOISE, means.shape)

    def studies(self, gap: float, count: int, seed: int) -> Iterator[tuple[Predictions, float]]:
        """Each study's test answers, and its models' mean subject UAR on fresh subjects."""
        random, method = np.random.default_rng([seed, self.size]), METHODS[self.model]
        labels, litters = self.sheet[["label", "litter"]].to_numpy(int).T
        strangers, owners = np.arange(FRESH), np.repeat(np.arange(FRESH), SEGMENTS)
        for number in range(count):
            x = self.features(labels, litters, gap, random)
            fresh = self.features(strangers % 2, strangers, gap, random) if gap else x
            folds, truths = [], []
            for sides in self.splits[number % SPLITS]:
                train, valid, test = (x[side.rows.index] for side in sides.values())
                centre, scale = train.mean(axis=0), train.std(axis=0)
                train, valid, test = ((each - centre) / scale for each in (train, valid, test))
                arrays, answers = self._fitted(train, valid, sides)
                fold = Fold.tuned(
                    replace(sides["valid"], probabilities=answers),
                    replace(sides["test"], probabilities=method.probabilities(arrays, test)),
                )
                folds.append([fold])
                if gap:
                    answers = method.probabilities(arrays, (fresh - centre) / scale)
                    threshold = fold.test.threshold
                    voted = vote(answers, decide(answers, threshold), owners, threshold)
                    truths.append(uar(strangers % 2, voted))
            yield Outcome.of(folds).whole.test, float(np.mean(truths)) if gap else 0.5

    def _fitted(
        self, train: np.ndarray, valid: np.ndarray, sides: dict[str, Predictions]
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The setting that a classical learner keeps: the best merit, then the least log loss."""
        method, labels, tried = METHODS[self.model], sides["valid"].labels, []
        for choice in method.choices:
            arrays = method.fit(train, sides["train"].labels, choice, 0)
            answers = method.probabilities(arrays, valid)
            likelihood = np.log(answers[np.arange(len(labels)), labels].clip(1e-15)).mean()
            merit = sides["valid"].target.merit(answers, labels)
            tried.append(((merit, likelihood), arrays, answers))
        return max(tried, key=lambda each: each[0])[1:]

    def gap(self, wanted: float) -> float:
        """The distance between the classes at which models reach about this true UAR."""
        gap = 2 * ndtri(wanted) + 0.5 if wanted > 0.5 else 0
        for step in range(3 if gap else 0):
            reached = np.mean([truth for _, truth in self.studies(gap, 30, 10**6 + step)])
            gap *= (ndtri(wanted) / ndtri(reached)) ** 0.8
        return float(gap)

    def row(self, wanted: float, count: int, seed: int) -> str:
        results = [
            (truth, *(scores := answers.score("subject"))["intervals"]["uar"], scores["p"])
            for answers, truth in self.studies(self.gap(wanted), count, seed)
        ]
        truth, low, high, p = np.transpose(results)
        return (
            f"| {self.litters} | {self.size} | {truth.mean():.2f}"
            f" | {np.mean((low <= truth) & (truth <= high)):.1%} | {np.median(high - low):.2f}"
            f" | {np.min(high - low):.2f} | {np.mean(p <= 0.05):.1%} |"
        )


def _sides(part: Partition) -> dict[str, Predictions]:
    table = part.table.assign(test_fold=part.test_fold)
    table = table[["subject", "target", "test_fold", INDIVIDUAL, UNIT]]
    rows = table.loc[table.index.repeat(SEGMENTS)].reset_index(drop=True)
    masks = {side: np.repeat(part.rows(side), SEGMENTS) for side in ("train", "valid", "test")}
    return {
        side: Predictions(rows[mask.to_numpy()], np.zeros((mask.sum(), 2)), part.target)
        for side, mask in masks.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.coverage", description=__doc__)
    parser.add_argument("--studies", type=int, default=2000, help="in each row")
    parser.add_argument("--litters", nargs="+", choices=LITTERS, default=LITTERS)
    parser.add_argument("--sizes", nargs="+", type=int, default=[4, 10, 20, 40])
    parser.add_argument("--uars", nargs="+", type=float, default=[0.5, 0.8, 0.95])
    parser.add_argument("--model", choices=METHODS, default="naive_bayes")
    parser.add_argument("--holdout", type=float, help="one test set in place of outer folds")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    print(HEADER)
    with config_context(assume_finite=True, skip_parameter_validation=True):
        for litters, size in product(given.litters, given.sizes):
            cohort = Cohort(litters, size, given.model, given.holdout)
            for wanted in given.uars:
                print(cohort.row(wanted, given.studies, given.seed), flush=True)


if __name__ == "__main__":
    main()
