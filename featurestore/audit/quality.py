"""Finds faulty and unusual recordings, and test sets too small to say much."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from featurestore.audit.finding import Finding
from featurestore.audit.measure import Measurements
from featurestore.audit.pauses import background, pauseless, sustained
from featurestore.catalog.experiment import Experiment
from featurestore.errors import listing
from featurestore.text import counted

CLIPPED = 1e-4  # of the samples
FAINT = -70  # dB full scale, at the peak
OFFSET = 0.02  # of full scale
STEADY = 8  # a contrast that plain noise seldom reaches
CLIFF = 20  # dB from the noise below an empty band to anything within it
UNUSUAL = 6  # robust standard deviations
WIDE = 0.2  # half of a 95% interval of UAR
FEWEST = 24  # subjects for a number: as many as that takes in two classes
MOST_GROUPS = 4

Flagged = Mapping[int, str]


def faults(
    names: Sequence[str],
    durations: pd.Series,
    measurements: Sequence[Measurements],
    groups: pd.Series,
) -> Iterator[Finding]:
    unbroken = pauseless(measurements)
    silent = {row: why for row, measured in enumerate(measurements) if (why := _silence(measured))}
    clipped = {
        row: f"{measured.clipped:.2%} of samples"
        for row, measured in sorted(enumerate(measurements), key=lambda pair: -pair[1].clipped)
        if measured.clipped > CLIPPED and row not in silent
    }
    shifted = {
        row: f"{measured.offset:+.1%} of full scale"
        for row, measured in enumerate(measurements)
        if abs(measured.offset) > OFFSET
    }
    empty = {
        row: why
        for row, measured in enumerate(measurements)
        if (why := empty_band(measured, unbroken[row]))
    }
    unusual = {
        row: why for row, why in _outliers(durations, measurements).items() if row not in silent
    }
    checks: list[tuple[str, Flagged, str, str]] = [
        (
            "clipping",
            clipped,
            "Clipping, which adds false harmonics, is in",
            "Record with less gain, or exclude the worst.",
        ),
        (
            "silence",
            silent,
            "Silence, or nothing but steady noise, fills",
            "Check the microphone and the dataset's channel, and exclude empty recordings.",
        ),
        (
            "offset",
            shifted,
            "A steady (DC) offset, which is no sound and leaves less room for any, is in",
            "Check the recorder, and switch on its high-pass filter.",
        ),
        (
            "empty upper band",
            empty,
            "An empty upper band, as left by upsampling, a codec or a filter, is in",
            "Use the originals, or set fmax below the lowest such limit.",
        ),
        (
            "outlier",
            unusual,
            "Outlying values, far from the rest, are in",
            "Look at them with featurestore plot, and exclude any that are faulty.",
        ),
    ]
    for check, flagged, found, advice in checks:
        if flagged:
            share = f"{len(flagged):,} of {counted(len(names), 'recording')}"
            evidence = listing((f"{names[row]} ({why})" for row, why in flagged.items()), 5)
            evidence = f"See {evidence}.{_by_group(groups, list(flagged))}"
            yield Finding("quality", check, f"{found} {share}.", evidence, advice)
    if unbroken.sum() > len(names) / 4:
        yield Finding(
            "quality",
            "no pauses",
            f"A sustained sound fills {unbroken.sum():,} of {counted(len(names), 'recording')},"
            " with no pause.",
            "The room cannot be heard in them, so the audit cannot tell whether it differs between"
            " the groups.",
            "Record all in the same conditions, and keep a second before and after each sound.",
        )


def few_subjects(table: pd.DataFrame, experiment: Experiment) -> Iterator[Finding]:
    """Whether the subjects behind the headline score are enough."""
    labelled = table[table["target"].notna()]
    side, scored = "test", labelled[labelled["split"] == "test"]
    if scored.empty:
        side = "validation"
        scored = labelled[(labelled["split"] == "valid") | (labelled["fold"] > 0)]
    if scored.empty:
        return
    count = scored["subject"].nunique()
    if experiment.task == "regression":
        if count >= FEWEST:
            return
        evidence = (
            f"With {counted(count, 'subject')}, an r under {_least_r(count):.2f} may be chance."
        )
    else:
        sizes = scored.groupby("target")["subject"].nunique()
        # Each class's recall is a proportion, whose variance is greatest at a half.
        reach = 1.96 * np.sqrt((0.25 / sizes).sum()) / len(sizes)
        if reach <= WIDE + 1e-3:
            return
        each = listing(f'{size} of class "{name}"' for name, size in sizes.items())
        evidence = f"With {each}, the subject UAR is uncertain by up to ±{min(reach, 0.5):.2f}."
    advice = "Add subjects."
    if not table["test_fold"].any() and count < labelled["subject"].nunique():
        advice = (
            "Add subjects, or have all of them tested in outer folds: remove split.holdout,"
            " split.from and the dataset's columns.split."
        )
    found = f"There are too few {side} subjects for the interval to mean much."
    yield Finding("quality", "few subjects", found, evidence, advice)


def _least_r(subjects: int) -> float:
    """The 95% limit of a correlation by chance, by Fisher's transformation."""
    return float(np.tanh(1.96 / np.sqrt(subjects - 3))) if subjects > 3 else 1


