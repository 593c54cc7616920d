"""Sweeps that drop settings early, on simulated pups that hum at two pitches."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from featurestore.text import read_csv
from models.runs import fitting
from models.runs.prediction import predict
from models.runs.record import Record
from models.runs.training import train
from models.sweeps import run_sweep, trials
from models.training import recipe
from models.training.recipe import Recipe
from tests.lab import in_threads
from tests.runs.conftest import lab, original  # noqa: F401

DEAF = {"deaf": {"kind": "stft", "window": 0.02, "bins": 4, "fmax": 400}}
NETWORKS = [{"features": ["deaf"]}, {}, {"training.learning_rate": 0.004}]


@given(st.integers(1, 5000), st.integers(2, 64), st.integers(1, 10**5))
def test_a_trial_is_a_tenth_of_the_updates_but_no_fewer_than_thirty(epochs, batch, segments):
    brief = Recipe(epochs, batch, 0.01, average=3).trial(segments)
    whole = epochs * -(-segments // batch)
    updates = brief.epochs * -(-brief.epoch_size // batch)
    assert updates == pytest.approx(min(max(whole / 10, 30), whole), abs=brief.epochs / 2)
    assert (brief.unjudged, brief.average) == (brief.epochs - 1, 1)


@pytest.fixture
def study(lab, monkeypatch):  # noqa: F811
    """Starts a sweep, and gives its leaderboard and the models that it fitted."""
    in_threads(monkeypatch)
    monkeypatch.setattr(trials, "FEWEST_SETTINGS", 3)
    monkeypatch.setattr(recipe, "FEWEST_TRIAL_UPDATES", 5)
    monkeypatch.setattr("models.runs.training._report", lambda *_: None)
    monkeypatch.setattr("models.sweeps.sweep.audit", lambda *_, **__: [])
    monkeypatch.setattr("models.sweeps.leaderboard.Leaderboard.write", lambda _: None)
    lab.save(lab.sheet.assign(set=None))
    fitted, fit = [], fitting._fit

    def counted(planned, draft, device, fold, progress):
        fitted.append((fold, planned.record.is_trial(fold)))
        fit(planned, draft, device, fold, progress)

    monkeypatch.setattr(fitting, "_fit", counted)

    def sweep(settings=NETWORKS, **more):
        fitted.clear()
        usual = {"model": "2xconv_fc", "split": {"outer": 2}, "training": {"epochs": 3}}
        store = lab.store(defined=DEAF, sweep=settings, **usual, **more)
        return run_sweep(store, "e", device="cpu", workers=1), sorted(fitted), store

    return sweep


def test_only_each_folds_best_trial_is_trained_in_full(study, tmp_path):
    board, fitted, store = study([*NETWORKS, {"model": "naive_bayes", "features": ["deaf"]}])
    assert (fitted.count((1, True)), fitted.count((2, True))) == (3, 3)
    # Each fold has naive Bayes and its finalist. The best overall may have led only one fold.
    assert len(fitted) - 6 == 3 + len(set(board.nested.winners))
    assert "deaf" not in "".join(board.nested.winners)
    assert board.test["subject"].value > 0.9
    assert [each.brief for each in board.standings] == [False, False, True, True]
    assert board.runs()[["setting", "status"]].iloc[-1].tolist() == ["deaf", "brief trial"]
    assert (board.tally, "drop_early" in board.closing()[0]) == (
        "4 runs: 4 trained, 0 unchanged, 0 failed.",
        True,
    )
    assert "brief trial" in (board.folder / "methods.md").read_text(encoding="utf-8")

    winner = board.winner.runs[0]
    alone = train(store, "e", winner.variant.experiment, out=tmp_path / "x", findings=[])
    assert winner.table("segment").equals(read_csv(alone.folder / "predictions.csv"))
    dropped = board.folder / board.runs()["run"].iloc[-1]
    assert "only briefly" in " ".join(
        predict(dropped, [store.catalog.folder / "recordings/000-0.wav"]).notes
    )

    again, fitted, _ = study([*NETWORKS, {"model": "naive_bayes", "features": ["deaf"]}])
    assert (fitted, again.trained, again.table()) == ([], 0, board.table())
    whole, fitted, _ = study(drop_early=False)
    assert len(fitted) == 5 - len(set(board.nested.winners))
    assert not whole.trials


def test_a_fold_is_answered_by_its_own_finalist_whatever_wins_overall(study, monkeypatch):
    monkeypatch.setattr(trials, "fold_orders", lambda _: [[0, 1, 2], [1, 0, 2]])
    board, fitted, _ = study()
    assert (board.winner.setting, board.nested.winners) == ("as written", ["deaf", "as written"])
    assert fitted.count((1, False)) == 2
    assert Record.read(board.winner.runs[0].folder).trials == ()
    assert board.test["subject"].value < 0.9
    methods = (board.folder / "methods.md").read_text(encoding="utf-8")
    assert "The setting (2xconv_fc, deaf) won outer fold 1. It read" in methods
    assert "as written" not in methods


def test_lengths_of_training_are_never_judged_by_a_trial(study, monkeypatch):
    monkeypatch.setattr(trials, "fold_orders", lambda _: [[1, 0, 2, 3]] * 2)
    fitted = study([*NETWORKS, {"training.epochs": 1}])[1]
    assert (fitted.count((1, True)), fitted.count((1, False))) == (4, 2)


def test_a_finalist_that_fails_gives_way_to_the_next(study, monkeypatch):
    fit = fitting._fit

    def failing(planned, draft, device, fold, progress):
        if planned.record.experiment.features == ("deaf",) and not planned.record.is_trial(fold):
            raise RuntimeError("diverged")
        fit(planned, draft, device, fold, progress)

    monkeypatch.setattr(fitting, "_fit", failing)
    monkeypatch.setattr(trials, "fold_orders", lambda settings: [[*range(len(settings))]] * 2)
    board = study()[0]
    assert ["diverged" in each.reason for each in board.failed] == [True]
    assert board.nested.winners == ["as written"] * 2
    assert len(board.standings) == 2
