"""`featurestore init`."""

from pathlib import Path
from typing import Annotated

import typer

from flows import terminal
from flows.commands import options


def init(
    audio_dir: Annotated[str, typer.Argument(help="A folder of recordings, or an s3:// address.")],
    labels: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The label sheet. By default, one by the recordings."),
    ] = None,
    subject: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column that names individuals.")
    ] = None,
    label: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column to predict.")
    ] = None,
    pattern: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT", help='Read paths, as in "{subject}-*{label}". Repeat for more.'
        ),
    ] = None,
    catalog: options.CatalogOption = options.CATALOG,
) -> None:
    """Write a catalog that suits a folder of recordings.

    Example: featurestore init recordings --labels labels.csv --subject mouse --label genotype
    """
    from featurestore.catalog.starter import write_starter

    roles = {role: name for role, name in [("subject", subject), ("label", label)] if name}
    for line in write_starter(catalog, audio_dir, labels, roles, pattern or []):
        terminal.say(line)
