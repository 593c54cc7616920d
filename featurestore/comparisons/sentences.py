"""A comparison's results in plain words, and in the units that a reader expects."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from featurestore.analysis.compare.differences import SIGNIFICANCE
from featurestore.analysis.compare.measures import Measure, band_title

NO_RATIO = ("dB", "Hz/s", "share")
"""Units in which a percentage of the control's mean would say nothing, or confuse."""


@dataclass(frozen=True)
class Scale:
    """How one measure is shown."""

    title: str
    factor: float
    unit: str
    relative: bool

    @classmethod
    def of(cls, measure: Measure, values: pd.Series) -> "Scale":
        typical = values.abs().mean()
        factor, unit = 1.0, measure.unit
        if unit == "share":
            factor, unit = 100, "%"
        elif unit == "s" and typical < 1:
            factor, unit = 1000, "ms"
        elif unit == "Hz" and typical > 4000:
            factor, unit = 0.001, "kHz"
        elif unit == "Hz/s":
            factor, unit = 0.001, "kHz/s"
        return cls(measure.title, factor, unit, measure.unit not in NO_RATIO)

    @property
    def heading(self) -> str:
        return self.title[0].upper() + self.title[1:]

    @property
    def step(self) -> str:
        """The unit of a difference, after a number."""
        return " percentage points" if self.unit == "%" else f" {self.unit}".rstrip()

    def number(self, value: float, error: float, sign: str = "") -> str:
        """Rounded to the second digit of its standard error."""
        size = (error if error > 0 else abs(value) / 10) * self.factor
        places = int(np.clip(1 - np.floor(np.log10(size)), 0, 10)) if size > 0 else 0
        return "" if np.isnan(value) else f"{value * self.factor:{sign}z,.{places}f}"


def p_text(p: float) -> str:
    """Never rounded onto the other side of the threshold."""
    if np.isnan(p):
        return ""
    text = f"{p:.2g}" if f"{p:.2g}" != f"{SIGNIFICANCE:g}" else f"{p:.4f}"
    return "< 0.0001" if p < 1e-4 else text


def findings(
    table: pd.DataFrame, scales: Mapping[str, Scale], bands: Mapping[str, Any], frames: str
) -> list[str]:
    """Main measures first, and then the surest. Neighbouring bands share a sentence."""
    found = table[table["p_adjusted"] <= SIGNIFICANCE]
    # An overall difference says it all, unless it is also found to depend on the other factor.
    told = found["measure"][found["kind"] == "overall"][found["factor"] == table["factor"].iloc[0]]
    varying = found["measure"][found["kind"] == "interaction"]
    found = found[(found["kind"] != "simple") | ~found["measure"].isin(set(told) - set(varying))]
    ranked = found.assign(lesser=found["family"] != "main").sort_values(
        ["lesser", "p"], kind="stable"
    )
    said = [
        _found(row, scales[row.measure]) + _averaged(row, found)
        for row in ranked.itertuples()
        if row.family != "spectrum"
    ]
    for stretch in _neighbours(found[found["family"] == "spectrum"], list(bands)):
        row = next(stretch.loc[[stretch["p"].idxmin()]].itertuples())
        whole = band_title(
            bands[stretch["measure"].iloc[0]][0], bands[stretch["measure"].iloc[-1]][1]
        )
        if len(stretch) == 1:
            said.append(_found(row, scales[row.measure], f"In {frames}, the {whole}"))
        else:
            clearest = scales[row.measure].title.removeprefix("level ")
            size, evidence = _size(row, scales[row.measure])
            said.append(
                f"In {frames}, the {whole} is {_direction(row)}. The clearest band is {clearest},"
                f" with {size} ({evidence})."
            )
    return said


def bounds(table: pd.DataFrame, scales: Mapping[str, Scale]) -> list[str]:
    """For each main measure in which nothing is found, how large a difference there could be."""
    found = table[(table["p_adjusted"] <= SIGNIFICANCE) & (table["kind"] == "interaction")]
    # Where a difference depends on the other factor, each of that one's values has its own bound.
    wanted = (table["kind"] != "simple") | table["measure"].isin(found["measure"])
    open_ = table[(table["p_adjusted"] > SIGNIFICANCE) & wanted]
    leading = open_["family"] == "main"
    if not (table["family"] == "main").any() and not (table["p_adjusted"] <= SIGNIFICANCE).any():
        leading = open_["p"] == open_["p"].min()
    said = []
    for row in open_[leading].itertuples():
        scale = scales[row.measure]
        low, high = (scale.number(each, row.standard_error, "+") for each in (row.low, row.high))
        pair = [
            f"({each})" if row.kind == "interaction" else each
            for each in (row.condition, row.control)
        ]
        said.append(
            f"{scale.heading}, {' minus '.join(pair)}, could be anywhere from {low} to"
            f" {high}{scale.step} (95% interval; {adjusted(row.p_adjusted)})."
            + " Among so many tests, that may still be chance."
            * bool(row.low * row.high > 0)
        )
    return said


def _neighbours(found: pd.DataFrame, bands: list[str]) -> Iterator[pd.DataFrame]:
    for _, own in found.groupby(["factor", "condition", found["difference"] > 0], sort=False):
        places = own["measure"].map(bands.index)
        yield from (stretch for _, stretch in own.groupby(places - np.arange(len(own))))


def _found(row: Any, scale: Scale, subject: str = "") -> str:
    size, evidence = _size(row, scale)
    return f"{subject or scale.heading} is {size} {_direction(row)} ({evidence})."


def _averaged(row: Any, found: pd.DataFrame) -> str:
    """An overall difference can come wholly from one value of the other factor."""
    varying = found["factor"][found["kind"] == "interaction"][found["measure"] == row.measure]
    if row.kind != "overall" or varying.empty:
        return ""
    other = varying.iloc[0].removeprefix(f"{row.factor} by ").removesuffix(f" by {row.factor}")
    return f" That is an average over {other}, and may not hold for each."


def _direction(row: Any) -> str:
    word = "higher" if row.difference > 0 else "lower"
    place = "for" if row.kind == "interaction" else "in"
    return f"{word} {place} {row.condition} than {place} {row.control}"


def _size(row: Any, scale: Scale) -> tuple[str, str]:
    """The difference without its sign, and what supports it."""
    ends = sorted(np.sign(row.difference) * end for end in (row.low, row.high))
    size, low, high = (
        scale.number(each, row.standard_error) for each in (abs(row.difference), *ends)
    )
    size += scale.step
    if scale.relative and row.control_mean > 0 and row.difference >= -row.control_mean:
        share = abs(row.difference) / row.control_mean
        size += f" ({share:.{int(share < 0.0995)}%})"
    return size, f"95% interval {low} to {high}; {adjusted(row.p_adjusted)}"


def adjusted(p: float) -> str:
    text = p_text(p)
    return f"adjusted p {text if text.startswith('<') else f'= {text}'}"
