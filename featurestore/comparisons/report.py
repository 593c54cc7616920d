"""A comparison's folder: the page, the tables, the figures and methods.md."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from featurestore.analysis.compare.differences import SIGNIFICANCE
from featurestore.comparisons.comparison import Comparison
from featurestore.comparisons.figures import draw_figures
from featurestore.comparisons.methods import describe
from featurestore.comparisons.sentences import p_text
from featurestore.outputs import Output, Receipted
from featurestore.plots.saving import FIGURES, check_figures, clear_figures
from featurestore.reports.methods import METHODS, METHODS_FILE
from featurestore.reports.page import write_page
from featurestore.text import write_csv

REPORT, DIFFERENCES, SUBJECTS = "report.html", "differences.csv", "subjects.csv"
PAGE = Output("a page from featurestore compare", rb"(?s).{0,600}<title>What differs: ")
TABLE = Receipted("a table as featurestore compare wrote it", b"")
FILES = {REPORT: PAGE, DIFFERENCES: TABLE, SUBJECTS: TABLE, METHODS: METHODS_FILE}


def default_folder(comparison: Comparison) -> Path:
    """Such as `comparisons/pups-genotype`, beside the catalog."""
    view = comparison.study.view
    words = [re.sub(r"\W+", "_", name)[:40] for name in comparison.study.design.factors]
    return view.catalog.folder / "comparisons" / "-".join([view.name, *words])


def check_folder(folder: Path) -> None:
    """Refuse one in which anything but an earlier comparison would be replaced."""
    for name, kind in FILES.items():
        kind.check(folder / name)
    check_figures(folder / FIGURES)


def write_report(comparison: Comparison, folder: Path) -> Path:
    check_folder(folder)
    clear_figures(folder / FIGURES)
    figures = dict(draw_figures(comparison, folder / FIGURES))
    for name, table in {DIFFERENCES: comparison.table, SUBJECTS: comparison.subjects}.items():
        with TABLE.writing(folder / name) as staged:
            write_csv(table, staged)
    methods = describe(comparison)
    methods.write(folder)
    write_page(
        folder / REPORT,
        Path(__file__).parent / "templates" / "comparison.html",
        comparison=comparison,
        figures=figures,
        rows=list(_rows(comparison)),
    )
    return folder / REPORT


def _rows(comparison: Comparison) -> Iterator[dict[str, Any]]:
    for row in comparison.table.to_dict("records"):
        scale, error = comparison.scales[row["measure"]], row["standard_error"]
        signs = dict.fromkeys(("difference", "low", "high"), "+")
        signs |= {"condition_mean": "", "control_mean": ""}
        yield (
            row
            | {name: scale.number(row[name], error, sign) for name, sign in signs.items()}
            | {name: p_text(row[name]) for name in ("p", "p_cautious", "p_adjusted")}
            | {"scale": scale, "found": row["p_adjusted"] <= SIGNIFICANCE}
        )
