"""Finds a Prefect server, or runs one on this machine. Use it before importing any flow."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from featurestore.errors import FeatureStoreError

HOST = "127.0.0.1"
STARTUP_SECONDS = 180
QUIET = {"DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
TETHERED = """
import os, runpy, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(1)), daemon=True).start()
runpy.run_module("prefect", run_name="__main__")
"""
"""Prefect's command line, ending when its input closes, so that it never outlives its parent."""


@contextmanager
def prefect_server(port: int = 0) -> Iterator[str]:
    """Give the API's address: the one in Prefect's settings, or else a new local server's.

    Port 0 takes any free port.
    """
    # Prefect starts processes with `python -m`, where a user's flows.py would shadow ours.
    os.environ |= QUIET | {"PYTHONSAFEPATH": "1"}
    os.environ.setdefault("PREFECT_RUNNER_POLL_FREQUENCY", "1")
    from prefect.settings import PREFECT_API_URL, temporary_settings

    if address := PREFECT_API_URL.value():
        if not _answers(address):
            raise FeatureStoreError(
                "no Prefect server answers at PREFECT_API_URL. Start it, or unset that setting "
                "(also with `prefect config unset PREFECT_API_URL`) to use a local one."
            )
        yield address
        return
    # `kill` then stops both processes in good order, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with _local_server(_free(port)) as address, temporary_settings({PREFECT_API_URL: address}):
        os.environ["PREFECT_API_URL"] = address
        yield address


@contextmanager
def _local_server(port: int) -> Iterator[str]:
    address = f"http://{HOST}:{port}/api"
    command = [sys.executable, "-c", TETHERED, "server", "start", "--host", HOST, f"--port={port}"]
    environment = os.environ | {"PREFECT_API_URL": address}
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        # In a session of its own, Ctrl-C reaches it only after its clients have signed off.
        server = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=environment,
            start_new_session=True,
        )
        try:
            deadline = time.monotonic() + STARTUP_SECONDS
            while not _answers(address):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    last = log.read().strip().rpartition("\n")[2]
                    raise FeatureStoreError(f"the Prefect server did not start: {last}")
                time.sleep(0.2)
            yield address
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
            f"there, set PREFECT_API_URL=http://{HOST}:{port}/api."
        ) from None


def _answers(address: str) -> bool:
    from prefect.client.orchestration import get_client
    from prefect.settings import PREFECT_API_URL, PREFECT_CLIENT_MAX_RETRIES, temporary_settings

    with temporary_settings({PREFECT_API_URL: address, PREFECT_CLIENT_MAX_RETRIES: 0}):
        return get_client(sync_client=True).api_healthcheck() is None
