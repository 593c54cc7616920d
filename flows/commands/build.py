"""`featurestore build`."""

from typing import TYPE_CHECKING, Annotated

import typer

from flows import terminal
from flows.commands import options

if TYPE_CHECKING:
    from featurestore.build.summary import Summary


def build(
    dataset: options.DatasetArgument = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would be computed, and its size.")
    ] = False,
    workers: options.WorkersOption = None,
    device: options.DeviceOption = "auto",
    scheduler: options.SchedulerOption = None,
    as_json: options.JsonOption = False,
    catalog: options.CatalogOption = options.CATALOG,
) -> None:
    """Compute the features that are missing from the store.

    A recording that cannot be used is named, the rest are built, and the exit code is 1.

    Example: featurestore build pups --workers 4
    """
    from featurestore.store import FeatureStore

    store = FeatureStore(catalog)
    try:
        with terminal.progress_bar("Building") as progress:
            summary = store.build(
                dataset,
                workers=workers,
                device=device,
                scheduler=scheduler,
                dry_run=dry_run,
                progress=progress,
            )
    except KeyboardInterrupt:
        terminal.note("Stopped. What was finished is kept, and the next build does the rest.")
        raise
    show(summary, as_json)
    if summary.failed:
        raise typer.Exit(1)


def show(summary: "Summary", as_json: bool = False) -> None:
    if not as_json:
        terminal.table(*summary.table())
    for text in summary.notes:
        (terminal.note if as_json else terminal.say)(text)
    for failure in summary.failed:
        terminal.note(f"Failed: {failure}")
    if as_json:
        terminal.say_json(summary.to_json())
    else:
        terminal.say(summary)
