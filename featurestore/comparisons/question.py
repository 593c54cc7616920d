"""What a user asks to have compared, and the design that follows from it and the sheet."""

import re
from collections.abc import Collection, Iterable

import pandas as pd
from pydantic import Field

from featurestore.analysis.compare.design import Design
from featurestore.analysis.compare.measures import ROW
from featurestore.analysis.groups import in_order, usual_control
from featurestore.audit.columns import relatives
from featurestore.axes import END, RECORDING, START
from featurestore.catalog.dataset import ANNOTATION, ROLES
from featurestore.catalog.experiment import names_annotations
from featurestore.errors import FeatureStoreError, listing, suggest
from featurestore.labels.filters import check_spellings, column
from featurestore.labels.kinship import KINSHIP, refuse_restarted_names
from featurestore.labels.spelling import folded
from featurestore.numerals import numbers
from featurestore.reading.stretches import Selection, limited, stretches
from featurestore.reading.view import DatasetView
from featurestore.settings import Settings, Texts, Where
from featurestore.splits.cohorts import blanks, lone_subjects
from featurestore.target import VALUE
from featurestore.text import composed, counted

MOST_GROUPS = 12
CODES = re.compile(
    r"(batch|cage|cohort|room|rig|site|chamber|box|microphone|recorder|experimenter|session)"
    r"[ _.-]?(id|no|nr|number|code)?",
    re.IGNORECASE,
)
"""Names of columns whose numbers are names, and no amounts."""

MOST_CONDITIONS = 6
"""A column with more values within subjects is taken for a number or a name, not a condition."""


class Question(Settings):
    """The settings of one comparison. Each is an option of `featurestore compare`."""

    dataset: str
    by: Texts = ("label",)
    control: Texts = ()
    group: Texts = ()
    adjust: Texts = ()
    where: Where = Field(default_factory=dict)
    within: Where | str | None = None
    outside: Where | str | None = None
    features: Texts = ()
    start: float = Field(default=0, ge=0)
    end: float | None = Field(default=None, gt=0)


