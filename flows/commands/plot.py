"""`featurestore plot`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from flows import terminal
from flows.commands import options


def plot(
    dataset: Annotated[str | None, typer.Argument(help="By default, the first one built.")] = None,
    recording: Annotated[str | None, typer.Argument(help="By default, the first.")] = None,
    feature: Annotated[
        list[str] | None,
        typer.Option("--feature", "-f", metavar="NAME", help="A feature or grid. Repeat for more."),
    ] = None,
    start: Annotated[float, typer.Option(metavar="S", help="Where the stretch begins.")] = 0.0,
    length: Annotated[
        float | None, typer.Option(metavar="S", help="By default, a few seconds.")
    ] = None,
    by: Annotated[
        str, typer.Option(metavar="COLUMN", help="What groups the mean spectra.")
    ] = "label",
    only: Annotated[
        str | None, typer.Option(metavar="PART", help="Draw only the stretch or the spectra.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A png, pdf or svg. By default, plots/DATASET.png."),
    ] = None,
    catalog: options.CatalogOption = options.CATALOG,
) -> None:
    """Draw a stretch of one recording in each feature, and each group's mean spectrum.

    Everything comes from the cache. Times are in seconds.

    Example: featurestore plot pups m01.wav -f stft_10ms -f scalogram --start 12 --length 2
    """
    from featurestore.store import FeatureStore

    store = FeatureStore(catalog)
    from featurestore.plots.overview import save_overview

    stretch: dict[str, Any] = {"features": feature or (), "start": start, "length": length}
    terminal.say(save_overview(store, dataset, recording, **stretch, by=by, only=only, out=out))
