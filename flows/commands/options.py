"""The arguments that several commands share, and the rule that none is ever ignored."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from featurestore.errors import FeatureStoreError

CATALOG = Path("data_catalog.yaml")

CatalogOption = Annotated[Path, typer.Option("--catalog", metavar="FILE", help="The catalog.")]
DatasetArgument = Annotated[str | None, typer.Argument(help="One dataset. By default, all.")]
DeviceOption = Annotated[str, typer.Option("--device", metavar="D", help="auto, cpu, cuda or mps.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
WorkersOption = Annotated[
    int | None, typer.Option("--workers", metavar="N", help="Cores to use. By default, all.")
]
SchedulerOption = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Build and sweep on this Dask cluster."),
]

RIVALS = {
    ("--workers", "--scheduler"): "a cluster has its own workers",
    ("--yes", "--dry-run"): "a dry run removes nothing",
}
"""Pairs of which one would undo the other, in any command that has both."""


def where_filter(words: list[str] | None) -> Mapping[str, Any] | None:
    """Each `--where COLUMN=A,B`, as the filter that the catalog would hold."""
    from featurestore.reading.stretches import parse_choice

    if isinstance(chosen := parse_choice("--where", words), str):
        raise FeatureStoreError(f'--where: expected COLUMN=VALUE, as in sex=F, not "{chosen}".')
    return chosen


class StrictCommand(TyperCommand):
    """Refuses what the parser would drop: an earlier value, an empty one, or an option's rival."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        values, _, typed = self.make_parser(ctx).parse_args(list(args))
        for each in typed:
            name, value = each.opts[0], values.get(each.name or "")
            several = each.multiple or getattr(each, "is_flag", False)
            if typed.count(each) > 1 and not several:
                raise FeatureStoreError(f"{name} is given more than once, and takes one value.")
            if "" in (value if isinstance(value, list | tuple) else [value]):
                name = name if name.startswith("-") else name.upper()
                raise FeatureStoreError(f"{name} is empty. Give it a value, or leave it out.")
        given = {name for each in typed for name in each.opts}
        for (one, other), reason in RIVALS.items():
            if {one, other} <= given:
                raise FeatureStoreError(f"{one} does nothing with {other}: {reason}. Give one.")
        return super().parse_args(ctx, args)
