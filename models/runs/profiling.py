"""Measures the audio that a run is trained on."""

import numpy as np

from featurestore.audit.cache import best_feature, measurements_of
from featurestore.audit.parts import SHEET_ROW, heard
from featurestore.axes import END
from featurestore.reading.reader import Reader
from featurestore.splits.cohorts import INDIVIDUAL
from models.runs.doubts import MOST_RECORDINGS, Profile
from models.runs.extract import lowest_rate
from models.runs.plan import Plan, unlevelled

PASSBAND = 0.87
"""The share of a recording's band that filters and resamplers leave alone."""


def training_profile(store: Reader, plan: Plan) -> Profile:
    """From the audit's kept measurements, of recordings from as many subjects as possible."""
    partition, record = plan.partition, plan.record
    sides = [part.rows(side) for part in partition.parts for side in ("train", "valid")]
    rows = partition.table[np.any(sides, axis=0)]
    if partition.target:
        rows = rows[rows["target"].notna()]
    rows = rows[rows[END] > partition.experiment.segment.start].drop_duplicates(SHEET_ROW)
    rows = rows.assign(bounds=heard(rows, partition.views, partition.experiment))
    rows = rows[rows["bounds"].map(bool)].sample(frac=1, random_state=0)
    turns = rows.groupby(INDIVIDUAL).cumcount().to_numpy()
    rows = rows.iloc[np.argsort(turns, kind="stable")[:MOST_RECORDINGS]]
    places, names = list(zip(rows["dataset"], rows["recording"], strict=True)), [*record.features]
    bounds = list(rows["bounds"])
    measurements, _ = measurements_of(store, partition.views, places, names, None, bounds)
    feature = None
    if not all(each.sound for each in measurements):  # Only the audio itself gives that hash.
        feature = best_feature(partition.views[places[0][0]], places[0][1], names)
    top = PASSBAND * max(lowest_rate(record, name) for name in names) / 2
    levelled = record.normalize == "level" or record.experiment.model == "tfc"
    heeds_level = not levelled or bool(unlevelled(plan.sides))
    return Profile.of(measurements, list(rows[INDIVIDUAL]), top, feature, heeds_level)
