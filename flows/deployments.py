"""Serves the flows for one catalog."""

import asyncio
import shutil
import socket
import sysconfig
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from filelock import FileLock
from prefect.client.orchestration import get_client
from prefect.exceptions import ObjectNotFound, TerminationSignal
from prefect.runner import Runner
from prefect.settings import PREFECT_HOME
from prefect.types.entrypoint import EntrypointType

from featurestore.catalog.catalog import Catalog
from featurestore.process import WINDOWS
from featurestore.text import shell_word
from flows.build import build_features
from flows.compare import compare_groups
from flows.server import client_environment, short_hash
from flows.train import train_model

FLOWS = (build_features, compare_groups, train_model)
NAME = "local"
ABANDONED = timedelta(minutes=2)
"""A `serve` that has not asked for work for this long was killed."""


def serve_flows(catalog: Catalog, ready: Callable[[str], None]) -> None:
    """Register the deployments, tell `ready` their name, and start their runs until interrupted."""
    runner = Runner(name="featurestore")
    study = f"{catalog.path} on {socket.gethostname()}"
    # Two commands that start together would both find the name free.
    with FileLock(PREFECT_HOME.value() / "featurestore.lock"):
        name = NAME if _vacate(catalog, study) else f"{NAME}-{short_hash(study)}"
        for flow in FLOWS:
            # `add_flow` hands the flow itself to each run. Prefect's loader would look for it in
            # the working directory first, and find a user's own flows.py.
            runner.add_flow(
                flow,
                name=name,
                description=study,
                parameters={"catalog": str(catalog.path)},
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
    ready(name)
    try:
        asyncio.run(runner.start())
    except TerminationSignal:
        return


def _vacate(catalog: Catalog, study: str) -> bool:
    """Free the usual name for this study, unless another is being served under it."""
    with get_client(sync_client=True) as client:
        found = []
        for flow in FLOWS:
            with suppress(ObjectNotFound):
                found.append(client.read_deployment_by_name(f"{flow.name}/{NAME}"))
        for each in found:
            heard = max(filter(None, [each.updated, each.last_polled]))
            served = not each.paused and datetime.now(UTC) - heard < ABANDONED
            if served and each.description != study:
                return False
        for each in found:
            # A new deployment has none of the old one's waiting runs, and an id that the other
            # study's `serve` does not know, should it only have been asleep.
            if each.parameters.get("catalog") != str(catalog.path):
                client.delete_deployment(each.id)
    return True


def instructions(catalog: Catalog, address: str, name: str) -> str:
    """The lines to paste into a second terminal, which may not have the environment active."""
    scripts = sysconfig.get_path("scripts")
    prefect = ("& " if WINDOWS else "") + shell_word(
        shutil.which("prefect", path=scripts) or "prefect"
    )
    experiment = shell_word(f"experiment={next(iter(catalog.experiments), 'NAME')}")
    taken = [f'Another study has the name "{NAME}" on this server, so this one is "{name}".']
    return "\n".join(
        [
            f"Serving {catalog.path}. Prefect's page: {address.removesuffix('/api')}",
            *(taken if name != NAME else []),
            f"In a second {'PowerShell window' if WINDOWS else 'terminal'}:",
            "",
            *(f"  {_setting(*each)}" for each in client_environment(address).items()),
            f"  {prefect} deployment run build-features/{name} --watch",
            f"  {prefect} deployment run compare-groups/{name} --watch",
            f"  {prefect} deployment run train-model/{name} -p {experiment} --watch",
            "",
            "If the page asks for a password, it is the whole of PREFECT_API_AUTH_STRING.",
            "Stop with Ctrl-C.",
        ]
    )


def _setting(name: str, value: str) -> str:
    if WINDOWS:
        return f"$env:{name}={shell_word(value, always_quoted=True)}"
    return f"export {name}={shell_word(value)}"