def _by_group(groups: pd.Series, rows: list[int]) -> str:
    """A fault that falls mostly in one group may be taken for a difference."""
    sizes, hit = groups.value_counts().sort_index(), groups.take(rows).value_counts()
    if len(rows) < 2 or not 1 < len(sizes) <= MOST_GROUPS:
        return ""
    counts = (f"{hit.get(name, 0):,} of {size:,} in {name}" for name, size in sizes.items())
    return f" That is {', '.join(counts)}."


def _silence(measured: Measurements) -> str | None:
    if measured.dead > 0.5:
        return f"{measured.dead:.0%} digital silence"
    # Only samples show the level against full scale.
    if measured.peak < FAINT and not np.isnan(measured.clipped):
        return f"peak {measured.peak:.0f} dB full scale"
    if measured.contrast < STEADY and not sustained(measured):
        return "no sound above its background"
    return None


def empty_band(measured: Measurements, unbroken: bool) -> str | None:
    """Where even the noise stops, and nothing sounds above."""
    hz = measured.frequencies
    if len(hz) < 8:
        return None
    limits = hz[-1] * np.geomspace(1 / 16, 0.86, 40)
    above = np.maximum.accumulate(measured.mean[::-1])[::-1][np.searchsorted(hz, limits)]
    below = np.interp(limits[:, None] * [0.55, 0.6, 0.65, 0.7, 0.75], hz, measured.quiet)
    # A voice fades toward high frequencies by itself, so only its troughs can stand for the noise.
    noise = below.min(axis=1) if unbroken else np.median(below, axis=1)
    cliffs = np.flatnonzero(noise - above > CLIFF)
    return f"nothing above {limits[cliffs[0]] / 1000:.2g} kHz" if cliffs.size else None


def _outliers(durations: pd.Series, measurements: Sequence[Measurements]) -> Flagged:
    if len(durations) < 8:
        return {}
    # Each measure, the least departure that matters, and how to word one.
    lengths = np.log(durations.to_numpy())
    measures = [(lengths, np.log(8), lambda off: f"{np.exp(off):.2g} times the usual duration")]
    quiet = background(measurements) if measurements else pd.DataFrame()
    if not quiet.empty:
        floor = quiet.mean(axis=1)
        shape = quiet.sub(floor, axis=0)
        distance = ((shape - shape.median()) ** 2).mean(axis=1, skipna=False) ** 0.5
        peaks = np.array([measured.peak for measured in measurements])
        measures += [
            (distance.to_numpy(), 3, lambda off: f"background of another colour, by {off:.0f} dB"),
            (peaks, 12, lambda off: f"peak {off:+.0f} dB from the usual"),
            (floor.to_numpy(), 10, lambda off: f"background {off:+.0f} dB from the usual"),
        ]
    flagged: dict[int, str] = {}
    for values, least, worded in measures:
        off = pd.Series(values) - pd.Series(values).median()
        limit = max(least, UNUSUAL * 1.4826 * off.abs().median())
        flagged |= {int(row): worded(off[row]) for row in np.flatnonzero(off.abs() > limit)}
    return flagged
