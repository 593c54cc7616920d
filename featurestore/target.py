"""What a model predicts: how it is encoded, spread over a split, learned and scored."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from featurestore.errors import FeatureStoreError, listing, suggest
from featurestore.numerals import numbers

if TYPE_CHECKING:
    import pandas as pd


VALUE = "target_text"
"""The column of an experiment's table that has the target as it was typed."""
STRATA = 5


@dataclass(frozen=True)
class Target:
    """Classes to tell apart. Of two, the second is positive. With none, it is false."""

    classes: tuple[str, ...] = ()
    paper: bool = field(default=False, compare=False)
    """Whether every threshold is searched, however few the validation subjects."""

    loss: ClassVar[str] = "cross_entropy"
    """A function in `torch.nn.functional`, of a network's outputs and the encoded values."""
    scores: ClassVar[dict[str, str]] = {
        "uar": "UAR",
        "accuracy": "Accuracy",
        "precision": "Precision",
        "recall": "Recall",
        "f1": "F1",
        "auroc": "AUROC",
        "auprc": "AUPRC",
    }
    """The main one first."""

    @staticmethod
    def values(rows: "pd.DataFrame", known: "pd.Series", positive: str | None) -> "pd.Series":
        """Each recording's class. Only the `known` labels have a say in the classes' names."""
        labels = rows[VALUE]
        if positive is None:
            return labels
        others = set(labels[known].dropna()) - {positive}
        rest = others.pop() if len(others) == 1 else f"not {positive}"
        return labels.where(labels.isna() | (labels == positive), rest)

    @classmethod
    def of(cls, training: "pd.DataFrame", positive: str | None, control: str | None) -> Self:
        """From the recordings to learn from, whose `target` column has their `values`."""
        labels = sorted(training[VALUE].dropna().unique())
        for key, named in {"positive": positive, "control": control}.items():
            if labels and named is not None and named not in labels:
                raise FeatureStoreError(
                    f'{key}: no training recording has the label "{named}".'
                    f" {suggest(named, labels)}"
                )
        if len(labels) < 2:
            found = f'only one class, "{listing(labels)}"' if labels else "no labels"
            raise FeatureStoreError(
                f"The training recordings have {found}, and a model needs two classes."
                " Check columns.label, where and split."
            )
        names = set(training["target"].dropna())
        return cls(tuple(sorted(names, key=lambda name: (name != control, name == positive, name))))

    def __bool__(self) -> bool:
        return bool(self.outputs)

    @property
    def outputs(self) -> int:
        """How many values a model gives for a segment."""
        return len(self.classes)

    @property
    def positive(self) -> str | None:
        return self.classes[1] if self.outputs == 2 else None

    def encoded(self, values: "pd.Series") -> np.ndarray:
        """As a model learns them: each one's place in `classes`, or -1."""
        import pandas as pd

        return pd.Index(self.classes).get_indexer(values)

    @staticmethod
    def strata(rows: "pd.DataFrame") -> tuple["pd.Series", "pd.Series"]:
        """What a split spreads evenly over its parts, and what each part must have some of."""
        return rows[VALUE], rows["target"]

    def merit(self, answers: np.ndarray, labels: np.ndarray) -> float:
        """By which checkpoints and settings are compared on validation segments."""
        if self.paper:
            return best_threshold(answers, labels)[1]
        return uar(labels, decide(answers, 0.5))


@dataclass(frozen=True)
class Number(Target):
    """A number to estimate, in its column's own units. Labels and answers are those numbers."""

    loss: ClassVar[str] = "smooth_l1_loss"
    scores: ClassVar[dict[str, str]] = {"mae": "MAE", "r": "r"}

    @staticmethod
    def values(rows: "pd.DataFrame", known: "pd.Series", positive: str | None) -> "pd.Series":
        values, unclear = numbers(rows[VALUE])
        faulty = rows[VALUE].notna() & values.isna() | unclear
        for recording, text in rows[["recording", VALUE]][faulty].values[:1]:
            raise FeatureStoreError(
                f'task: regression needs a number, and the target of {recording} is "{text}".'
                " Write plain numbers such as 8.5, empty the cell, or choose another target."
            )
        return values

    @classmethod
    def of(cls, training: "pd.DataFrame", positive: str | None, control: str | None) -> Self:
        if training["target"].nunique() < 2:
            raise FeatureStoreError(
                "The target is the same in all training recordings, so there is nothing to learn."
                " Check target, where and split."
            )
        return cls()

    @property
    def outputs(self) -> int:
        return 1

    def encoded(self, values: "pd.Series") -> np.ndarray:
        return values.to_numpy(float)

    @staticmethod
    def strata(rows: "pd.DataFrame") -> tuple["pd.Series", "pd.Series"]:
        """Fifths of the subjects, from the lowest to the highest."""
        means = rows["target"].groupby(rows["subject"]).mean()
        bands = np.ceil(STRATA * means.rank(pct=True)).astype(str)
        return rows["subject"].map(bands), rows["subject"].map(lambda _: "")

    def merit(self, answers: np.ndarray, labels: np.ndarray) -> float:
        return -float(np.abs(answers[:, 0] - labels).mean())


TARGETS: dict[str, type[Target]] = {"classification": Target, "regression": Number}
"""By an experiment's `task`."""


def decide(probabilities: np.ndarray, threshold: float | np.ndarray | None) -> np.ndarray:
    """Each row's class: of two, the second from `threshold` up; of more, the likeliest."""
    if threshold is None or probabilities.shape[1] != 2:
        return probabilities.argmax(axis=1)
    return (probabilities[:, 1] >= threshold).astype(np.int64)


def uar(labels: np.ndarray, predicted: np.ndarray) -> float:
    """Unweighted average recall, over the classes among `labels`."""
    return float(mean_recall(np.bincount(labels, labels == predicted), np.bincount(labels)))


def mean_recall(hits: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """UAR from counts `[..., class]`. A class with no members is passed over."""
    present = sizes > 0
    with np.errstate(invalid="ignore"):
        return (hits / np.where(present, sizes, 1)).sum(axis=-1) / present.sum(axis=-1)


def best_threshold(probabilities: np.ndarray, labels: np.ndarray) -> tuple[float | None, float]:
    """The threshold with the best segment UAR, in steps of 0.05, and that UAR.

    More than two classes have no threshold.
    """
    if probabilities.shape[1] != 2:
        return None, uar(labels, decide(probabilities, None))
    thresholds = np.arange(1, 20) / 20
    scores = np.array([uar(labels, decide(probabilities, value)) for value in thresholds])
    return plainest(thresholds, scores), float(scores.max())


def plainest(thresholds: np.ndarray, scores: np.ndarray) -> float:
    """Of the thresholds with the best score, the nearest to 0.5."""
    tied = thresholds[scores >= scores.max() - 1e-12]
    return float(tied[np.abs(tied - 0.5).round(9).argmin()])
