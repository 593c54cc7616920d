"""Trains a sweep's runs on its workers, and keeps account of those that fail."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from featurestore.errors import Fault, FeatureStoreError
from featurestore.parallel import Executor, Observer, usable_cores
from featurestore.progress import Progress
from featurestore.store import FeatureStore
from models.runs.folder import HISTORY, METRICS, MODEL, RunFolder
from models.runs.record import Record
from models.runs.training import train
from models.sweeps.ranking import LEVELS, Finished

MEMORY_A_RUN = 4 * 2**30
_ONE_AT_A_TIME = threading.Lock()
"""The threads of a cluster's worker share PyTorch's settings, so they take turns."""


@dataclass
class Runner:
    pool: Executor
    observe: Observer
    progress: Progress
    catalog: Path
    name: str
    options: dict[str, Any]
    """For `train`, with `device`, `workers` and `overwrite` among them."""
    faults: dict[Path, str] = field(default_factory=dict)
    """For each folder met so far, why its run cannot be used, or an empty string."""
    trained: set[Path] = field(default_factory=set)

    def finish(self, runs: Sequence[Finished], noun: str = "runs", here: bool = False) -> None:
        """Train those that are not there yet. A few can have every core `here`, one by one."""
        pending: list[Finished] = []
        for run in {run.folder: run for run in reversed(runs)}.values():
            if self.has(run.folder):
                self.faults[run.folder] = self.faults.get(run.folder) or _damage(run.folder)
            elif run.folder not in self.faults:
                pending.insert(0, run)
        if not pending:
            return
        total = len(pending)

        def done(batch: list[Finished], results: Sequence[Fault | None]) -> None:
            self.faults[batch[0].folder] = results[0].reason if results[0] else ""
            self.trained |= set() if results[0] else {batch[0].folder}
            count = sum(run.folder in self.faults for run in pending)
            self.progress(count, total, f"{count} of {total} {noun}; {batch[0]}")

        self.progress(0, total, f"0 of {total} {noun}")
        device = self.pool.device(self.options["device"])
        job = partial(_train, self.catalog, self.name, self.options | {"device": device})
        if here and not self.pool.remote and not on_a_gpu(device):
            for run in pending:
                done([run], self.observe("run", str(run), partial(job, [run])))
            return
        # Processes of one thread: their number changes no result. The longest go first.
        batches = [[run] for run in sorted(pending, key=lambda run: len(run.trials))]
        self.pool.map("run", job, batches, done, processes=True, gpu=device != "cpu")

    def has(self, folder: Path) -> bool:
        """Whether a run is there that this sweep may use."""
        fresh = folder in self.trained or not self.options["overwrite"]
        return fresh and RunFolder(folder).finished

    def lends(self, folder: Path) -> bool:
        return self.has(folder) and not _damage(folder)


def on_a_gpu(device: str) -> bool:
    if device == "cpu":
        return False
    from models.training.machine import torch_device

    return torch_device(device) != "cpu"


def runs_at_once(device: str, workers: int | None) -> int:
    """A run for each core that memory allows, or one on a GPU, which a run expects to itself."""
    from distributed.system import MEMORY_LIMIT

    if on_a_gpu(device):
        return 1
    return workers or max(1, min(usable_cores(), MEMORY_LIMIT // MEMORY_A_RUN))


def _damage(home: Path) -> str:
    """Why a finished run cannot be trusted, or an empty string."""
    try:
        Record.read(home).check(home, MODEL, METRICS, HISTORY, *LEVELS.values())
    except FeatureStoreError as error:
        return f"{error} To train only this run again, delete its folder."
    return ""


def _train(
    catalog: Path, name: str, options: dict[str, Any], batch: list[Finished]
) -> list[Fault | None]:
    (run,) = batch
    options = options | {
        "out": run.folder,
        "findings": run.findings,
        "trials": run.trials,
        "lenders": run.lenders,
    }
    try:
        with _ONE_AT_A_TIME:
            store, experiment = FeatureStore(catalog), run.variant.experiment
            train(store, name, experiment, report=False, build=False, **options)
    except Exception as error:  # Whatever befalls one run, the others go on.
        return [Fault.of(error)]
    return [None]
