"""Transforms of samples in memory, as labelled arrays, with no store involved."""

from functools import lru_cache, partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from featurestore.axes import TIME, Axes
from featurestore.errors import FeatureStoreError
from featurestore.settings import validated
from featurestore.transforms.calls import Calls
from featurestore.transforms.cwt import Cwt
from featurestore.transforms.feature import Feature
from featurestore.transforms.mel import Mel
from featurestore.transforms.pipeline import collected
from featurestore.transforms.stft import Stft

MOST_THREADS = 1024
SHORT = 1000
"""In frames. For a clip this short, building the indexes takes longer than the transform."""


def labelled(values: Any, feature: Feature, axes: Axes, name: str) -> xr.DataArray:
    """Attaches coordinates and units to a whole recording's `values[time, width]`."""
    blank = _blank if len(values) > SHORT else _short_blank
    return blank(feature, axes, name, len(values)).copy(deep=False, data=values)


def _blank(feature: Feature, axes: Axes, name: str, frames: int) -> xr.DataArray:
    nothing = np.broadcast_to(np.float32(0), (frames, len(axes.ticks)))
    coords = axes.coordinates(frames)
    return xr.DataArray(nothing, coords, (TIME, axes.name), name, feature.describe())


_longest_short_blank = lru_cache(64)(partial(_blank, frames=SHORT))


@lru_cache(1024)
def _short_blank(feature: Feature, axes: Axes, name: str, frames: int) -> xr.DataArray:
    return _longest_short_blank(feature, axes, name).isel({TIME: slice(frames)})


def stft(
    samples: ArrayLike,
    sample_rate: float,
    *,
    window: float,
    overlap: float = 0.5,
    bins: int = 500,
    fmin: float = 0.0,
    fmax: float | None = None,
    power: int = 1,
    scale: str = "log1p",
    fft: int | None = None,
    taper: str = "tukey",
    detrend: bool = True,
    device: str = "auto",
    threads: int = 1,
) -> xr.DataArray:
    """A spectrogram averaged into `bins` equal bands, as float32 (time, frequency).

    `samples` is one channel: floats in ±1, or int16. Times are in seconds and frequencies in Hz.
    `scale` is `log1p`, `db` or `linear`.

    >>> stft(np.zeros(16000), 16000, window=0.1, bins=80).shape
    (19, 80)
    """
    settings = {"window": window, "overlap": overlap, "bins": bins, "fmin": fmin, "fmax": fmax}
    frames = {"fft": fft, "taper": taper, "detrend": detrend}
    feature = validated(Stft, settings | frames | {"power": power, "scale": scale})
    return _compute(feature, samples, sample_rate, device, threads)


def mel(
    samples: ArrayLike, sample_rate: float, *, window: float, threads: int = 1, **settings: Any
) -> xr.DataArray:
    """librosa's mel spectrogram in dB, as float32 (time, frequency).

    It takes `samples` as `stft` does, and the settings of `kind: mel`, such as `bins` and `mfccs`.

    >>> mel(np.zeros(16000), 16000, window=0.025, bins=40).shape
    (79, 40)
    """
    feature = validated(Mel, settings | {"window": window})
    return _compute(feature, samples, sample_rate, "cpu", threads)


def cwt(
    samples: ArrayLike,
    sample_rate: float,
    *,
    sigma: float = 2.0,
    bins: int = 500,
    fmin: float = 1.0,
    fmax: float | None = None,
    smooth: int = 100,
    rate: float = 100.0,
    power: int = 1,
    scale: str = "log1p",
    device: str = "auto",
    threads: int = 1,
) -> xr.DataArray:
    """A Morlet scalogram of `bins` rows and `rate` frames a second, as float32 (time, frequency).

    `samples` is one channel: floats in ±1, or int16. `sigma` is in cycles, `smooth` in samples,
    times in seconds and frequencies in Hz. `scale` is `log1p`, `db` or `linear`.

    >>> cwt(np.zeros(16000), 16000, bins=80).shape
    (100, 80)
    """
    settings = {"sigma": sigma, "bins": bins, "fmin": fmin, "fmax": fmax, "smooth": smooth}
    feature = validated(Cwt, settings | {"rate": rate, "power": power, "scale": scale})
    return _compute(feature, samples, sample_rate, device, threads)


def calls(
    samples: ArrayLike, sample_rate: float, *, threads: int = 1, **settings: Any
) -> pd.DataFrame:
    """A row for each ultrasonic call, with its times in seconds, frequencies in Hz, and type.

    `samples` is one channel: floats in ±1, or int16. `settings` are those of `kind: calls`:
    `species`, `fmin`, `fmax`, `threshold`, `min_duration`, `max_gap` and `bout_gap`.

    >>> len(calls(np.zeros(250_000), 250_000, species="rat"))
    0
    """
    from featurestore.transforms.ridges import Ridges

    feature = validated(Calls, settings)
    frames, axes = _values(feature, samples, sample_rate, "cpu", threads)
    ridges = Ridges([frames], axes, feature)
    table = ridges.measure(*ridges.detected())
    return pd.DataFrame({**table, "type": pd.array(table["type"], "str")})


def _compute(
    feature: Feature, samples: ArrayLike, rate: float, device: str, threads: int
) -> xr.DataArray:
    values, axes = _values(feature, samples, rate, device, threads)
    return labelled(values, feature, axes, feature.kind)


@np.errstate(over="ignore", invalid="ignore")
def _values(
    feature: Feature, samples: ArrayLike, rate: float, device: str, threads: int
) -> tuple[np.ndarray, Axes]:
    if not isinstance(rate, Real):
        raise FeatureStoreError(f"sample_rate must be a number of Hz, not {type(rate).__name__}.")
    if not isinstance(threads, Integral) or not 1 <= threads <= MOST_THREADS:
        raise FeatureStoreError(f"threads={threads!r}: use a whole number, 1 to {MOST_THREADS}.")
    rate = float(rate)
    axes = feature.axes(rate)
    audio = _mono(samples)
    (values,) = collected([feature], [audio], len(audio), rate, device=device, threads=threads)
    # The call detector takes maxima, which pass over a NaN on some processors.
    hidden = isinstance(feature, Calls) and not np.isfinite(audio).all()
    if hidden or not np.isfinite(values.max(initial=0)):
        raise FeatureStoreError("samples hold NaN, infinite or huge values. Give floats in ±1.")
    return values, axes


def _mono(samples: ArrayLike) -> np.ndarray:
    audio = np.asarray(samples)
    if audio.ndim != 1:
        raise FeatureStoreError(
            f"samples must be one channel, but have shape {audio.shape}. "
            "Pick one, as in samples[:, 0], or average them."
        )
    if audio.dtype.type is np.int16:
        return audio * np.float32(2**-15)
    if audio.dtype.kind != "f":
        raise FeatureStoreError(
            f"samples must be floats in ±1 or int16, not {audio.dtype}. "
            "Divide them by their full scale."
        )
    return audio
