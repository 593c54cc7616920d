"""The transforms beside fCWT, ssqueezepy, SciPy, librosa and PyTorch, on one thread."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import featurestore
from benchmarks import harness
from benchmarks.commands import FIVE, write_catalog, write_clips
from benchmarks.harness import Row
from featurestore.simulate import pup
from featurestore.transforms.pipeline import stream
from featurestore.transforms.stft import Stft

RATE, SECONDS = 300_000, 30
PUBLISHED = [{key: each[key] for key in ("window", "bins")} for each in FIVE.values()]
PEER_BLOCK, PEER_BLOCKS = 8192, 24
CLIPS, CLIP_RATE, CLIP_SAMPLES = 2000, 16_000, 3200
FCWT = "`fcwt` at its best"

# One thread's work is its CPU time, which other programs disturb less than the wall clock.
fastest = partial(harness.fastest, clock=time.process_time)


def rows() -> Iterator[Row]:
    import torch

    samples, threads = pup(SECONDS), torch.get_num_threads()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        yield from _scalograms(samples)
        yield from _spectrograms(samples)
        yield from _mels(samples)
    torch.set_num_threads(threads)


def _scalograms(samples: np.ndarray) -> Iterator[Row]:
    """The peers get a sample of the blocks, and pay for no overlap, magnitudes or smoothing."""
    blocks = samples[: PEER_BLOCK * PEER_BLOCKS].reshape(PEER_BLOCKS, -1)
    ours = partial(featurestore.cwt, samples, RATE, device="cpu")
    work = "Scalogram, {} rows, 30 s at 300 kHz, one thread"
    own, fcwt, ssqueezepy = beside_fcwt(ours, len(samples), blocks, _ssqueezepy(blocks))
    yield Row(work.format(500), FCWT, own, fcwt, must=36, goal=60)
    yield Row(work.format(500), "ssqueezepy", own, ssqueezepy, must=1)
    times = beside_fcwt(partial(ours, bins=50), len(samples), blocks, bins=50)
    yield Row(work.format(50), FCWT, *times, must=20, goal=30)
    yield _clips_in_a_build(blocks)


def _clips_in_a_build(blocks: np.ndarray) -> Row:
    """We also find, hash, decode and store the clips, which the peer does not."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, stores = Path(scratch), count()
        write_clips(folder, CLIPS, CLIP_RATE, CLIP_SAMPLES)

        def build() -> None:
            write_catalog(folder, {"scalogram": {"kind": "cwt"}}, store=f"store{next(stores)}")
            featurestore.FeatureStore(folder / "data_catalog.yaml").build(workers=1, device="cpu")

        times = beside_fcwt(build, CLIPS * CLIP_SAMPLES, blocks[:8], rate=CLIP_RATE)
    work = f"Scalograms of {CLIPS:,} clips of 0.2 s at 16 kHz, from files to store, one worker"
    return Row(work, FCWT, *times, must=10, goal=30)


