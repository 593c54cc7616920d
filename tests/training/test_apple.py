"""Learners on a stand-in for Apple's GPU: the processor, held to the limits of PyTorch's `mps`."""

import platform
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from featurestore.errors import FeatureStoreError
from featurestore.target import Number
from featurestore.transforms import device as devices
from featurestore.transforms.embedding import Embedding
from featurestore.transforms.pipeline import collected
from models.training.machine import torch_device
from tests.training.test_fallback import MODELS, Study, store  # noqa: F401
from tests.transforms.test_embedding import RATE, SOUND, saved

NETWORKS = MODELS | {
    "swin": {"features": "spec", "model": "swin_conv"},
    "regression": {"features": "spec", "task": "regression"},
}
ACROSS_DEVICES = ("copy_", "__set__", "_has_compatible_shallow_copy_type", "__getitem__")
DIFFERS = "its results differ from the processor's"


def there(value):
    return isinstance(value, Tensor) and hasattr(value.untyped_storage(), "on_apple")


def is_apple(value):
    return isinstance(value, str | torch.device) and str(value) == "mps"


class Apple(TorchFunctionMode):
    """Marks the tensors that are sent to `mps`, and all that is computed from them."""

    operations, lasts, error = 0, np.inf, 0.0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, given = function.__name__, tree_leaves([args, kwargs])
        tensors = [each for each in given if isinstance(each, Tensor)]
        held, sent = any(map(there, tensors)), any(map(is_apple, given))
        if name in ("_parse_to", "device") or not (held or sent):
            return function(*args, **kwargs or {})
        facts = {"is_mps": True, "is_cpu": False, "device": torch.device("mps")}
        if name == "__get__" and function.__self__.__name__ in facts:
            return facts[function.__self__.__name__]
        if name == "cpu" or (name == "to" and "cpu" in [str(each) for each in args[1:2]]):
            return function(*args, **kwargs or {}).clone()
        assert name not in ("numpy", "__array__"), "it must come back to the processor first"
        if held and name not in ACROSS_DEVICES:
            assert all(there(each) or not each.dim() for each in tensors), f"{name} mixes devices"
        if function is functional.batch_norm:
            assert args[0].is_contiguous(), "its gradient is wrong with channels last"
        args, kwargs = tree_map(
            lambda each: "cpu" if is_apple(each) else each, (args, kwargs or {})
        )
        result = function(*args, **kwargs)
        if name == "to" and not held:
            result = result.clone()
        if function is functional.linear:
            self.operations += 1
            if self.operations > self.lasts:
                raise RuntimeError("MPS backend out of memory (MPS allocated: 9 GB). Tried to...")
            result = result + self.error * result.roll(1, -1) if self.error else result
        for each in tree_leaves(result) if name != "copy_" else ():
            if isinstance(each, Tensor):
                if each.dtype == torch.float64:
                    raise TypeError("Cannot convert a MPS Tensor to float64 dtype")
                each.untyped_storage().on_apple = True
        return result


@pytest.fixture
def apple(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    for name in ("get_rng_state", "set_rng_state", "manual_seed", "empty_cache"):
        monkeypatch.setattr(torch.mps, name, lambda *_: None)
    with Apple() as mode:
        yield mode


@pytest.fixture
def study(store, tmp_path_factory):  # noqa: F811
    def of(name):
        study = Study(store, NETWORKS[name], tmp_path_factory)
        if name == "regression":
            numbers = 1e9 + study.segments.labels
            study.segments = replace(study.segments, labels=numbers, target=Number())
        return study

    return of


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_trains_there_and_the_processor_gives_its_answers(study, apple, name, tmp_path):
    study = study(name)
    trained, few = study.fitted("auto"), study.segments.take([0, 1])
    trained.save(tmp_path)
    loaded = study.learner("cpu")
    loaded.load(tmp_path)
    for question in ("probabilities", "embeddings", "saliency"):
        answers = [tree_leaves(getattr(each, question)(few)) for each in (trained, loaded)]
        for found, expected in zip(*answers, strict=True):
            if expected is not None:
                np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)
    assert trained.device == "mps", trained.notes
    assert apple.operations > 20


@pytest.mark.parametrize(
    ("fault", "gist"), [({"lasts": 8}, "MPS backend out of memory"), ({"error": 0.2}, DIFFERS)]
)
def test_when_it_is_full_or_wrong_only_auto_goes_on_with_the_processor(study, apple, fault, gist):
    vars(apple).update(fault)
    learner = study("cnn").fitted("auto")
    assert learner.device == "cpu"
    assert gist in learner.notes[0]
    with pytest.raises(FeatureStoreError, match=gist):
        study("cnn").fitted("mps")


@pytest.mark.parametrize("error", [0, 0.2])
def test_an_embedding_is_computed_there_only_if_it_agrees(tmp_path, apple, error, monkeypatch):
    def embedded(device):
        feature = Embedding(model=str(tmp_path), layer=2)
        return collected([feature], [SOUND[:9999]], 9999, RATE, device=device)[0]

    saved(tmp_path)
    apple.error, expected = error, embedded("cpu")
    np.testing.assert_allclose(embedded("auto"), expected, atol=1e-5)
    assert apple.operations
    if error:
        with pytest.raises(FeatureStoreError, match=DIFFERS):
            embedded("mps")


def test_scalograms_stay_on_a_macs_processor(apple):
    assert (devices.resolve_device("mps"), torch_device("auto")) == ("cpu", "mps")


@pytest.mark.skipif(platform.system() == "Darwin", reason="this is a Mac")
@pytest.mark.parametrize("choose", [devices.resolve_device, torch_device])
def test_other_machines_refuse_it(choose):
    with pytest.raises(FeatureStoreError, match='"mps" is not available.*Mac with Apple silicon'):
        choose("mps")
