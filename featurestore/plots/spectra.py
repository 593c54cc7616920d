"""Each group's mean spectrum, with subjects weighted equally."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes as Panel
from scipy.special import stdtrit

from featurestore.analysis.groups import in_order, usual_control
from featurestore.axes import END, FREQUENCY, RECORDING, START
from featurestore.errors import FeatureStoreError
from featurestore.labels.filters import column
from featurestore.plots.feature import USUAL_LOOK, Look, frequency_unit, level_units
from featurestore.plots.style import COLOURS, DASHES
from featurestore.reading.stretches import stretches
from featurestore.reading.view import DatasetView
from featurestore.reports.methods import spelled
from featurestore.settings import as_tuple
from featurestore.storage.entry import Entry
from featurestore.text import counted, printable
from featurestore.transforms.spectral import Spectral

MOST_GROUPS = 12
_VALUES_A_PIECE = 2**18
_MOST_PIECES = 16
"""A longer recording is represented by this many evenly spaced pieces."""


def group_names(view: DatasetView, rows: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """The columns `by` of rows that carry the sheet's, as categories in the order to show them.

    What is missing has a name, and comes last.
    """
    names = {}
    for name in by:
        cells = column(rows, name)
        # A group without calls or frames keeps its place, so that the others keep their colours.
        known = view.groups(name) if cells.name in view.table else cells
        values = in_order(pd.concat([known, cells]).dropna().astype("str").unique())
        missing = f"no {sheet_name(view, name)}" if cells.notna().any() else "all"
        order = in_order(values, usual_control(view, str(cells.name), values))
        kind = pd.CategoricalDtype([*dict.fromkeys([*order, missing])])
        names[name] = cells.astype("str").fillna(missing).astype(kind)
    return pd.DataFrame(names)


def sheet_name(view: DatasetView, name: str) -> str:
    """What the sheet calls a column: `genotype`, say, for the role `label`."""
    return view.settings.columns.given().get(name, name)


def subject_spectra(
    view: DatasetView, feature: str, by: str | Sequence[str] = "label", **limits: Any
) -> pd.DataFrame:
    """Mean levels in dB: a row for each (group, subject), and a column for each frequency in Hz.

    A subject's frames are pooled, within the `limits` that `stretches` takes. One with no frames
    is left out. A group of several columns is the tuple of their values. `attrs["orders"]` has each
    column's values in the order to show them.
    """
    settings = view.feature(feature).settings
    if not (isinstance(settings, Spectral) and settings.has_spectrum):
        raise FeatureStoreError(f"{feature} has no spectrum. Choose an stft, a mel or a cwt.")
    rows = stretches(view, view.table, **limits)
    names = group_names(view, rows, as_tuple(by))
    groups = names.iloc[:, 0].tolist() if names.shape[1] == 1 else [*names.itertuples(False, None)]
    sums: dict[tuple[Any, str], np.ndarray] = {}
    by_file = rows.assign(_group=groups).groupby(["_group", "subject", RECORDING], sort=False)
    for (group, subject, recording), own in by_file:
        entry = view.entry(feature, recording)
        mean, frames = _mean(entry, settings, own[[START, END]].to_numpy(float))
        if frames:
            sums[group, subject] = sums.get((group, subject), 0) + np.append(mean, 1) * frames
    if not sums:
        raise FeatureStoreError(
            f"No recording has a frame of {feature} in the time that is asked for. Choose a"
            " longer or an earlier stretch, or a finer feature."
        )
    totals = np.array([*sums.values()])
    levels = settings.to_decibels(totals[:, :-1] / totals[:, -1:])
    index = pd.MultiIndex.from_tuples([*sums], names=["group", "subject"])
    spectra = pd.DataFrame(levels, index, list(entry.axes.ticks)).sort_index()
    spectra.attrs["orders"] = [list(names[name].cat.categories) for name in names]
    return spectra


def draw_spectra(
    panel: Panel,
    view: DatasetView,
    feature: str,
    by: Sequence[str] = ("label",),
    look: Look = USUAL_LOOK,
    **limits: Any,
) -> pd.DataFrame:
    """The mean is taken in dB, so that a loud subject counts no more than a quiet one."""
    spectra = subject_spectra(view, feature, by, **limits)
    orders = spectra.attrs.pop("orders")
    spectra = spectra.iloc[:, look.bands(spectra.columns.to_numpy())]
    hertz = spectra.columns.to_numpy()
    unit, name = frequency_unit(look.fmax or hertz[-1])
    groups = sorted(spectra.groupby("group"), key=lambda pair: -len(pair[1]))
    title = ", ".join(sheet_name(view, each) for each in by)
    if len(groups) > MOST_GROUPS:
        title += f": {MOST_GROUPS} largest of {len(groups):,}"
    shown = {as_tuple(group): levels for group, levels in groups[:MOST_GROUPS]}
    lines, names, numbers = [], [], []
    for group, style in _styles(list(shown), orders).items():
        levels = shown[group]
        mean, reach = levels.mean(), levels.sem() * stdtrit(levels.count() - 1, 0.975)
        lines += panel.plot(hertz / unit, mean, linewidth=1.2, **style)
        names.append(printable(f"{', '.join(group)} ({counted(len(levels), 'subject')})"))
        own = {"group": ", ".join(group), "subjects": len(levels), FREQUENCY: hertz, "value": mean}
        if len(levels) > 2 and len(groups) <= 4:
            own |= {"low": mean - reach, "high": mean + reach}
            colour = lines[-1].get_color()
            panel.fill_between(hertz / unit, own["low"], own["high"], fc=colour, alpha=0.2)
        numbers.append(pd.DataFrame(own))
    panel.legend(lines, names, title=printable(title), loc="upper left", bbox_to_anchor=(1, 1))
    panel.set_title(
        printable(f"Mean spectrum, {_time(limits)}\nFrom {feature}. Subjects weighted equally")
        + ", with 95% intervals" * bool(panel.collections)
    )
    panel.set(xlabel=name, ylabel=level_units(view.feature(feature).settings))
    panel.margins(x=0)
    panel.set_xlim(*(None if end is None else end / unit for end in (look.fmin, look.fmax)))
    return pd.concat(numbers)


def _styles(
    groups: list[tuple[str, ...]], orders: list[list[str]]
) -> dict[tuple[str, ...], dict[str, Any]]:
    """In order. The first column sets the colour, as in a comparison, and the others the dashes.

    With too few of either, the groups take the style's pairs of them in turn.
    """
    places = {own: tuple(map(list.index, orders, own)) for own in groups}
    places = dict(sorted(places.items(), key=lambda pair: pair[1]))
    others = sorted({place[1:] for place in places.values()})
    if max(places.values())[0] >= len(COLOURS) or len(others) > len(DASHES):
        return {own: {} for own in places}
    # With one column the dashes follow the colours, for printing in grey.
    return {
        own: {
            "color": COLOURS[first],
            "linestyle": DASHES[others.index(tuple(rest)) if others[1:] else first % len(DASHES)],
        }
        for own, (first, *rest) in places.items()
    }


def _time(limits: dict[str, Any]) -> str:
    """Which time the mean is over. With pauses in it, fewer calls look like quieter calls."""
    start, end = limits.get("start", 0), limits.get("end")
    said = [f"from {start:g} s" + (f" to {end:g} s" if end else " on")] if start or end else []
    for key in ("within", "outside"):
        if choice := limits.get(key):
            said.append(f"{key} {choice if isinstance(choice, str) else spelled(choice)}")
    return ", ".join(said + ["pauses included"] * (not limits.get("within")))


def _mean(entry: Entry, settings: Spectral, spans: np.ndarray) -> tuple[np.ndarray, int]:
    """The mean of the frames that are centred in these spans of seconds, and their number."""
    axes, width = entry.axes, len(entry.axes.ticks)
    bounds = np.ceil((np.sort(spans, axis=0) - axes.start) / axes.step - 1e-9)
    bounds = bounds.clip(0, entry.frames).astype(int)
    size = max(1, _VALUES_A_PIECE // width)
    pieces = sorted(
        {piece for a, b in bounds if b > a for piece in range(a // size, (b - 1) // size + 1)}
    )
    total, frames = np.zeros(width), 0
    for place in np.linspace(0, len(pieces) - 1, min(len(pieces), _MOST_PIECES)).round():
        first = pieces[int(place)] * size
        values = entry.read(first, min(first + size, entry.frames))
        inside = np.searchsorted(bounds.ravel(), first + np.arange(len(values)), "right") % 2 == 1
        total += settings.to_linear(values[inside]).sum(axis=0, dtype=float)
        frames += inside.sum()
    return total / max(frames, 1), int(np.diff(bounds).sum())
