"""Finds a Prefect server, or runs one on this machine. Use it before importing any flow."""

import hashlib
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies

from featurestore.errors import FeatureStoreError

HOST = "127.0.0.1"
THIS_MACHINE = (HOST, "localhost", "::1", "0.0.0.0")
STARTUP_SECONDS = 180
QUIET = {"DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
TETHERED = """
import runpy, sys, featurestore.process
featurestore.process.end_with(int(sys.argv.pop(1)))
runpy.run_module("prefect", run_name="__main__")
"""
"""Prefect's command line, after the id of a process that it never outlives."""


@contextmanager
def prefect_server(port: int = 0, study: Path | None = None) -> Iterator[str]:
    """Give the API's address: the one in Prefect's settings, or else a new local server's.

    Port 0 takes any free port. A new server has a secret, and the `study` a database to itself.
    """
    # Prefect starts processes with `python -m`, where a user's flows.py would shadow ours.
    os.environ |= QUIET | {"PYTHONSAFEPATH": "1"}
    os.environ.setdefault("PREFECT_RUNNER_POLL_FREQUENCY", "1")
    from prefect import settings

    if address := settings.PREFECT_API_URL.value():
        os.environ |= client_environment(address)
        if refusal := _refusal():
            raise FeatureStoreError(refusal)
        yield address
        return
    # `kill` then stops both processes in good order, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    port = _free(port)
    address = f"http://{HOST}:{port}/api"
    secret = settings.PREFECT_SERVER_API_AUTH_STRING.value() or f"lab:{secrets.token_hex(16)}"
    with settings.temporary_settings(
        {settings.PREFECT_API_URL: address, settings.PREFECT_API_AUTH_STRING: secret}
    ):
        os.environ |= client_environment(address)
        with _local_server(port, _server_environment(port, secret, study)):
            yield address


def client_environment(address: str) -> dict[str, str]:
    """The variables with which another process reaches the server.

    Those of a server on another machine, such as its secret, are left to the user's settings.
    """
    from prefect.settings import PREFECT_API_AUTH_STRING

    variables, host = {"PREFECT_API_URL": address}, urlsplit(address).hostname
    if host not in THIS_MACHINE:
        return variables
    if secret := PREFECT_API_AUTH_STRING.value():
        variables["PREFECT_API_AUTH_STRING"] = secret
    # Other hosts, such as S3's, keep their proxy. Lower-case names overrule upper-case ones.
    proxies = getproxies()
    direct = dict.fromkeys(filter(None, [*proxies.get("no", "").split(","), host]))
    variables["no_proxy"] = "*" if "*" in direct else ",".join(direct)
    # With a SOCKS proxy, Prefect's client fails before it reads no_proxy.
    for scheme in ("http", "https", "all"):
        names = f"{scheme}_proxy", f"{scheme.upper()}_PROXY"
        if any(os.environ.get(name, "").startswith("socks") for name in names):
            variables[names[0]] = ""
    return variables


def short_hash(text: object) -> str:
    return hashlib.sha256(os.fsencode(str(text))).hexdigest()[:8]


def _server_environment(port: int, secret: str, study: Path | None) -> dict[str, str]:
    from prefect.settings import PREFECT_HOME, PREFECT_PROFILES_PATH

    # Other users can read a command line, but not the environment.
    variables = {
        "PREFECT_SERVER_API_AUTH_STRING": secret,
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": f"http://{HOST}:{port},http://localhost:{port}",
    }
    if study:
        # Servers that share a database share its deployments, and their queues of runs.
        home = PREFECT_HOME.value() / "featurestore" / short_hash(study)
        home.mkdir(0o700, parents=True, exist_ok=True)
        variables["PREFECT_HOME"] = str(home)
        variables["PREFECT_PROFILES_PATH"] = str(PREFECT_PROFILES_PATH.value())
    return os.environ | variables


@contextmanager
def _local_server(port: int, environment: dict[str, str]) -> Iterator[None]:
    command = [sys.executable, "-c", TETHERED, str(os.getpid())]
    command += ["server", "start", "--host", HOST, f"--port={port}"]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        # In a group of its own, Ctrl-C reaches it only after its clients have signed off.
        server = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=environment,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        try:
            deadline = time.monotonic() + STARTUP_SECONDS
            while _refusal():
                if time.monotonic() > deadline:
                    raise FeatureStoreError(
                        f"the Prefect server did not answer within {STARTUP_SECONDS} s."
                        " Try again when this machine is less busy."
                    )
                if server.poll() is not None:
                    log.seek(0)
                    last = log.read().strip().rpartition("\n")[2]
                    raise FeatureStoreError(f"the Prefect server did not start: {last}")
                time.sleep(0.2)
            yield
        finally:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.wait(10)
            server.kill()


def _free(port: int) -> int:
    try:
        with socket.create_server((HOST, port)) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError):
        raise FeatureStoreError(
            f"port {port} is not free. Choose another with --port or, if a Prefect server is "
            f"there, set PREFECT_API_URL=http://{HOST}:{port}/api and its PREFECT_API_AUTH_STRING."
        ) from None


def _refusal() -> str | None:
    """Why the server in Prefect's settings cannot be used."""
    from prefect.client.orchestration import get_client
    from prefect.exceptions import PrefectHTTPStatusError
    from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings

    with temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}):
        client = get_client(sync_client=True)
        if client.api_healthcheck() is not None:
            return (
                "no Prefect server answers at PREFECT_API_URL. Start it, or unset that setting "
                "(also with `prefect config unset PREFECT_API_URL`) to use a local one."
            )
        # The health check needs no secret, so it does not show that the server is ours.
        try:
            client.hello()
        except PrefectHTTPStatusError as error:
            if error.response.status_code == HTTPStatus.UNAUTHORIZED:
                return (
                    "the Prefect server at PREFECT_API_URL wants its secret. Set "
                    "PREFECT_API_AUTH_STRING to it, or unset PREFECT_API_URL to start another."
                )
    return None
