import csv
import tracemalloc
from collections import Counter

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from featurestore import FeatureStoreError
from featurestore.simulate import pup, pup_blocks, recording, write_cohort


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(0, 1.5), st.sampled_from([4000, 22050, 300_000]), st.integers(0, 2**40))
def test_a_pup_is_repeatable_and_within_full_scale(seconds, rate, seed):
    samples = pup(seconds, group="ASD", seed=seed, sample_rate=rate)
    assert samples.dtype == np.float32
    assert len(samples) == round(seconds * rate)
    assert np.all(np.abs(samples) < 1)
    assert np.array_equal(samples, pup(seconds, group="ASD", seed=seed, sample_rate=rate))


@pytest.mark.parametrize("change", [{"seed": 1}, {"subject": "m02"}, {"take": 1}])
def test_another_seed_subject_or_take_is_another_recording(change):
    first, second = pup(1, sample_rate=16000), pup(1, sample_rate=16000, **change)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.2


def test_blocks_leave_no_seam(monkeypatch):
    whole = pup(2, group="ASD")
    monkeypatch.setattr(recording, "_BLOCK", 7001)
    assert np.array_equal(pup(2, group="ASD"), whole)


@pytest.mark.parametrize("rate", [16000, 300_000])
def test_calls_lie_near_a_fifth_of_the_sample_rate(rate):
    power = np.abs(np.fft.rfft(pup(3, sample_rate=rate))) ** 2
    assert 0.17 < np.searchsorted(np.cumsum(power), power.sum() / 2) / (3 * rate) < 0.26


def test_groups_differ_in_fine_timing_and_not_in_level_or_spectrum():
    wild, model = (pup(20, group=group, sample_rate=16000) for group in ("WT", "ASD"))

    def onsets(samples):
        loud = samples.reshape(-1, 40).std(axis=1) > 0.01
        return np.sum(loud[1:] & ~loud[:-1])

    def bands(samples):
        return (np.abs(np.fft.rfft(samples)[1:]) ** 2).reshape(16, -1).sum(axis=1)

    assert onsets(model) > 1.5 * onsets(wild)
    assert np.abs(10 * np.log10(bands(wild) / bands(model))).max() < 0.5


def test_memory_does_not_grow_with_length():
    pup(0.1)
    tracemalloc.start()
    samples = sum(len(block) for block in pup_blocks(60))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert samples == 18_000_000
    assert peak < 20e6


def test_a_cohort_is_balanced_and_keeps_litters_together(tmp_path):
    sheet = write_cohort(tmp_path, subjects=20, seconds=0.2, sample_rate=8000, ages=("P4", "P8"))
    rows = list(csv.DictReader(sheet.read_text().splitlines()))
    assert Counter(row["set"] for row in rows) == {"train": 24, "valid": 8, "test": 8}
    assert len({(row["litter"], row["set"]) for row in rows}) == 5
    for column in ("sex", "litter", "set", "age"):
        by_group = [Counter(r[column] for r in rows if r["genotype"] == g) for g in ("WT", "ASD")]
        assert by_group[0] == by_group[1]
    written, _ = soundfile.read(tmp_path / "recordings" / "m02_P8.wav")
    expected = pup(0.2, group="ASD", subject="m02", sample_rate=8000, take=1)
    np.testing.assert_allclose(written, expected, atol=1e-4)


def test_bad_settings_are_named():
    with pytest.raises(FeatureStoreError, match='Did you mean "ASD"'):
        pup(1, group="asd")
    with pytest.raises(FeatureStoreError, match="4000 Hz or more"):
        pup(1, sample_rate=100)
