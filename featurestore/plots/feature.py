"""Draws some frames of one feature, and gives the numbers that were drawn."""

from collections.abc import Callable
from dataclasses import dataclass

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes as Panel

from featurestore.axes import FREQUENCY, TIME, Axes
from featurestore.errors import FeatureStoreError, suggest
from featurestore.plots.style import POINTS
from featurestore.transforms import Feature
from featurestore.transforms.spectral import Spectral

USUAL_RANGE = (10.0, 50.0)
"""In dB. Any more would show the skirts that a window gives a loud whistle, and so thicken it."""
_VALUES_AT_ONCE = 2**22
_MARGINS = {False: (0.75, 0.9), True: (1.7, 1.3)}
"""Inches of a panel's place that its labels may take, without and with a colour bar."""


@dataclass(frozen=True)
class Look:
    """How levels are shown. Whatever is None suits the data."""

    fmin: float | None = None
    fmax: float | None = None
    contrast: float | None = None
    """Decibels from the loudest level down to the one that gets the first colour."""
    cmap: str | None = None

    def __post_init__(self) -> None:
        if not 0 <= (self.fmin or 0) < (np.inf if self.fmax is None else self.fmax):
            raise FeatureStoreError("--fmin must be 0 or more, and below --fmax. Both are in Hz.")
        if self.contrast is not None and not 0 < self.contrast < np.inf:
            raise FeatureStoreError("--contrast is a range in dB. Give a number such as 40.")
        if self.cmap is not None and self.cmap not in mpl.colormaps:
            hint = suggest(self.cmap, mpl.colormaps)
            raise FeatureStoreError(f'There is no colour map "{self.cmap}". {hint}')

    def bands(self, ticks: np.ndarray) -> slice:
        """Those of a frequency axis that are in the range."""
        kept = np.flatnonzero((ticks >= (self.fmin or 0)) & (ticks <= (self.fmax or np.inf)))
        if not len(kept):
            raise FeatureStoreError(
                f"No band lies between --fmin and --fmax: this feature's {len(ticks)} run from"
                f" {ticks[0]:,.0f} to {ticks[-1]:,.0f} Hz. Give both in Hz."
            )
        return slice(kept[0], kept[-1] + 1)


USUAL_LOOK = Look()


def draw_feature(
    panel: Panel, values: np.ndarray, axes: Axes, first: int = 0, look: Look = USUAL_LOOK
) -> pd.DataFrame:
    """Draw `values[time, width]`, whose first row is frame `first`."""
    return draw_frames(
        panel, lambda a, b: values[a - first : b - first], axes, first, len(values), look=look
    )


def draw_frames(
    panel: Panel,
    read: Callable[[int, int], np.ndarray],
    axes: Axes,
    first: int,
    count: int,
    label: str = "",
    look: Look = USUAL_LOOK,
    levels: Spectral | None = None,
) -> pd.DataFrame:
    """Draw `count` frames from `first` on, which `read(start, stop)` gives a few at a time.

    `label` names the values, and those stored as `levels` are shown in dB. The table has a row for
    each cell.
    """
    panel.set_xlabel("Time (s)")
    if count <= 0:
        panel.text(0.5, 0.5, "No frames here", ha="center", transform=panel.transAxes)
        panel.set_yticks([])
        return pd.DataFrame(columns=[TIME, "value"], dtype=float)
    columns, rows = _pixels(panel, barred=bool(label) or axes.name != FREQUENCY)
    low, high, pooled = _extremes(read, first, count, len(axes.ticks), columns)
    begin = axes.start + (first - 0.5) * axes.step
    edges = begin + np.arange(len(high) + 1) * pooled * axes.step
    times, ticks = ((edges[:-1] + edges[1:]) / 2).round(9), np.array(axes.ticks)
    if axes.name == FREQUENCY:
        high, ticks, span = _bands(high, ticks.astype(float), look, rows)
        if levels:
            high = levels.to_decibels(levels.to_linear(high))
        _levels(panel, high, (edges[0], edges[-1]), span, label, look, in_db=bool(levels))
    elif len(axes.ticks) == 1:
        high, ticks = np.column_stack([low, high]), np.array(["least", "greatest"])
        panel.plot(np.repeat(times, 2), high.ravel(), linewidth=0.6)
        panel.set_ylabel(f"Amplitude ({label})" if label else "Amplitude")
    else:
        _measures(panel, high, edges, axes, look)
    panel.set_xlim(begin, begin + count * axes.step)
    along = FREQUENCY if axes.name == FREQUENCY else "measure"
    places = {TIME: np.repeat(times, len(ticks)), along: np.tile(ticks, len(times))}
    return pd.DataFrame(places | {"value": high.ravel().astype(np.float32)})


def shown_levels(
    decibels: np.ndarray, contrast: float | None = None, background: float = 0.15
) -> tuple[float, float]:
    """The levels of the first and last colours. The share `background` all gets the first."""
    most = float(decibels.max())
    usual = np.clip(most - np.quantile(decibels, background), *USUAL_RANGE)
    return most - (contrast or usual), most


