"""One comparison from start to finish, and its result."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from featurestore.analysis.compare.differences import SIGNIFICANCE, differences
from featurestore.analysis.compare.measures import Measured, Sources, measure
from featurestore.audit import Finding
from featurestore.comparisons import sentences
from featurestore.comparisons.question import Question, Study
from featurestore.comparisons.sources import Building, Supply
from featurestore.errors import FeatureStoreError, listing
from featurestore.reading.reader import Reader
from featurestore.text import counted

UNTESTED = ("measure", "condition", "control", "note")


@dataclass(repr=False)
class Comparison:
    """What differs between the groups. Print it for the findings in sentences."""

    study: Study
    sources: Sources
    measured: Measured
    table: pd.DataFrame
    """A row for each measure and pair of groups. `difference` is `condition` minus `control`."""
    notes: list[str]
    audit: list[Finding]

    @cached_property
    def subjects(self) -> pd.DataFrame:
        """What the models were given: a row for each subject in each of its conditions."""
        design, measured = self.study.design, self.measured
        ours = {*measured.amounts, *measured.values}
        columns = {
            "subject": design.subjects,
            **design.factors,
            **design.covariates,
            **design.relatives,
        }
        sheet = {f"sheet_{name}" if name in ours else name: own for name, own in columns.items()}
        return pd.concat([pd.DataFrame(sheet), measured.amounts, measured.values], axis=1)

    @cached_property
    def scales(self) -> dict[str, sentences.Scale]:
        values = self.measured.values
        return {n: sentences.Scale.of(own, values[n]) for n, own in self.measured.measures.items()}

    @cached_property
    def bands(self) -> dict[str, tuple[float, float]]:
        return {name: own.band for name, own in self.measured.measures.items() if own.band}

    @cached_property
    def findings(self) -> list[str]:
        """A sentence for each difference that stands after allowing for all that was tried."""
        return sentences.findings(self.table, self.scales, self.bands, self.sources.frames)

    @cached_property
    def bounds(self) -> list[str]:
        """For the main measures with no finding, a sentence on how large a difference could be."""
        return sentences.bounds(self.table, self.scales)

    @property
    def headline(self) -> str:
        tried = counted(int(self.table["p"].count()), "test")
        if found := int((self.table["p_adjusted"] <= SIGNIFICANCE).sum()):
            return f"{found} of {tried} found a difference, after allowing for all that was tried."
        return (
            f"None of {tried} found a difference, after allowing for all that was tried. That does"
            " not rule one out: the intervals show how large it could be."
        )

    @property
    def groups(self) -> dict[str, int]:
        """How many subjects each group has, control first."""
        design = self.study.design
        return {
            " at ".join(values): design.subjects[design.group == place].nunique()
            for place, values in enumerate(design.groups)
        }

    @property
    def scope(self) -> str:
        """What was compared, and what was allowed for."""
        design = self.study.design
        sizes = listing((f"{name} ({size})" for name, size in self.groups.items()), 12)
        allowed = [
            f"{name} ({counted(cells.nunique(), 'group')})"
            for name, cells in design.relatives.items()
        ]
        allowed += [
            name + " as a number" * (cells.dtype == float)
            for name, cells in design.covariates.items()
        ]
        allowing = f" Allowing for {listing(allowed, 12)}." if allowed else ""
        subjects = counted(design.subjects.nunique(), "subject")
        return f"{self.title}, in {subjects}: {sizes}.{allowing}"

    @property
    def title(self) -> str:
        return f"{self.study.view.name} by {' and '.join(self.study.design.factors)}"

    def to_json(self) -> dict[str, Any]:
        rows = self.table.astype(object).where(self.table.notna(), None).to_dict("records")
        for row in rows:
            low, high = row.pop("low"), row.pop("high")
            row["interval"] = None if low is None else [low, high]
        design = self.study.design
        return {
            "dataset": self.study.view.name,
            "by": list(design.factors),
            "group": list(design.relatives),
            "adjust": list(design.covariates),
            "subjects": self.groups,
            "findings": self.findings,
            "bounds": self.bounds,
            "audit": [finding.as_json() for finding in self.audit],
            "notes": self.notes,
            "measures": [row for row in rows if not row["note"]],
            "untested": [{key: row[key] for key in UNTESTED} for row in rows if row["note"]],
        }

    def save(self, folder: Path | str | None = None) -> Path:
        """Write the page, the tables, the figures and methods.md, and give the page's path."""
        from featurestore.comparisons.report import default_folder, write_report

        return write_report(self, Path(folder).expanduser() if folder else default_folder(self))

    def lines(self) -> list[str]:
        """For a terminal or a log."""
        return [
            self.scope,
            self.headline,
            *(f"  {each}" for each in self.findings),
            *(["Not established:"] if self.bounds and self.findings else []),
            *(f"  {each}" for each in self.bounds),
            *map(str, self.audit),
            *(f"Note: {note}" for note in self.notes),
        ]

    def __repr__(self) -> str:
        return "\n".join(self.lines())


