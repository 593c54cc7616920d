"""A training run's report."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from models.evaluation.outcome import Outcome
from models.evaluation.scores import METRICS
from models.learner import Learner
from models.reports.clusters import cluster_figure
from models.reports.curves import learning_curves, operating_curves
from models.reports.examples import attention_figure, choose_examples, example_figure
from models.reports.page import write_page

if TYPE_CHECKING:
    import xarray as xr

    from models.runs.plan import Plan


def write_report(
    path: Path,
    plan: "Plan",
    learners: Sequence[Learner],
    outcome: Outcome | None,
    metrics: dict[str, Any],
    embeddings: "xr.Dataset | None",
) -> None:
    """One HTML file that needs no network."""
    figures = {name: uri for name, uri in _figures(plan, learners, outcome, embeddings) if uri}
    sides = vars(outcome.whole).items() if outcome else []
    write_page(
        path,
        Path(__file__).parent / "templates" / "run.html",
        record=plan.record,
        metrics=metrics,
        names=METRICS,
        figures=figures,
        pretrained="pretraining" in learners[0].history,
        subjects={side: answers.subject_table() for side, answers in sides if len(answers)},
        several_cohorts=plan.division.table["cohort"].nunique() > 1,
        settings=yaml.safe_dump(
            plan.record.settings, sort_keys=False, allow_unicode=True, default_flow_style=None
        ),
    )


def _figures(
    plan: "Plan",
    learners: Sequence[Learner],
    outcome: Outcome | None,
    embeddings: "xr.Dataset | None",
) -> Iterator[tuple[str, str | None]]:
    yield "learning", learning_curves([learner.history for learner in learners])
    if embeddings is not None:
        yield "embeddings", cluster_figure(embeddings)
    if outcome is None:
        yield "examples", example_figure(choose_examples(plan.sides.unlabelled(), None), [])
        return
    yield "roc", operating_curves([outcome.whole], [""])
    if len(outcome.folds) > 1:
        titles = [f"Fold {fold}: " for fold in plan.division.folds]
        yield "folds", operating_curves(outcome.folds, titles)
    examples = choose_examples(plan.test, outcome.whole.test) or choose_examples(
        plan.sides.labelled("valid"), outcome.folds[0].valid
    )
    saliency = [maps for each in examples if (maps := learners[0].saliency(each))]
    yield "examples", example_figure(examples, saliency)
    if saliency:
        yield "attention", attention_figure(examples, saliency)
