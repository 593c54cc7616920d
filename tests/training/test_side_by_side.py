import threading
import time

import pytest
import torch

from featurestore.parallel import unobserved
from featurestore.reading.segments import Segments
from models.training import side_by_side as module
from models.training.side_by_side import side_by_side
from tests.runs.conftest import lab, original  # noqa: F401

MODELS = {
    "cnn": {"model": "2xconv_fc", "training": {"epochs": 2}},
    "tfc": {"model": "tfc", "training": {"epochs": 1}, "pretraining": {"epochs": 1}},
}


@pytest.fixture
def cores():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize("model", MODELS)
def test_folds_reach_the_same_weights_on_one_core_and_on_two(lab, cores, monkeypatch, model):  # noqa: F811
    monkeypatch.setattr(module, "SECONDS_A_TURN", 0)
    state, weights = torch.get_rng_state(), []
    for count in (1, 2):
        cores(count)
        run = lab.train(str(count), split={"folds": 3}, segment={"length": 1}, **MODELS[model])
        weights.append([file.read_bytes() for file in sorted(run.folder.glob("model/*/*"))])
        assert torch.get_num_threads() == count
    assert len(set(weights[0])) == 3
    assert weights[0] == weights[1]
    assert torch.equal(state, torch.get_rng_state())


def test_folds_read_each_segment_once_between_them(lab, cores, monkeypatch):  # noqa: F811
    cores(1)
    reads, read = [], Segments.read

    def counted(self, name, index, out=None):
        reads.append(self.take([index]).identities()[0])
        return read(self, name, index, out)

    monkeypatch.setattr(Segments, "read", counted)
    monkeypatch.setattr(module, "SECONDS_A_TURN", 60)
    monkeypatch.setattr("models.runs.training.Results", None)
    with pytest.raises(TypeError):
        lab.train(split={"folds": 4}, **MODELS["cnn"])
    # Four would read four times as many. Each also looks at a few, to check them.
    assert len(set(reads)) == 16 * 2 * 7
    assert len(reads) < 1.3 * len(set(reads))


def test_no_more_folds_work_than_there_are_cores_and_all_advance_together(cores, monkeypatch):
    monkeypatch.setattr(module, "SECONDS_A_TURN", 0)
    cores(2)
    working, most, steps = set(), [], []

    def fit(progress):
        for step in range(20):
            working.add(threading.get_ident())
            most.append(len(working))
            time.sleep(0.002)
            working.remove(threading.get_ident())
            steps.append(threading.get_ident())
            progress(step + 1, 20, "")

    shown = []
    side_by_side(dict.fromkeys("abcde", fit), 5, lambda *told: shown.append(told), unobserved)
    assert max(most) == 2
    assert len(set(steps[:60])) == 5
    assert shown[-1][:2] == (5, 5)


def test_a_fold_that_fails_stops_the_others(cores):
    cores(2)

    def endless(progress):
        while True:
            progress(0, 1, "")

    def failing(progress):
        raise ValueError("diverged")

    with pytest.raises(ValueError, match="diverged"):
        side_by_side({"a": endless, "b": endless, "c": failing}, 3, lambda *_: None, unobserved)
