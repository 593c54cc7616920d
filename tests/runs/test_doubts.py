import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

from featurestore.audio.file import AudioFile
from featurestore.audit.measure import measure_samples
from featurestore.simulate import pup
from models.runs import extract
from models.runs.doubts import Profile
from models.runs.prediction import predict
from models.runs.record import Record
from tests.runs.conftest import RATE, hum
from tests.runs.test_commands import command

PUP_RATE = 32_000


def pup_samples(subject):
    return pup(3, group=("WT", "ASD")[subject % 2], subject=subject, sample_rate=PUP_RATE)


def doubts(profile, samples):
    return " ".join(profile.doubts(measure_samples([samples.astype(np.float32)], PUP_RATE)))


def noise(size):
    return np.random.default_rng(0).normal(0, 1, size)


@pytest.fixture(scope="module")
def pups():
    measured = [measure_samples([pup_samples(n)], PUP_RATE) for n in range(12)]
    profile = Profile.of(measured, [*"abcdefghijkl"], 0.4 * PUP_RATE)
    return Profile.model_validate_json(profile.model_dump_json())


@pytest.mark.parametrize("gain", [0.25, 1, 4])
def test_new_pups_are_not_doubted_at_any_gain(pups, gain):
    assert [doubts(pups, gain * pup_samples(n)) for n in range(20, 28)] == [""] * 8


def test_gain_is_doubted_only_by_a_model_that_heeds_it(lab, tmp_path):
    samples = soundfile.read(hum(tmp_path / "usual.wav", seed=99))[0]
    soundfile.write(tmp_path / "quiet.wav", samples / 4, RATE)
    run = lab.train(segment={"length": 0.5, "normalize": "none"})
    files = [tmp_path / "quiet.wav", tmp_path / "usual.wav"]
    quiet, usual = predict(run.folder, files).recordings["doubts"]
    assert (quiet[0][:39], usual) == ("It is quieter than in training (-12 dB)", [])
    assert not predict(lab.folder / "first", files).recordings["doubts"].any()


@pytest.mark.parametrize(
    ("altered", "reason"),
    [
        (lambda x, t: 0.002 * noise(len(x)), "no calls"),
        (lambda x, t: x + 0.02 * noise(len(x)), "noise floor"),
        (lambda x, t: x + 0.02 * np.sin(2 * np.pi * 50 * t), "mains hum"),
        (lambda x, t: x + 0.005 * np.sin(2 * np.pi * 3000 * t), "whine"),
        (lambda x, t: x * np.cos(2 * np.pi * 5000 * t), "other frequencies"),
        (lambda x, t: x.clip(-0.01, 0.01), "clipped"),
        (lambda x, t: x * (t < 1), "digital silence"),
    ],
)
def test_an_unlike_recording_is_doubted_for_its_own_reason(pups, altered, reason):
    samples = pup_samples(20)
    assert reason in doubts(pups, altered(samples, np.arange(len(samples)) / PUP_RATE))


def test_too_few_training_recordings_doubt_nothing_and_say_so():
    profile = Profile.of([measure_samples([pup_samples(0)], PUP_RATE)], ["a"], 0.4 * PUP_RATE)
    assert not doubts(profile, noise(PUP_RATE))
    assert "No recording can be doubted" in profile.notes[0]


def newcomers(folder):
    """An ordinary recording, the same 12 dB quieter, and one with a loud rumble."""
    samples = soundfile.read(hum(folder / "a.wav", seed=99))[0]
    soundfile.write(folder / "b.wav", samples / 4, RATE)
    soundfile.write(folder / "c.wav", np.convolve(samples, np.ones(9) / 4, "same"), RATE)
    return folder


def test_predict_decodes_once_and_shows_its_doubts(original, tmp_path, monkeypatch):
    decoded, blocks = [], AudioFile.blocks
    monkeypatch.setattr(AudioFile, "blocks", lambda *given: decoded.append(1) or blocks(*given))
    found = predict(original.folder / "first", [newcomers(tmp_path)]).to_json()["recordings"]
    assert len(decoded) == 3
    assert [bool(each["doubts"]) for each in found] == [False, False, True]
    printed = command("predict", original.folder / "first", tmp_path)
    assert printed.exit_code == 0
    assert f"Doubt: {tmp_path / 'c.wav'}: {found[2]['doubts'][0]}" in printed.stdout


