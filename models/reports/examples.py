"""Example segments, and where in them a model looks."""

from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from featurestore.axes import FREQUENCY
from featurestore.reading.segments import Segments
from models.evaluation.predictions import Predictions
from models.reports.curves import DASHES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CLASSES = 4
SAMPLE_VALUES = 4_000_000
"""Saliency is averaged over as many segments of a class as hold this many values, 4 to 64."""

Saliency = dict[str, np.ndarray]


def choose_examples(segments: Segments, answers: Predictions | None) -> list[Segments]:
    """Some segments of each class, spread over its subjects and led by the surest."""
    if answers is None:
        return [segments.take([index]) for index in sorted({0, len(segments) // 2})]
    size = sum(frames * width for frames, width in segments.shapes.values())
    count = int(np.clip(SAMPLE_VALUES // size, 4, 64))
    chosen = []
    for label in np.unique(segments.labels[segments.labels >= 0])[:MOST_CLASSES]:
        own = np.flatnonzero(segments.labels == label)
        surest = own[answers.probabilities[own, label].argmax()]
        spread = own[np.unique(np.linspace(0, len(own) - 1, count).astype(int))]
        chosen.append(segments.take([surest, *spread]))
    return chosen


def example_figure(examples: list[Segments], saliency: list[Saliency]) -> Figure:
    """A column for each class's first segment: each feature, and under it its saliency."""
    rows = [(name, False) for name in examples[0].tracks]
    if saliency:
        rows = [(name, looked) for name, _ in rows for looked in (False, True)]
    figure = Figure(figsize=(10, 2.3 * len(rows) + 0.3), layout="constrained")
    grid = figure.subplots(len(rows), len(examples), squeeze=False, sharex="col", sharey="row")
    for number, (column, segments) in enumerate(zip(grid.T, examples, strict=True)):
        for axes, (name, looked) in zip(column, rows, strict=True):
            values = saliency[number][name][0] if looked else segments.read(name, 0)
            _draw(axes, values, segments, name, "Greys" if looked else "viridis")
            axes.set_title(f"saliency in {name}" if looked else name, fontsize="small")
            axes.label_outer()
        row = segments.table.iloc[0]
        label = f"{row['label']}: " if segments.classes else ""
        column[0].set_title(f"{label}{row['subject']}"[:40] + f"\n{rows[0][0]}", fontsize="medium")
    return figure


def attention_figure(examples: list[Segments], saliency: list[Saliency]) -> Figure:
    """Each class's mean saliency against frequency, and against time in the segment."""
    panels = [
        (name, axis)
        for name, (_, width) in examples[0].shapes.items()
        for axis in ((1, 0) if width > 1 else (0,))
    ]
    figure = Figure(figsize=(10, 2.8 * ((len(panels) + 1) // 2)), layout="constrained")
    for place, (name, axis) in enumerate(panels, 1):
        axes = figure.add_subplot((len(panels) + 1) // 2, 2, place)
        own = examples[0].axes[name]
        lines = []
        for maps, dashes in zip(saliency, cycle(DASHES)):
            profile = maps[name].mean(axis=(0, 2 - axis))
            places = _ticks(examples[0], name)[0] if axis else own.times(0, len(profile))
            lines += axes.plot(places, profile / (profile.mean() or 1), linestyle=dashes)
        across = _ticks(examples[0], name)[1] if axis else "Time in the segment (s)"
        axes.set(title=name, xlabel=across, ylabel="Saliency (mean 1)", ylim=(0, None))
        axes.legend(lines, [each.classes[each.labels[0]] for each in examples])
    return figure


def _ticks(segments: Segments, name: str) -> tuple[np.ndarray, str]:
    own = segments.axes[name]
    if own.name == FREQUENCY:
        return np.array(own.ticks, float) / 1000, "Frequency (kHz)"
    return np.arange(len(own.ticks)), own.name.capitalize()


def _draw(axes: "Axes", values: np.ndarray, segments: Segments, name: str, colours: str) -> None:
    own = segments.axes[name]
    times = segments.starts[0] + own.times(0, len(values))
    axes.set_xlabel("Time (s)")
    if values.shape[1] == 1:
        axes.plot(times, values[:, 0], linewidth=0.5)
        return
    ticks, title = _ticks(segments, name)
    if own.name != FREQUENCY:  # Each row has a unit of its own, and so gets a scale of its own.
        lowest = np.fmin.reduce(values)
        values = (values - lowest) / np.fmax(np.fmax.reduce(values) - lowest, 1e-12)
        axes.set_yticks(ticks, [str(tick) for tick in own.ticks], fontsize=5)
    half = (ticks[1] - ticks[0]) / 2
    extent = times[0] - own.step / 2, times[-1] + own.step / 2, ticks[0] - half, ticks[-1] + half
    axes.imshow(values.T, origin="lower", aspect="auto", extent=extent, cmap=colours)
    axes.set_ylabel(title)
