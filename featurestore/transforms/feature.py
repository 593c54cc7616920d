"""What every kind of feature has in common."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field

from featurestore.axes import HIGHEST_RATE, LOWEST_RATE, Axes
from featurestore.errors import FeatureStoreError
from featurestore.settings import Settings
from featurestore.transforms.resampling import RESAMPLER, resampled_length
from featurestore.transforms.sliding import Transform, Workers

MOST_UPSAMPLING = 64


class Feature(Settings):
    """The settings of one feature.

    A new kind fills in the abstract methods and takes a line in `KINDS`. Those methods see only
    the rate after resampling.
    """

    version: ClassVar[int]
    """Raised by any change to the code that moves values beyond rounding."""

    pretrained: ClassVar[bool] = False
    """Whether `axes`, `frames` and `provenance` need a model, which reading must do without."""

    kind: str
    sample_rate: int | None = Field(default=None, ge=LOWEST_RATE, le=HIGHEST_RATE)
    """Resample to this rate in Hz first. By default, the recording's own rate is kept."""

    def identity(self) -> dict[str, Any]:
        """Every setting that changes values, in one form however it was written."""
        settings = {
            key: int(value) if isinstance(value, float) and value.is_integer() else value
            for key, value in self.model_dump(mode="json").items()
        }
        return settings | {"resampler": RESAMPLER if self.sample_rate else None}

    def provenance(self) -> dict[str, Any]:
        """What the key is made from: the identity, with a model's weights in place of its name."""
        return self.identity()

    def located(self, folder: Path) -> Self:
        """The same, knowing the folder to which its paths are relative."""
        return self

    def at_hand(self) -> bool:
        """Whether it can be computed with no download."""
        return True

    def axes(self, audio_rate: float) -> Axes:
        """The axes for audio at this rate. Raises if the rate cannot support the settings."""
        rate = self.sample_rate or audio_rate
        if not LOWEST_RATE <= audio_rate <= HIGHEST_RATE:
            raise FeatureStoreError(
                f"a sample rate of {audio_rate:.10g} Hz is outside {LOWEST_RATE} to "
                f"{HIGHEST_RATE:,} Hz. Give the true rate, in Hz."
            )
        if rate > MOST_UPSAMPLING * audio_rate:
            raise FeatureStoreError(
                f"sample_rate: {rate} is over {MOST_UPSAMPLING} times the audio's "
                f"{audio_rate:.10g} Hz. Use sample_rate <= {int(MOST_UPSAMPLING * audio_rate)}."
            )
        return self.axes_at(rate)

    def frames(self, samples: int, audio_rate: float) -> int:
        """The exact number of frames that a recording of this length gives."""
        rate = self.sample_rate or audio_rate
        return self.frames_at(resampled_length(samples, audio_rate, rate), rate)

    def frames_in(self, seconds: float, audio_rate: float) -> int:
        """The frames that make a segment of this length."""
        return self.frames(round(seconds * audio_rate), audio_rate)

    def levelled(self, values: np.ndarray) -> np.ndarray:
        """A segment's values as they would be at any gain, and on whichever scale are stored."""
        return values

    def to_linear(self, values: np.ndarray) -> np.ndarray:
        """Stored values on a linear scale."""
        return values

    @property
    def has_spectrum(self) -> bool:
        """Whether its values are levels over time and frequency."""
        return False

    def margin(self, axes: Axes) -> float:
        """Seconds beyond either end of a frame from which sound still reaches its values."""
        return 0.0

    def sharing(self, rate: float) -> Hashable:
        """Features of one rate go to one `transform` when they have the same, and this is equal."""
        return self

    @abstractmethod
    def describe(self) -> dict[str, str]:
        """The `long_name` and `units` of the values."""

    @abstractmethod
    def axes_at(self, rate: float) -> Axes:
        """The axes. Raises `FeatureStoreError` if the rate cannot support the settings."""

    @abstractmethod
    def frames_at(self, samples: int, rate: float) -> int:
        """The number of frames in this many samples."""

    @classmethod
    @abstractmethod
    def transform(cls, features: Sequence[Self], rate: float, workers: Workers) -> Transform:
        """A fresh stream that computes these features for one recording: usually a `Sliding`."""


def relative(values: np.ndarray, mean: float = 1) -> np.ndarray:
    """Scaled to this mean magnitude. Silence stays silence."""
    return values / (np.abs(values).mean() / mean or 1)
