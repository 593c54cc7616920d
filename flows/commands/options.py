"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

CATALOG = Path("data_catalog.yaml")

CatalogOption = Annotated[Path, typer.Option("--catalog", metavar="FILE", help="The catalog.")]
DatasetArgument = Annotated[str | None, typer.Argument(help="One dataset. By default, all.")]
DeviceOption = Annotated[str, typer.Option("--device", metavar="D", help="auto, cpu or cuda.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
WorkersOption = Annotated[
    int | None, typer.Option("--workers", metavar="N", help="Cores to use. By default, all.")
]
SchedulerOption = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
]
