"""Runs and sweeps that test every subject."""

import json

import numpy as np
import pandas as pd
import pytest

from featurestore.errors import FeatureStoreError
from models.sweeps import run_sweep
from tests.lab import in_threads


@pytest.fixture
def free(lab):
    """No test set is given, and a pup's weight follows its genotype."""
    sheet = lab.sheet.assign(set="train")
    lab.save(sheet.assign(weight=np.where(sheet["genotype"] == "ASD", "5", "9")))
    return lab


def test_every_subject_is_tested_once_and_the_files_say_so(free):
    run = free.train(positive=None, control="WT", report=True)
    metrics, record = run.metrics, json.loads((run.folder / "run.json").read_text())
    assert (metrics["classes"], len(metrics["outer_folds"])) == (["WT", "ASD"], 5)
    scores = metrics["test"]["subject"]
    assert (scores["count"], scores["uar"]) == (24, 1)
    assert scores["intervals"]["uar"][0] < 0.95 and scores["p"] < 0.01
    assert {"columns": ["weight"], "score": 1} in metrics["covariates"]
    assert len(record["used"]) == 5
    split, answers, subjects = (
        pd.read_csv(run.folder / f"{name}.csv") for name in ("split", "predictions", "subjects")
    )
    assert all("weight" in table for table in (split, answers, subjects))
    own = answers["recording"].map(split.set_index("recording")["test_fold"])
    assert ((answers["test_fold"] == own) == (answers["split"] == "test")).all()
    assert "in one of 5 folds" in (run.folder / "report.html").read_text()
    assert not free.train(positive=None, control="WT").trained

    store = free.store()
    tested = [set(store.segments_for("e", "test", outer=n).table["subject"]) for n in range(1, 6)]
    assert sum(map(len, tested)) == len(set().union(*tested)) == 24
    assert set(store.segments_for("e", "test").table["subject"]) == tested[0]
    with pytest.raises(FeatureStoreError, match="no outer fold 6"):
        store.segments_for("e", "test", outer=6)


def test_a_number_is_estimated_and_reported(free):
    run = free.train(positive=None, target="weight", task="regression", model="svm", report=True)
    scores = run.metrics["test"]["subject"]
    assert scores["mae"] < 1 < run.metrics["guessing"] and scores["r"] > 0.9
    assert set(pd.read_csv(run.folder / "predictions.csv")["target"]) == {5, 9}
    assert "Test MAE per subject" in (run.folder / "report.html").read_text()


def test_the_record_has_the_training_that_was_used(lab):
    run = lab.train(model="2xconv_fc", training={"epochs": 1})
    used = json.loads((run.folder / "run.json").read_text())["all_settings"]["training"]
    assert (used["epochs"], None in used.values()) == (1, False)
    assert not lab.train(model="2xconv_fc", training={"epochs": 1}).trained


@pytest.mark.parametrize("number", [False, True])
def test_a_sweep_is_scored_by_each_outer_folds_own_winner(free, monkeypatch, number):
    in_threads(monkeypatch)
    monkeypatch.setattr("models.runs.training._report", lambda *_: None)
    deaf = {"deaf": {"kind": "stft", "window": 0.02, "bins": 4, "fmax": 400}}
    task = {"positive": None, "target": "weight", "task": "regression"} if number else {}
    sweep = {"features": ["deaf", "spec"]}
    store = free.store(defined=deaf, model="svm", split={"outer": 2}, sweep=sweep, **task)
    board = run_sweep(store, "e", device="cpu", workers=1)
    assert board.metrics["fold_winners"] == ["spec", "spec"]
    own = board.winner.runs[0].metrics["test"]["subject"]
    assert board.test["subject"].value == pytest.approx(own[board.measure])
    assert (board.test["subject"].subjects, board.p) == (24, pytest.approx(own["p"]))
    assert "the one to publish" in board.page.read_text()
    assert board.winner.runs[0].metrics["swept"]

    # The deaf setting now validates perfectly in fold 2 alone, and so answers for it.
    for run, right in ((board.standings[1].runs[0], True), (board.winner.runs[0], False)):
        rows = pd.read_csv(path := run.folder / "predictions.csv")
        chosen = (rows["split"] == "valid") & (rows["test_fold"] == 2)
        rows.loc[chosen, "predicted"] = rows["target"] if right else rows["target"].iloc[0]
        rows.to_csv(path, index=False)
    monkeypatch.setattr("models.sweeps.runner._damage", lambda _: "")
    again = run_sweep(store, "e", device="cpu", workers=1)
    assert again.metrics["fold_winners"] == ["spec", "deaf"]
    assert again.test["subject"].value != pytest.approx(own[board.measure])


@pytest.mark.parametrize("key", ["target", "task", "control"])
def test_what_is_predicted_cannot_be_swept(free, key):
    with pytest.raises(FeatureStoreError, match=f"cannot vary {key}"):
        run_sweep(free.store(sweep={key: ["a", "b"]}), "e")


def test_a_sweep_is_not_trained_as_one_run(free):
    with pytest.raises(FeatureStoreError, match="e is a sweep.*run_sweep"):
        free.train(sweep={"seed": [0, 1]})


def test_a_reused_split_keeps_its_group_and_a_corrected_covariate_is_told(free):
    free.save(free.sheet.assign(litter=np.arange(48) // 8))
    first = free.train("grouped", split={"group": "litter"})
    reused = {"split": {"from": "grouped/split.csv"}}
    assert free.train(**reused).metrics["test"] == first.metrics["test"]
    free.save(free.sheet.assign(weight=np.arange(48) // 4 % 2))
    again = free.train(**reused)
    assert not again.trained and again.metrics["covariates"] != first.metrics["covariates"]
    assert "other columns have changed" in " ".join(again.remarks())


def test_the_odd_subject_with_two_classes_is_named(free):
    free.save(free.sheet.assign(genotype=["WT", *free.sheet["genotype"][1:]]))
    assert "these have several: 000." in " ".join(free.train().metrics["notes"])


def test_numbers_taken_for_classes_suggest_regression(free):
    free.save(free.sheet.assign(weight=np.arange(48) // 2 / 10))
    with pytest.raises(FeatureStoreError, match="may need task: regression"):
        free.train(target="weight", positive=None)
