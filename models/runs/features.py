"""Building the features that a run lacks."""

from functools import partial
from typing import Any

from featurestore.catalog.experiment import Experiment
from featurestore.parallel import Observer, unobserved
from featurestore.store import FeatureStore
from featurestore.transforms.device import GPUS


def feature_device(device: str) -> str:
    """Where a model's features are computed. A network on the GPU does not need CuPy."""
    return "auto" if device in GPUS else device


def build_missing(
    store: FeatureStore,
    experiment: Experiment,
    *,
    device: str = "auto",
    observe: Observer = unobserved,
    **options: Any,
) -> list[str]:
    """Compute the experiment's features, with a build's options, and return the build's notes."""
    notes: list[str] = []
    options |= {
        "device": feature_device(device),
        "features": experiment.needed_features,
        "observe": observe,
    }
    for dataset in experiment.datasets:
        if absent := store.cache_only(dataset):
            notes += absent
            continue
        summary = observe("build", dataset, partial(store.build, dataset, **options))
        notes += summary.remarks()
    return notes
