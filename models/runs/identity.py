"""What makes two runs the same run."""

import json
from hashlib import sha256
from typing import TYPE_CHECKING

import featurestore
from featurestore.catalog.experiment import Experiment
from featurestore.experiments.division import Division, divide
from models.runs.folder import RunFolder

if TYPE_CHECKING:
    from featurestore.store import FeatureStore


def fingerprint(
    store: "FeatureStore", experiment: Experiment, division: Division | None = None
) -> str:
    """A hash of the settings, features, recordings, sheet, split and starting weights."""
    division = division or divide(store, experiment)
    start = experiment.pretraining.start_from
    views, places = division.views, division.table[["dataset", "recording"]].to_numpy()
    parts = [
        featurestore.__version__,
        experiment.model_dump(mode="json", exclude={"sweep"}),
        [view.feature(name).key for view in views.values() for name in experiment.features],
        [views[dataset].audio[recording].key for dataset, recording in places],
        division.table.to_csv(index=False),
        RunFolder(store.catalog.folder / start).finished_as() if start else None,
    ]
    return sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
