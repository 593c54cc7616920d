"""`featurestore calls`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from featurestore.errors import FeatureStoreError, listing
from featurestore.text import counted
from flows import terminal
from flows.commands import options

if TYPE_CHECKING:
    from featurestore.reading.view import DatasetView
    from featurestore.store import FeatureStore


def calls(
    dataset: Annotated[str | None, typer.Argument(help="By default, the one with calls.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="A CSV file, or a folder for Raven or Audacity."),
    ] = None,
    per: Annotated[
        Literal["call", "recording", "subject"], typer.Option(help="What a row stands for.")
    ] = "call",
    form: Annotated[
        Literal["csv", "raven", "audacity"],
        typer.Option("--format", help="Raven and Audacity get a file for each recording."),
    ] = "csv",
    feature: Annotated[
        str | None, typer.Option(metavar="NAME", help="If several features are of kind: calls.")
    ] = None,
    within: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=VALUE", help="Count only the time in these annotations."),
    ] = None,
    outside: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=VALUE", help="Leave out the time in these annotations."),
    ] = None,
    against: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Score the detector against the calls marked here."),
    ] = None,
    page: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Also write a page that shows and plays a sample."),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="What groups the page. By default, the label."),
    ] = None,
    workers: options.WorkersOption = None,
    catalog: options.CatalogOption = options.CATALOG,
) -> None:
    """Find and measure the ultrasonic calls of mice or rats, and write their table.

    It builds what is missing. Where the dataset's annotations list a recording's calls, those
    are measured, and the detector's precision and recall against them are printed.

    Example: featurestore calls pups --per subject --out pups.csv
    """
    from featurestore.analysis import call_files
    from featurestore.analysis.calls import tabulate_calls
    from featurestore.reading.stretches import parse_choice, stretches
    from featurestore.store import FeatureStore

    tabular = {f"--per {per}": per != "call", "--within": within, "--outside": outside}
    for option in filter(tabular.get, tabular) if form != "csv" else ():
        raise FeatureStoreError(
            f"--format {form} marks every call, so it takes no {option}. Use --format csv."
        )
    if by and not page:
        raise FeatureStoreError("--by groups the calls on a page. Give --page FILE.html too.")
    if page:
        from featurestore.plots.call_page import check_call_page, write_call_page

        check_call_page(page)
    inside, without = parse_choice("--within", within), parse_choice("--outside", outside)
    store = FeatureStore(catalog)
    dataset, feature = _chosen(store, dataset, feature)
    if form != "csv":
        out = out or Path(f"{dataset}_{form}")
    else:
        name = f"{dataset}_calls{'' if per == 'call' else f'_per_{per}'}.csv"
        out = (out or Path()) / name if out is None or out.is_dir() else out
        if out.suffix.lower() in (".xlsx", ".xls", ".tsv"):
            raise FeatureStoreError(f"{out}: the table is written as CSV. End its name in .csv.")
        call_files.TABLE.check(out)
    whole = _build(store, dataset, feature, workers)
    view = store.dataset(dataset)
    _tell_of_marks(view, feature, against)
    parts = stretches(view, view.table, within=inside, outside=without)
    if page:
        each = tabulate_calls(view, feature, "call", parts)
        with terminal.progress_bar("Slowing calls") as progress:
            write_call_page(view, feature, each, page, by or ["label"], progress)
        terminal.note(f"Wrote {page}.")
    if form == "csv":
        table = tabulate_calls(view, feature, per, parts)
        call_files.write_table(table, out)
        count = len(table) if per == "call" else int(table["calls"].sum())
        recordings = parts["recording"].nunique()
        if left := sorted({*view.table["recording"]} - {*parts["recording"]}):
            terminal.note(f"Left out, since none of their time counts: {listing(left)}.")
    else:
        count, recordings = call_files.write_marks(view, feature, form, out), len(view.table)
    terminal.note(f"Wrote {out}: {counted(count, 'call')} in {counted(recordings, 'recording')}.")
    if not whole:
        raise typer.Exit(1)


def _chosen(store: "FeatureStore", dataset: str | None, feature: str | None) -> tuple[str, str]:
    from featurestore.reading.calls import call_settings

    catalog = store.catalog
    known = [name for name, own in catalog.features.items() if own.kind == "calls"]
    if feature or not known:
        call_settings(catalog, feature or "calls")
    sought = [feature] if feature else known
    if dataset is None:
        listed = [name for name, own in catalog.datasets.items() if {*own.features} & {*sought}]
        if len(names := listed or list(catalog.datasets)) != 1:
            raise FeatureStoreError(f"Name a dataset: {listing(names) or 'the catalog has none'}.")
        (dataset,) = names
    names = [name for name in catalog.dataset(dataset).features if name in sought] or sought
    if names[1:] and "calls" not in names:
        raise FeatureStoreError(f"Choose with --feature: {listing(names)}.")
    return dataset, "calls" if "calls" in names else names[0]


def _build(store: "FeatureStore", dataset: str, feature: str, workers: int | None) -> bool:
    """Whether every recording could be used."""
    notes, failed = store.cache_only(dataset), []
    if not notes:
        with terminal.progress_bar("Finding calls") as progress:
            summary = store.build(
                dataset, features=[feature], workers=workers, device="cpu", progress=progress
            )
        notes, failed = summary.notes, summary.failed
    for text in (*notes, *(f"Failed: {each}" for each in failed)):
        terminal.note(text)
    return not failed


def _tell_of_marks(view: "DatasetView", feature: str, against: Path | None) -> None:
    from featurestore.analysis.agreement import agreement, found_and_marked, unmatched
    from featurestore.reading.calls import call_settings, corrected_calls, marked_calls_at
    from featurestore.transforms.ridges import TYPES, UNCLEAR

    marked = corrected_calls(view, feature)
    if marked:
        others = [each for each in view.table["recording"] if each not in marked]
        rest = f" Those of {listing(others)} are as detected." if others else ""
        terminal.note(
            f"The calls of {counted(len(marked), 'recording')} are those in the annotations.{rest}"
        )
        types = {kind for own in marked.values() for kind in own["type"].dropna()}
        if own_types := sorted(types - {*TYPES, UNCLEAR}):
            terminal.note(f"These labels count as types of call: {listing(own_types, 20)}.")
    elif view.settings.annotations and call_settings(view, feature).annotations == "auto":
        terminal.note(
            "The annotations do not list calls, so calls are as detected. If they do, set"
            f" annotations: calls on the feature {feature}."
        )
    if against:
        marked = marked_calls_at(view, feature, against)
    if marked:
        ours, theirs = found_and_marked(view, feature, marked)
        scores = agreement(ours, theirs)
        found, count = scores["found"][0], scores["marked"][0]
        terminal.say(
            f"The detector found {counted(found, 'call')} where {count:,} are marked,"
            f" in {counted(len(marked), 'recording')}."
        )
        figures = scores.set_index("rule")[["precision", "recall", "f1"]]
        cells = figures.map("{:.3f}".format, na_action="ignore").fillna("")
        terminal.table(["A match is", "Precision", "Recall", "F1"], cells.itertuples())
        for title, pair in {"Missed": (theirs, ours), "Not marked": (ours, theirs)}.items():
            if places := unmatched(*pair):
                terminal.say(f"{title}: {listing(places, 10)}.")
