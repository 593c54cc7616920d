"""Whole runs on an NVIDIA GPU, beside the processor. They are skipped without one."""

import numpy as np
import pytest
import torch

from featurestore.errors import FeatureStoreError
from models.learner import Shared
from models.runs.prediction import predict
from models.runs.training import train
from models.sweeps import run_sweep
from models.training.loader import Loader

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")

DEFINED = {
    "wave": {"kind": "waveform", "sample_rate": 8000},
    "mel": {"kind": "mel", "window": 0.02, "bins": 16},
}
CNN = {"model": "2xconv_fc", "training": {"epochs": 12}}
TFC = {"model": "tfc", "training": {"epochs": 10}, "pretraining": {"epochs": 2}}
RUNS = {
    "cnn": CNN,
    "number": CNN | {"positive": None, "target": "pitch", "task": "regression"},
    "tfc": TFC | {"features": ["wave"]},
    "tfc of frames": TFC | {"features": ["mel"]},
}


@pytest.fixture
def lab(lab):
    lab.save(lab.sheet.assign(pitch=np.where(lab.sheet["genotype"] == "ASD", 10, 25)))
    return lab


@pytest.fixture
def fill():
    """Leaves this process no memory on the GPU, but for the little that shows that it works."""

    def filled():
        torch.cuda.empty_cache()
        total = torch.cuda.get_device_properties().total_memory
        torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 2**21) / total)

    yield filled
    torch.cuda.set_per_process_memory_fraction(1.0)


def trained(lab, out, device, **settings):
    store = lab.store(defined=DEFINED, **settings)
    return train(store, "e", out=lab.folder / out, device=device, findings=[])


def answers(lab, run, device):
    scored = predict(run.folder, [lab.folder / "recordings"], device=device)
    return scored.recordings.select_dtypes("float").to_numpy()


@pytest.mark.parametrize("name", RUNS)
def test_a_run_learns_repeats_and_predicts_the_same_on_the_processor(lab, name):
    first, second = (trained(lab, out, "cuda", **RUNS[name]) for out in "ab")
    scores = first.metrics["test"]["subject"]
    assert scores["mae"] < 3 if name == "number" else scores["uar"] == 1, scores
    found = answers(lab, first, "cuda")
    assert found.size
    np.testing.assert_array_equal(found, answers(lab, second, "cuda"))
    np.testing.assert_allclose(found, answers(lab, first, "cpu"), atol=1e-4)


def test_folds_that_share_their_segments_learn_what_they_would_alone(lab, monkeypatch):
    lab.save(lab.sheet.assign(set=""))
    sharing, start, lent = trained(lab, "a", "cuda", **CNN), Loader.__init__, []

    def alone(*arguments, shared=None, **options):
        lent.append(isinstance(shared, Shared))
        start(*arguments, **options)

    monkeypatch.setattr(Loader, "__init__", alone)
    apart = trained(lab, "b", "cuda", **CNN)
    assert sum(lent) == 10
    np.testing.assert_array_equal(answers(lab, sharing, "cuda"), answers(lab, apart, "cuda"))


def test_a_sweep_finds_the_rate_that_learns(lab):
    store = lab.store(**CNN, sweep={"training.learning_rate": [1e-9, 0.005]})
    sweep = run_sweep(store, "e", out=lab.folder / "sweep", device="cuda")
    assert sweep.test["subject"].value == 1


@pytest.mark.parametrize("name", ["cnn", "tfc"])
def test_a_gpu_that_is_really_full_leaves_the_run_to_the_processor(lab, fill, name):
    expected = answers(lab, trained(lab, "a", "cpu", **RUNS[name]), "cpu")
    fill()
    run = trained(lab, "b", "auto", **RUNS[name])
    assert "processor" in " ".join(run.metrics["notes"])
    np.testing.assert_allclose(answers(lab, run, "auto"), expected, atol=1e-4)
    with pytest.raises(FeatureStoreError, match="Free its memory"):
        trained(lab, "c", "cuda", **RUNS[name])
