"""Runs every check of the audit on one experiment."""

import numpy as np
import pandas as pd

from featurestore.audit.cache import measurements_of
from featurestore.audit.confounds import (
    acoustic_suspects,
    column_suspects,
    confounds,
    duration_suspect,
    file_suspects,
    other_rig,
)
from featurestore.audit.finding import Finding
from featurestore.audit.leaks import copies, namesakes, straddlers
from featurestore.audit.parts import SHEET_ROW, audited, marked, seconds_in
from featurestore.audit.quality import faults, few_subjects
from featurestore.catalog.experiment import Experiment
from featurestore.errors import FeatureStoreError
from featurestore.progress import Progress
from featurestore.reading.reader import Reader
from featurestore.splits.cohorts import gather
from featurestore.splits.split import partition_subjects
from featurestore.target import VALUE


def audit(
    store: Reader, experiment: str | Experiment, *, progress: Progress | None = None
) -> list[Finding]:
    """Leaks, then confounds, then matters of quality, in an experiment whose datasets are built.

    The first audit reads each recording once, and keeps a small summary in the store.
    """
    if isinstance(experiment, str):
        experiment = store.catalog.experiment(experiment)
    try:
        partition = partition_subjects(store, experiment)
        experiment = partition.experiment
        table, views, individuals = partition.table, partition.views, partition.individuals
        trained = np.any(
            [part.table["split"].isin(["train", "valid"]) for part in partition.parts], 0
        )
        undivided = []
    except FeatureStoreError as error:
        cohorts = gather(store, experiment)
        table, views, individuals = cohorts.table, cohorts.views, cohorts.individuals
        table = table.assign(
            side=table["split"].fillna("train"), fold=0, test_fold=0, target=table[VALUE]
        )
        trained = table["side"] != "test"
        found = "The subjects cannot be divided, so only the sheet's own split was checked."
        undivided = [Finding("quality", "split", found, "Training would stop here:", str(error))]
    divided = [*straddlers(table, views, experiment.split.group), *namesakes(table, individuals)]

    segment = experiment.segment
    # With outer folds every subject is trained on, and only a filter can leave recordings out.
    rig = table["split"].where(table["split"] == "test").mask(trained, "training")
    table = table.assign(subject=individuals, side_key=rig).drop_duplicates([*SHEET_ROW, "target"])
    bounds = audited(table, views, experiment)
    table, bounds = table[list(map(bool, bounds))].reset_index(drop=True), [*filter(None, bounds)]
    if table.empty:
        raise FeatureStoreError(
            f"segment.start is {segment.start:g} s, past the end of every recording. Lower it."
        )
    rig, durations = table.pop("side_key"), pd.Series(map(seconds_in, bounds))

    places = list(zip(table["dataset"], table["recording"], strict=True))
    audio = [views[dataset].audio[recording] for dataset, recording in places]
    names = [f"{dataset}/{id}" if len(views) > 1 else id for dataset, id in places]
    measured, limits = measurements_of(store, views, places, experiment.features, progress, bounds)
    equipment = [*acoustic_suspects(measured), *file_suspects(audio)]
    # How much a subject says or calls is no fault of the recording.
    others = [] if marked(experiment).within else [duration_suspect(durations)]
    others += column_suspects(table, views, experiment)
    # Where annotations are the target, a recording has a row for each class.
    once = np.flatnonzero(~table.duplicated(SHEET_ROW))
    named, sounds = [names[row] for row in once], [measured[row] for row in once if measured]
    return [
        *divided,
        *copies(table.take(once), named, sounds),
        *confounds(table, [*equipment, *others], experiment),
        *other_rig(table["subject"], rig, equipment),
        *faults(named, durations[once].reset_index(drop=True), sounds, table["target"].take(once)),
        *(undivided or few_subjects(table, experiment)),
        *limits,
    ]
