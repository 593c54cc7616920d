"""Scalograms on a stand-in for a GPU: the processor's kernels, which fail when told to."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from featurestore.errors import FeatureStoreError
from featurestore.kernels.scalogram import cpu
from featurestore.transforms import device as devices
from featurestore.transforms import scalogram as scalograms
from featurestore.transforms.cwt import Cwt
from featurestore.transforms.pipeline import stream
from featurestore.transforms.sliding import Workers
from tests import reference
from tests.transforms.signals import noise

RATE = 8000
SAMPLES = noise(60 * RATE + 37)
BLOCKS = np.array_split(SAMPLES, 41)
FEATURES = [
    Cwt(bins=40, fmin=20, scale="linear"),
    Cwt(bins=20, fmin=1, rate=10, smooth=4000, scale="linear"),
]


class Card:
    def __init__(self):
        self.downloads, self.lasts, self.error = 0, np.inf, MemoryError("Out of memory. Sorry")

    def download(self, values):
        if self.downloads >= self.lasts:
            raise self.error
        self.downloads += 1
        return values


@pytest.fixture
def card(monkeypatch):
    card = Card()
    kernels = vars(cpu) | {"download": card.download, "OUTPUT_VALUES": 2**10}
    monkeypatch.setitem(sys.modules, f"{cpu.__package__}.cuda", SimpleNamespace(**kernels))
    monkeypatch.setattr(devices, "_gpu_obstacle", lambda: None)
    monkeypatch.setattr(scalograms, "WORTH_A_GPU", 3 * RATE)
    return card


def computed(feature, device, threads=1):
    frames = stream([feature], BLOCKS, RATE, device=device, threads=threads)
    return np.concatenate([values for _, values in frames])


@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.9, 1])
def test_the_processor_takes_over_wherever_the_gpu_runs_out_of_memory(card, feature, share):
    whole = computed(feature, "auto")
    card.downloads, card.lasts = 0, int(share * (card.downloads - 1))
    joined = computed(feature, "auto", threads=2)
    assert card.downloads == card.lasts
    assert joined.shape == whole.shape
    assert reference.error_db(joined, whole)[1] < 0.01


def test_a_gpu_that_is_full_from_the_start_gives_the_processors_values(card):
    def full(*_):
        raise RuntimeError("CUFFT_ALLOC_FAILED")

    sys.modules[f"{cpu.__package__}.cuda"].batch = full
    np.testing.assert_array_equal(computed(FEATURES[0], "auto"), computed(FEATURES[0], "cpu"))


def test_a_gpu_that_was_demanded_says_that_it_is_full(card):
    card.lasts = 2
    with pytest.raises(FeatureStoreError, match=r'GPU failed \(Out of memory\).*"auto" or "cpu"'):
        computed(FEATURES[0], "cuda")


def test_the_samples_kept_for_the_processor_do_not_grow_with_the_recording(card):
    cascade = Cwt.transform(FEATURES[:1], RATE, Workers("auto"))._open("cuda")
    kept = []
    for _ in range(12):
        list(cascade.push(SAMPLES))
        kept.append(cascade._kept.length)
    assert max(kept) < 4 * len(SAMPLES)
