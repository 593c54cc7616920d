import sys

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from featurestore.errors import FeatureStoreError
from featurestore.transforms import biomarkers
from featurestore.transforms.biomarkers import VOICED, Biomarkers
from featurestore.transforms.pipeline import stream

RATE = 16_000


def vowel(seconds, pitch=200, *, jitter=0.0, shimmer=0.0, formants=(700, 1800, 2800, 3800, 4800)):
    """Simulated: pulses whose periods and heights alternate, through formant resonators."""
    fine = 8 * RATE
    signs = (-1.0) ** np.arange(int(seconds * pitch) - 1)
    samples = np.zeros(round(seconds * fine))
    samples[np.round(np.cumsum(1 + signs * jitter / 2) / pitch * fine).astype(int)] = 1
    samples = signal.lfilter([1], [1, -0.995], signal.resample_poly(samples, 1, 8))
    for centre in formants:
        radius = np.exp(-np.pi * 150 / RATE)
        poles = [1, -2 * radius * np.cos(2 * np.pi * centre / RATE), radius**2]
        samples = signal.lfilter([1], poles, samples)
    samples = signal.sosfilt(signal.butter(2, 60, "high", fs=RATE, output="sos"), samples)
    samples *= 1 + shimmer / 2 * (-1.0) ** np.floor(np.arange(len(samples)) * pitch / RATE + 0.3)
    return (0.5 * samples / np.abs(samples).max()).astype(np.float32)


def measure(samples, rate=RATE, *, block=None, threads=1, **keys):
    feature = Biomarkers(**keys)
    ticks = feature.axes(rate).ticks
    blocks = np.split(samples, range(block, len(samples), block)) if block else [samples]
    parts = [values for _, values in stream([feature], blocks, rate, threads=threads)]
    values = np.concatenate([np.empty((0, len(ticks)), np.float32), *parts])
    assert len(values) == feature.frames(len(samples), rate)
    return dict(zip(ticks, values.T, strict=True))


@pytest.mark.parametrize("rate", [16_000, 44_100])
def test_a_vowel_gives_its_pitch_and_formants_at_any_rate(rate):
    found = measure(signal.resample_poly(vowel(0.6, 125), rate, RATE), rate)
    assert np.nanmedian(found["pitch"]) == pytest.approx(125, rel=0.005)
    for name, centre in [("f1", 700), ("f2", 1800), ("f3", 2800)]:
        assert np.nanmedian(found[name]) == pytest.approx(centre, rel=0.06)


def test_jitter_and_shimmer_are_those_put_in():
    steady = measure(vowel(0.6, 160))
    assert np.nanmedian(steady["jitter"]) < 0.001
    assert np.nanmedian(steady["shimmer"]) < 0.005
    rough = measure(vowel(0.6, 160, jitter=0.01), pitch_floor=100)
    assert np.nanmedian(rough["jitter"]) == pytest.approx(0.01, rel=0.2)
    uneven = measure(vowel(0.6, 160, shimmer=0.06))
    assert np.nanmedian(uneven["shimmer"]) == pytest.approx(0.06, rel=0.2)


def test_energy_is_in_decibels_of_full_scale():
    tone = 0.1 * np.sin(2 * np.pi * 300 * np.arange(RATE // 2) / RATE)
    assert np.median(measure(tone)["energy"]) == pytest.approx(10 * np.log10(0.005), abs=0.05)


def test_unvoiced_stretches_are_missing_and_not_zero():
    hiss = np.random.default_rng(0).normal(0, 0.05, RATE // 2)
    found = measure(np.concatenate([np.zeros(RATE // 2), vowel(0.5), hiss]))
    for name, values in found.items():
        assert np.isfinite(values[56:94]).all(), name
        quiet = np.concatenate([values[:47], values[104:]])
        assert np.isnan(quiet).all() if name in VOICED else np.isfinite(quiet).all(), name


def test_values_depend_on_neither_blocks_nor_threads_and_have_no_seams(monkeypatch):
    monkeypatch.setattr(biomarkers, "STRETCH", 0.4)
    samples = vowel(1.3)
    whole, pieces = measure(samples), measure(samples, block=777, threads=3)
    for name in whole:
        np.testing.assert_array_equal(whole[name], pieces[name])
    np.testing.assert_allclose(whole["pitch"][10:-10], 200, rtol=0.005)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    samples=st.integers(0, 3000),
    level=st.sampled_from([0, 1e-6, 1]),
    step=st.sampled_from([0.002, 0.0123, 0.1]),
    floor=st.sampled_from([30, 75, 700]),
    rate=st.sampled_from([8000, 22_050]),
)
def test_any_short_recording_gives_the_promised_frames(samples, level, step, floor, rate):
    tone = level * np.sin(np.arange(samples) * 0.1)
    keys = {"step": step, "pitch_floor": floor, "sample_rate": rate, "formant_ceiling": 3000}
    found = measure(tone, mfccs=18, **keys)
    assert np.isfinite(found["energy"]).all()
    assert np.isfinite(found["mfcc18"]).all()


def test_real_speech_agrees_with_praat_on_the_whole_file(real_data):
    import parselmouth

    samples, rate = soundfile.read(real_data / "voices/WAVE/SPEAKER0575/005750150.WAV")
    praat = parselmouth.Sound(samples, rate).to_pitch_ac(0.01, pitch_ceiling=800)
    hertz = praat.selected_array["frequency"]
    pitch = measure(samples, rate)["pitch"]
    assert np.nanmedian(pitch) == pytest.approx(np.median(hertz[hertz > 0]), rel=0.01)
    assert np.isfinite(pitch).sum() == pytest.approx((hertz > 0).sum(), rel=0.05)


def test_audio_too_narrow_for_the_formants_is_refused():
    with pytest.raises(FeatureStoreError, match="Use formant_ceiling <= 4000"):
        Biomarkers().axes(8000)


def test_an_empty_pitch_range_is_refused():
    with pytest.raises(ValueError, match="pitch_floor: 900 must be below pitch_ceiling: 800"):
        Biomarkers(pitch_floor=900)


def test_without_praat_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "parselmouth", None)
    with pytest.raises(FeatureStoreError, match=r"pip install \S+\[biomarkers\]"):
        measure(vowel(0.2))
