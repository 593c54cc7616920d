"""The deployments, as a lab runs them: served in one terminal and started from another."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest.mock import MagicMock

import httpx
import numpy as np
import psutil
import pytest
import soundfile
import xarray as xr
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from featurestore.process import WINDOWS
from featurestore.simulate import write_cohort
from flows.server import client_environment
from tests import reference
from tests.lab import COLUMNS, Lab, free_port, listening, program, wait_until

SOCKETS = ["events/in", "events/out", "logs/out", "task_runs/subscriptions/scheduled"]


class Serve:
    """`featurestore serve`, beside a user's own models.py and flows.py."""

    def __init__(self, lab, environment):
        for name in ("models.py", "flows.py"):
            (lab.folder / name).write_text(
                "raise RuntimeError('a module of the user was imported')"
            )
        self.port, self.log, self.environment = free_port(), lab.folder / "serve.log", environment
        self.here = {"cwd": lab.save().parent, "text": True, "stderr": subprocess.STDOUT}
        with self.log.open("w") as output:
            command = [program("featurestore"), "serve"]
            command += [] if "PREFECT_API_URL" in environment else [f"--port={self.port}"]
            self.process = subprocess.Popen(command, env=environment, stdout=output, **self.here)

    def printed(self):
        wait_until(lambda: self.process.poll() is not None or "Ctrl-C" in self.log.read_text(), 240)
        return self.log.read_text()

    @property
    def exported(self):
        lines = re.findall(r"^  (?:export |\$env:)(.*)", self.printed(), re.M)
        assert lines, self.printed()
        return dict(shlex.split(line)[0].split("=", 1) for line in lines)

    def run(self, deployment, *parameters):
        command = [program("prefect"), "deployment", "run", deployment, "--watch"]
        command += ["--watch-interval", "1", *(f"--param={each}" for each in parameters)]
        second = self.environment | self.exported
        return subprocess.run(command, env=second, stdout=subprocess.PIPE, timeout=300, **self.here)

    def listed(self, kind):
        api, secret = (self.exported[f"PREFECT_API_{each}"] for each in ("URL", "AUTH_STRING"))
        auth = tuple(secret.split(":"))
        return httpx.post(f"{api}/{kind}/filter", auth=auth, trust_env=False, timeout=60).json()

    def stop(self):
        self.process.terminate()
        self.process.wait(60)
        assert not listening(self.port), "the server outlived `featurestore serve`"


@pytest.fixture
def serve(tmp_path):
    """Starts `serve` commands that share a Prefect home, behind a proxy that refuses all."""
    with ExitStack() as stack:
        proxy = stack.enter_context(socket.socket())
        proxy.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*proxy.getsockname())
        environment = {
            name: value
            for name, value in os.environ.items()
            if not re.match("prefect|python(?!path)|.*_proxy$", name.lower())
        }
        environment |= dict.fromkeys(["http_proxy", "HTTPS_PROXY"], f"http://{address}")
        environment |= {"ALL_PROXY": f"socks5://{address}", "PREFECT_HOME": str(tmp_path / "home")}

        def start(lab, **settings):
            started = Serve(lab, environment | settings)
            stack.callback(started.stop)
            return started

        yield start


