"""Streaming: blocks, threads, resampling and memory."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st

from featurestore.kernels import spectrogram
from featurestore.transforms.cwt import Cwt
from featurestore.transforms.pipeline import stream, stream_clips
from featurestore.transforms.stft import Stft
from featurestore.transforms.waveform import Waveform
from tests.transforms.signals import noise, streamed

FEATURES = [
    Stft(window=0.02, bins=40),
    Stft(window=0.02, bins=10, power=2, scale="db"),
    Stft(window=0.5, overlap=0.9, sample_rate=11_025),
    Cwt(bins=200),
    Waveform(sample_rate=11_025),
    Waveform(),
]


def assert_identical(actual, expected):
    for one, other in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_values_depend_neither_on_blocks_nor_on_threads(threads, device):
    samples = noise(1_200_000)
    cuts = np.sort([0, 0, 1, *np.random.default_rng(threads).integers(0, len(samples), 40)])
    actual = streamed(FEATURES, np.split(samples, cuts), 16_000, threads=threads, device=device)
    assert_identical(actual, streamed(FEATURES, [samples], 16_000, device=device))


def test_recordings_can_run_side_by_side(device):
    def run(seed):
        return streamed(FEATURES, [noise(200_000, seed=seed)], 16_000, device=device)

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(run, range(4)))
    for seed, values in enumerate(together):
        assert_identical(values, run(seed))


def test_a_feature_is_the_same_alone_with_others_or_asked_for_twice():
    blocks = [noise(40_000)]
    alone = [streamed([feature], blocks, 16_000)[0] for feature in FEATURES]
    assert_identical(streamed(FEATURES * 2, blocks, 16_000), alone * 2)


@pytest.mark.parametrize("count", [3, 9, 40])
def test_a_clip_is_the_same_alone_or_with_any_others(count):
    features = [*FEATURES[:4], Cwt(bins=30, sigma=9, power=2, sample_rate=11_025), FEATURES[3]]
    lengths = [0, 159, 70_000, *np.random.default_rng(count).integers(2700, 3700, count)]
    clips = [noise(length, 10.0 ** -(seed % 5), seed) for seed, length in enumerate(lengths)]
    broken = np.full(3200, np.nan, np.float32)
    _, *together = stream_clips(features, [broken, *clips], 16_000)
    for clip, pieces in zip(clips, together, strict=True):
        for index, alone in enumerate(streamed(features, [clip], 16_000)):
            own = [values for each, values in pieces if each == index]
            np.testing.assert_array_equal(np.concatenate([alone[:0], *own]), alone)


def test_settings_with_one_window_share_one_fft(monkeypatch):
    calls, levels = [], spectrogram._levels
    monkeypatch.setattr(spectrogram, "_levels", lambda *given: calls.append(levels(*given)))
    streamed(FEATURES[:2], [noise(16_000)], 16_000)
    assert len(calls) == 1


@given(
    length=st.integers(0, 3) | st.integers(0, 20_000),
    rate=st.sampled_from([16_000, 22_050, 44_100, 250_000]),
)
def test_the_number_of_frames_is_known_beforehand(length, rate):
    values = streamed(FEATURES, [noise(length)], rate)
    assert [len(each) for each in values] == [each.frames(length, rate) for each in FEATURES]


def test_a_waveform_is_the_samples_or_soxr_of_them():
    samples = noise(300_000)
    resampled, plain = streamed(FEATURES[-2:], np.array_split(samples, 7), 44_100)
    np.testing.assert_array_equal(plain[:, 0], samples)
    np.testing.assert_array_equal(resampled[:, 0], soxr.resample(samples, 44_100, 11_025))


def test_memory_does_not_grow_with_length():
    features, block = [Stft(window=0.1, bins=50), Cwt(bins=20, fmin=5)], noise(2**16)

    def peak(blocks):
        tracemalloc.start()
        for _ in stream(features, (block.copy() for _ in range(blocks)), 4000):
            pass
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(70)
    assert peak(280) < 1.2 * peak(70)
