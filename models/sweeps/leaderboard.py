"""A sweep's result, for the terminal, a spreadsheet and a browser."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from featurestore.audit import Finding
from featurestore.errors import listing
from featurestore.outputs import Output
from featurestore.plots.saving import FIGURE, figure_files, saver
from featurestore.reports.methods import METHODS, METHODS_FILE
from featurestore.text import counted, write_csv
from models.learner import FEWEST_TRIAL_UPDATES, TRIAL_SHARE
from models.runs.folder import LEADERBOARD
from models.runs.summary import remarks
from models.sweeps.nested import Nested
from models.sweeps.ranking import LEVELS, Finished, Score, Standing, scores
from models.sweeps.variants import FailedRun, setting, shown

TABLE = "leaderboard.csv"
DRAWN = ("resolution", "losses")
FILES = {
    TABLE: Output("a sweep's table", rb"rank,setting,(.*,)?status,leading,.*,run(,reason)?\r?\n"),
    LEADERBOARD: Output("a sweep's page", rb"(?s).*: leaderboard</title>"),
    METHODS: METHODS_FILE,
    **dict.fromkeys(figure_files(*DRAWN), FIGURE),
}


@dataclass(frozen=True)
class Leaderboard:
    name: str
    folder: Path
    whole: Sequence[Standing]
    """The settings that were trained to the end, best first."""
    failed: Sequence[FailedRun]
    trained: int
    """The runs that were not already there."""
    findings: Sequence[Finding]
    own_notes: Sequence[str] = ()
    """From this call's build, and on what became of the folder."""
    nested: Nested | None = None
    """With outer folds, whose test subjects have all helped to choose the first of `standings`."""
    trials: Sequence[Standing] = ()
    """Every network's brief trial, best first, if the sweep dropped settings early."""
    finalists: int = 0
    """The networks that each outer fold then trained to the end."""

    @cached_property
    def standings(self) -> list[Standing]:
        """Each setting once: those that were trained to the end, and then the others' trials."""
        whole = {each.setting for each in self.whole}
        ranked = [*self.whole, *(each for each in self.trials if each.setting not in whole)]
        return [replace(each, rank=place) for place, each in enumerate(ranked, 1)]

    @property
    def dropping(self) -> str:
        """How settings were dropped early, if they were."""
        best = f"best {self.finalists}" if self.finalists > 1 else "best"
        return (
            f"Each of {len(self.trials)} networks first had a brief trial, of {TRIAL_SHARE:.0%} of"
            f" its training or {FEWEST_TRIAL_UPDATES} updates, whichever was more. Each outer fold"
            f" then trained in full only the {best} on its own validation subjects, with any that"
            " differed from those only in the length of training."
        ) * bool(self.trials)

    @property
    def measure(self) -> str:
        return self.winner.runs[0].measure

    @property
    def page(self) -> Path:
        return self.folder / LEADERBOARD

    @property
    def winner(self) -> Standing:
        return self.standings[0]

    @property
    def notes(self) -> list[str]:
        """What the winner's own report notes, and the sweep's notes."""
        return list(dict.fromkeys([*self.winner.runs[0].metrics["notes"], *self.own_notes]))

    @cached_property
    def test(self) -> dict[str, Score] | None:
        """The winner's test scores. Showing the others' would invite choosing by them."""
        if self.nested:
            return self.nested.test
        tested = self.winner.runs[0].metrics["test"]
        scorable = tested and tested["segment"][self.measure] is not None
        return scores([self.winner.runs], "test")[0] if scorable else None

    @property
    def p(self) -> float | None:
        """Of the test score per subject, against chance: the highest among the seeds."""
        seeds = self.nested.scores if self.nested else [r.metrics["test"] for r in self.winner.runs]
        values = [each["subject"].get("p") for each in seeds if each]
        return max(values) if values and None not in values else None

    @property
    def verdict(self) -> str:
        """Whether the winner can be told from the rest."""
        leaders = [standing for standing in self.whole if standing.leading]
        subjects = counted(self.winner.valid["segment"].subjects, "validation subject")
        if len(self.standings) == 1:
            return "There is only one setting, so nothing is compared."
        if close := [each.rank for each in self.standings if each.brief and each.leading]:
            return (
                f"The leaders cannot be told apart on {subjects}: {counted(len(close), 'network')}"
                " with only a brief trial may be as good as the best."
            )
        if len(leaders) == 1:
            trials = ", judging the networks by their brief trials" * bool(self.trials)
            return f"The winner is clearly ahead of every other setting, on {subjects}{trials}."
        return (
            f"The leaders cannot be told apart on {subjects}. Any of ranks"
            f" {listing((standing.rank for standing in leaders), 12)} is a fair choice."
        )

    @property
    def tally(self) -> str:
        finished = sum(len(standing.runs) for standing in self.standings)
        return (
            f"{counted(finished + len(self.failed), 'run')}: {self.trained} trained,"
            f" {finished - self.trained} unchanged, {len(self.failed)} failed."
        )

    @property
    def metrics(self) -> dict[str, Any]:
        """The leaderboard as plain JSON."""
        return {
            "experiment": self.name,
            "winner": self.winner.setting,
            "verdict": self.verdict,
            "fold_winners": self.nested.winners if self.nested else [],
            "test": self.test
            and {
                level: {self.measure: own.value, "intervals": {self.measure: own.interval}}
                | ({"p": self.p, "count": own.subjects} if level == "subject" else {})
                for level, own in self.test.items()
            },
            "trained": self.trained,
            "failed": len(self.failed),
            "findings": [finding.as_json() for finding in self.findings],
            "notes": self.notes,
            "runs": json.loads(self.runs().to_json(orient="records")),
        }

    def remarks(self) -> list[str]:
        return remarks([finding.as_json() for finding in self.findings], self.notes)

    def table(self) -> tuple[list[str], list[list[str]]]:
        valid = f"Valid {self.measure.upper()}"
        header = ["Rank", "Setting", "Seeds", f"{valid}, segments", f"{valid}, subjects", ""]
        return header, [
            [str(s.rank), s.setting, str(len(s.runs)), *map(str, s.valid.values()), s.against_first]
            for s in self.standings
        ]

    def closing(self) -> list[str]:
        test = "There are no labelled test subjects of every class, so it has no test score."
        if self.test:
            test = "{segment} per segment, {subject} per subject".format(**self.test)
            test = f"Test {self.measure.upper()} {test}" + (
                "." if self.p is None else f", p = {self.p:.2g}."
            )
        lines = [f"Winner: {self.winner.setting}. {test}"]
        if self.nested:
            winners = "; ".join(f"{n}: {each}" for n, each in enumerate(self.nested.winners, 1))
            lines = [
                f"Winner over all folds: {self.winner.setting}.",
                f"Each outer fold's own winner, {winners}.",
                f"With those winners, which is the score to publish: {test}",
            ]
        return [
            *[f"{self.dropping} To train all in full, set drop_early: false."] * bool(self.trials),
            self.verdict,
            *lines,
            *(f"Failed: {failure}" for failure in self.failed),
            self.tally,
            f"The winner's run, for predict: {self.winner.runs[0].folder}",
            f"Leaderboard: {self.page}",
        ]

    def runs(self) -> pd.DataFrame:
        """A row a run. Rank, `valid_` and `test_` belong to its setting, and `run_` to itself."""
        finished = [(standing, run) for standing in self.standings for run in standing.runs]
        changes = [run.variant.changes for _, run in finished] + [f.changes for f in self.failed]
        outcomes = [self._row(standing, run) for standing, run in finished]
        outcomes += [{"status": "failed", "reason": failure.reason} for failure in self.failed]
        varied = pd.DataFrame([{key: shown(v) for key, v in each.items()} for each in changes])
        table = pd.DataFrame(outcomes).astype({"rank": "Int64"}).round(6)
        table.insert(1, "setting", [setting(each) for each in changes])
        return pd.concat([table.iloc[:, :2], varied, table.iloc[:, 2:]], axis=1)

    def write(self) -> None:
        from featurestore.reports.page import write_page
        from models.sweeps.pictures import loss_figure, resolution_figure

        with FILES[TABLE].writing(self.folder / TABLE) as staged:
            write_csv(self.runs(), staged)
        FILES[LEADERBOARD].check(self.page)
        for name in figure_files(*DRAWN):
            FIGURE.withdraw(self.folder / name)
        # A picture compares like with like, so the best network is drawn by its trial too.
        trials = {each.setting: each for each in self.trials}
        drawn = [replace(trials.get(each.setting, each), rank=each.rank) for each in self.standings]
        write_page(
            self.page,
            Path(__file__).parent / "templates" / "leaderboard.html",
            board=self,
            resolution=resolution_figure(drawn, saver(self.folder, "resolution")),
            losses=loss_figure(self.standings, saver(self.folder, "losses")),
        )

    def _row(self, standing: Standing, run: Finished) -> dict[str, Any]:
        status = "brief trial" if standing.brief else "ok"
        leading = standing.leading and not standing.brief
        row: dict[str, Any] = {"rank": standing.rank, "status": status, "leading": leading}
        test = self.test if standing is self.winner else None
        for side, by_level in (("valid", standing.valid), ("test", test or {})):
            for level, score in by_level.items():
                low, high = score.interval or (None, None)
                name = f"{side}_{level}_{self.measure}"
                row |= {name: score.value, f"{name}_low": low, f"{name}_high": high}
        row |= {"test_subject_p": self.p} if test else {}
        own = {
            f"run_valid_{k}_{self.measure}": run.metrics["valid"][k][self.measure] for k in LEVELS
        }
        return row | own | {"run": run.folder.relative_to(self.folder).as_posix()}
