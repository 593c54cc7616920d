"""Reports each suspect from which the label can be told on unseen subjects."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from featurestore.audit.finding import Finding
from featurestore.audit.permutation import judge
from featurestore.audit.suspects import Suspect
from featurestore.errors import listing
from featurestore.text import counted

SIGNIFICANCE = 0.01
"""The chance that a cohort with no confound gets any such finding."""
LEAST_GAIN = 0.05
"""Of UAR over chance. In a large cohort, even a trifle is significant."""
MOST_CASES = 400
MOST_CLASSES = 20


def confounds(table: pd.DataFrame, suspects: Sequence[Suspect]) -> Iterator[Finding]:
    rows = _judged_rows(table)
    if rows["target"].nunique() < 2:
        return
    case = rows.groupby(["subject", "target"]).ngroup()
    cases = rows.groupby(case).first()
    labels, subjects = (pd.factorize(cases[name])[0] for name in ("target", "subject"))

    tried = []
    for suspect in suspects:
        means = _case_means(suspect, case)
        if (means.nunique() > 1).any():
            tried += [(suspect, means, view) for view in _views(suspect, means)]
    verdicts = judge([view for _, _, view in tried], labels, subjects)

    chance, reported = 1 / (labels.max() + 1), set()
    # Of two views of one thing, the better speaks; of a column's, its amounts rather than codes.
    ranked = sorted(
        zip(tried, verdicts, strict=True), key=lambda pair: (pair[0][0].categorical, -pair[1].uar)
    )
    for (suspect, means, _), verdict in ranked:
        if verdict.p > SIGNIFICANCE or verdict.uar < chance + LEAST_GAIN:
            continue
        size, difference = _difference(suspect, means, cases["target"])
        if size >= suspect.least and suspect.name not in reported:
            reported.add(suspect.name)
            yield Finding(
                "confound",
                suspect.check,
                f"The label can be told from {suspect.name}.",
                f"That alone gives a UAR of {verdict.uar:.2f} on unseen subjects (chance"
                f" {chance:.2f}; {subjects.max() + 1} subjects; p = {verdict.p:.2g} by permuting"
                f" subjects, allowing for {counted(len(tried), 'thing')} tried). {difference}.",
                suspect.advice,
            )


def _judged_rows(table: pd.DataFrame) -> pd.DataFrame:
    """The labelled recordings. Of very many subjects, a fixed sample that favours rare classes."""
    rows = table.loc[table["target"].notna() & (table["split"] != "unused"), ["subject", "target"]]
    cases = rows.drop_duplicates().sample(frac=1, random_state=0)
    sizes = cases["target"].value_counts()
    classes = sizes.index[sizes > 1][:MOST_CLASSES]
    cases = cases[cases["target"].isin(classes)]
    turn = cases.groupby("target").cumcount().sort_values(kind="stable")
    return rows.reset_index().merge(cases.loc[turn.index[:MOST_CASES]]).set_index("index")


def _case_means(suspect: Suspect, case: pd.Series) -> pd.DataFrame:
    """A row a case. Categories become the share of its recordings in each."""
    values = suspect.values.loc[case.index]
    if suspect.categorical:
        # A value that only one case has cannot help with another.
        holders = case.groupby(values).nunique().sort_values(ascending=False, kind="stable")
        shared = holders.index[holders > 1][:MOST_CASES]
        values = pd.DataFrame(shared.get_indexer(values)[:, None] == np.arange(len(shared)))
        values = values.set_axis(shared, axis=1).set_axis(case.index)
    means = pd.DataFrame(values).groupby(case).mean()
    return means.fillna(means.median()).fillna(0)


def _views(suspect: Suspect, means: pd.DataFrame) -> list[np.ndarray]:
    """The arrays to judge a suspect by."""
    if suspect.spectral:
        # A hum is narrow, and would be lost among the broad differences between recordings.
        broad = means.T.rolling(15, center=True, min_periods=1).median().T
        return [(means - broad).clip(lower=0).to_numpy() ** 2, means.to_numpy()]
    # Ranks, so that one wild value neither makes nor hides a finding.
    return [(means if suspect.categorical else means.rank()).to_numpy()]


def _difference(suspect: Suspect, means: pd.DataFrame, classes: pd.Series) -> tuple[float, str]:
    """How far the classes lie apart, as a number and in words."""
    if not (suspect.categorical or suspect.spectral):
        typical = means.iloc[:, 0].groupby(classes).median()
        each = listing(f"{value:.4g}{suspect.unit} in {name}" for name, value in typical.items())
        return np.ptp(typical.to_numpy()), f"The median is {each}"
    by_class = means.groupby(classes).mean()
    widest = (by_class.max() - by_class.min()).idxmax()
    there = by_class[widest]
    size = there.max() - there.min()
    if suspect.spectral:
        # The widest of hundreds of bands owes something to chance.
        return size - 2 * means[widest].groupby(classes).sem().max(), (
            f"Its shape differs most at {widest:,.0f} Hz, where {there.idxmax()} is"
            f" {size:.1f} dB above {there.idxmin()}"
        )
    each = listing(f"{share:.0%} of {name}" for name, share in there.items())
    return size, f'It is "{widest}" in {each}'
