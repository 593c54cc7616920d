"""Finding and measuring calls in samples."""

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, signal

import featurestore
from featurestore import FeatureStoreError
from featurestore.analysis.agreement import agreement
from featurestore.kernels.calls import FREQUENCY, HARMONIC, SHOWN
from featurestore.kernels.calls.contours import fold_harmonics
from featurestore.kernels.calls.frames import PowerSpectra, noise_floor
from featurestore.simulate import pup, pup_calls, whistles
from featurestore.transforms.calls import Calls
from featurestore.transforms.pipeline import collected
from featurestore.transforms.ridges import Ridges

RATE = 250_000
PITCHES = ["mean_frequency", "min_frequency", "max_frequency"]
SAMPLES, TRUE = whistles(3.5, call_rate=300, cage=True, amplitude=0.1, seed=5)


def assert_measured(found, true):
    assert len(found) == len(true)
    times = ["start", "end", "duration"]
    np.testing.assert_allclose(found[times], true[times], atol=0.002)
    np.testing.assert_allclose(found[PITCHES], true[PITCHES], rtol=0.01)


def tone(seconds, *hertz, amplitude=0.05):
    pitch = np.linspace(hertz[0], hertz[-1], round(seconds * RATE))
    return amplitude * np.sin(2 * np.pi * np.cumsum(pitch) / RATE)


def in_hiss(*sounds, seconds=1.5):
    """Each sound is its start and its samples."""
    samples = np.random.default_rng(0).normal(0, 0.002, round(seconds * RATE))
    for start, sound in sounds:
        samples[round(start * RATE) :][: len(sound)] += sound
    return samples


def frames(blocks, **how):
    return collected([Calls()], blocks, len(SAMPLES), RATE, **how)[0]


@pytest.mark.parametrize("rate", [192_000, 214_285, 300_000, 500_000])
@pytest.mark.parametrize("amplitude", [0.01, 0.5])
def test_simulated_calls_are_measured_within_one_percent_and_two_ms(rate, amplitude):
    samples, true = whistles(4, call_rate=450, amplitude=amplitude, sample_rate=rate, seed=rate)
    found = featurestore.calls(samples, rate)
    assert_measured(found, true)
    assert found["type"].tolist() == true["type"].tolist()


@pytest.mark.parametrize("group", ["WT", "ASD"])
def test_a_simulated_pups_true_calls_are_found(group):
    found = featurestore.calls(pup(2, group=group), 300_000, max_gap=0.04)
    assert_measured(found, pup_calls(2, group=group, max_gap=0.04))


def test_a_rats_alarm_calls_are_found_though_they_fill_most_of_a_minute():
    alarm = {"call_rate": 29, "duration": (0.3, 3), "pitch": 22_000, "types": ["flat"]}
    samples, true = whistles(60, sample_rate=192_000, **alarm)
    assert true["duration"].sum() > 0.79 * 60
    assert_measured(featurestore.calls(samples, 192_000, species="rat"), true)


