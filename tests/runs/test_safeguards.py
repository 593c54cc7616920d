"""Slips in a sheet or a command that would otherwise give a wrong score, or lose a run."""

import shutil

import pytest
import soundfile
from typer.testing import CliRunner

from featurestore.errors import FeatureStoreError
from flows.cli import app
from models.launch import launch


def relabelled(lab, rows, label):
    sheet = lab.sheet
    sheet.loc[rows, "genotype"] = label
    lab.save(sheet)


def test_a_label_that_looks_missing_never_becomes_a_control(lab):
    relabelled(lab, [0, 1], "NA")
    with pytest.raises(FeatureStoreError, match='label "NA" of 000-0.wav, 000-1.wav looks like'):
        lab.train()
    assert lab.train(where={"label": ["ASD", "WT"]}).metrics["classes"] == ["WT", "ASD"]


def test_labels_that_are_merged_into_one_class_are_listed(lab):
    relabelled(lab, [0, 1], "ADHD")
    assert any("ADHD (1), WT (12)" in note for note in lab.train().metrics["notes"])


def test_a_test_set_that_shares_no_class_with_training_is_refused(lab):
    relabelled(lab, lab.sheet["set"] == "test", "007")
    with pytest.raises(FeatureStoreError, match=r"test labels \(007\) share no class"):
        lab.train(positive=None)


@pytest.mark.parametrize("sweep", [None, {"seed": [0, 1]}])
def test_the_same_samples_in_another_container_stop_training(lab, sweep):
    samples, rate = soundfile.read(lab.folder / "recordings/000-0.wav", dtype="int16")
    soundfile.write(lab.folder / "recordings/020-0.wav", samples, rate, format="FLAC")
    with pytest.raises(FeatureStoreError, match="same samples: .*000-0.wav.* = .*020-0.wav"):
        launch(lab.store(sweep=sweep), "e")


def test_a_single_run_does_not_go_into_a_sweeps_folder(lab):
    (lab.folder / "run").mkdir()
    (lab.folder / "run/leaderboard.html").touch()
    with pytest.raises(FeatureStoreError, match="holds a sweep"):
        lab.train()


def test_a_run_that_has_lost_its_model_does_not_count_as_finished(lab):
    shutil.rmtree(lab.folder / "first/model")
    with pytest.raises(FeatureStoreError, match="--overwrite"):
        lab.train("first")


def test_predict_does_not_write_over_a_run(lab):
    run = lab.folder / "first"
    words = ["predict", run, lab.folder / "recordings/000-0.wav", "--out", run / "predictions.csv"]
    with pytest.raises(FeatureStoreError, match="part of a trained run"):
        CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def test_a_cnn_refuses_biomarkers_by_name(lab):
    with pytest.raises(FeatureStoreError, match="voice has missing values.*classical model"):
        lab.train(
            defined={"voice": {"kind": "biomarkers", "formant_ceiling": 4000}},
            features="voice",
            model="2xconv_fc",
        )
