"""A profile of a run's training audio, and the ways in which a recording is unlike it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import BaseModel

if TYPE_CHECKING:
    from featurestore.audit.measure import Measurements

MOST_RECORDINGS = 60
FEWEST_RECORDINGS = 4
SPREADS = 1.2
"""Standard deviations by which a number may pass those of nearly all training recordings."""
WIDEST = 16
"""A number that passes them by so many dB is doubted, however much they vary."""
NEAREST = 0.25
"""The share of the training recordings that a spectrum is compared with, so classes may differ."""
MARGIN = 1.8
"""How much further than nine in ten training spectra a new one may lie from its nearest."""
BANDS_PER_OCTAVE = 3
HARMONICS = 2500
"""Hz. Below this a held vowel has strong tones of its own, which would hide a whine."""
DEPTH = 60
"""dB under the loudest band. Below that lies the rounding of samples, which gain moves."""


class Trait(NamedTuple):
    """A number or a spectrum that describes a recording. Gain moves none but `level`."""

    least: float
    """The smallest difference that matters."""
    more: str = ""
    less: str = ""


NUMBERS = {
    "contrast": Trait(
        8, less="It seems to hold no calls: unlike in training, nothing rises above steady noise."
    ),
    "prominence": Trait(
        6,
        "Its sounds stand {own:z.0f} dB above the background, against {usual:z.0f} dB in training."
        " It may hold another kind of sound, or come from a quieter rig.",
        "Its sounds stand only {own:z.0f} dB above the background, against {usual:z.0f} dB in"
        " training. It may hold few or no calls, or more noise.",
    ),
    "noise": Trait(
        4,
        "Its noise floor is high: {own:z.0f} dB relative to the whole recording, against"
        " {usual:z.0f} dB in training.",
    ),
    "rumble": Trait(12, "It has {over:z.0f} dB more mains hum or rumble than in training."),
    "hiss": Trait(8, "It has {over:z.0f} dB more hiss than in training."),
    "whine": Trait(
        4,
        "It has a high whine, {own:z.0f} dB above the noise around it, against {usual:z.0f} dB in"
        " training.",
    ),
    "tone": Trait(
        6,
        "It has a steady tone, such as a hum, {own:z.0f} dB above the noise around it, against"
        " {usual:z.0f} dB in training.",
    ),
    "held": Trait(
        6, less="It has no steady tone, such as a held vowel, as the training recordings have."
    ),
    "level": Trait(
        4,
        "It is louder than in training ({over:+z.0f} dB), which can change this model's answer.",
        "It is quieter than in training ({over:+z.0f} dB), which can change this model's answer.",
    ),
    "clipped": Trait(1, "{own:.1f}% of its samples are clipped, against {usual:.1f}% in training."),
    "dead": Trait(30, "{own:z.0f}% of it is digital silence, against {usual:z.0f}% in training."),
}
SPECTRA = {
    "background": Trait(
        1.5,
        "Its noise floor has another spectrum than in training, by {over:+z.0f} dB near {hz}."
        " The room or the equipment may differ.",
    ),
    "sounds": Trait(
        3,
        "Its sounds lie at other frequencies than in training, by {over:+z.0f} dB near {hz}."
        " It may hold another species, or another kind of sound.",
    ),
}


class UsualRange(BaseModel):
    low: float
    median: float
    high: float

    @classmethod
    def of(cls, values: np.ndarray, subjects: np.ndarray, least: float) -> Self:
        """A few faulty training recordings do not widen it."""
        low, median, high = np.quantile(values, [0.05, 0.5, 0.95])
        spread = SPREADS * _allowance(subjects) * values.clip(low, high).std(ddof=1)
        margin = max(least, min(spread, WIDEST))
        low, median, high = np.round([low - margin, median, high + margin], 2)
        return cls(low=low, median=median, high=high)

    def doubt(self, own: float, trait: Trait) -> str:
        sentence = trait.more if own > self.high else trait.less if own < self.low else ""
        return sentence.format(own=own, usual=self.median, over=own - self.median)


class UsualSpectra(BaseModel):
    levels: list[str]
    """Each recording's on one line, so that run.json stays readable."""
    limit: float
    """How far a spectrum may lie from the nearest of them, in dB."""

    @classmethod
    def of(cls, levels: np.ndarray, subjects: np.ndarray, least: float) -> Self:
        """The limit comes from how far each recording lies from those of the other subjects."""
        if len(set(subjects)) < FEWEST_RECORDINGS:
            subjects = np.arange(len(subjects))
        pairs = zip(levels, subjects, strict=True)
        apart = [_compared(own, levels[subjects != subject])[0] for own, subject in pairs]
        limit = MARGIN * _allowance(subjects) ** 0.25 * np.quantile(apart, 0.9)
        lines = [" ".join(f"{level:.1f}" for level in own) for own in levels]
        return cls(levels=lines, limit=round(max(least, limit), 2))

    def doubt(self, own: np.ndarray, trait: Trait, edges: np.ndarray) -> str:
        distance, usual = _compared(own, np.array([row.split() for row in self.levels], float))
        if distance <= self.limit:
            return ""
        band = np.abs(own - usual).argmax()
        hz = float(f"{edges[band : band + 2].mean():.2g}")
        return trait.more.format(over=(own - usual)[band], hz=f"{hz:,.0f} Hz")


