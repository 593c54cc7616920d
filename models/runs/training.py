"""One experiment, from the cache to a finished run folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from featurestore.catalog.experiment import Experiment
from featurestore.catalog.validation import check_name
from featurestore.errors import FeatureStoreError
from featurestore.experiments.splitfile import write_split
from featurestore.reading.segments import Segments
from featurestore.text import write_csv
from models.evaluation.outcome import Fold, Outcome
from models.evaluation.predictions import Predictions
from models.learner import Learner, Progress
from models.registry import learner_class
from models.runs.folder import METRICS, RECORD, RunFolder, read_json, remove, write_json
from models.runs.plan import Plan, plan
from models.runs.summary import Run

if TYPE_CHECKING:
    import xarray as xr

    from featurestore.audit import Finding
    from featurestore.store import FeatureStore

PLACE = ("dataset", "recording", "subject", "cohort", "start", "label", "target")


def train(
    store: "FeatureStore",
    name: str,
    experiment: Experiment | None = None,
    *,
    out: str | Path | None = None,
    device: str = "auto",
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    findings: Sequence["Finding"] | None = None,
    report: bool = True,
    build: bool = True,
) -> Run:
    """Build what is missing, train, evaluate, and write the run to `out` or `runs/<name>`.

    `experiment` stands in for the catalog's, and `findings` for a fresh audit. The same call
    carries on after a kill, and does nothing once the run is finished.
    """
    experiment = experiment or store.catalog.experiment(name)
    progress = progress or (lambda done, total, text: None)
    learner_class(experiment.model)
    folder = RunFolder(Path(out) if out else default_folder(store, name))
    if build:
        options = {"device": device, "workers": workers, "scheduler": scheduler}
        build_missing(store, experiment, progress=progress, **options)
    planned = plan(store, name, experiment, device)
    if not overwrite and folder.finished_as() == planned.record.fingerprint:
        return Run(folder.path, read_json(folder.path / METRICS), trained=False)
    with folder.claimed(planned.record.fingerprint, overwrite) as draft:
        resumed = any(draft.path.glob("fold-*/*")) or draft.model(1).exists()
        if findings is None:
            from featurestore.audit import audit

            findings = audit(store, experiment, progress=progress)
        store.pin(
            folder.path, [s for track in planned.sides.tracks.values() for s in track.sources]
        )
        learners = [
            _fitted(planned, fold, draft, device, progress) for fold in planned.division.folds
        ]
        progress(0, 1, "scoring")
        notes = planned.notes + [note for learner in learners for note in learner.notes]
        metrics = {
            "experiment": name,
            "model": experiment.model,
            "classes": planned.record.classes,
            "counts": planned.counts,
            "notes": list(dict.fromkeys(notes)),
            "findings": [finding.as_json() for finding in findings],
        }
        _conclude(planned, learners, metrics, draft.path, report)
        progress(1, 1, "done")
    return Run(folder.path, read_json(folder.path / METRICS), trained=True, resumed=resumed)


def default_folder(store: "FeatureStore", name: str) -> Path:
    """`runs/<name>`, beside the catalog."""
    check_name(name, "experiments")
    return store.catalog.folder / "runs" / name


def build_missing(store: "FeatureStore", experiment: Experiment, **options: Any) -> None:
    """Compute the experiment's features wherever the audio is there, with a build's options."""
    for dataset in experiment.datasets:
        if store.audio_present(dataset):
            summary = store.build(dataset, features=experiment.features, **options)
            # A recording whose audio is at fault has left the dataset, and the run notes it.
            kept = store.dataset(dataset).audio if summary.failed else {}
            if failure := next((each for each in summary.failed if each.recording in kept), None):
                raise FeatureStoreError(str(failure))


def _fitted(planned: Plan, fold: int, draft: RunFolder, device: str, progress: Progress) -> Learner:
    """A fold's model, read back from its files, so that `predict` meets the one that is scored."""
    weights, diary = draft.model(fold), draft.path / f"fold-{fold}.json"
    if not weights.is_dir():
        scratch, saving = draft.path / f"fold-{fold}", draft.path / "saving"
        scratch.mkdir(exist_ok=True)
        prefix = f"fold {fold} of {planned.record.folds}: " if planned.record.folds > 1 else ""

        def told(done: int, total: int, text: str = "") -> None:
            progress(done, total, prefix + text)

        learner = planned.record.learner(device)
        learner.fit(planned.lesson(fold, scratch, told))
        remove(saving)
        saving.mkdir()
        learner.save(saving)
        write_json([learner.history, learner.notes], diary)
        weights.parent.mkdir(exist_ok=True)
        saving.rename(weights)
        remove(scratch)
    learner = planned.record.learner(device, weights)
    learner.history, learner.notes = read_json(diary)
    return learner


def _conclude(
    planned: Plan, learners: Sequence[Learner], metrics: dict[str, Any], folder: Path, report: bool
) -> None:
    """Score the models, and write every file of the run but their weights."""
    outcome = _outcome(planned, learners) if planned.record.classes else None
    if outcome:
        metrics |= outcome.metrics(planned.test_sets)
        planned.record.threshold = metrics["threshold"]
        sides = {"valid": outcome.whole.valid, "test": outcome.whole.test}
        sides = {side: answers for side, answers in sides.items() if len(answers)}
        segments = {side: each.segment_table(("fold", *PLACE)) for side, each in sides.items()}
        subjects = {side: each.subject_table() for side, each in sides.items()}
        for file, tables in (("predictions.csv", segments), ("subjects.csv", subjects)):
            write_csv(pd.concat(tables, names=["split"]).reset_index("split"), folder / file)
    else:
        metrics |= {"threshold": None, "valid": None, "test": None}
    write_split(planned.division.table, folder / "split.csv")
    write_json([learner.history for learner in learners], folder / "history.json")
    embeddings = _embeddings(planned, learners[0], folder / "embeddings.zarr")
    if report:
        from models.reports.run import write_report

        write_report(folder / "report.html", planned, learners, outcome, metrics, embeddings)
    write_json(planned.record.model_dump(mode="json"), folder / RECORD)
    write_json(metrics, folder / METRICS)


def _outcome(planned: Plan, learners: Sequence[Learner]) -> Outcome:
    def answers(learner: Learner, segments: Segments, fold: str) -> Predictions:
        values = np.empty((0, len(segments.classes)))
        if len(segments):
            values = np.asarray(learner.probabilities(segments.without_labels()), float)
        return Predictions(segments.table[list(PLACE)].assign(fold=fold), values, segments.classes)

    return Outcome.of(
        [
            Fold.tuned(
                answers(learner, planned.sides.labelled("valid", fold), str(fold)),
                answers(learner, planned.test, ""),
            )
            for fold, learner in enumerate(learners, 1)
        ]
    )


def _embeddings(planned: Plan, learner: Learner, path: Path) -> "xr.Dataset | None":
    """Export the embeddings of the subjects that a model has not heard, or else of those it has."""
    parts = {"valid": planned.sides.labelled("valid"), "test": planned.test}
    parts = {side: segments for side, segments in parts.items() if len(segments)}
    values, rows = [], []
    for side, segments in (parts or {"train": planned.sides.unlabelled()}).items():
        if (embedded := learner.embeddings(segments.without_labels())) is None:
            return None
        values.append(embedded)
        rows.append(segments.table.assign(split=side))
    from models.runs.embeddings import labelled_embeddings, save_embeddings

    dataset = labelled_embeddings(np.concatenate(values), pd.concat(rows))
    save_embeddings(dataset, path)
    return dataset
