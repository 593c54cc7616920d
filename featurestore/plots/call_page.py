"""One page on which to see and hear a sample of calls, the doubtful ones first."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from featurestore.axes import RECORDING
from featurestore.errors import FeatureStoreError
from featurestore.outputs import Output
from featurestore.plots import call_clips
from featurestore.plots.spectra import MOST_GROUPS, group_names, sheet_name
from featurestore.progress import Progress, silent
from featurestore.reading.calls import call_settings
from featurestore.reading.view import DatasetView
from featurestore.reports.page import data_uri, write_page
from featurestore.text import printable
from featurestore.transforms.ridges import TYPES

CALL_PAGE = Output("a page of calls", rb"(?s)<!doctype html>.{,2000}: a sample of calls</title>")
DOUBTFUL = 0.5
MOST_DOUBTFUL, MOST_SAMPLED, MOST_OF_A_TYPE = 25, 200, 5
SHORTEST_VIEW, MARGIN = 0.12, 0.015
"""In seconds. Most calls get the same span of time, so that their shapes can be compared."""
LONGEST_SOUND = 8.0
"""Seconds of slowed sound for one call."""


def check_call_page(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise FeatureStoreError(f"{path} would be a web page. End its name in .html.")
    CALL_PAGE.check(path)


def write_call_page(
    view: DatasetView,
    feature: str,
    calls: pd.DataFrame,
    path: Path,
    by: Sequence[str] = ("label",),
    progress: Progress = silent,
) -> None:
    """`calls` has a row for each call, with the sheet's columns. The page's size has a bound."""
    check_call_page(path)
    calls, names = calls.reset_index(drop=True), group_names(view, calls, by)
    groups = pd.Series([", ".join(row) for row in names.itertuples(False)], dtype="str")
    order = list(groups[names.sort_values(list(names)).index].unique())
    kinds = list(dict.fromkeys([*TYPES, *calls["type"]]))
    largest = groups.value_counts().index[:MOST_GROUPS]
    cells = {
        key: own
        for key, own in calls.groupby([groups, calls["type"].map(kinds.index)])
        if key[0] in largest
    }
    # Types that were given by hand can be any in number.
    commonest = sorted(cells, key=lambda key: -len(cells[key]))[:MOST_SAMPLED]
    cells = {key: cells[key] for key in sorted(commonest, key=lambda k: (order.index(k[0]), k[1]))}
    doubtful = calls[calls["doubt"] >= DOUBTFUL]
    first = doubtful.nlargest(MOST_DOUBTFUL, "doubt")
    each = int(np.clip(MOST_SAMPLED // max(len(cells), 1), 1, MOST_OF_A_TYPE))
    samples = {
        key: own.sample(min(each, len(own)), random_state=0).sort_values("doubt", ascending=False)
        for key, own in cells.items()
    }
    shown = calls.loc[sorted({*first.index, *(i for own in samples.values() for i in own.index)})]
    slowed, cards = call_clips.slowing(calls), {}
    for index, card in _cards(view, feature, shown, slowed):
        cards[index] = card | {"group": groups[index]}
        progress(len(cards), len(shown), "")
    sections: dict[str, list[dict[str, Any]]] = {}
    for (group, kind), own in samples.items():
        row = {"type": kinds[kind], "count": len(cells[group, kind])}
        sections.setdefault(group, []).append(row | {"cards": [cards[i] for i in own.index]})
    write_page(
        path,
        Path(__file__).parent / "templates" / "calls.html",
        dataset=view.name,
        by=", ".join(sheet_name(view, name) for name in by),
        total=len(calls),
        groups=groups.nunique(),
        slowed=slowed,
        rebuilt=sum(card["rebuilt"] for card in cards.values()),
        doubtful=len(doubtful),
        first=[cards[index] for index in first.index],
        sections=sections,
    )


def _cards(
    view: DatasetView, feature: str, calls: pd.DataFrame, slowed: int
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each call's picture and sound. Each recording is decoded once, up to its last such call."""
    for recording, own in calls.groupby(RECORDING):
        rate = view.audio[recording].sample_rate
        band = call_settings(view, feature).band(rate)
        lengths = (own["end"] - own["start"]).clip(upper=LONGEST_SOUND / slowed - 2 * MARGIN)
        before = np.maximum((SHORTEST_VIEW - lengths) / 2, MARGIN)
        spans = np.column_stack([own["start"] - before, own["start"] + lengths + before])
        recorded = call_clips.recorded(view, recording, spans)
        clips = recorded or call_clips.rebuilt(view, feature, recording, own, spans)
        for (index, call), clip in zip(own.iterrows(), clips, strict=True):
            spare = round((before[index] - MARGIN) * rate)
            sound = call_clips.sound(clip[spare : len(clip) - spare], rate, band[0], slowed)
            span = lengths[index] + 2 * before[index]
            yield (
                index,
                {
                    "call": call,
                    "recording": printable(recording),
                    "picture": data_uri(call_clips.picture(clip, rate, band), "image/png"),
                    "sound": data_uri(sound, "audio/mpeg"),
                    "band": band,
                    "span": span,
                    "share": lengths[index] / span,
                    "cut": lengths[index] < call["end"] - call["start"],
                    "doubtful": call["doubt"] >= DOUBTFUL,
                    "rebuilt": recorded is None,
                },
            )
