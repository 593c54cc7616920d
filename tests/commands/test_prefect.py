"""Both deployments, as a lab runs them: served in one terminal and started from another."""

import os
import shutil
import subprocess

import httpx
import numpy as np
import pytest
import soundfile
import xarray as xr

from featurestore.simulate import write_cohort
from tests import reference
from tests.lab import COLUMNS, free_port, listening, program, wait_until


@pytest.fixture
def served(lab):
    """Runs `featurestore serve` beside a user's own models.py and flows.py."""
    for name in ("models.py", "flows.py"):
        (lab.folder / name).write_text("raise RuntimeError('the user\\'s own module was imported')")
    port, log = free_port(), lab.folder / "serve.log"
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("PREFECT", "PYTHON"))}
    environment["PREFECT_HOME"] = str(lab.folder / "prefect-home")
    here = {"cwd": lab.folder, "text": True, "stderr": subprocess.STDOUT}
    api = f"http://127.0.0.1:{port}/api"

    def run(deployment, *parameters):
        command = [program("prefect"), "deployment", "run", deployment, "--watch"]
        command += ["--watch-interval", "1", *(f"--param={each}" for each in parameters)]
        second = environment | {"PREFECT_API_URL": api}
        return subprocess.run(command, env=second, stdout=subprocess.PIPE, timeout=300, **here)

    lab.save()
    with log.open("w") as output:
        command = [program("featurestore"), "serve", f"--port={port}"]
        serve = subprocess.Popen(command, env=environment, stdout=output, **here)
    try:
        wait_until(lambda: serve.poll() is not None or "Ctrl-C" in log.read_text(), 240)
        assert f"PREFECT_API_URL={api}" in log.read_text()
        yield run, lambda kind: httpx.post(f"{api}/{kind}/filter", trust_env=False).json()
    finally:
        serve.terminate()
        serve.wait(60)
    assert not listening(port), "the server outlived `featurestore serve`"


def test_the_deployments_build_real_recordings_report_a_bad_one_and_train(real_data, lab, served):
    run, listed = served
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

    (lab.audio / "<b>{notes}.wav").write_text("not sound")
    result = run("build-features/local", "dataset=pups")
    assert result.returncode == 1
    (failed,) = (each["state"] for each in listed("flow_runs") if each["state_type"] == "FAILED")
    assert "<b>{notes}.wav (pups): not an audio file" in failed["message"]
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
