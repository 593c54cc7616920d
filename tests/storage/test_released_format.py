"""Stores of each format, whose audio is gone. They are never rewritten.

Release 0.1.0 wrote `format1`. `format2` has a pack of each feature, and loose entries.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import xarray as xr

from featurestore import FeatureStore
from tests import reference
from tests.lab import CLIPS, RATE, noise

SAMPLES = {name: noise(name, 0.1) for name in ("a.wav", "day8/b.wav")}


@pytest.fixture
def store(tmp_path):
    shutil.copytree(Path(__file__).with_name("format1"), tmp_path / "lab")
    return FeatureStore(tmp_path / "lab/data_catalog.yaml")


def test_a_store_of_format_1_opens_whole(store):
    verdict = store.verify()
    assert (verdict.checked, verdict.damaged) == (6, [])
    assert list(store.recordings("pups").subject) == ["0575", "NA"]
    for name, samples in SAMPLES.items():
        wave = store.read("pups", "wave", name)
        np.testing.assert_array_equal(wave[:, 0], samples / 32768)
        for kind, settings in [("stft", {"window": 0.01}), ("cwt", {"fmin": 500})]:
            times, ticks, values = getattr(reference, kind)(
                samples / 32768, RATE, bins=8, **settings
            )
            plain = xr.open_zarr(store.path("pups", kind, name))[kind]
            for array in (store.open("pups", kind).sel(recording=name), plain):
                np.testing.assert_allclose(array, np.log10(1 + values), atol=0.01)
                np.testing.assert_allclose(array.time, times)
                np.testing.assert_allclose(array.frequency, ticks)


def test_its_entries_are_found_again_when_the_audio_is_restored(store):
    for name, samples in SAMPLES.items():
        path = store.catalog.folder / "recordings" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, samples, RATE)
    summary = store.build()
    assert (summary.computed, summary.cached) == (0, 6)


def test_a_store_of_format_2_opens_whole(tmp_path):
    lab = shutil.copytree(Path(__file__).with_name("format2"), tmp_path / "lab")
    store, names = FeatureStore(lab / "data_catalog.yaml"), [*CLIPS, "later.wav"]
    verdict = store.verify()
    assert (verdict.checked, verdict.damaged) == (202, [])
    assert (len(list(lab.glob("store/*/pack-*"))), store.build().computed) == (2, 0)
    for feature, window in [("fine", 0.01), ("coarse", 0.025)]:
        for number, name in enumerate(names):
            samples = noise(name, 0.02 + number % 3 / 100) / 32768
            array = store.read("pups", feature, name)
            if len(samples) < window * RATE:
                assert array.shape == (0, 8)
                continue
            times, ticks, values = reference.stft(samples, RATE, bins=8, window=window)
            np.testing.assert_allclose(array, np.log10(1 + values), atol=1e-5)
            np.testing.assert_allclose(array.time, times)
            np.testing.assert_allclose(array.frequency, ticks)
    for name in ("07.wav", "later.wav"):
        plain = xr.open_zarr(store.path("pups", "fine", name)).stft
        np.testing.assert_array_equal(plain, store.read("pups", "fine", name))
