"""Learners on a stand-in for a GPU: the processor, which runs out of memory when told to."""

import numpy as np
import pytest
import torch
from torch import nn

from featurestore import FeatureStore
from featurestore.catalog.experiment import Experiment
from featurestore.errors import FeatureStoreError
from featurestore.simulate import write_cohort
from featurestore.splits.exposure import Exposure
from models.learner import ModelSpec, TrainingData
from models.registry import learner_class
from models.training import learner, loop, machine
from models.training.loader import Loader

CATALOG = """
features:
  spec: {kind: stft, window: 0.008, bins: 10}
  wave: {kind: waveform, sample_rate: 8000}
datasets:
  pups:
    audio: recordings
    metadata: labels.csv
    columns: {file: path, subject: mouse, label: genotype}
"""
MODELS = {
    "cnn": {"features": "spec"},
    "tfc": {"features": "wave", "model": "tfc", "pretraining": {"epochs": 2, "batch_size": 8}},
}
FULL = "CUDA out of memory. Tried to allocate 2.00 GiB."
NOTE = "The GPU failed (CUDA out of memory), so the network went on with the processor."


class Card:
    """Gives `lasts` batches."""

    batches, lasts = 0, np.inf


@pytest.fixture
def card(monkeypatch):
    card, start, collect, move = Card(), Loader.__init__, Loader._collect, nn.Module.to

    def started(loader, source, labels, device, **options):
        start(loader, source, labels, "cpu", **options)
        loader.on_card = device == "cuda"

    def collected(loader, order):
        card.batches += loader.on_card
        if loader.on_card and card.batches > card.lasts:
            raise torch.OutOfMemoryError(FULL)
        return collect(loader, order)

    for module in (machine, learner):
        monkeypatch.setattr(module, "gpu_obstacle", lambda gpu: None)
    monkeypatch.setattr(Loader, "__init__", started)
    monkeypatch.setattr(Loader, "_collect", collected)
    monkeypatch.setattr(nn.Module, "to", lambda self, _, **options: move(self, "cpu", **options))
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_SAVES", 0)
    return card


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pups")
    write_cohort(folder, subjects=8, seconds=0.5, sample_rate=16_000)
    (folder / "data_catalog.yaml").write_text(CATALOG)
    store = FeatureStore(folder / "data_catalog.yaml")
    store.build(workers=1, device="cpu")
    return store


class Study:
    def __init__(self, store, settings, folders):
        training = {"epochs": 2, "batch_size": 8}
        self.experiment = Experiment(
            dataset="pups", segment={"length": 0.25}, training=training, **settings
        )
        self.segments = store.segments("pups", self.experiment.features, length=0.25)
        self.folders = folders

    def learner(self, device):
        each = self.segments
        spec = ModelSpec(self.experiment, each.target, each.shapes, each.axes)
        return learner_class(self.experiment.model)(spec, device)

    def fitted(self, device):
        learner, each, scratch = self.learner(device), self.segments, self.folders.mktemp("fit")
        nobody = [Exposure({})] * 3
        learner.fit(
            TrainingData(each, each, each.take([]), *nobody, scratch, None, lambda *_: None)
        )
        return learner


@pytest.fixture(params=MODELS)
def study(request, store, tmp_path_factory):
    return Study(store, MODELS[request.param], tmp_path_factory)


def test_training_goes_on_with_the_processor_to_the_same_weights(study, card):
    unbroken = study.fitted("auto")
    batches, expected = card.batches, unbroken.probabilities(study.segments)
    assert NOTE not in unbroken.notes
    for lasts in (1, batches - 1):
        card.batches, card.lasts = 0, lasts
        learner = study.fitted("auto")
        assert (learner.device, learner.notes) == ("cpu", [NOTE, *unbroken.notes])
        np.testing.assert_array_equal(learner.probabilities(study.segments), expected)


def test_a_saved_model_answers_on_the_processor_when_the_gpu_is_full(study, card, tmp_path):
    trained, few = study.fitted("cpu"), study.segments.take([0, 1])
    trained.save(tmp_path)
    card.lasts = 0
    for question in ("probabilities", "embeddings", "saliency"):
        learner = study.learner("auto")
        learner.load(tmp_path)
        answer = getattr(learner, question)(few)
        np.testing.assert_equal(answer, getattr(trained, question)(few))
        assert learner.notes == ([] if answer is None else [NOTE])


def test_a_gpu_that_was_demanded_says_that_it_is_full(study, card):
    card.lasts = 0
    with pytest.raises(FeatureStoreError, match=r'\(CUDA out of memory\).*"auto" or "cpu"'):
        study.fitted("cuda")


def test_a_card_that_is_too_old_is_left_alone_with_a_note(study, monkeypatch):
    ones = torch.ones

    def without_kernels(*shape, device=None, **options):
        if device == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available\nFor debugging, ...")
        return ones(*shape, device=device, **options)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", without_kernels)
    learner = study.learner("auto")
    assert learner.device == "cpu"
    assert "(CUDA error: no kernel image is available)" in learner.notes[0]
    assert not study.learner("cpu").notes
    with pytest.raises(FeatureStoreError, match="no kernel image.*PyTorch that supports the card"):
        study.learner("cuda")
