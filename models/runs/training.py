"""One experiment, from the cache to a finished run folder."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from featurestore.audit import Finding, audit, refuse_grave
from featurestore.catalog.experiment import Experiment
from featurestore.errors import FeatureStoreError
from featurestore.parallel import Observer, unobserved, usable_cores
from featurestore.progress import Progress, silent
from featurestore.settings import check_name
from featurestore.store import FeatureStore
from models.registry import learner_class
from models.runs.covariates import covariate_scores
from models.runs.features import build_missing
from models.runs.fitting import borrow, fit_all
from models.runs.folder import HISTORY, METRICS, MODEL, REPORT, RunFolder, read_json
from models.runs.methods import run_methods
from models.runs.plan import Plan, plan
from models.runs.profiling import training_profile
from models.runs.record import Record
from models.runs.results import Results
from models.runs.summary import Run, remarks
from models.runs.trust import remember

STALE_AUDIT = "The audit's findings are not those in the report. To renew it, give --overwrite."
STALE_COVARIATES = (
    "The sheet's other columns have changed since the report. To renew it, give --overwrite."
)


def train(
    store: FeatureStore,
    name: str,
    experiment: Experiment | None = None,
    *,
    out: str | Path | None = None,
    device: str = "auto",
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    forewarn: Callable[[str], None] = lambda remark: None,
    findings: Sequence[Finding] | None = None,
    report: bool = True,
    build: bool = True,
    build_notes: Sequence[str] = (),
    observe: Observer = unobserved,
    swept: bool = False,
    trials: tuple[int, ...] = (),
    lenders: Sequence[Path] = (),
) -> Run:
    """Build what is missing, train, evaluate, and write the run to `out` or `runs/<name>`.

    `experiment` stands in for the catalog's, `findings` for a fresh audit, and `build_notes` for
    those of a build. `forewarn` is told the findings and notes before training starts. The same
    call carries on after a kill, and trains nothing once the run is finished.
    A run that is `swept` is one of several, from which a sweep chooses. The sweep may want
    only `trials` of some outer folds, and name finished runs as `lenders` of the same models.
    """
    if experiment is None and (experiment := store.catalog.experiment(name)).sweep is not None:
        raise FeatureStoreError(f"{name} is a sweep. Run it with models.sweeps.run_sweep.")
    progress = progress or silent
    learner_class(experiment.model)
    folder = RunFolder(Path(out) if out else default_folder(store, name))
    if overwrite or not folder.holds_a_run:
        folder.check()
    if build:
        options: dict[str, Any] = {"workers": workers, "scheduler": scheduler, "observe": observe}
        build_notes = build_missing(store, experiment, device=device, progress=progress, **options)
        for remark in remarks([], build_notes):
            forewarn(remark)
    planned = plan(store, name, experiment, device, trials)
    remember(planned.record, folder.path)
    if not overwrite and folder.finished:
        saved = Record.read(folder.path)
        if planned.identity.matches(saved, folder.path):
            saved.check(folder.path, MODEL, METRICS)
            if report and not (folder.path / REPORT).exists():
                saved.check(folder.path, HISTORY)
                _report_afterwards(store, planned, folder, device)
            metrics = read_json(folder.path / METRICS)
            # A column that changes no score can still show a leak or a confound.
            fresh = audit(store, experiment, progress=progress) if findings is None else findings
            if (found := [finding.as_json() for finding in fresh]) != metrics["findings"]:
                metrics["findings"], build_notes = found, [*build_notes, STALE_AUDIT]
            covariates = covariate_scores(planned.partition)
            if metrics.get("covariates", covariates) != covariates:
                metrics["covariates"], build_notes = covariates, [*build_notes, STALE_COVARIATES]
            return Run(folder.path, metrics, trained=False, build_notes=build_notes)
    cores = threadpool_limits(workers and min(workers, usable_cores()))
    with cores, folder.claimed(planned.record.fingerprint, overwrite) as draft:
        resumed = any(draft.path.glob("fold-*/*")) or draft.model(1).exists()
        if findings is None:
            findings = audit(store, experiment, progress=progress)
        refuse_grave(findings)
        found = [finding.as_json() for finding in findings]
        for remark in remarks(found, planned.notes):
            forewarn(remark)
        store.pin(folder.path, planned.sides.entries)
        planned.record.profile = training_profile(store, planned)
        borrow(planned, draft, lenders)
        learners = fit_all(planned, draft, device, progress, observe)
        progress(1, 1, "scoring")
        results = Results(planned, learners)
        metrics = results.metrics(found, build_notes) | {"swept": swept}
        if report:
            progress(1, 1, "writing the report")
            _report(store, draft, results, metrics)
        results.write(draft.path, metrics)
        run_methods(planned.partition, results.record, metrics).write(draft.path)
    return Run(folder.path, read_json(folder.path / METRICS), trained=True, resumed=resumed)


def default_folder(store: FeatureStore, name: str) -> Path:
    """`runs/<name>`, beside the catalog."""
    check_name(name, "experiments")
    return store.catalog.folder / "runs" / name


def _report_afterwards(store: FeatureStore, planned: Plan, folder: RunFolder, device: str) -> None:
    """Add the report to a run that was finished without one."""
    learners = []
    for fold, history in enumerate(read_json(folder.path / HISTORY), 1):
        learners.append(planned.record.learner(device, folder.model(fold)))
        learners[-1].history = history
    _report(store, folder, Results(planned, learners), read_json(folder.path / METRICS))


def _report(
    store: FeatureStore, folder: RunFolder, results: Results, metrics: dict[str, Any]
) -> None:
    from models.runs.report import write_report

    write_report(folder.path / REPORT, store, results, metrics)