def beside_fcwt(
    ours: Callable[[], object],
    samples: int,
    blocks: np.ndarray,
    *others: Callable[[], object],
    repeats: int = 5,
    **settings: Any,
) -> list[float]:
    """Our time, and then the times for so many samples of fCWT's faster plan and of any others."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        plans = [fcwt_blocks(blocks, planned=each, **settings) for each in (False, True)]
        own, plain, planned, *rest = fastest(ours, *plans, *others, repeats=repeats)
    return [own, *(each * samples / blocks.size for each in (min(plain, planned), *rest))]


def fcwt_blocks(
    blocks: np.ndarray,
    rate: int = RATE,
    *,
    planned: bool = False,
    bins: int = 500,
    fmin: float = 1,
    fmax: float | None = None,
) -> Callable[[], object]:
    import fcwt

    wavelet = fcwt.Morlet(2.0)
    scales = fcwt.Scales(wavelet, fcwt.FCWT_LINFREQS, rate, fmin, fmax or rate // 2, bins)
    engine = fcwt.FCWT(wavelet, 1, planned, False)
    if planned:
        # Writes FFTW's plans into the working folder.
        engine.create_FFT_optimization_plan(PEER_BLOCK, "FFTW_MEASURE")
    out = np.zeros((bins, PEER_BLOCK), np.complex64)
    return lambda: [wavelet, *(engine.cwt(block, scales, out) for block in blocks)]


def _ssqueezepy(blocks: np.ndarray) -> Callable[[], object]:
    os.environ["SSQ_PARALLEL"] = "0"
    import ssqueezepy

    wavelet = ssqueezepy.Wavelet(("morlet", {"mu": 4 * np.pi, "dtype": "float32"}))
    # It takes only evenly or geometrically spaced scales. Its cost does not depend on them.
    scales = np.geomspace(4, 2000, 500, dtype=np.float32)

    def transform() -> None:
        for block in blocks:
            ssqueezepy.cwt(block, wavelet, scales, padtype=None, cache_wavelet=True)

    return transform


def _spectrograms(samples: np.ndarray) -> Iterator[Row]:
    scipy_total = 0.0
    for settings in PUBLISHED:
        peers = [partial(peer, samples, **settings) for peer in (scipy_bands, _librosa, _torch)]
        ours, *theirs = fastest(partial(featurestore.stft, samples, RATE, **settings), *peers)
        scipy_total += theirs[0]
        work = f"Spectrogram, {settings['window']} s window, {settings['bins']} bands, 30 s"
        peer = "fastest of SciPy, librosa and `torch.stft`, plus band averaging"
        yield Row(work, peer, ours, min(theirs), must=1.5, goal=2)
    features = [Stft(**settings) for settings in PUBLISHED]
    (ours,) = fastest(lambda: list(stream(features, [samples], RATE)))
    work = "Those five spectrograms in one pass"
    yield Row(work, "SciPy plus band averaging", ours, scipy_total, must=3)


def _mels(samples: np.ndarray) -> Iterator[Row]:
    import librosa

    def theirs(rate: int, size: int) -> np.ndarray:
        frames = {"n_fft": size, "hop_length": size // 2, "center": False}
        power = librosa.feature.melspectrogram(y=samples, sr=rate, n_mels=64, **frames)
        return librosa.power_to_db(power, top_db=None)

    for rate, size in [(16_000, 400), (44_100, 1102)]:
        ours = partial(featurestore.mel, samples, rate, window=size / rate)
        work = f"Mel spectrogram, 25 ms, {len(samples) / rate:.0f} s at {rate / 1000:g} kHz"
        yield Row(work, "librosa", *fastest(ours, partial(theirs, rate, size)), must=3)


def scipy_bands(samples: np.ndarray, rate: int = RATE, *, window: float, bins: int) -> np.ndarray:
    """The published recipe for samples in ±1, in float32, as [time, band]."""
    from scipy import signal

    size = round(window * rate)
    *_, spectrum = signal.spectrogram(
        samples, rate, nperseg=size, noverlap=size // 2, mode="magnitude"
    )
    return _banded(spectrum.T, bins, 32768)


def _librosa(samples: np.ndarray, *, window: float, bins: int) -> np.ndarray:
    import librosa

    taper, gain = _taper(window)
    size = len(taper)
    spectrum = librosa.stft(samples, n_fft=size, hop_length=size // 2, window=taper, center=False)
    return _banded(np.abs(spectrum.T), bins, gain)


def _torch(samples: np.ndarray, *, window: float, bins: int) -> np.ndarray:
    import torch

    taper, gain = _taper(window)
    size, tensors = len(taper), [torch.from_numpy(each) for each in (samples, taper)]
    options = {"window": tensors[1], "center": False, "return_complex": True}
    # NumPy takes the magnitudes several times faster than PyTorch does.
    return _banded(np.abs(torch.stft(tensors[0], size, size // 2, **options).numpy().T), bins, gain)


def _taper(window: float) -> tuple[np.ndarray, float]:
    from scipy import signal

    taper = signal.get_window(("tukey", 0.25), round(window * RATE))
    return taper.astype(np.float32), float(32768 / np.sqrt(RATE * (taper**2).sum()))


def _banded(magnitudes: np.ndarray, bins: int, gain: float) -> np.ndarray:
    """Bins that do not fill a band are dropped, which saves the peer time."""
    width = magnitudes.shape[1] // bins
    sums = np.einsum("tbk->tb", magnitudes[:, : bins * width].reshape(-1, bins, width))
    return np.log10(1 + sums * (gain / width))
