"""The settings that spectrograms and scalograms share, and the scales of their values."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from featurestore.errors import FeatureStoreError
from featurestore.transforms.feature import Feature, relative
from featurestore.transforms.sliding import Batch

MEAN_LEVEL = 10
"""What `level` makes a segment's mean magnitude, so that the logarithm flattens 20 dB below it."""
LN_10 = math.log(10)


class Spectral(Feature):
    """Levels over time and frequency."""

    floor: ClassVar[float] = 1e-6
    """The least level that decibels show."""

    fmin: float
    fmax: float | None = Field(default=None, gt=0)
    """The top of the frequency range in Hz. By default, half the sample rate."""
    power: int = Field(default=1, ge=1, le=2)
    """1 averages magnitudes, and 2 their squares."""
    scale: Literal["log1p", "db", "linear"] = "log1p"
    """How levels are stored: log10(1 + x), decibels, or as they are."""

    @model_validator(mode="after")
    def _range_ascends(self) -> Self:
        if self.fmax is not None and self.fmin >= self.fmax:
            raise ValueError(f"fmin: {self.fmin:.10g} must be below fmax: {self.fmax:.10g}.")
        return self

    def identity(self) -> dict[str, Any]:
        identity = super().identity()
        if self.sample_rate and self.fmax == self.sample_rate / 2:
            identity["fmax"] = None
        return identity

    @property
    def has_spectrum(self) -> bool:
        return True

    def at_once(self, signals: Sequence[np.ndarray], rate: float) -> dict[int, Batch]:
        """By index, what `transform` gives for any whole signals that are quicker done together."""
        return {}

    def top(self, rate: float) -> float:
        """The top of the frequency range. Raises if the range does not fit under Nyquist."""
        nyquist = rate / 2
        limit = f"audio at {rate:.10g} Hz holds nothing above {nyquist:.10g} Hz"
        if self.fmax and self.fmax > nyquist:
            raise FeatureStoreError(
                f"{limit} (Nyquist), but fmax is {self.fmax:.10g}. Use fmax <= {nyquist:.10g}."
            )
        if self.fmin >= nyquist:
            raise FeatureStoreError(
                f"{limit} (Nyquist), but fmin is {self.fmin:.10g}. Use fmin < {nyquist:.10g}."
            )
        return self.fmax or nyquist

    def to_scale(self, levels: np.ndarray) -> np.ndarray:
        """Linear levels, which may be overwritten, on the stored scale. Takes CuPy arrays too."""
        if self.scale == "linear":
            return levels
        in_db = self.scale == "db"
        if not isinstance(levels, np.ndarray):
            logs = np.log(np.maximum(levels, self.floor)) if in_db else np.log1p(levels)
            return self._factor * logs
        from featurestore.kernels.logarithm import logarithm

        levels = np.ascontiguousarray(levels, np.float32)
        logarithm(levels.reshape(-1), self.floor if in_db else 0.0, float(not in_db), self._factor)
        return levels

    def to_linear(self, values: np.ndarray) -> np.ndarray:
        if self.scale == "linear":
            return values
        from featurestore.kernels.logarithm import exponential

        # Numba would compile again for an array that is read-only.
        flat = np.require(values, np.float32, ["C", "W", "E"]).reshape(-1)
        levels = np.empty_like(flat)
        exponential(flat, levels, float(self.scale != "db"), self._factor)
        return levels.reshape(np.shape(values))

    @property
    def _factor(self) -> float:
        """From natural logarithms to the stored scale."""
        return (20 / self.power if self.scale == "db" else 1) / LN_10

    def to_decibels(self, levels: np.ndarray) -> np.ndarray:
        """Linear levels in dB, whatever the stored scale."""
        return 20 / self.power * np.log10(np.maximum(levels, self.floor))

    def levelled(self, values: np.ndarray) -> np.ndarray:
        from featurestore.kernels.logarithm import logarithm

        levels = self.to_linear(values)
        if self.scale == "db" and levels.max(initial=0) < 1.001 * self.floor:
            return np.zeros_like(levels)  # Silence, which decibels store as their floor.
        levels = relative(levels if self.power == 1 else np.sqrt(levels), MEAN_LEVEL)
        levels = np.ascontiguousarray(levels, np.float32)
        logarithm(levels.reshape(-1), 0.0, 1.0, 1 / LN_10)
        return levels

    def _described(self, name: str, unit: str) -> dict[str, str]:
        name = f"{name} {'magnitude' if self.power == 1 else 'power'}"
        units = {"linear": unit, "log1p": f"log10(1 + {unit})", "db": f"dB re 1 {unit}"}
        return {"long_name": name, "units": units[self.scale]}