def level_units(settings: Feature) -> str:
    """The units in which a feature is shown: dB for levels, however they are stored."""
    if not (isinstance(settings, Spectral) and settings.has_spectrum):
        return settings.describe()["units"]
    units = settings.model_copy(update={"scale": "db"}).describe()["units"]
    return f"Level ({units.replace('sqrt(Hz)', '√Hz')})"


def frequency_unit(top: float) -> tuple[float, str]:
    """What to divide frequencies in Hz by, and the label of their axis."""
    return (1000, "Frequency (kHz)") if top > 2000 else (1, "Frequency (Hz)")


def _pixels(panel: Panel, barred: bool) -> np.ndarray:
    """The width and height that a panel will have at least, once the figure is laid out."""
    grid = panel.get_gridspec()
    place = np.divide(panel.figure.bbox.size, grid.get_geometry()[::-1] if grid else 1)
    left = place - np.multiply(
        _MARGINS[barred], panel.figure.dpi * mpl.rcParams["font.size"] / POINTS
    )
    return np.maximum(left, place / 4).astype(int)


def _extremes(
    read: Callable[[int, int], np.ndarray], first: int, count: int, width: int, most: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """The least and greatest value in each column of the picture, and the frames in a column.

    Extremes keep a brief call visible in a long stretch, where a mean would lose it.
    """
    pooled = -(-count // most)
    stride = pooled * max(1, _VALUES_AT_ONCE // (pooled * width))
    low, high = [], []
    for start in range(first, first + count, stride):
        values = read(start, min(start + stride, first + count))
        whole = len(values) // pooled * pooled
        for columns in (values[:whole].reshape(-1, pooled, width), values[None, whole:]):
            if columns.size:
                low.append(np.fmin.reduce(columns, axis=1))
                high.append(np.fmax.reduce(columns, axis=1))
    return np.concatenate(low), np.concatenate(high), pooled


def _bands(
    values: np.ndarray, ticks: np.ndarray, look: Look, most: int
) -> tuple[np.ndarray, np.ndarray, tuple[float, float]]:
    """The greatest value in each row of the picture, the rows' centres, and their outer edges."""
    steps = np.diff(ticks)
    spacing = steps.min() if len(steps) else max(ticks[0], 2)
    if not np.allclose(steps, spacing, rtol=1e-3):
        # Bands that widen, as mel bands do, are drawn as even rows that each show the nearest.
        even = np.arange(ticks[0], ticks[-1] + spacing, spacing)
        values, ticks = values[:, np.searchsorted(ticks[:-1] + steps / 2, even)], even
    kept = look.bands(ticks)
    values, bottom = values[:, kept], ticks[kept.start] - spacing / 2
    pooled = -(-values.shape[1] // most)
    values = np.fmax.reduceat(values, np.arange(0, values.shape[1], pooled), axis=1)
    edges = bottom + np.arange(values.shape[1] + 1) * pooled * spacing
    return values, ((edges[:-1] + edges[1:]) / 2).round(3), (edges[0], edges[-1])


def _levels(
    panel: Panel,
    values: np.ndarray,
    seconds: tuple[float, float],
    hertz: tuple[float, float],
    label: str,
    look: Look,
    in_db: bool,
) -> None:
    least, most = (
        shown_levels(values, look.contrast) if in_db else np.percentile(values, [1, 99.95])
    )
    bottom, top = max(hertz[0], 0) if look.fmin is None else look.fmin, look.fmax or hertz[1]
    unit, name = frequency_unit(top)
    # No cell is smaller than a pixel, so none needs blending with its neighbours.
    image = panel.imshow(
        values.T,
        cmap=look.cmap,
        origin="lower",
        aspect="auto",
        interpolation="none",
        extent=(*seconds, hertz[0] / unit, hertz[1] / unit),
        vmin=least,
        vmax=most if most > least else max(values.max(), least + 1e-3),
    )
    panel.set(ylabel=name, ylim=(bottom / unit, top / unit))
    if label:
        panel.figure.colorbar(image, ax=panel, label=label, pad=0.02)


def _measures(panel: Panel, values: np.ndarray, edges: np.ndarray, axes: Axes, look: Look) -> None:
    """Rows with units of their own, each shown over its own range."""
    least, most = np.fmin.reduce(values), np.fmax.reduce(values)
    scaled = (values - least) / np.where(most > least, most - least, 1)
    extent = (edges[0], edges[-1], -0.5, len(axes.ticks) - 0.5)
    image = panel.imshow(
        scaled.T, look.cmap, origin="lower", aspect="auto", extent=extent, interpolation="none"
    )
    if isinstance(axes.ticks[0], str):
        panel.set_yticks(range(len(axes.ticks)), map(str, axes.ticks), fontsize=6)
    else:
        panel.set_ylabel(axes.name.capitalize())
        panel.locator_params(axis="y", integer=True)
    panel.figure.colorbar(image, ax=panel, label="Share of each row's range", pad=0.02)
