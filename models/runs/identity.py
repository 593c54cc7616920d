"""What makes two runs the same run: all that changes the result, and nothing else."""

import math
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from featurestore.axes import END, START
from featurestore.catalog.experiment import Experiment, Normalize
from featurestore.plugins import OwnCode, is_own
from featurestore.reading.calls import call_table
from featurestore.reading.stretches import narrowed
from featurestore.splits.cohorts import UNIT, WORKING, select
from featurestore.splits.split import Partition
from featurestore.splits.splitfile import UNUSED
from models.cnn import NETWORKS
from models.registry import LEARNERS, learner_class
from models.runs.folder import RECORD, RunFolder, read_json
from models.runs.record import Record, json_hash

COLUMNS = ["dataset", "recording", "subject", "cohort", "label", "target", "split", "fold"]
COLUMNS += [START, END, UNIT, "test_fold"]
"""All that a model or a score takes from the sheet."""
OF_SWEEPS = {"sweep", "drop_early"}
IN_THE_DATA = {
    "dataset",
    "features",
    "where",
    "split",
    "target",
    "control",
    "positive",
    "test_sets",
}
"""Settings that count through the recordings, sides and features which they choose."""


@dataclass(frozen=True)
class Identity:
    """That of the run which an experiment would give now."""

    experiment: Experiment
    partition: Partition
    catalog_folder: Path
    trials: tuple[int, ...] = ()
    """The outer folds that a sweep trains only briefly."""

    @cached_property
    def data(self) -> str:
        """A hash of the features, and of each recording used with its labels and its side."""
        table, experiment = self.partition.table, self.experiment
        table = table[table["split"] != UNUSED]
        if learner_class(experiment.model).needs_labels:
            table = table[table["target"].notna()]
        masks = test_set_masks(table, experiment)
        tested = (table["split"] == "test").to_numpy()
        test_sets = {name: mask[tested].tolist() for name, mask in masks.items()}
        rows = table[COLUMNS].astype(object).fillna("").map(str).to_numpy().tolist()
        parts = (
            part.table.loc[table.index, ["split", "fold"]] for part in self.partition.outer_folds
        )
        keys = [
            self._feature_keys(),
            self._audio_keys(rows),
            *(_as_text(part) for part in parts),
        ]
        keys += [self.network.digest] if self.network else []
        keys += self._calls(table)
        return json_hash([keys, rows, self.partition.target.classes, test_sets])

    @cached_property
    def network(self) -> OwnCode | None:
        """The lab's own, if the experiment names one."""
        model = self.experiment.model
        return OwnCode.beside(self.catalog_folder, model) if is_own(model) else None

    @property
    def start(self) -> RunFolder | None:
        """The run whose weights are the starting point."""
        start = self.experiment.pretraining.start_from
        used = start is not None and self.experiment.model == "tfc"
        return RunFolder(self.catalog_folder / str(start)) if used else None

    @cached_property
    def start_weights(self) -> str | None:
        """A hash of those weights, if they are there."""
        if self.start is None or not self.start.finished:
            return None
        weights = self.start.model(1).glob("[!.]*.safetensors")
        return json_hash(self.start.digests(*weights))

    @cached_property
    def settings(self) -> str:
        """A hash of the settings that count."""
        normalize = learner_class(self.experiment.model).normalize_for(self.experiment)
        return json_hash(_effective(self.experiment, normalize))

    @cached_property
    def fingerprint(self) -> str:
        start = self.start and (self.start_weights or self.experiment.pretraining.start_from)
        return json_hash([self.settings, self.data, start, *self.trials])

    def matches(self, record: Record, folder: Path) -> bool:
        """Whether the finished run in a folder is this one."""
        if (saved_settings(record), record.trials) != (self.settings, self.trials):
            return False
        if record.data is None:
            return self._matches_by_fingerprint(record)
        # The weights that a run started from may be gone since, or be replaced by its own.
        if self.start and (not self.start_weights or self.start.path.resolve() == folder.resolve()):
            then, now = record.experiment.pretraining, self.experiment.pretraining
            same_start = then.start_from == now.start_from
        else:
            same_start = record.start_weights == self.start_weights
        return same_start and record.data == self.data

    def _matches_by_fingerprint(self, record: Record) -> bool:
        """A run of release 0.1.0 has only one hash, of its settings and its whole sheet."""
        table, start = self.partition.table, self.experiment.pretraining.start_from
        earlier = self.catalog_folder / (start or "") / RECORD
        parts = [
            record.featurestore,
            record.all_settings,
            self._feature_keys(),
            self._audio_keys(table[["dataset", "recording"]].to_numpy().tolist()),
            _as_text(table.drop(columns=[*WORKING, "test_fold"])),
            read_json(earlier).get("fingerprint") if start and earlier.exists() else None,
        ]
        same_sets = record.experiment.test_sets == self.experiment.test_sets
        same_classes = record.target == self.partition.target and not self.partition.outer_folds
        views = self.partition.views.values()
        if any(view.settings.columns.start or view.settings.columns.end for view in views):
            return False
        return same_sets and same_classes and json_hash(parts) == record.fingerprint

    def _feature_keys(self) -> list[str]:
        names = self.experiment.features
        return [view.feature(name).key for view in self.partition.views.values() for name in names]

    def _calls(self, table: pd.DataFrame) -> list[Any]:
        """The settings of its calls features, and the calls that a model reads, as corrected.

        A key in the store stands for neither.
        """
        found: list[Any] = []
        for dataset, rows in table.groupby("dataset"):
            view = self.partition.views[dataset]
            for name in self.experiment.needed_features:
                if (feature := view.catalog.feature(name)).kind != "calls":
                    continue
                found.append(feature.model_dump(mode="json", exclude={"annotations", "bout_gap"}))
                if name in self.experiment.features:
                    calls = narrowed(rows, call_table(view, name, rows["recording"]), None, True)
                    found.append(_as_text(calls[["recording", START, END]]))
        return found

    def _audio_keys(self, rows: list[list[str]]) -> list[str]:
        return [self.partition.views[dataset].audio[id].key for dataset, id, *_ in rows]


