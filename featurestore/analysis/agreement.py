"""How well detected calls agree with those that a person has marked."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from featurestore.analysis.calls import calls_within
from featurestore.axes import RECORDING
from featurestore.reading.calls import call_table
from featurestore.reading.stretches import stretches
from featurestore.reading.view import DatasetView
from featurestore.transforms.ridges import ranges

EDGE = 0.01

Rule = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
RULES: dict[str, Rule] = {
    "any overlap": lambda shared, union, apart: shared > 0,
    "half the union": lambda shared, union, apart: shared >= union / 2,
    "both edges within 10 ms": lambda shared, union, apart: apart <= EDGE + 1e-9,
}
"""When two calls match, from the time that they share, their union, and their furthest edges."""


def found_and_marked(
    view: DatasetView, feature: str, marked: dict[str, pd.DataFrame]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The calls of the recordings that are marked, in the parts of them that the sheet gives."""
    parts = stretches(view, view.table)
    found = call_table(view, feature, marked, corrected=False)
    return calls_within(found, parts), calls_within(pd.concat(marked.values()), parts)


def unmatched(calls: pd.DataFrame, others: pd.DataFrame) -> list[str]:
    """Where each of the calls is that overlaps none of the others."""
    places, theirs = [], dict(iter(others.sort_values("start").groupby(RECORDING)))
    for recording, own in calls.groupby(RECORDING):
        near = theirs.get(recording, others[:0])
        reached = np.r_[-np.inf, np.maximum.accumulate(near["end"].to_numpy(float))]
        alone = reached[np.searchsorted(near["start"], own["end"])] <= own["start"]
        places += [f"{recording} at {start:.2f} s" for start in own["start"][alone]]
    return places


def agreement(found: pd.DataFrame, marked: pd.DataFrame) -> pd.DataFrame:
    """A row for each of `RULES`: the counts, precision, recall and F1, matching one to one.

    Both tables have `recording`, `start` and `end`.
    """
    matched = dict.fromkeys(RULES, 0)
    marks = dict(iter(marked.groupby(RECORDING)))
    for recording, calls in found.groupby(RECORDING):
        if recording in marks:
            for rule, count in _matches(calls, marks[recording]).items():
                matched[rule] += count
    table = pd.DataFrame({"rule": list(RULES), "matched": list(matched.values())})
    table = table.assign(found=len(found), marked=len(marked))
    return table.assign(
        precision=table["matched"] / table["found"],
        recall=table["matched"] / table["marked"],
        f1=2 * table["matched"] / (table["found"] + table["marked"]),
    )


def _matches(found: pd.DataFrame, marked: pd.DataFrame) -> dict[str, int]:
    """Only calls that overlap or nearly touch are compared, so the time grows with their number."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_bipartite_matching

    ours = found.sort_values("start")[["start", "end"]].to_numpy(float)
    theirs = marked[["start", "end"]].to_numpy(float)
    first = np.searchsorted(np.maximum.accumulate(ours[:, 1]), theirs[:, 0] - EDGE)
    stop = np.searchsorted(ours[:, 0], theirs[:, 1] + EDGE, "right")
    rows = np.repeat(np.arange(len(theirs)), stop - first)
    columns = ranges(np.column_stack([first, stop]))
    early, late = np.minimum(theirs[rows], ours[columns]), np.maximum(theirs[rows], ours[columns])
    facts = early[:, 1] - late[:, 0], late[:, 1] - early[:, 0], (late - early).max(axis=1)
    counts = {}
    for name, rule in RULES.items():
        fits = rule(*facts)
        pairs = csr_array((fits[fits], (rows[fits], columns[fits])), (len(theirs), len(ours)))
        counts[name] = int((maximum_bipartite_matching(pairs) >= 0).sum())
    return counts