def test_each_serve_has_a_secret_and_builds_only_its_own_study(tmp_path, serve):
    labs = [Lab(tmp_path / name) for name in ("first", "second", "guest", "stranger")]
    for lab in labs:
        lab.record("a.wav")
    first, second = serve(labs[0]), serve(labs[1])
    api, secret = (first.exported[f"PREFECT_API_{each}"] for each in ("URL", "AUTH_STRING"))
    assert secret != second.exported["PREFECT_API_AUTH_STRING"]
    guest = serve(labs[2], PREFECT_API_URL=api, PREFECT_API_AUTH_STRING=secret)
    stranger = serve(labs[3], PREFECT_API_URL=api)
    assert "wants its secret" in stranger.printed()

    def served(server):
        found = server.listed("deployments")
        return {(each["name"], each["parameters"]["catalog"]) for each in found}

    name = re.search(r"run build-features/(\S+)", guest.printed())[1]
    assert served(first) == {("local", str(labs[0].catalog)), (name, str(labs[2].catalog))}
    assert served(second) == {("local", str(labs[1].catalog))}
    result = first.run("build-features/local")
    assert result.returncode == 0, result.stdout
    assert [lab.build(dry_run=True).cached for lab in labs[:3]] == [1, 0, 0]

    for process in psutil.Process(first.process.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            assert secret not in " ".join(process.cmdline())
    with httpx.Client(base_url=api, trust_env=False, timeout=60) as anyone:
        assert anyone.post("deployments/filter").status_code == 401
        asking = {"Origin": "https://example.org", "Access-Control-Request-Method": "POST"}
        for answer in anyone.options("hello", headers=asking), anyone.get("health", headers=asking):
            assert "access-control-allow-origin" not in answer.headers
    for path in SOCKETS:
        url = f"{api.replace('http', 'ws')}/{path}"
        with pytest.raises(WebSocketException), connect(url, proxy=None):
            pass
        with connect(url, subprotocols=["prefect"], proxy=None) as connection:
            connection.send(json.dumps({"type": "auth", "token": None}))
            with pytest.raises(WebSocketException):
                connection.recv(60)


@pytest.mark.parametrize(
    ("study", "paused", "silent_minutes", "free", "replaced"),
    [
        ("ours", False, 0, True, False),
        ("ours", True, 9, True, False),
        ("theirs", False, 0, False, False),
        ("theirs", True, 0, True, True),
        ("theirs", False, 9, True, True),
    ],
)
def test_the_usual_name_is_taken_over_only_from_a_serve_that_has_ended(
    monkeypatch, study, paused, silent_minutes, free, replaced
):
    from flows import deployments

    client, heard = MagicMock(), datetime.now(UTC) - timedelta(minutes=silent_minutes)
    client.__enter__.return_value = client
    client.read_deployment_by_name.return_value = SimpleNamespace(
        id=1,
        description=study,
        parameters={"catalog": study},
        paused=paused,
        updated=heard - timedelta(days=1),
        last_polled=heard,
    )
    monkeypatch.setattr(deployments, "get_client", lambda **_: client)
    assert deployments._vacate(SimpleNamespace(path="ours"), "ours") == free
    assert client.delete_deployment.called == replaced


@pytest.mark.parametrize(
    ("host", "before", "after"),
    [
        ("127.0.0.1", {"NO_PROXY": "nas.lab"}, {"no_proxy": "nas.lab,127.0.0.1"}),
        ("localhost", {"no_proxy": "*"}, {"no_proxy": "*"}),
        ("localhost", {"HTTP_PROXY": "http://proxy.lab"}, {"no_proxy": "localhost"}),
        ("[::1]", {"all_proxy": "socks://proxy.lab"}, {"no_proxy": "::1", "all_proxy": ""}),
        ("prefect.lab", {"http_proxy": "http://proxy.lab"}, {}),
    ],
)
def test_only_this_machine_is_taken_off_the_proxy(monkeypatch, host, before, after):
    monkeypatch.setattr(os, "environ", before)
    variables = client_environment(f"http://{host}:4200/api")
    assert {name: value for name, value in variables.items() if name.islower()} == after


def test_the_deployments_build_real_recordings_report_a_bad_one_and_train(real_data, lab, serve):
    served = serve(lab)
    served.printed()
    run, listed = served.run, served.listed
    shutil.copy(real_data / "mice/BM003.wav", lab.audio)
    lab.features = {"spec": {"kind": "stft", "window": 0.01, "bins": 100}, "cwt": {"kind": "cwt"}}
    lab.save()
    result = run("build-features/local")
    assert result.returncode == 0, result.stdout
    plain = xr.open_zarr(lab.store().path("pups", "spec", "BM003.wav")).stft
    samples, rate = soundfile.read(lab.audio / "BM003.wav")
    expected = reference.stft(samples, rate, window=0.01, bins=100)[2]
    errors = reference.error_db(10 ** plain.values.astype(float) - 1, expected)
    np.testing.assert_array_less(errors, reference.STFT_LIMIT_DB)
    assert xr.open_zarr(lab.store().path("pups", "cwt", "BM003.wav")).cwt.shape == (40, 500)
    assert [task["name"] for task in wait_until(lambda: listed("task_runs"))] == ["BM003.wav"]
    assert "Computed 2 arrays" in listed("artifacts")[0]["data"]

    stray = "{notes}.wav" if WINDOWS else "<b>{notes}.wav"
    (lab.audio / stray).write_text("not sound")
    result = run("build-features/local", "dataset=pups")
    assert result.returncode == 1
    (failed,) = (each["state"] for each in listed("flow_runs") if each["state_type"] == "FAILED")
    assert f"{stray} (pups): not an audio file" in failed["message"]
    assert not any("<b>" in artifact["data"] for artifact in listed("artifacts"))

    write_cohort(lab.folder / "simulated", subjects=12, seconds=1, sample_rate=32_000)
    lab.dataset = {"audio": "simulated/recordings", "metadata": "simulated/labels.csv"}
    lab.dataset["columns"] = COLUMNS
    experiment = {"dataset": "pups", "features": "spec", "segment": {"length": 0.5}}
    lab.extra["experiments"] = {"winner": experiment | {"training": {"epochs": 1}}}
    lab.save()
    result = run("train-model/local", "experiment=winner")
    assert result.returncode == 0, result.stdout
    assert (lab.folder / "runs/winner/report.html").exists()
    flows = {each["id"]: each for each in listed("flow_runs")}
    (build,) = (each for each in flows.values() if each["parent_task_run_id"])
    assert build["state_type"] == "COMPLETED"
    folds = wait_until(
        lambda: (
            (found := [each for each in listed("task_runs") if "fold" in each["name"]])[4:]
            and found
        )
    )
    assert [flows[each["flow_run_id"]]["parameters"]["experiment"] for each in folds] == 5 * [
        "winner"
    ]

    result = run("compare-groups/local", "adjust=sex", "out=compared")
    assert result.returncode == 0, result.stdout
    assert "and sex (categorical)" in (lab.folder / "compared/methods.md").read_text("utf-8")
