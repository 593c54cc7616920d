"""Computes the spectrograms that share one FFT."""

import numpy as np
from scipy import fft, signal

from featurestore.transforms.sliding import Batch, Sliding, Workers
from featurestore.transforms.spectral import FULL_SCALE
from featurestore.transforms.stft import Stft


def spectrogram(features: tuple[Stft, ...], rate: float, workers: Workers) -> Sliding:
    size, hop = features[0].framing(rate)
    window = signal.get_window(("tukey", 0.25), size)
    window = (window * FULL_SCALE / np.sqrt(rate * (window**2).sum())).astype(np.float32)
    starts = [feature.band_starts(rate) for feature in features]

    def compute(samples: np.ndarray, count: int) -> Batch:
        frames = np.lib.stride_tricks.sliding_window_view(samples, size)[::hop]
        spectra = np.abs(fft.rfft((frames - frames.mean(axis=1, keepdims=True)) * window))
        return [
            feature.to_scale(
                np.add.reduceat(spectra[:, : first[-1]] ** feature.power, first[:-1], axis=1)
                / np.diff(first).astype(np.float32)
            )
            for feature, first in zip(features, starts, strict=True)
        ]

    return Sliding(compute, workers, hop=hop, span=size, batch=max(1, 2**17 // size))
