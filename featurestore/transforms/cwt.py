"""The `cwt` kind: a Morlet scalogram, smoothed and sampled at a low frame rate."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from featurestore.axes import FREQUENCY, Axes
from featurestore.errors import FeatureStoreError
from featurestore.transforms.sliding import Batch, Transform, Workers
from featurestore.transforms.spectral import Spectral

if TYPE_CHECKING:
    from featurestore.transforms.scalogram import Rows

LONGEST_FRAME = 2**19
LONGEST_SMOOTHING = 200
LONGEST_WAVELET, LARGEST_WAVELET = 40_000, 20_000_000
"""The lowest row's `sigma / fmin` in frames, and that times `bins`: all wait for that row."""
ALL_WAVELETS = 100_000
"""The sum of every row's `sigma / frequency` in frames, which sets the size of the filters."""


class Cwt(Spectral):
    """fCWT's Morlet scalogram, moving-averaged and resampled."""

    version: ClassVar[int] = 1

    kind: Literal["cwt"] = "cwt"
    sigma: float = Field(default=2.0, ge=0.7, le=100)
    """The wavelet's width in cycles. More is sharper in frequency and blunter in time."""
    bins: int = Field(default=500, ge=1, le=10_000)
    """The number of rows, evenly spaced from `fmin` up to, but without, `fmax`."""
    fmin: float = Field(default=1.0, ge=0.01)
    """The frequency of the lowest row in Hz."""
    smooth: int = Field(default=100, ge=1, le=1_000_000)
    """The length of the moving average in samples."""
    rate: float = Field(default=100.0, gt=0)
    """Frames a second. A frame is a whole number of samples, so the true rate can differ."""

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        least = self.sigma * self.rate / min(LONGEST_WAVELET, LARGEST_WAVELET / self.bins)
        if self.fmin < least:
            raise ValueError(
                f"at fmin: {self.fmin:g} the wavelet spans too many frames to hold in memory. "
                f"Use fmin >= {least * 1.01:.3g}, or a lower rate, sigma or bins."
            )
        return self

    def describe(self) -> dict[str, str]:
        return self._described("scalogram", "count" if self.power == 1 else "count^2")

    def margin(self, axes: Axes) -> float:
        # Resampling spreads over two frames. The top row gives the least that the rate can be.
        rate = self.sample_rate or 2 * max(float(axes.ticks[-1]), self.fmax or 0)
        return 2 * axes.step + self.smooth / 2 / rate

    def hop(self, rate: float) -> int:
        """The length of a frame in samples."""
        if not 1 <= rate / self.rate <= LONGEST_FRAME:
            raise FeatureStoreError(
                f"audio at {rate:.10g} Hz cannot give rate: {self.rate:g} frames a second. "
                f"Use a rate from {rate / LONGEST_FRAME:.3g} to {rate:.10g}."
            )
        hop = round(rate / self.rate)
        if self.smooth > LONGEST_SMOOTHING * hop:
            raise FeatureStoreError(
                f"smooth: {self.smooth} spans over {LONGEST_SMOOTHING} frames at {rate:.10g} Hz. "
                f"Use smooth <= {LONGEST_SMOOTHING * hop}, or a lower rate."
            )
        return hop

    def axes_at(self, rate: float) -> Axes:
        return _axes(self, rate)

    def frames_at(self, samples: int, rate: float) -> int:
        return samples // self.hop(rate)

    @classmethod
    def transform(cls, features: Sequence[Self], rate: float, workers: Workers) -> Transform:
        from featurestore.transforms.scalogram import Scalogram

        (own,) = features
        return Scalogram(_rows(own, rate), workers)

    def at_once(self, signals: Sequence[np.ndarray], rate: float) -> dict[int, Batch]:
        return _rows(self, rate).of_clips(signals)


@lru_cache(maxsize=32)
def _rows(feature: Cwt, rate: float) -> "Rows":
    from featurestore.kernels.scalogram.wavelet import Wavelet
    from featurestore.transforms.scalogram import Rows

    wavelet = Wavelet(feature.sigma, feature.hop(rate), feature.smooth, feature.power)
    return Rows(feature, rate, wavelet)


@lru_cache(maxsize=256)
def _axes(feature: Cwt, rate: float) -> Axes:
    step = feature.hop(rate) / rate
    rows = np.linspace(feature.fmin, feature.top(rate), feature.bins, endpoint=False)
    if (feature.sigma / step / rows).sum() > ALL_WAVELETS:
        raise FeatureStoreError(
            f"{feature.bins} rows from {feature.fmin:g} to {feature.top(rate):.10g} Hz have too "
            "many long wavelets to hold in memory. Raise fmin, or lower rate, sigma or bins."
        )
    return Axes(step / 2, step, FREQUENCY, tuple(rows.tolist()), "Hz")
