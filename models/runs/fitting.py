"""Fits a run's models into its draft, and keeps each one that is whole through a kill."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

from featurestore.errors import FeatureStoreError
from featurestore.folders.local import move, remove
from featurestore.parallel import Observer
from featurestore.progress import Progress, prefixed, share_of
from models.learner import Learner
from models.runs.folder import HISTORY, MODEL, RunFolder, read_json, write_json
from models.runs.plan import Plan
from models.runs.record import Record

LEARNED = ("history", "notes", "used")


def fit_all(
    planned: Plan, draft: RunFolder, device: str, progress: Progress, observe: Observer
) -> list[Learner]:
    """Each model, read back from its files, so that `predict` meets the one that is scored."""
    folds = {
        planned.title(fold) or planned.record.name: partial(_fit, planned, draft, device, fold)
        for fold in planned.record.models
        if not _diary(draft, fold)
    }
    try:
        if planned.side_by_side and len(planned.record.models) > 1 and folds:
            from models.training.side_by_side import side_by_side

            side_by_side(folds, len(planned.record.models), progress, observe)
        else:
            for place, (title, fit) in enumerate(folds.items()):
                observe("fold", title, partial(fit, share_of(progress, place, len(folds))))
    finally:
        planned.shared.kept.clear()
    learners = [planned.record.learner(device, draft.model(fold)) for fold in planned.record.models]
    for fold, learner in enumerate(learners, 1):
        learner.history, learner.notes, learner.used = itemgetter(*LEARNED)(_diary(draft, fold))
    return learners


def borrow(planned: Plan, draft: RunFolder, runs: Sequence[Path]) -> None:
    """Take models from finished runs of the same settings and data, if they trained as long."""
    for run in runs:
        record = Record.read(run)
        record.check(run, MODEL, HISTORY)
        learned = zip(read_json(run / HISTORY), record.remarks, record.used, strict=False)
        for fold, own in enumerate(learned, 1):
            if record.is_trial(fold) == planned.record.is_trial(fold) and not _diary(draft, fold):
                copy = partial(shutil.copytree, RunFolder(run).model(fold), dirs_exist_ok=True)
                _keep(draft, fold, copy, own)


def _fit(planned: Plan, draft: RunFolder, device: str, fold: int, progress: Progress) -> None:
    scratch = draft.path / f"fold-{fold}"
    scratch.mkdir(exist_ok=True)
    prefix = f"{title}: " if (title := planned.title(fold)) else ""
    learner = planned.record.learner(device)
    learner.fit(planned.training_data(fold, scratch, prefixed(prefix, progress)))
    _keep(draft, fold, learner.save, [getattr(learner, name) for name in LEARNED])
    remove(scratch)


def _keep(
    draft: RunFolder, fold: int, save: Callable[[Path], object], learned: Sequence[Any]
) -> None:
    weights, saving = draft.model(fold), draft.path / f"saving-{fold}"
    remove(saving)
    saving.mkdir()
    save(saving)
    remove(weights)
    weights.parent.mkdir(exist_ok=True)
    move(saving, weights)
    diary = dict(zip(LEARNED, learned, strict=True)) | {"files": draft.digests(weights)}
    write_json(diary, draft.path / f"fold-{fold}.json")


def _diary(draft: RunFolder, fold: int) -> dict[str, Any]:
    """What a model learned besides its weights, or nothing unless those are whole."""
    with suppress(FeatureStoreError):
        diary, weights = read_json(draft.path / f"fold-{fold}.json"), draft.model(fold)
        if weights.is_dir() and diary.get("files") == draft.digests(weights):
            return diary
    return {}
