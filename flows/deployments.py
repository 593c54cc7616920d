"""Serves both flows for one catalog."""

import asyncio
import os
import shlex
import shutil
import sysconfig
from collections.abc import Callable

from prefect.exceptions import TerminationSignal
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType

from featurestore.catalog.catalog import Catalog
from flows.build import build_features
from flows.train import train_model


def serve_flows(catalog: Catalog, ready: Callable[[], None]) -> None:
    """Register the deployments, call `ready`, and start their runs until interrupted."""
    runner = Runner(name="featurestore")
    for flow in (build_features, train_model):
        # `add_flow` hands the flow itself to each run. Prefect's loader would look for it in the
        # working directory first, and find a user's own flows.py.
        runner.add_flow(
            flow,
            name="local",
            parameters={"catalog": str(catalog.path)},
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
    ready()
    try:
        asyncio.run(runner.start())
    except TerminationSignal:
        return


def instructions(catalog: Catalog, address: str) -> str:
    """The lines to paste into a second terminal, which may not have the environment active."""
    scripts = sysconfig.get_path("scripts")
    prefect = shlex.quote(shutil.which("prefect", path=scripts) or "prefect")
    experiment = shlex.quote(f"experiment={next(iter(catalog.experiments), 'NAME')}")
    setting = "$env:PREFECT_API_URL='{}'" if os.name == "nt" else "export PREFECT_API_URL={}"
    return "\n".join(
        [
            f"Serving {catalog.path}. Prefect's page: {address.removesuffix('/api')}",
            "In a second terminal:",
            "",
            f"  {setting.format(shlex.quote(address))}",
            f"  {prefect} deployment run build-features/local --watch",
            f"  {prefect} deployment run train-model/local -p {experiment} --watch",
            "",
            "Stop with Ctrl-C.",
        ]
    )
