"""`featurestore demo`."""

from pathlib import Path
from typing import Annotated

import typer

from flows import terminal


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="A new folder.")] = Path(
        "featurestore-demo"
    ),
) -> None:
    """Simulate mouse pups, then build, train and report, through the Prefect flows.

    Example: featurestore demo featurestore-demo
    """
    from flows.demo import run_demo

    run_demo(folder, terminal.say)
