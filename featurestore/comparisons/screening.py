"""The part of the audit that bears on a comparison: copies, confounds and faulty recordings."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from featurestore.analysis.compare.design import Design
from featurestore.analysis.compare.measures import Sources
from featurestore.audit import Finding
from featurestore.audit.cache import measurements_of
from featurestore.audit.confounds import (
    Suspect,
    acoustic_suspects,
    column_suspects,
    confounds,
    duration_suspect,
    file_suspects,
)
from featurestore.audit.leaks import copies
from featurestore.audit.measure import Bounds
from featurestore.audit.quality import faults
from featurestore.axes import END, RECORDING, START
from featurestore.catalog.experiment import Experiment
from featurestore.comparisons.question import Study
from featurestore.progress import Progress
from featurestore.reading.reader import Reader
from featurestore.settings import validated
from featurestore.splits.cohorts import OWN_COLUMNS
from featurestore.target import VALUE

MOST_SAMPLES = 2e8
"""Decoding more than this would take longer than all the rest of a comparison."""
SHORTEST = 5.0
ADVICE = {
    "quiet frames": "This is the room or the microphone, and can pass for a difference in the"
    " spectrum, or hide faint sounds in one group. Record all groups in the same conditions.",
    "duration": "Rates allow for that, unless subjects change as a session goes on. To check, use"
    " an equal part of each recording, with --end.",
    "silence": "A silent subject counts, with a rate of 0. Exclude a recording only if the"
    " microphone or the channel was at fault.",
}
"""By check, where the audit's own advice is about a model."""


def screen(
    store: Reader, study: Study, sources: Sources, progress: Progress
) -> tuple[list[Finding], list[str]]:
    """The audit's findings about the groups, and a note if it heard only part of the audio."""
    view, factor = study.view, next(iter(study.design.factors))
    rows = study.stretches.sort_values([RECORDING, START])
    rows = rows.assign(**{VALUE: rows[factor]})
    table = rows.drop_duplicates([RECORDING, VALUE]).reset_index(drop=True)
    audio = [view.audio[recording] for recording in table[RECORDING]]
    keys = [rows[RECORDING], rows[VALUE]]
    durations = (rows[END] - rows[START]).groupby(keys, sort=False).sum().reset_index(drop=True)

    rates, longest = [info.sample_rate for info in audio], np.inf
    if (durations * rates).sum() > MOST_SAMPLES:
        longest = max(SHORTEST, MOST_SAMPLES // sum(rates))
    limit = rows[START].groupby(keys).transform("min") + longest
    notes = [f"The audit heard only the first {longest:g} s of each recording."]
    heard = rows.assign(**{END: rows[END].clip(upper=limit)})[rows[START] < limit]
    bounds: dict[tuple[str, str], Bounds] = {}
    for place, own in heard.groupby([RECORDING, VALUE], sort=False):
        # Annotations of one kind may overlap, and each sample is heard once.
        bounds[place] = tuple(np.maximum.accumulate(own[[START, END]].to_numpy().ravel()).tolist())
    views, places = {view.name: view}, [(view.name, recording) for recording, _ in bounds]
    parts = list(bounds.values())
    measured, limits = measurements_of(store, views, places, sources.names, progress, parts)

    table = (
        table[list(view.table)]
        .rename(columns={name: f"sheet_{name}" for name in OWN_COLUMNS})
        .assign(
            **dict.fromkeys([VALUE, "target"], table[VALUE]),
            **dict.fromkeys(["side", "split"], "compared"),
            dataset=view.name,
            cohort=table.get("cohort", view.name),
            digest=[info.digest for info in audio],
        )
    )
    given = {"dataset": view.name, "features": sources.names, "segment": {"length": 1}}
    experiment = validated(Experiment, given | {"target": factor if factor in table else VALUE})
    suspects = [*acoustic_suspects(measured), *file_suspects(audio)]
    # How much a subject says is no fault of the recording.
    suspects += [] if study.question.within else [duration_suspect(durations)]
    suspects += _unadjusted(column_suspects(table, views, experiment), study.design)
    once = np.flatnonzero(~table[RECORDING].duplicated())
    names, sounds = list(table[RECORDING][once]), [measured[row] for row in once if measured]
    findings = [
        *copies(table.take(once), names, sounds),
        *confounds(table, suspects, experiment, f"the {factor}"),
        *faults(names, durations[once].reset_index(drop=True), sounds, table["target"].take(once)),
        *limits,
    ]
    findings = [replace(each, advice=ADVICE.get(each.check, each.advice)) for each in findings]
    return findings, notes if (rows[END] > limit).any() else []


def _unadjusted(suspects: Iterable[Suspect], design: Design) -> Iterator[Suspect]:
    """The sheet's columns that the models do not already allow for."""
    factor, *known = [*design.factors, *design.covariates, *design.relatives]
    for suspect in suspects:
        name = suspect.name.removeprefix("the ").removeprefix("column ").strip('"')
        if name not in (factor, *known):
            advice = f"Unless {name} defines {factor}, allow for it with --adjust."
            yield replace(suspect, advice=advice)
