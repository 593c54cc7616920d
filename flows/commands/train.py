"""`featurestore train`."""

from pathlib import Path
from typing import Annotated

import typer

from flows import terminal
from flows.commands import options


def train(
    experiment: Annotated[str, typer.Argument(help="An experiment in the catalog.")],
    out: Annotated[
        Path | None,
        typer.Option("--out", metavar="DIR", help="By default, runs/EXPERIMENT by the catalog."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the run that is already there.")
    ] = False,
    device: options.DeviceOption = "auto",
    workers: options.WorkersOption = None,
    scheduler: options.SchedulerOption = None,
    as_json: options.JsonOption = False,
    catalog: options.CatalogOption = options.CATALOG,
) -> None:
    """Build what is missing, train, score on unseen subjects, and write a report.

    After an interruption, the same command carries on. An experiment with a sweep runs all of it.

    Example: featurestore train winner --out runs/winner
    """
    from featurestore.store import FeatureStore

    store = FeatureStore(catalog)
    store.catalog.experiment(experiment)  # A wrong name need not wait for the imports.
    from models.launch import launch

    tell, told = terminal.note if as_json else terminal.say, set()

    def once(remark: str) -> None:
        if remark not in told:
            told.add(remark)
            tell(remark)

    with terminal.progress_bar(experiment) as progress:
        result = launch(
            store,
            experiment,
            out=out,
            overwrite=overwrite,
            device=device,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
            forewarn=once,
        )
    for remark in result.remarks():
        once(remark)
    header, rows = result.table()
    if as_json:
        terminal.say_json(result.metrics)
    elif rows:
        terminal.table(header, rows)
    for line in result.closing():
        tell(line)
    if result.failed:
        raise typer.Exit(1)
