"""Signals to transform, and ways to run the pipeline on them."""

import numpy as np
import soundfile

from featurestore.transforms.pipeline import stream

ULTRASOUND = (
    "mice/BM003.wav",
    "mice/deermouse-go.wav",
    "bats/20170701_213954-MYOMYS-LR_0_0.5.wav",
    "bats/20180530_213516-EPTSER-LR_0_0.5.wav",
    "bats/20180627_215323-RHIFER-LR_0_0.5.wav",
    "bats/20230322_172000_selec2.wav",
)


def voice(real_data, index):
    files = sorted(path for path in (real_data / "voices").rglob("*.*") if path.suffix != ".csv")
    return soundfile.read(files[index])


def loudest(samples, length):
    first = max(0, abs(samples).argmax() - length // 2)
    return samples[first : first + length]


def noise(length, level=0.1, seed=0):
    return (np.random.default_rng(seed).normal(size=length) * level).astype(np.float32)


def tones(length, *cycles_a_sample):
    return sum(0.3 * np.sin(2 * np.pi * each * np.arange(length)) for each in cycles_a_sample)


def clicks(length, *positions):
    samples = np.zeros(length)
    samples[list(positions)] = 0.9
    return samples


def calls(length):
    """A sweep that comes and goes, over noise and an offset."""
    time = np.arange(length) / length
    sweep = np.sin(2 * np.pi * length * (0.02 * time + 0.22 * time**2))
    return 0.4 * sweep * (np.sin(20 * time) > 0) + noise(length, 0.003) + 0.05


def streamed(features, blocks, rate, **options):
    """The whole of each feature."""
    parts = [[np.empty((0, len(each.axes(rate).ticks)), np.float32)] for each in features]
    for index, frames in stream(features, blocks, rate, **options):
        assert frames.dtype == np.float32
        parts[index].append(frames)
    return [np.concatenate(each) for each in parts]
