"""The scalogram against its slow definition and against fCWT."""

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import featurestore
from featurestore.kernels.scalogram.clips import MOST_SAMPLES
from featurestore.transforms.cwt import Cwt
from tests import reference
from tests.transforms.signals import (
    ULTRASOUND,
    calls,
    clicks,
    loudest,
    noise,
    streamed,
    tones,
    voice,
)


def assert_agrees(samples, rate, device, /, *, rows=slice(None), noiseless=False, **settings):
    times, frequencies, expected = reference.cwt(samples, rate, rows=rows, **settings)
    limits = reference.CWT_NOISELESS_LIMIT_DB if noiseless else reference.CWT_LIMIT_DB
    # Silence after a clip changes none of its frames, but makes it long enough to be streamed.
    for audio in [samples, np.pad(samples, (0, MOST_SAMPLES))][: 1 + (len(samples) < MOST_SAMPLES)]:
        whole = featurestore.cwt(audio, rate, scale="linear", device=device, **settings)
        actual = whole[: len(times) if audio is not samples else None, rows]
        np.testing.assert_allclose(actual.time, times)
        np.testing.assert_allclose(actual.frequency, frequencies)
        usual, worst = reference.error_db(actual, expected, settings.get("power", 1))
        assert usual <= limits[0]
        assert worst <= limits[1]


@pytest.mark.parametrize("clip", ULTRASOUND)
def test_ultrasound_agrees_in_every_row(real_data, clip, device):
    samples, rate = soundfile.read(real_data / clip)
    # The reference takes seconds for the 1 Hz row at these rates, so one clip stands for all.
    rows = slice(0 if clip == ULTRASOUND[3] else 1, None)
    assert_agrees(loudest(samples, 20_000), rate, device, rows=rows)


@pytest.mark.parametrize("clip", ULTRASOUND)
def test_whole_clips_agree(real_data, clip, device):
    assert_agrees(*soundfile.read(real_data / clip), device, rows=slice(1, None, 62))


@pytest.mark.parametrize("index", [0, 400])
def test_voices_agree_in_every_row(real_data, index, device):
    samples, rate = voice(real_data, index)
    assert_agrees(loudest(samples, 12_000), rate, device)


@pytest.mark.parametrize(
    ("rate", "settings"),
    [
        (22_050, {"bins": 300}),
        (44_100, {"sigma": 1, "fmin": 20, "bins": 200}),
        (31_337, {"sigma": 6, "fmin": 9000, "fmax": 11_000, "bins": 120}),
        (16_000, {"sigma": 40, "fmin": 50, "bins": 40}),
        (16_000, {"bins": 1, "fmin": 3000}),
        (16_000, {"bins": 2000, "fmin": 30, "rows": slice(None, None, 13)}),
        (16_000, {"fmax": 40, "bins": 8}),
        (96_000, {"fmin": 20, "fmax": 900, "bins": 20}),
        (16_000, {"smooth": 1, "rate": 1000, "fmin": 100, "bins": 300}),
        (16_000, {"smooth": 2001, "rate": 333, "fmin": 100, "bins": 50}),
        (8000, {"smooth": 2, "rate": 8000, "fmin": 200, "bins": 20}),
        (13_000, {"smooth": 5, "rate": 1000, "fmin": 200, "bins": 20}),
        (8000, {"rate": 2.5, "fmin": 10, "bins": 60}),
        (48_000, {"power": 2, "fmin": 100, "bins": 300}),
    ],
    ids=str,
)
def test_other_settings_agree(rate, settings, device):
    assert_agrees(calls(9000), rate, device, **settings)


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize(
    "samples",
    [clicks(9000, 0, 4321, 8999), tones(9000, 0.2), tones(9000, 0.05, 0.31, 0.497)],
    ids=["clicks", "tone", "three tones"],
)
def test_noiseless_signals_agree(samples, power, device):
    assert_agrees(samples, 44_100, device, noiseless=True, fmin=50, bins=300, power=power)