def compare(store: Reader, question: Question, how: Building) -> Comparison:
    """Raises if the design allows no test at all. A brief one is not audited."""
    store.catalog.dataset(question.dataset)
    supply = Supply(store, question.dataset, question.features, how)
    with warnings.catch_warnings(record=True) as strays:
        warnings.simplefilter("always", UserWarning)
        study = Study(supply.view, question)
    measured = measure(supply.view, study.stretches, supply.sources)
    notes = [*supply.notes, *(str(own.message) for own in strays if own.category is UserWarning)]
    notes += [*study.notes, *measured.notes]
    if not measured.measures:
        raise FeatureStoreError(f"There is nothing to compare. {notes[-1]}")
    families = {name: own.family for name, own in measured.measures.items()}
    table = _described(differences(study.design, measured.values, families), study, measured)
    notes += _silent(study, measured)
    if table["p"].isna().all():
        raise FeatureStoreError(" ".join([table["note"].iloc[0], *_silent(study, measured)]))
    for note, own in table[table["note"] != ""].groupby("note", sort=False):
        names = own["measure"].where(own["family"] != "spectrum", "the spectrum").unique()
        whole = own["measure"].nunique() == len(families)
        partly = table["p"][table["measure"].isin(own["measure"])].notna().any()
        which = listing(own["condition"].unique() if whole else names, 4)
        notes.append(
            f"No p-value for {'some tests of ' * bool(partly and not whole)}{which}. {note}"
        )
    audit: list[Finding] = []
    if not how.brief:
        from featurestore.comparisons.screening import screen

        audit, limits = screen(supply.store, study, supply.sources, how.progress)
        notes += limits
    return Comparison(study, supply.sources, measured, table, list(dict.fromkeys(notes)), audit)


def _described(table: pd.DataFrame, study: Study, measured: Measured) -> pd.DataFrame:
    """With each measure's unit, and each side's plain mean and number of subjects."""
    design = study.design
    own = measured.values.groupby([design.group, design.subjects]).mean()
    means = own.groupby(level=0).mean().reindex(range(len(design.groups)))
    described: dict[str, np.ndarray] = {}
    for side, sign in {"condition": 1, "control": -1}.items():
        centres, counts = [], []
        for contrast in design.contrasts:
            groups = np.flatnonzero(sign * contrast.weights > 0)
            known = own[own.index.get_level_values(0).isin(groups)].notna()
            counts.append(known.groupby(level=1).any().sum().to_numpy(int))
            centre = means.iloc[groups].mean(skipna=False).to_numpy()
            centres.append(centre * (np.nan if contrast.kind == "interaction" else 1))
        described |= {
            f"{side}_mean": np.ravel(centres, "F"),
            f"{side}_subjects": np.ravel(counts, "F"),
        }
    table.insert(1, "unit", [measured.measures[name].unit for name in table["measure"]])
    return table.drop(columns="note").assign(**described, note=table["note"])


def _silent(study: Study, measured: Measured) -> list[str]:
    notes = []
    for name, words in {"calls": "No calls", "voiced_seconds": "No voice"}.items():
        if name in measured.amounts:
            totals = measured.amounts[name].groupby(study.design.subjects).sum()
            fate = (
                "count in rates, and are missing from the rest"
                if name == "calls"
                else "are missing"
            )
            if len(silent := totals.index[totals == 0]):
                notes.append(f"{words} from {listing(silent)}. They {fate}.")
    return notes