def saved_settings(record: Record) -> str:
    """`Identity.settings` of a saved run, taken afresh so that a newer key changes nothing."""
    return json_hash(_effective(record.experiment, record.normalize))


def test_set_masks(table: pd.DataFrame, experiment: Experiment) -> dict[str, np.ndarray]:
    """For each of `test_sets`, which recordings pass any of its filters."""
    masks = {name: np.zeros(len(table), bool) for name in experiment.test_sets}
    for name, filters in experiment.test_sets.items():
        for where in filters:
            masks[name] |= select(table, where).to_numpy()
    return masks


def _effective(experiment: Experiment, normalize: Normalize) -> dict[str, Any]:
    """The settings that the model reads, in one form however they were written."""
    segment = experiment.segment
    of_networks = {"preset", "training", "pretraining"}
    settings = experiment.model_dump(mode="json", exclude={*OF_SWEEPS, *IN_THE_DATA, *of_networks})
    settings["segment"] |= {
        "hop": segment.hop or segment.length,
        "test_hop": experiment.test_segment.hop or segment.length,
        "normalize": normalize,
    }
    for key in ("within", "outside"):
        # Absent unless set, as in the runs that were saved without them.
        if isinstance(choice := settings["segment"].pop(key), dict):
            choice = {name.casefold(): sorted(set(values)) for name, values in choice.items()}
        settings["segment"] |= {key: choice} if choice else {}
    # A recipe fills in the model's defaults. Some depend on the amount of data, so it is taken
    # for the least and for the most, where no given value can equal both.
    sizes = (1, 10**9)
    if experiment.model in NETWORKS or is_own(experiment.model):
        from models.cnn.recipes import recipe_for

        paper = experiment.preset == "paper"
        recipes = [recipe_for(n, n, experiment.training, paper, rate=math.inf) for n in sizes]
    elif experiment.model == "tfc":
        from models.contrastive.recipes import fine_tuning, pretraining

        recipes = [stage(experiment, n) for stage in (pretraining, fine_tuning) for n in sizes]
        # Its usual scaling follows the feature, which counts in the data.
        settings["segment"]["normalize"] = segment.normalize or "none"
        in_recipes = {"epochs", "batch_size", "learning_rate"}
        settings |= experiment.pretraining.model_dump(exclude={"start_from", *in_recipes})
    elif LEARNERS.get(experiment.model) == LEARNERS["svm"]:
        return settings
    else:
        return settings | experiment.model_dump(mode="json", include=of_networks)
    return settings | {"preset": experiment.preset, "recipes": [*map(asdict, recipes)]}


def _as_text(table: pd.DataFrame) -> str:
    """The same on every system, so that a run is known again on another."""
    return table.to_csv(index=False, lineterminator="\n")
