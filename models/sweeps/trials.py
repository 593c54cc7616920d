"""Drops hopeless settings early, in each outer fold by its own validation subjects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from models.registry import learner_class
from models.runs.record import json_hash
from models.sweeps.ranking import Finished, by_setting, fold_orders, rank
from models.sweeps.runner import Runner

TRIALS = "trials"
"""The folder of the runs that are not trained to the end in every outer fold."""
FEWEST_SETTINGS = 6
SETTINGS_A_FINALIST = 6
NOT_IN_A_TRIAL: dict[str, Any] = {
    "seed": True,
    "training": {"epochs", "patience", "average"},
    "pretraining": {"epochs"},
}


@dataclass(frozen=True)
class Trials:
    """What came of a sweep's networks. Each list has a run for each seed."""

    brief: list[Finished] = field(default_factory=list)
    """Every setting, trained briefly in every outer fold."""
    finals: list[Finished] = field(default_factory=list)
    """Those that led some fold's trials, trained to the end in those folds."""
    whole: list[Finished] = field(default_factory=list)
    """The best of the finals, trained to the end in all folds. No test score depends on it."""
    failed: list[Finished] = field(default_factory=list)
    finalists: int = 0
    """In each outer fold."""


def contenders(runs: Sequence[Finished]) -> list[Finished]:
    """The runs that have trials: those of networks, where there are enough to gain by it."""

    def contends(run: Finished) -> bool:
        own = run.variant.experiment
        return own.drop_early and own.preset != "paper" and learner_class(own.model).has_trials

    networks = [*filter(contends, runs)]
    return networks if len(set(map(_family, networks))) >= FEWEST_SETTINGS else []


def _family(run: Finished) -> str:
    """Settings share one if they differ only in how long they train, which no trial can show."""
    return run.variant.experiment.model_dump_json(exclude=NOT_IN_A_TRIAL)


def hold_trials(runs: Sequence[Finished], outer_folds: int, runner: Runner) -> Trials:
    """A run that fails at any stage is out, and the finalists are chosen again without it."""
    folds, failed = range(1, outer_folds + 1), dict[str, Finished]()
    homes = {str(run): run for run in runs}

    def finished(
        wanted: list[tuple[Finished, Sequence[int]]], noun: str, here: bool
    ) -> list[Finished]:
        made = [with_trials(homes[str(run)], tuple(brief), runner) for run, brief in wanted]
        runner.finish(made, noun, here)
        failed.update({str(run): run for run in made if runner.faults[run.folder]})
        return [run for run in made if str(run) not in failed]

    brief = finished([(run, folds) for run in runs], "brief trials", False)
    while brief := [run for run in brief if str(run) not in failed]:
        settings, failures = [*by_setting(brief).values()], len(failed)
        families = [_family(seeds[0]) for seeds in settings]
        count = math.ceil(len(set(families)) / SETTINGS_A_FINALIST)
        ranked = (dict.fromkeys(families[place] for place in own) for own in fold_orders(settings))
        leaders = [[*own][:count] for own in ranked]
        wanted: list[tuple[Finished, Sequence[int]]] = []
        for family, seeds in zip(families, settings, strict=True):
            if len(dropped := [f for f in folds if family not in leaders[f - 1]]) < outer_folds:
                wanted += [(run, dropped) for run in seeds]
        finals = finished(wanted, "finals", False)
        if len(failed) == failures:
            whole = finished([(run, ()) for run in rank(finals)[0].runs], "of the best", True)
        if len(failed) == failures:
            return Trials(brief, finals, whole, [*failed.values()], count)
    return Trials(failed=[*failed.values()])


def with_trials(run: Finished, trials: tuple[int, ...], runner: Runner) -> Finished:
    """The run with these outer folds brief. It takes what it can from the run's other forms."""
    folder, key = run.folder.parent / TRIALS, run.folder.name.rpartition("-")[2]
    own = f"{key}-{json_hash(trials)[:8]}"
    others = sorted(folder.glob(f"*-{key}-*"))
    same = (each for each in others if each.name.endswith(own))
    home = (
        next(same, folder / f"{run.folder.name.removesuffix(key)}{own}") if trials else run.folder
    )
    lenders = () if runner.has(home) else tuple(filter(runner.lends, [run.folder, *others]))
    return replace(run, folder=home, trials=trials, lenders=lenders)