def test_a_fault_while_measuring_is_raised_and_does_not_hang(original, tmp_path, monkeypatch):
    monkeypatch.setattr(extract, "measure_samples", lambda *given: 1 / 0)
    monkeypatch.setattr("featurestore.audio.file.BLOCK", 512)
    with pytest.raises(ZeroDivisionError):
        predict(original.folder / "first", [hum(tmp_path / "a.wav")])


def test_only_the_part_that_the_run_uses_is_judged(lab, tmp_path):
    run = lab.train(segment={"length": 0.5, "start": 0.2, "end": 2}).folder
    samples = soundfile.read(hum(tmp_path / "new/a.wav", seed=99))[0]
    whistle = 0.9 * np.sin(np.arange(RATE))
    soundfile.write(tmp_path / "new/a.wav", np.r_[samples, whistle], RATE)
    soundfile.write(tmp_path / "new/b.wav", np.r_[0 * samples, whistle], RATE)
    hum(tmp_path / "new/c.wav", seconds=0.1)
    scored = predict(run, [tmp_path / "new"])
    assert scored.recordings["doubts"].tolist() == [[]]
    silent, short = (failure["reason"] for failure in scored.failed)
    assert "the part that the run uses is silent" in silent
    assert "too short" in short


def test_test_subjects_are_no_part_of_the_profile(original):
    profile = Record.read(original.folder / "first").profile
    sides = pd.read_csv(original.folder / "first/split.csv")["split"]
    assert len(profile.spectra["background"].levels) == (sides != "test").sum() == 32


@pytest.mark.parametrize(
    "spec", [{"kind": "stft", "window": 0.02, "bins": 16}, {"kind": "cwt", "bins": 16, "fmin": 200}]
)
def test_a_run_trained_with_its_audio_gone_doubts_by_its_feature(lab, tmp_path, spec):
    lab.store(defined={"spec": spec}).build("pups", workers=1)
    shutil.rmtree(lab.folder / "recordings")
    shutil.rmtree(lab.folder / "store/audit")
    scored = predict(lab.train(defined={"spec": spec}).folder, [newcomers(tmp_path / "new")])
    assert [*map(bool, scored.recordings["doubts"])] == [False, False, True]
    assert "doubts rest on spec alone" in scored.notes[0]


def test_a_run_with_neither_audio_nor_spectra_says_that_it_cannot_doubt(lab, tmp_path):
    voice = {"kind": "biomarkers", "formant_ceiling": 4000}
    lab.store(defined={"spec": voice}).build("pups", workers=1)
    shutil.rmtree(lab.folder / "recordings")
    shutil.rmtree(lab.folder / "store/audit")
    run = lab.train(defined={"spec": voice}).folder
    scored = predict(run, [newcomers(tmp_path / "new")])
    assert scored.recordings["doubts"].tolist() == [[], [], []]
    assert "No recording can be doubted" in scored.notes[0]


def test_a_run_saved_without_a_profile_has_no_doubts(tmp_path):
    scored = predict(Path(__file__).parent / "format1", [newcomers(tmp_path)], device="cpu")
    assert scored.recordings["doubts"].tolist() == [[], [], []]
    assert not scored.notes


@pytest.mark.parametrize(
    "samples",
    [
        np.zeros(RATE),
        np.full(RATE, 0.1),
        noise(RATE).clip(-1, 1).round() / 32768,
        np.zeros((RATE, 2)),
    ],
    ids=["zeros", "offset", "dither", "stereo"],
)
def test_silence_is_refused(original, tmp_path, samples):
    soundfile.write(tmp_path / "a.wav", samples, RATE)
    scored = predict(original.folder / "first", [tmp_path])
    assert scored.recordings.empty
    assert "it is silent" in scored.failed[0]["reason"]
