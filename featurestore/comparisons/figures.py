"""A comparison's figures: every subject as a point, with the control first."""

from collections.abc import Iterator
from pathlib import Path
from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.axes import Axes as Panel
from matplotlib.collections import LineCollection

from featurestore.analysis.compare.differences import SIGNIFICANCE
from featurestore.comparisons.comparison import Comparison
from featurestore.comparisons.sentences import adjusted
from featurestore.plots.saving import save_figure
from featurestore.plots.style import COLOURS, DASHES, figure
from featurestore.text import printable

WIDTH = 7.2
"""Inches: two columns of a journal."""


class Points:
    """Each subject's mean in each group that it is in."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison, design = comparison, comparison.study.design
        own = comparison.measured.values.groupby([design.group, design.subjects]).mean()
        self.values = own.reset_index(drop=True)
        self.group, self.subject = (own.index.get_level_values(at).to_numpy() for at in (0, 1))
        self.names = [printable(name) for name in comparison.groups]
        # With two factors, the groups to be compared stand side by side at each age.
        first = len(next(iter(design.factors.values())).cat.categories)
        self.hue, block = np.divmod(np.arange(len(self.names)), len(self.names) // first)
        self.places = self.hue + block * (first + 0.5)
        self.colours = np.array(COLOURS)[self.hue % len(COLOURS)]
        self.ticks = ["\n".join(map(printable, values)) for values in design.groups]

    def numbers(self, measures: list[str]) -> pd.DataFrame:
        groups = np.array(list(self.comparison.groups))[self.group]
        return pd.DataFrame({"subject": self.subject, "group": groups}).join(self.values[measures])

    def draw(self, panel: Panel, measure: str) -> None:
        scale, table = self.comparison.scales[measure], self.comparison.table
        y = self.values[measure] * scale.factor
        # Neighbours in value get different offsets, so that no point hides another.
        turn = y.groupby(self.group).rank(method="first")
        x = self.places[self.group] + ((turn * 0.618) % 1 - 0.5) * 0.5
        ties = pd.DataFrame({"x": x, "y": y}).dropna().sort_values("x")
        lines = [
            own.to_numpy() for _, own in ties.groupby(self.subject[ties.index]) if len(own) > 1
        ]
        panel.add_collection(
            LineCollection(lines, colors="#00000018", linewidths=0.5, linestyles="-")
        )
        panel.scatter(x, y, 12, self.colours[self.group], linewidths=0, alpha=0.8, zorder=2)
        means = y.groupby(self.group).mean().dropna()
        middle = self.places[means.index]
        panel.hlines(means, middle - 0.35, middle + 0.35, "black", "-", linewidths=1.3, zorder=3)
        p = table["p_adjusted"][table["measure"] == measure]
        verdict = "smallest " * (len(p) > 1) + adjusted(p.min()) if p.count() else "not tested"
        weight = "bold" if p.min() <= SIGNIFICANCE else "normal"
        panel.set_title(f"{fill(scale.heading, 26)}\n{verdict}", size=8, weight=weight)
        crowded = sum(max(map(len, tick.split("\n"))) for tick in self.ticks) > 8 * len(self.ticks)
        panel.set_xticks(self.places, self.ticks, rotation=90 * crowded)
        panel.set(xlim=(-0.6, self.places.max() + 0.6), ylabel=scale.unit)
        panel.locator_params(axis="y", nbins=5, min_n_ticks=3, steps=[1, 2, 5, 10])
        panel.tick_params(labelsize=8)


def draw_figures(comparison: Comparison, folder: Path) -> Iterator[tuple[str, str]]:
    """Save each figure, and give its name and its `src` for the page."""
    points = Points(comparison)
    sets: dict[str, list[str]] = {"main": [], "other": [], "types": []}
    for name, measure in comparison.measured.measures.items():
        if not measure.band and points.values[name].nunique() > 1:
            sets["types" if name.startswith("share_") else measure.family].append(name)
    for name, measures in sets.items():
        if measures:
            most = 3 if name == "main" else 4
            across = int(np.clip(15 // (len(points.names) + 0.5), 1, min(most, len(measures))))
            down = -(-len(measures) // across)
            with figure(WIDTH, down * (2.5 if name == "main" else 2.0)) as picture:
                for place, measure_name in enumerate(measures, 1):
                    points.draw(picture.add_subplot(down, across, place), measure_name)
                yield name, save_figure(picture, points.numbers(measures), folder, name)
    if comparison.bands and points.values[list(comparison.bands)].notna().any(axis=None):
        yield from _spectrum(points, folder)


def _spectrum(points: Points, folder: Path) -> Iterator[tuple[str, str]]:
    comparison = points.comparison
    bands = list(comparison.bands)
    middles = np.mean(list(comparison.bands.values()), axis=1) / 1000
    with figure(WIDTH, 2.8) as picture:
        panel = picture.add_subplot()
        lines = []
        for group, own in points.values[bands].groupby(points.group):
            colour, dashes = (
                points.colours[group],
                DASHES[group % (len(points.names) // (points.hue.max() + 1)) % len(DASHES)],
            )
            each = [np.column_stack([middles, levels]) for levels in own.to_numpy()]
            panel.add_collection(
                LineCollection(each, colors=colour, linewidths=0.4, alpha=0.25, linestyles="-")
            )
            lines += panel.plot(middles, own.mean(), color=colour, ls=dashes, lw=1.8, zorder=3)
        names = [points.names[group] for group in np.unique(points.group)]
        panel.legend(lines, names, loc="upper left", bbox_to_anchor=(1, 1))
        panel.set(xlabel="Frequency (kHz)", ylabel=f"Level in {comparison.sources.frames} (dB)")
        yield "spectrum", save_figure(picture, points.numbers(bands), folder, "spectrum")

    table = comparison.table
    table = table[table["measure"].isin(bands) & (table["kind"] == "overall")]
    with figure(WIDTH, 2.8) as picture:
        panel = picture.add_subplot()
        panel.axhline(0, color="grey", lw=0.8, ls="-")
        lines, names = [], []
        for number, (pair, own) in enumerate(
            table.groupby(["condition", "control", "factor"], sort=False), 1
        ):
            colour = COLOURS[number % len(COLOURS)]
            lines += panel.plot(middles, own["difference"], color=colour, ls="-", lw=1.2)
            names.append(printable(f"{pair[0]} minus {pair[1]}"))
            panel.fill_between(middles, own["low"], own["high"], fc=colour, alpha=0.15)
            found = (own["p_adjusted"] <= SIGNIFICANCE).to_numpy()
            panel.scatter(middles[found], own["difference"][found], 22, colour, zorder=3)
        panel.legend(lines, names, loc="upper left", bbox_to_anchor=(1, 1))
        panel.set(xlabel="Frequency (kHz)", ylabel="Difference (dB)")
        name = "spectrum_difference"
        yield name, save_figure(picture, table, folder, name)