@pytest.mark.parametrize(
    ("rate", "frequencies", "level"),
    [
        (44_100, [5733, 16_317], 3e-3),
        (16_000, [5000, 7000], 1e-4),
        (44_100, [6000, 10_000, 21_000], 1e-4),
    ],
)
def test_steady_tones_far_above_their_noise_agree(rate, frequencies, level, device):
    samples = tones(5000, *np.divide(frequencies, rate)) + noise(5000, level)
    assert_agrees(samples, rate, device, fmin=50)


@pytest.mark.parametrize("length", [5000, MOST_SAMPLES + 1])
def test_silence_is_exactly_zero(length, device):
    assert not featurestore.cwt(np.zeros(length), 16_000, device=device).any()


@pytest.mark.parametrize("length", [160, 161, 319, 700])
def test_a_clip_of_a_few_frames_agrees(length, device):
    assert_agrees(noise(length), 16_000, device, fmin=20, bins=30)


@given(
    rate=st.sampled_from([8000, 11_025, 44_100, 250_000]),
    sigma=st.sampled_from([0.85, 2, 5, 30]),
    frame_rate=st.sampled_from([20, 100, 173]),
    length=st.integers(13_000, 25_000),
)
def test_a_clip_has_the_same_frames_inside_a_long_recording(rate, sigma, frame_rate, length):
    feature = Cwt(sigma=sigma, rate=frame_rate, fmin=10, bins=12, scale="linear")
    samples, hop = calls(length).astype(np.float32), feature.hop(rate)
    before = MOST_SAMPLES // hop + 1
    (alone,) = streamed([feature], [samples], rate)
    (inside,) = streamed([feature], [np.zeros(before * hop), samples], rate)
    assert reference.error_db(inside[before:], alone)[1] < 0.02


def test_a_long_recording_has_no_seams_in_any_tier(device):
    assert_agrees(noise(700_000), 2000, device, bins=200, rows=[0, 1, 4, 30, 199])


def test_a_click_after_an_hour_is_at_its_true_time(device):
    feature, rate = Cwt(fmin=100, bins=2, scale="linear"), 1050
    blocks = [np.zeros(60 * rate, np.float32)] * 60 + [clicks(rate, 304)]
    (values,) = streamed([feature], blocks, rate, device=device)
    times = feature.axes(rate).times(0, len(values))
    assert np.average(times, weights=values[:, 1]) == pytest.approx(3600 + 304.5 / rate, abs=1e-4)


def test_it_agrees_with_the_real_fcwt(real_data):
    fcwt = pytest.importorskip("fcwt")
    samples, rate = soundfile.read(real_data / ULTRASOUND[0])
    samples, hop, bins = loudest(samples, 30_000), 3000, 300
    ours = featurestore.cwt(samples, rate, fmin=5000, fmax=120_000, bins=bins, scale="linear")
    padded = np.pad(samples * reference.FULL_SCALE, 3 * hop + 100)
    frequencies, analytic = fcwt.cwt(padded, rate, 5000, 120_000, bins, norm=True)
    # fCWT's rows descend.
    np.testing.assert_allclose(frequencies[::-1], ours.frequency, rtol=1e-5)
    offsets = np.arange(-3 * hop, 4 * hop) - (hop - 1) / 2
    kernel = np.convolve(np.exp(-0.5 * (offsets / (hop / 2)) ** 2), np.ones(100))
    windows = np.lib.stride_tricks.sliding_window_view(abs(analytic[::-1]), len(kernel), axis=1)
    theirs = (windows[:, 50::hop][:, : len(ours)] @ (kernel / kernel.sum())).T
    usual, worst = reference.error_db(ours, theirs)
    assert usual <= reference.CWT_LIMIT_DB[0]
    assert worst <= reference.CWT_LIMIT_DB[1]
