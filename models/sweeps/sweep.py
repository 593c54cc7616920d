"""Runs every variant of an experiment that is not already there, and ranks them."""

import re
import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from featurestore.audit import Finding, audit, refuse_grave
from featurestore.build.workers import WorkerDied, Workers, usable_cores
from featurestore.catalog.experiment import Experiment
from featurestore.errors import FeatureStoreError
from featurestore.experiments.division import divide
from featurestore.progress import Progress, silent
from featurestore.store import FeatureStore
from models.runs.features import build_missing
from models.runs.folder import REPORT, RunFolder
from models.runs.identity import fingerprint
from models.runs.training import default_folder, train
from models.sweeps.leaderboard import Leaderboard
from models.sweeps.ranking import Finished, rank
from models.sweeps.variants import Failure, Variant, variants

MEMORY_A_RUN = 4 * 2**30
_ONE_AT_A_TIME = threading.Lock()
"""The threads of a cluster's worker share PyTorch's random numbers, so they take turns."""


def run_sweep(
    store: FeatureStore,
    name: str,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Leaderboard:
    """Train each run of the experiment's `sweep:` into a folder of its own under `out`.

    A run's folder is named after its settings and data. So the same call carries on after a kill,
    and a changed run is trained beside the old one, which is left alone.
    """
    progress = progress or silent
    folder = (Path(out) if out else default_folder(store, name)).absolute()
    if RunFolder(folder).finished and not overwrite:
        raise FeatureStoreError(
            f"{folder} holds a single run, not a sweep. Choose another --out, or give --overwrite."
        )
    wanted, failed = variants(store.catalog, name)
    options = {"device": device, "workers": workers, "scheduler": scheduler, "progress": progress}
    wanted, unbuilt = _with_features(store, wanted, options)
    failed += unbuilt
    _refuse_if_none(wanted, failed)

    whole = _on_all_features(wanted)
    division = divide(store, whole)
    division.refuse_leaks()
    if not division.classes:
        raise FeatureStoreError("A sweep ranks scores, and there are no labels. Set columns.label.")
    findings = audit(store, whole, progress=progress)
    refuse_grave(findings)
    if RunFolder(folder).finished:
        RunFolder(folder).empty()
    folder.mkdir(parents=True, exist_ok=True)
    runs = [
        Finished(each, _home(folder, each, fingerprint(store, each.experiment, division)))
        for each in wanted
    ]
    pending = [run for run in runs if overwrite or not RunFolder(run.folder).finished]

    job = partial(_train, store.catalog.path, name, findings, device)
    faults: dict[Path, str] = {}
    if pending:
        with Workers(workers or _at_once(device, scheduler), scheduler) as pool:
            faults = _train_all(pool, partial(job, overwrite), pending, device, progress)
    failed += [Failure(r.variant.changes, faults[r.folder]) for r in runs if faults.get(r.folder)]
    runs = [run for run in runs if not faults.get(run.folder)]
    _refuse_if_none(runs, failed)

    standings = rank(runs)
    best = standings[0].runs[0]
    if not (best.folder / REPORT).exists():
        progress(len(pending), len(pending), "the winner's report")
        experiment = best.variant.experiment
        train(store, name, experiment, out=best.folder, device=device, build=False)
    trained = sum(not fault for fault in faults.values())
    board = Leaderboard(name, folder, standings, failed, trained, findings)
    board.write()
    return board


def _refuse_if_none(left: Sequence[object], failed: Sequence[Failure]) -> None:
    if not left:
        raise FeatureStoreError(f"Every run of the sweep failed. The first is {failed[0]}")


def _on_all_features(wanted: Sequence[Variant]) -> Experiment:
    features = dict.fromkeys(name for each in wanted for name in each.experiment.features)
    return wanted[0].experiment.model_copy(update={"features": tuple(features)})


def _with_features(
    store: FeatureStore, wanted: list[Variant], options: dict[str, Any]
) -> tuple[list[Variant], list[Failure]]:
    """Build all features in one pass over the audio. One that cannot be fails only its runs."""
    if not wanted:
        return [], []

    def fault(*features: str) -> str:
        try:
            build_missing(store, whole.model_copy(update={"features": features}), **options)
        except FeatureStoreError as error:
            return str(error)
        return ""

    whole = _on_all_features(wanted)
    if not (general := fault(*whole.features)):
        return wanted, []
    faults = {name: fault(name) for name in whole.features}
    if all(faults.values()):
        raise FeatureStoreError(general)
    usable, failed = [], []
    for each in wanted:
        if reason := max(faults[name] for name in each.experiment.features):
            failed.append(Failure(each.changes, reason))
        else:
            usable.append(each)
    return usable, failed


def _home(folder: Path, variant: Variant, key: str) -> Path:
    """The run's folder. Its name may date from a time when the sweep varied other keys."""
    words = re.sub(r"[^\w.=+-]+", "_", variant.title, flags=re.ASCII)[:80]
    return next(folder.glob(f"*-{key[:12]}"), folder / f"{words}-{key[:12]}")


def _at_once(device: str, scheduler: str | None) -> int | None:
    """A run for each core that memory allows, or one on a GPU, which a run expects to itself."""
    if scheduler:
        return None
    from distributed.system import MEMORY_LIMIT

    if device != "cpu":
        import torch

        if torch.cuda.is_available():
            return 1
    return max(1, min(usable_cores(), MEMORY_LIMIT // MEMORY_A_RUN))


def _train_all(
    pool: Workers, job: partial[str], runs: Sequence[Finished], device: str, progress: Progress
) -> dict[Path, str]:
    """Why each run failed, or an empty string."""
    faults: dict[Path, str] = {}

    def attempt(run: Finished) -> tuple[Finished, str]:
        try:
            return run, pool.call(job, run.variant.experiment, run.folder, gpu=device != "cpu")
        except WorkerDied:
            return run, "its process died, perhaps for lack of memory. Try fewer --workers."

    def done(result: tuple[Finished, str]) -> None:
        run, faults[run.folder] = result
        progress(len(faults), len(runs), f"{len(faults)} of {len(runs)} runs; {run.variant.title}")

    # A process of one thread for each run: they share no random numbers, a crash ends only one,
    # and the number of workers changes no result.
    pool.processes = True
    progress(0, len(runs), f"0 of {len(runs)} runs")
    pool.each([partial(attempt, run) for run in runs], done)
    return faults


def _train(
    catalog: Path,
    name: str,
    findings: Sequence[Finding],
    device: str,
    overwrite: bool,
    experiment: Experiment,
    out: Path,
) -> str:
    options: dict[str, Any] = {"device": device, "overwrite": overwrite, "findings": findings}
    try:
        with _ONE_AT_A_TIME:
            store = FeatureStore(catalog)
            train(store, name, experiment, out=out, report=False, build=False, **options)
    except FeatureStoreError as error:
        return str(error)
    except Exception as error:  # Whatever befalls one run, the others go on.
        return f"{type(error).__name__}: {error}"
    return ""
