"""The spectrogram against SciPy."""

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import featurestore
from featurestore.transforms.stft import Stft
from tests import reference
from tests.transforms.signals import ULTRASOUND, calls, clicks, noise, streamed, tones, voice


def assert_agrees(samples, rate, limits=reference.STFT_LIMIT_DB, **settings):
    actual = featurestore.stft(samples, rate, scale="linear", **settings)
    times, frequencies, expected = reference.stft(samples, rate, **settings)
    np.testing.assert_allclose(actual.time, times)
    np.testing.assert_allclose(actual.frequency, frequencies)
    usual, worst = reference.error_db(actual, expected, settings.get("power", 1))
    assert usual <= limits[0]
    assert worst <= limits[1]


@pytest.mark.parametrize("clip", ULTRASOUND)
@pytest.mark.parametrize(("window", "bins"), [(0.1, 500), (0.02, 100), (0.01, 100), (0.01, 10)])
def test_ultrasound_agrees(real_data, clip, window, bins):
    assert_agrees(*soundfile.read(real_data / clip), window=window, bins=bins)


@pytest.mark.parametrize("index", [*range(0, 576, 96), 303, 573])
def test_voices_agree(real_data, index):
    assert_agrees(*voice(real_data, index), window=0.03, bins=80)
    assert_agrees(*voice(real_data, index), window=0.02, bins=160, power=2)
    assert_agrees(*voice(real_data, index), window=1)


@pytest.mark.parametrize("size", [*range(2, 40), 220, 441, 1009, 1102, 2018, 4096, 22_050, 30_011])
def test_windows_of_every_sort_of_length_agree(size):
    assert_agrees(calls(11 * size), 22_050, window=size / 22_050, bins=size // 2)


@given(
    window=st.floats(0.01, 0.2),
    overlap=st.floats(0, 0.95),
    bins=st.integers(1, 20),
    fmin=st.floats(0, 3000),
    fmax=st.none() | st.floats(6000, 11_025),
    power=st.sampled_from([1, 2]),
)
def test_any_settings_agree(**settings):
    assert_agrees(calls(12_000), 22_050, **settings)


@pytest.mark.parametrize("window", [0.1, 0.1009, 0.0441])
@pytest.mark.parametrize("samples", [clicks(9000, 0, 4321), tones(9000, 0.2), tones(9000, 0.1237)])
def test_noiseless_signals_agree(samples, window):
    assert_agrees(samples, 10_000, reference.STFT_NOISELESS_LIMIT_DB, window=window, bins=100)


@pytest.mark.parametrize("level", [0.0, 0.3])
def test_silence_and_a_constant_are_exactly_zero(level):
    assert not featurestore.stft(np.full(5000, level), 16_000, window=0.1).any()


def test_a_large_offset_leaves_no_trace_in_quiet_audio():
    assert_agrees(noise(400_000, 1e-4) + np.float32(0.7), 300_000, window=1, bins=150_000)


def test_one_wide_band_sums_a_tone_and_faint_noise_accurately():
    assert_agrees(tones(600_000, 0.001) + noise(600_000, 1e-5), 300_000, window=1, bins=1)


def test_a_long_recording_has_no_seams():
    assert_agrees(noise(1_200_000), 16_000, window=0.025, overlap=0.3, bins=40)


def test_a_click_after_an_hour_is_at_its_true_time():
    feature, rate = Stft(window=0.02, bins=2, scale="linear"), 1050
    blocks = [np.zeros(60 * rate, np.float32)] * 60 + [clicks(rate, 304)]
    (values,) = streamed([feature], blocks, rate)
    times = feature.axes(rate).times(0, len(values))
    assert times[values[:, 1].argmax()] == pytest.approx(3600 + 304 / rate, abs=0.01)