def test_scratching_that_drowns_a_rats_call_does_not_part_it_but_a_pause_does():
    scratch = np.random.default_rng(1).normal(0, 0.1, RATE // 10)
    calls = [(start, tone(1, 22_000, amplitude=0.01)) for start in (0.2, 1.3)]
    found = featurestore.calls(in_hiss(*calls, (0.6, scratch), seconds=3), RATE, species="rat")
    np.testing.assert_allclose(found["duration"], [1, 1], atol=0.002)


def test_a_busy_cage_gives_at_most_one_false_call_a_minute():
    cages = (whistles(20, call_rate=0, cage=True, seed=seed)[0] for seed in (20, 21, 22))
    assert sum(len(featurestore.calls(samples, RATE)) for samples in cages) <= 1


def test_real_calls_are_found_as_their_authors_marked_them(real_data):
    found, marked = [], []
    for path in (real_data / "mouse_calls").glob("*.wav"):
        found.append(featurestore.calls(*soundfile.read(path)).assign(recording=path.name))
        marked.append(pd.read_csv(path.with_suffix(".calls.csv")).assign(recording=path.name))
    assert (agreement(pd.concat(found), pd.concat(marked))["f1"] >= [0.96, 0.94, 0.83]).all()


def test_three_calls_of_another_lab_are_found(real_data):
    found = featurestore.calls(*soundfile.read(real_data / "mice/BM003.wav"))
    np.testing.assert_allclose(found["start"], [0.033, 0.176, 0.335], atol=0.005)


def test_each_measure_of_a_known_call_is_right():
    sweep = tone(0.04, 40_000, 52_000, amplitude=0.1) + tone(0.04, 80_000, 104_000, amplitude=0.02)
    samples = in_hiss((0.2, sweep), (0.3, tone(0.008, 70_000)), (1, tone(0.03, 70_000)))
    first, second, third = featurestore.calls(samples, RATE).itertuples()
    assert (first.start_frequency, first.end_frequency) == pytest.approx((40_000, 52_000), 0.01)
    assert (first.bandwidth, first.slope) == pytest.approx((12_000, 300_000), 0.06)
    assert (first.sinuosity, first.jumps, first.harmonics) == pytest.approx((1, 0, 1), abs=0.01)
    assert (first.level, third.level) == pytest.approx((-20, -26), abs=0.5)
    assert third.harmonics == 0 and third.peak_frequency == pytest.approx(70_000, 0.001)
    # The hiss has this power in a bin of a 500-point Hann frame.
    assert third.snr == pytest.approx(10 * np.log10(0.05**2 / (0.002**2 * 6 / 500)), abs=2)
    assert np.isnan(first.gap) and second.gap == pytest.approx(0.06, abs=0.002)
    assert [(each.type, each.bout) for each in (first, second, third)] == [
        ("up", 1),
        ("short", 1),
        ("flat", 2),
    ]


def test_settings_choose_which_sounds_are_calls():
    samples = in_hiss((0.2, tone(0.02, 50_000)), (0.25, tone(0.04, 80_000, amplitude=0.003)))

    def durations(**settings):
        return featurestore.calls(samples, RATE, **settings)["duration"].round(2).tolist()

    assert durations() == [0.02, 0.04]
    assert durations(max_gap=0.04) == [0.09]
    assert durations(min_duration=0.03) == durations(fmin=60_000) == [0.04]
    assert durations(threshold=28) == durations(fmax=70_000) == [0.02]


def test_the_floor_follows_a_step_in_the_noise_and_a_tone_that_comes_and_goes():
    samples = in_hiss(seconds=6) * np.repeat([1, 30, 1], 2 * RATE)
    samples[round(0.61 * RATE) :][: 3 * RATE] += tone(3, 91_000, amplitude=0.3)
    for start, amplitude in [(1.9, 0.01), (2.05, 0.3), (4.05, 0.01)]:
        samples[round(start * RATE) :][: RATE // 25] += tone(0.04, 60_000, amplitude=amplitude)
    assert featurestore.calls(samples, RATE)["start"].round(2).tolist() == [1.9, 2.05, 4.05]


@pytest.mark.parametrize("decay", [0.0002, 0.001])
def test_a_knock_that_rings_is_no_call(decay):
    ring = tone(0.02, 45_000, amplitude=0.3) * np.exp(-np.arange(5000) / RATE / decay)
    samples = in_hiss(*((0.1 * number + 0.00013 * number, ring) for number in range(1, 13)))
    assert featurestore.calls(samples, RATE).empty


@pytest.mark.parametrize("hiss", [0, 1])
def test_a_clip_that_one_call_nearly_fills_gives_that_call(hiss):
    samples = hiss * in_hiss(seconds=0.07) + np.pad(tone(0.04, 60_100), 3750)
    assert featurestore.calls(samples, RATE)["duration"].tolist() == [pytest.approx(0.04, 0.05)]


@pytest.mark.parametrize("length", [0, 1, 499, 500, 8000, 8250, 256_250, 600_000])
def test_silence_of_any_length_gives_an_empty_table_with_every_column(length):
    table = featurestore.calls(np.zeros(length, np.int16), RATE)
    assert table.empty and table.dtypes.equals(featurestore.calls(SAMPLES, RATE).dtypes)


@given(st.floats(-5, 1))
def test_gain_changes_only_the_level(power):
    usual, scaled = (featurestore.calls(SAMPLES * gain, RATE) for gain in (1, 10**power))
    np.testing.assert_allclose(scaled.pop("level") - usual.pop("level"), 20 * power, atol=0.1)
    pd.testing.assert_frame_equal(scaled, usual, rtol=1e-3, atol=0.05)


def test_the_same_sound_at_another_rate_gives_the_same_calls():
    faster = featurestore.calls(soxr.resample(SAMPLES, RATE, 384_000), 384_000)
    assert_measured(faster, featurestore.calls(SAMPLES, RATE))


@given(st.lists(st.integers(0, len(SAMPLES)), max_size=6), st.sampled_from([1, 3]))
def test_frames_depend_on_neither_blocks_nor_threads(cuts, threads):
    split = frames(np.split(SAMPLES, sorted(cuts)), threads=threads)
    np.testing.assert_array_equal(split, frames([SAMPLES]))


@given(st.lists(st.integers(0, 3500), max_size=30), st.sampled_from([0, 0.005, 0.02, 0.3]))
def test_the_table_does_not_depend_on_how_frames_are_read(cuts, max_gap):
    shown, settings = frames([SAMPLES]), Calls(max_gap=max_gap)
    both = (Ridges(np.split(shown, at), settings.axes(RATE), settings) for at in ([], sorted(cuts)))
    pd.testing.assert_frame_equal(*(pd.DataFrame(own.measure(*own.detected())) for own in both))


def test_power_is_scipys():
    power, means = PowerSpectra(250, range(30, 240))(SAMPLES, 64)
    taper = np.sin(np.pi * (np.arange(500) + 0.5) / 500) ** 2
    *_, theirs = signal.spectrogram(SAMPLES[:16_250], RATE, taper, 500, 250, scaling="spectrum")
    np.testing.assert_allclose(np.hstack(list(power)), 2 * theirs[30:240], rtol=0.01, atol=1e-11)
    np.testing.assert_allclose(means, power.mean(axis=2), rtol=1e-5)


@given(st.integers(0, 39), st.sampled_from([1, 3, 11, 39]))
def test_the_floor_is_scipys_opening(first, steady):
    means = np.random.default_rng(first).uniform(1, 2, (40, 9)).astype(np.float32)
    opened = ndimage.grey_opening(means, (steady, 1), mode="constant")
    expected = ndimage.maximum_filter1d(opened, 3)[first:, 1:-1]
    np.testing.assert_array_equal(noise_floor(means, steady, first, 40)[:, 1:-1], expected)


@pytest.mark.parametrize(
    ("rate", "settings", "message"),
    [
        (96_000, {}, "too slow for calls of species: mouse.*160000 Hz.*set fmax: 48000"),
        (16_000, {"species": "rat"}, "too slow for calls of species: rat.*true_rate"),
        (192_000, {"fmax": 110_000}, "Use fmax <= 96000"),
        (RATE, {"fmin": 130_000}, "fmin: 130000 must be at least 2000 Hz below fmax"),
        (RATE, {"species": "bat"}, "species: expected 'mouse' or 'rat'"),
        (RATE, {"treshold": 3}, 'Did you mean "threshold"'),
    ],
)
def test_settings_that_cannot_work_are_named(rate, settings, message):
    with pytest.raises(FeatureStoreError, match=message):
        featurestore.calls(np.zeros(rate), rate, **settings)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("length", [5000, len(SAMPLES)])
def test_samples_that_are_no_numbers_are_refused(value, length):
    samples = SAMPLES[:length].copy()
    samples[3000] = value
    with pytest.raises(FeatureStoreError, match="NaN, infinite"):
        featurestore.calls(samples, RATE)


def test_no_contour_is_folded_under_fmin():
    shown = np.zeros((8, len(SHOWN)), np.float32)
    shown[:, HARMONIC] = 10
    pitch = [50_000, 55_000, 60_000, 64_000, 32_000, 32_000, 64_000, 66_000]
    shown[:, FREQUENCY] = pitch
    fold_harmonics(shown, np.array([[0, 8]]), 30_000.0)
    assert shown[:, FREQUENCY].tolist() == [*pitch[:6], 32_000, 33_000]


@pytest.mark.parametrize("way", [1, -1])
def test_the_contour_stays_on_the_fundamental_when_its_harmonic_is_louder(way):
    rising = np.linspace(0.3, 1.7, len(tone(0.06, 45_000)))[::way]
    sound = tone(0.06, 45_000) + rising * tone(0.06, 90_000)
    (call,) = featurestore.calls(in_hiss((0.5, sound)), RATE).itertuples()
    assert (call.type, call.max_frequency) == ("flat", pytest.approx(45_000, rel=0.01))
