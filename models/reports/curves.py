"""Learning curves, ROC curves, and UAR against the threshold."""

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import roc_curve

from models.evaluation.outcome import Fold
from models.evaluation.predictions import Predictions
from models.learner import History

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DASHES = ("-", "--", "-.", ":")
MOST_FOLDS = 10
STAGES = {"pretraining": "Pre-training", "training": "Training"}


def learning_curves(histories: Sequence[History]) -> Figure | None:
    """A panel for each stage's losses and one for its UAR, with a line for each fold."""
    panels = [
        (stage, ending, keys)
        for stage, rows in histories[0].items()
        for ending in ("loss", "uar")
        if rows and (keys := [key for key in rows[0] if key.endswith(ending)])
    ]
    if not panels:
        return None
    figure = Figure(figsize=(min(4.6 * len(panels), 11), 3.2), layout="constrained")
    for axes, (stage, ending, keys) in zip(_row(figure, len(panels)), panels, strict=True):
        for number, (key, dashes) in enumerate(zip(keys, cycle(DASHES))):
            for fold, history in enumerate(histories):
                rows = history.get(stage, [])
                axes.plot(
                    [row["epoch"] for row in rows],
                    [row.get(key, np.nan) for row in rows],
                    color=f"C{number}",
                    linestyle=dashes,
                    marker="." if len(rows) < 4 else "",
                    label=None if fold else key.replace("_", " ").replace("uar", "UAR"),
                )
        quantity = "UAR" if ending == "uar" else "Loss"
        axes.set(title=STAGES.get(stage, stage), xlabel="Epoch", ylabel=quantity)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend()
    return figure


def operating_curves(folds: Sequence[Fold], titles: Sequence[str]) -> Figure:
    """A row for each fold: its ROC, and with two classes its threshold search."""
    folds, binary = folds[:MOST_FOLDS], folds[0].valid.search is not None
    figure = Figure(figsize=(9.2 if binary else 5.5, 3.4 * len(folds)), layout="constrained")
    ratios = [1, 1.5] if binary else [1]
    grid = figure.subplots(len(folds), len(ratios), squeeze=False, width_ratios=ratios)
    for row, fold, title in zip(grid, folds, titles, strict=False):
        _roc(row[0], fold)
        row[0].set_title(f"{title}ROC")
        if binary:
            _search(row[1], fold.valid)
            row[1].set_title(f"{title}Threshold {fold.valid.threshold:.2f}")
    return figure


def _row(figure: Figure, count: int) -> Sequence["Axes"]:
    return list(figure.subplots(1, count, squeeze=False)[0])


def _roc(axes: "Axes", fold: Fold) -> None:
    if len(fold.valid.classes) == 2:
        curves = [("test", fold.test, 1), ("validation", fold.valid, 1)]
    else:
        answers = fold.test if len(fold.test) else fold.valid
        curves = [(name, answers, index) for index, name in enumerate(answers.classes)]
    axes.plot([0, 1], [0, 1], color="0.75", linewidth=0.8)
    lines, names = [], []
    for (name, answers, index), dashes in zip(curves, cycle(DASHES)):
        positive = answers.labels == index
        if 0 < positive.sum() < len(positive):
            false, true, _ = roc_curve(positive, answers.probabilities[:, index])
            lines += axes.plot(false, true, linestyle=dashes)
            names.append(f"{name} ({np.trapezoid(true, false):.2f})")
    axes.set(xlabel="False positive rate", ylabel="True positive rate", aspect="equal")
    if 0 < len(lines) <= 12:
        axes.legend(lines, names, loc="lower right", title="AUROC")


def _search(axes: "Axes", valid: Predictions) -> None:
    search = valid.search
    assert search is not None
    axes.plot(search.thresholds, search.segment, "-.", label="segment")
    axes.plot(search.thresholds, search.subject, ":", label="subject")
    axes.plot(search.thresholds, search.mean, label="mean")
    axes.axvline(search.chosen, color="0.3", linestyle="--", linewidth=1)
    axes.set(xlabel="Threshold", ylabel="Validation UAR", xlim=(0, 1))
    axes.legend()