class Profile(BaseModel):
    """What the training audio is like."""

    top: float = 0
    """The frequency up to which recordings are compared, in Hz."""
    feature: str | None = None
    """The cached feature that was measured, if the audio was gone."""
    numbers: dict[str, UsualRange] = {}
    spectra: dict[str, UsualSpectra] = {}

    @classmethod
    def of(
        cls,
        measurements: Sequence["Measurements"],
        subjects: Sequence[str],
        top: float,
        feature: str | None = None,
        heeds_level: bool = False,
    ) -> Self:
        top = min([top, *(float(each.frequencies.max(initial=0)) for each in measurements)])
        profile = cls(top=top, feature=feature)
        described = [_traits(each, top) for each in measurements]
        for name, trait in (NUMBERS | SPECTRA).items():
            values = np.array([each[name] for each in described if name in each])
            if len(values) < FEWEST_RECORDINGS or (name == "level" and not heeds_level):
                continue
            owners = np.array(subjects)[[name in each for each in described]]
            if name in NUMBERS:
                profile.numbers[name] = UsualRange.of(values, owners, trait.least)
            else:
                profile.spectra[name] = UsualSpectra.of(values, owners, trait.least)
        return profile

    def doubts(self, measured: "Measurements") -> list[str]:
        """A sentence for each way in which a recording is unlike the training audio."""
        sentences = []
        for name, own in _traits(measured, self.top).items():
            if name in self.numbers:
                sentences.append(self.numbers[name].doubt(own, NUMBERS[name]))
            elif name in self.spectra:
                sentences.append(self.spectra[name].doubt(own, SPECTRA[name], _edges(self.top)))
        return [*filter(None, sentences)]

    @property
    def notes(self) -> list[str]:
        """How far recordings cannot be compared."""
        if not self.numbers:
            return [
                "No recording can be doubted, since too little of the training audio could be"
                " measured. Train with the audio in place, and at least"
                f" {FEWEST_RECORDINGS} recordings."
            ]
        if self.feature:
            return [
                f"The run was trained with its audio gone, so doubts rest on {self.feature} alone,"
                " which may not show clipping, a hum or the background between calls."
            ]
        return []


def _allowance(subjects: np.ndarray) -> float:
    """A few subjects show less of the variety that there is, so their limits are wider."""
    return 1 + 8 / max(len(set(subjects)), FEWEST_RECORDINGS)


def _compared(own: np.ndarray, known: np.ndarray) -> tuple[float, np.ndarray]:
    """The mean distance to the nearest of some recordings, and what those are like."""
    distances = np.sqrt(np.mean((known - own) ** 2, axis=1))
    nearest = np.argsort(distances)[: max(2, round(NEAREST * len(known)))]
    return float(distances[nearest].mean()), known[nearest].mean(axis=0)


def _edges(top: float) -> np.ndarray:
    """Bands over seven octaves. The lowest reaches down to 0 Hz."""
    edges = top * 2 ** np.linspace(-7, 0, 7 * BANDS_PER_OCTAVE + 1)
    return np.r_[0, edges[edges >= min(200, top)]]


def _traits(measured: "Measurements", top: float) -> dict[str, Any]:
    """Those that could be measured. A cap leaves only the question whether a thing is there."""
    traits: dict[str, Any] = {"contrast": np.minimum(measured.contrast, 16)}
    heard = measured.frequencies <= top
    if heard.sum() > 1:
        hz, fine = measured.frequencies[heard], np.array([measured.mean, measured.quiet], float)
        fine = fine[:, heard]
        whole, noise = 10 * np.log10(10 ** (fine / 10) @ np.gradient(hz))
        shallow = np.maximum(fine, fine[0].max() - DEPTH)
        # By power, so that a few calls count the same wherever in a band they lie.
        mean = 10 * np.log10(_banded(hz, 10 ** (shallow[0] / 10), _edges(top)))
        quiet = _banded(hz, shallow[1], _edges(top))
        around = sliding_window_view(np.pad(fine, [(0, 0), (7, 7)], "edge"), 15, axis=1)
        # A call raises only the mean, and chance only the few quiet frames. A whine raises both.
        tones = (fine - np.median(around, axis=2)).min(axis=0)
        traits |= {
            "level": whole,
            "prominence": (mean - quiet).max(),
            "noise": noise - whole,
            "rumble": np.interp(55, hz, fine[1], left=np.nan) - whole,
            "hiss": np.interp(np.linspace(top / 2, top), hz, fine[1]).mean() - whole,
            "whine": tones[hz > HARMONICS].max(initial=0),
            "tone": tones[hz <= HARMONICS].max(initial=0),
            "held": np.minimum(tones.max(), 10),
            "background": quiet - quiet.mean(),
            "sounds": mean - mean.mean(),
        }
    traits |= {"clipped": 100 * measured.clipped, "dead": 100 * measured.dead}
    return {name: own for name, own in traits.items() if np.isfinite(own).all()}


def _banded(hz: np.ndarray, values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The mean in each band, however fine the spectrum is."""
    points = np.linspace(edges[:-1], edges[1:], 32)
    return np.interp(points, hz, values).mean(axis=0)
