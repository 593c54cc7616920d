import json
import subprocess
import sys
import time

import pandas as pd
import pytest
from typer.testing import CliRunner

from flows.cli import app
from tests.runs.conftest import hum
from tests.runs.test_training import contents


def command(*words):
    return CliRunner().invoke(app, [*map(str, words)], catch_exceptions=False)


def test_train_prints_the_scores_and_says_when_there_are_no_subjects(lab):
    columns = {"file": "path", "label": "genotype", "split": "set"}
    lab.store({"pups": {"audio": "recordings", "metadata": "labels.csv", "columns": columns}})
    words = ["train", "e", "--catalog", lab.folder / "data_catalog.yaml", "--device", "cpu"]
    printed = command(*words).stdout
    page = (lab.folder / "runs/e/report.html").read_text(encoding="utf-8")
    assert all("each recording is treated as one subject" in text for text in (printed, page))
    assert "test   subject     16  1.000" in printed
    again = command(*words, "--json")
    assert json.loads(again.stdout) == json.loads((lab.folder / "runs/e/metrics.json").read_text())
    assert "already holds this run" in again.stderr


def test_predict_writes_its_files_and_fails_if_a_recording_does(original, tmp_path):
    hum(tmp_path / "new/b.wav", "ASD")
    hum(tmp_path / "new/a.wav")
    words = ["predict", original.folder / "first", tmp_path / "new"]
    printed = command(*words, "--submission", tmp_path / "line", "--out", tmp_path / "rows.csv")
    assert (tmp_path / "line").read_text() == "0,1\n"
    mean = pd.read_csv(tmp_path / "rows.csv")["probability"][7:].mean()
    assert printed.stdout.split()[-3:] == ["ASD", f"{mean:.6f}", "7"]
    hum(tmp_path / "new/c.wav", rate=4000)
    failed = command(*words, "--json")
    assert (failed.exit_code, len(json.loads(failed.stdout)["recordings"])) == (1, 2)
    assert "c.wav: its sample rate of 4000 Hz cannot" in failed.stderr


def test_a_killed_run_resumes_to_the_same_weights(lab):
    settings = {"model": "2xconv_fc", "training": {"epochs": 8, "patience": 0}}
    whole = lab.train("whole", **settings)
    words = ["train", "e", "--device", "cpu", "--out", "run"]
    main = [sys.executable, "-c", "from flows.cli import main; main()"]
    with subprocess.Popen([*main, *words], cwd=lab.folder) as process:
        while not any(lab.folder.glob("run/.unfinished/*/fold-1/*.safetensors")):
            if process.poll() is not None:
                pytest.fail("training ended before it could be killed")
            time.sleep(0.005)
        process.kill()
    resumed = lab.train(**settings)
    assert resumed.resumed
    assert contents(resumed.folder / "model") == contents(whole.folder / "model")
