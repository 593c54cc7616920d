"""The `biomarkers` kind: Praat's pitch, jitter, shimmer, formants, energy and MFCCs."""

import threading
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from featurestore.axes import Axes
from featurestore.errors import FeatureStoreError
from featurestore.transforms.feature import Feature
from featurestore.transforms.sliding import Batch, Sliding, Transform, Workers

MEASURE = "measure"
VOICED = ("pitch", "jitter", "shimmer", "f1", "f2", "f3")
"""The measures that are missing where there is no voice."""
ENERGY = len(VOICED)
"""The column that follows them."""

STRETCH = 10.0
"""Seconds that Praat sees at once. It judges silence against the loudest sample among them."""
MARGIN = 0.2
"""Seconds of context on each side of a stretch."""
PERTURBATION_WINDOW = 0.1
"""Seconds of glottal pulses behind one value of jitter or shimmer."""
FULL_SCALE_DB = -20 * np.log10(2e-5)
"""Praat reads a sample of 1 as one pascal."""
QUIETEST_DB = -120.0
ENERGY_RANGE = 60
"""Decibels under a segment's loudest frame, below which `level` takes all energy as silence."""

_praat_lock = threading.Lock()  # Praat keeps its objects and its errors in global state.


class Biomarkers(Feature):
    """Clinical voice measures from Praat. Those of the voice are NaN in unvoiced frames."""

    version: ClassVar[int] = 1

    kind: Literal["biomarkers"] = "biomarkers"
    sample_rate: int | None = Field(default=16_000, ge=8_000, le=96_000)
    """Resample to this rate in Hz first, so that cohorts at different rates are comparable."""
    step: float = Field(default=0.01, ge=0.002, le=0.1)
    """Seconds from one frame to the next."""
    pitch_floor: float = Field(default=75.0, ge=30)
    """The lowest pitch searched for, in Hz."""
    pitch_ceiling: float = Field(default=800.0, le=2000)
    """The highest pitch searched for, in Hz."""
    formant_ceiling: float = Field(default=5500.0, ge=3000)
    """The top of the range in which formants are fitted, in Hz."""
    mfccs: int = Field(default=12, ge=1, le=18)
    """The number of cepstral coefficients, from the first. `energy` stands for the zeroth."""

    @model_validator(mode="after")
    def _can_be_measured(self) -> Self:
        if self.sample_rate is None:
            raise ValueError("biomarkers need a sample_rate. Leave the key out for 16000.")
        if self.pitch_floor >= self.pitch_ceiling:
            raise ValueError(
                f"pitch_floor: {self.pitch_floor:g} must be below"
                f" pitch_ceiling: {self.pitch_ceiling:g}."
            )
        return self

    def margin(self, axes: Axes) -> float:
        # Praat's pitch window is three of the longest periods.
        return max(PERTURBATION_WINDOW, 3 / self.pitch_floor) / 2

    def describe(self) -> dict[str, str]:
        units = "pitch and formants: Hz; jitter and shimmer: fraction; energy: dB full scale"
        return {"long_name": "voice biomarkers", "units": units}

    def axes(self, audio_rate: float) -> Axes:
        axes = super().axes(audio_rate)
        rate = min(audio_rate, self.sample_rate or audio_rate)
        if self.formant_ceiling > rate / 2:
            remedy = f"Use formant_ceiling <= {rate / 2:g}" if rate >= 6000 else "Leave it out"
            raise FeatureStoreError(
                f"audio at {rate:.10g} Hz cannot hold formants up to"
                f" {self.formant_ceiling:g} Hz. {remedy}."
            )
        return axes

    def axes_at(self, rate: float) -> Axes:
        step = self._hop(rate) / rate
        cepstrum = (f"mfcc{number}" for number in range(1, self.mfccs + 1))
        return Axes(step / 2, step, MEASURE, (*VOICED, "energy", *cepstrum))

    def frames_at(self, samples: int, rate: float) -> int:
        return samples // self._hop(rate)

    def levelled(self, values: np.ndarray) -> np.ndarray:
        values, energy = values.copy(), values[:, ENERGY]
        values[:, ENERGY] = np.maximum(energy - np.fmax.reduce(energy), -ENERGY_RANGE)
        return values

    @classmethod
    def transform(cls, features: Sequence[Self], rate: float, workers: Workers) -> Transform:
        try:
            import parselmouth
        except ImportError:
            raise FeatureStoreError(
                "kind: biomarkers needs Praat, which is an extra because it is GPL."
                ' In the repository, run: pip install ".[biomarkers]"'
                " (on Python 3.15, that needs a C++ compiler)."
            ) from None

        (feature,) = features
        hop, margin = feature._hop(rate), round(MARGIN * rate)
        return Sliding(
            partial(feature._measure, parselmouth, rate),
            Workers(),
            hop=hop,
            span=hop + 2 * margin,
            batch=round(STRETCH / feature.step),
            before=margin,
        )

    def _hop(self, rate: float) -> int:
        return round(self.step * rate)

    def _measure(self, parselmouth: Any, rate: float, samples: np.ndarray, frames: int) -> Batch:
        axes = self.axes_at(rate)
        step, times = axes.step, axes.times(0, frames) + round(MARGIN * rate) / rate
        values = np.full((frames, len(axes.ticks)), np.nan, np.float32)
        with _praat_lock:
            sound = parselmouth.Sound(samples.astype(float), rate)
            pitch = sound.to_pitch_ac(step, self.pitch_floor, pitch_ceiling=self.pitch_ceiling)
            hertz = pitch.selected_array["frequency"][_nearest(pitch, times)]
            if (voiced := hertz > 0).any():
                values[voiced, 0] = hertz[voiced]
                values[voiced, 1:3] = self._perturbation(parselmouth, sound, pitch, times[voiced])
                values[voiced, 3:6] = self._formants(sound, step, times[voiced])
            intensity = sound.to_intensity(100, step)
            energy = intensity.values[0, _nearest(intensity, times)] - FULL_SCALE_DB
            values[:, ENERGY] = np.maximum(energy, QUIETEST_DB)
            cepstrum = sound.to_mfcc(self.mfccs, window_length=0.025, time_step=step)
            values[:, 7:] = cepstrum.to_array()[1:, _nearest(cepstrum, times)].T
        return [values]

    def _perturbation(
        self, parselmouth: Any, sound: Any, pitch: Any, times: np.ndarray
    ) -> list[tuple[float, float]]:
        """Local jitter and shimmer, with the limits on periods of Praat's voice report."""
        call = parselmouth.praat.call
        pulses = call([sound, pitch], "To PointProcess (cc)")
        periods = 0.8 / self.pitch_ceiling, 1.25 / self.pitch_floor, 1.3
        spans = times[:, None] + np.array([-0.5, 0.5]) * PERTURBATION_WINDOW
        return [
            (
                call(pulses, "Get jitter (local)", *span, *periods),
                call([sound, pulses], "Get shimmer (local)", *span, *periods, 1.6),
            )
            for span in spans.tolist()
        ]

    def _formants(self, sound: Any, step: float, times: np.ndarray) -> list[list[float]]:
        fitted = min(5, round(self.formant_ceiling / 1000))
        formants = sound.to_formant_burg(step, fitted, self.formant_ceiling)
        return [[formants.get_value_at_time(n, time) for n in (1, 2, 3)] for time in times]


def _nearest(analysis: Any, times: np.ndarray) -> np.ndarray:
    """Praat lays each analysis on a grid of its own. A tie goes to the later frame."""
    return np.floor((times - analysis.x1) / analysis.dx + 0.5 + 1e-6).astype(int)