class Study:
    """The stretches that a question is about, each with its `ROW` in the design."""

    def __init__(self, view: DatasetView, question: Question) -> None:
        self.view, self.question = view, question
        self.notes: list[str] = []
        refuse_restarted_names(view.table)
        self._table = self._in_use()
        by, adjust = (self._named(names) for names in (question.by or ["label"], question.adjust))
        group = self._relatives(by, adjust)
        self._check_roles(by, adjust, group)
        columns = {name: self._cells(name) for name in (*by, *adjust)}
        for name in adjust:
            columns[name] = _amounts(name, columns[name], self._table[RECORDING])
        for name in (*by, *adjust, *group):
            exact = view.exact_values(name) if name in view.table else ()
            check_spellings(columns.get(name, self._cells(name)), self._table[RECORDING], exact)
        self._leave_out(columns)
        columns = {name: cells[self._table.index] for name, cells in columns.items()}
        columns |= {name: self._families(name) for name in group}

        # Recordings that the design cannot tell apart are pooled, so that none counts as a subject.
        keys = [self._table["subject"], *columns.values()]
        self.stretches = self._table.assign(**{ROW: self._table.groupby(keys).ngroup()})
        firsts = self.stretches[ROW].drop_duplicates().sort_values().index
        own = {name: cells[firsts].reset_index(drop=True) for name, cells in columns.items()}
        self.design = Design(
            self._table["subject"][firsts].reset_index(drop=True),
            self._factors({name: own[name] for name in by}),
            {name: own[name] for name in adjust},
            {name: own[name] for name in group},
        )
        self._note_changes()
        self._note_pooling(columns)

    def _in_use(self) -> pd.DataFrame:
        view, question = self.view, self.question
        within = question.within
        for key, choice in {"within": within, "outside": question.outside}.items():
            if isinstance(choice, str) and not names_annotations(choice):
                view.catalog.calls_feature(key, choice)
                if key == "outside":
                    raise FeatureStoreError(
                        f"outside: {choice} would leave no calls to compare. Name annotations."
                    )
                within = None
                self.notes.append(
                    f"All is measured within {choice}, but rates count the time between them too."
                )
        if within:
            self.notes.append("Measures, and the minutes behind any rate, are of marked time only.")
        marked = any(ANNOTATION in name for name in (*question.by, *question.adjust))
        passing = stretches(view, view.table, where=question.where)
        for name, values in question.where.items() if passing.empty else ():
            known = column(view.table_with_facts(view.part_table), name).dropna().astype(str)
            hints = [suggest(value, known.unique()) for value in values if value not in set(known)]
            if hints:
                raise FeatureStoreError(f"where: no recording has that {name}. {hints[0]}")
        table = limited(passing, question.start, question.end)
        table = Selection(within, question.outside, marked).of(view, table, self.notes.append)
        if table.empty:
            raise FeatureStoreError(f"The filters leave nothing of {view.name}. Widen them.")
        if lost := sorted(set(passing["subject"].dropna()) - set(table["subject"])):
            self.notes.append(
                f"Left out, since the filters leave nothing of them: {listing(lost)}."
            )
        if not view.has_subjects:
            self.notes.append(
                f"{view.name} has no subject column, so each recording counts as a subject. If"
                " individuals have several, the p-values are too small: set columns.subject."
            )
        return table

    def _named(self, names: Iterable[str]) -> list[str]:
        """As the sheet spells them, with a role such as `label` under its column's name."""
        roles = self.view.settings.columns.given()
        table = self._table.drop(columns=[START, END])
        parts = (part for name in names for part in ([name] if name in table else name.split(",")))
        found = (str(column(table, name.strip()).name) for name in parts)
        own = {folded(name): name for name in table if name not in ROLES}
        return [own.get(folded(roles.get(name, name)), name) for name in found]

    def _relatives(self, by: list[str], adjust: list[str]) -> list[str]:
        table, question = self._table, self.question
        found = relatives(table.assign(**{VALUE: table[by[0]]}))
        for experiment in self.view.catalog.experiments.values():
            if self.view.name in experiment.datasets and experiment.split.group in table:
                found += self._named([str(experiment.split.group)])
        found = [name for name in dict.fromkeys(found) if name not in (*by, *adjust)]
        named = self._named(question.group) if question.group else found
        if unused := [name for name in found if name not in named]:
            self.notes.append(
                f"{listing(unused)} is not allowed for, since group does not name it. If relatives"
                " resemble each other, the p-values are too small."
            )
        return [
            name
            for name in named
            if not table[name].equals(table["subject"]) and (question.group or table[name].count())
        ]

    def _check_roles(self, by: list[str], adjust: list[str], group: list[str]) -> None:
        if len(by) > 2:
            raise FeatureStoreError(
                f"by takes one or two columns, not {listing(by)}. Give the others to adjust."
            )
        names = [*by, *adjust, *group]
        for name in names:
            if names.count(name) > 1:
                raise FeatureStoreError(
                    f"{name} is named twice in by, adjust and group, and cannot be told from"
                    " itself. Name it once."
                )
            if self._table[name].isna().all():
                raise FeatureStoreError(
                    f"No recording has a {name}. Fill that column in the sheet, or name another."
                )
            if name in (*by, *adjust) and self._table[name].equals(self._table["subject"]):
                raise FeatureStoreError(
                    f"Each {name} is one subject, so it cannot be told from chance differences"
                    " between subjects. Name a column that several subjects share."
                )

    def _cells(self, name: str) -> pd.Series:
        cells = self._table[name].astype("str")
        meant = [*self.question.control, *(v for own in self.question.where.values() for v in own)]
        return cells.mask(blanks(cells) & ~cells.isin(meant))

    def _leave_out(self, columns: dict[str, pd.Series]) -> None:
        table = self._table
        for name, cells in {"subject": table["subject"], **columns}.items():
            if (empty := cells[table.index].isna()).any():
                gone, table = table[empty], table[~empty]
                whole = gone["subject"].notna() & ~gone["subject"].isin(table["subject"])
                names = gone["subject"].where(whole, gone[RECORDING]).unique()
                self.notes.append(f"Left out, since they have no {name}: {listing(names)}.")
        if table.empty:
            raise FeatureStoreError(
                f"No recording has all of {listing(['subject', *columns])}. Fill in the sheet."
            )
        self._table = table

    def _families(self, name: str) -> pd.Series:
        """A subject with no litter is a litter of its own."""
        subjects = self._table["subject"]
        if lone := lone_subjects(self._table, name, "group", "count as unrelated"):
            self.notes.append(
                f"No {name} is given for {listing(lone)}, so they count as unrelated."
            )
        cells = self._cells(name)
        return cells.fillna(cells.groupby(subjects).transform("first")).fillna("only " + subjects)

    def _factors(self, columns: dict[str, pd.Series]) -> dict[str, pd.Series]:
        values = {name: in_order(cells.unique()) for name, cells in columns.items()}
        controls = self._controls(values)
        factors = {}
        for name, own in values.items():
            if not 1 < len(own) <= MOST_GROUPS:
                raise FeatureStoreError(
                    f"{name} has {counted(len(own), 'value')} ({listing(own, 4)}), and a comparison"
                    f" takes 2 to {MOST_GROUPS} groups. Name another column, or change the filters."
                )
            control = controls.get(name) or self._usual_control(name, own)
            factors[name] = columns[name].astype(pd.CategoricalDtype(in_order(own, control)))
        return factors

    def _controls(self, values: dict[str, list[str]]) -> dict[str, str]:
        """Each is a value, or COLUMN=VALUE where both factors have that value."""
        controls: dict[str, str] = {}
        for typed in (composed(each.strip()) for each in self.question.control):
            fitting = [
                (name, value)
                for name, own in values.items()
                for value in own
                if typed in (value, f"{name}={value}")
            ]
            if not fitting:
                known = [value for own in values.values() for value in own]
                raise FeatureStoreError(
                    f'control: no subject has {" or ".join(values)} "{typed}".'
                    f" {suggest(typed, known)}"
                )
            name, value = fitting[0]
            if fitting[1:] or name in controls:
                raise FeatureStoreError(
                    f"control: give one value for each column of by, as in {name}={value}."
                )
            controls[name] = value
        return controls

    def _usual_control(self, name: str, values: list[str]) -> str:
        if not (control := usual_control(self.view, name, values)):
            self.notes.append(
                f'"{values[0]}" is taken as the control. To choose, give --control {name}=VALUE.'
            )
        return control or values[0]

    def _note_pooling(self, used: Collection[str]) -> None:
        """A difference at one age alone would come out as half of it at all ages."""
        table, first = self._table, next(iter(self.design.factors))
        taken = {*used, *self.view.settings.columns.given().values(), *ROLES, RECORDING}
        for name in [name for name in self.view.table if name in table and name not in taken]:
            counts = table[name].groupby(table["subject"]).nunique()
            if 1 < table[name].nunique() <= MOST_CONDITIONS and (counts > 1).mean() > 0.5:
                values = listing(in_order(table[name].dropna().unique()), 4)
                self.notes.append(
                    f"Each subject's recordings are pooled over {name} ({values}), so a difference"
                    f" is an average over those. To see each, give --by {first} --by {name}."
                )

    def _note_changes(self) -> None:
        """A genotype that changes within one pup is a slip in the sheet."""
        subjects = self.design.subjects
        for name, cells in {**self.design.factors, **self.design.relatives}.items():
            counts = cells.groupby(subjects).nunique()
            if 0 < (counts > 1).sum() < len(counts) / 2:
                self.notes.append(
                    f"{name} changes within {listing(counts.index[counts > 1])}, but not within"
                    " most subjects. If that is a slip, correct the sheet."
                )


def _amounts(name: str, cells: pd.Series, recordings: pd.Series) -> pd.Series:
    """A covariate as floats, if it holds amounts, and else as it is."""
    values, unclear = numbers(cells)
    names = CODES.fullmatch(name) or KINSHIP.fullmatch(name)
    if names or values.nunique() <= 2 or values.count() < cells.count() / 2:
        return cells
    # If all are unclear, either reading gives the same comparison.
    unclear &= unclear.sum() < cells.count()
    for row in cells.index[cells.notna() & values.isna() | unclear][:1]:
        raise FeatureStoreError(
            f'adjust: {name} holds numbers, but is "{cells[row]}" for {recordings[row]}.'
            " Write a plain number, or empty the cell."
        )
    return values
