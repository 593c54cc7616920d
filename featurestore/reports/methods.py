"""methods.md: what was done, in sentences for a paper, with versions and references."""

import math
import platform
import re
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import featurestore
from featurestore.audio.info import AudioInfo
from featurestore.outputs import Receipted
from featurestore.reading.view import DatasetView
from featurestore.reports.references import REFERENCES
from featurestore.text import counted, printable
from featurestore.transforms import Feature
from featurestore.transforms.biomarkers import Biomarkers
from featurestore.transforms.calls import Calls
from featurestore.transforms.cwt import Cwt
from featurestore.transforms.embedding import Embedding
from featurestore.transforms.mel import Mel
from featurestore.transforms.own import Own
from featurestore.transforms.spectral import Spectral
from featurestore.transforms.stft import Stft

METHODS = "methods.md"
METHODS_FILE = Receipted("a methods section as featurestore wrote it", rb"# Methods")
LIBRARIES = {
    "numpy": "NumPy",
    "scipy": "SciPy",
    "torch": "PyTorch",
    "praat-parselmouth": "Parselmouth",
}
# An underscore inside a word marks nothing, and nor does a < that a space follows.
_MARKUP = re.compile(r"[\\`*\[\]$~^]|<(?! )|&(?=\S+;)|(?<![^\W_])_|_(?![^\W_])")


class Methods:
    """Gathers sentences, and the references that they cite. All that it is given is plain text."""

    def __init__(self) -> None:
        self._paragraphs: list[list[str]] = [[]]
        self._cited: set[str] = set()
        self._libraries = {"numpy"}

    def say(self, *sentences: str) -> None:
        self._paragraphs[-1] += filter(None, sentences)

    def new_paragraph(self) -> None:
        self._paragraphs.append([])

    def cite(self, *keys: str) -> str:
        """These `REFERENCES` in brackets, for a sentence. They are then listed at the end."""
        self._cited.update(keys)
        return f"({'; '.join(REFERENCES[key].cited for key in keys)})"

    def used(self, *libraries: str) -> None:
        """Installed packages, whose versions the last sentence gives."""
        self._libraries.update(libraries)

    def recordings(self, audio: Iterable[AudioInfo]) -> str:
        """Such as `32 recordings (2.7 h in all, sampled at 250 kHz)`."""
        infos = list(audio)
        seconds = sum(info.duration for info in infos)
        unit, name = next(
            pair for pair in ((3600, "h"), (60, "min"), (1, "s")) if seconds >= 2 * pair[0] - 2
        )
        rates = joined(f"{rate / 1000:g}" for rate in sorted({i.sample_rate for i in infos}))
        length = f"{seconds / unit:,.1f} {name}"
        return f"{counted(len(infos), 'recording')} ({length} in all, sampled at {rates} kHz)"

    def feature(self, settings: Feature) -> str:
        """A phrase such as `a magnitude spectrogram (...)`, with every setting."""
        own = settings.model_dump(mode="json", exclude={"kind", "sample_rate"})
        what, details = f"the {settings.kind}", spelled(own)
        if isinstance(settings, Spectral):
            measure = "magnitude" if settings.power == 1 else "power"
            top = f"{settings.fmax:,g} Hz" if settings.fmax else "the Nyquist frequency"
            bands = f"from {settings.fmin:,g} Hz to {top}; in {settings.describe()['units']}"
            if isinstance(settings, Stft | Mel):
                what, kind = f"a {measure} spectrogram", "equal"
                if isinstance(settings, Mel):
                    cepstrum = f"{settings.mfccs} cepstral coefficients of " * bool(settings.mfccs)
                    what, kind = f"{cepstrum}a mel {measure} spectrogram", "Slaney mel"
                details = (
                    f"{1000 * settings.window:g} ms {settings.taper.capitalize()} windows with"
                    f" {100 * settings.overlap:g}% overlap,"
                    + f" zero-padded to {settings.fft} samples," * bool(settings.fft)
                    + f" averaged into {settings.bins} {kind} bands {bands}"
                )
            elif isinstance(settings, Cwt):
                what = f"a {measure} scalogram with the Morlet wavelet of fCWT {self.cite('fcwt')}"
                details = (
                    f"sigma {settings.sigma:g}, averaged over {settings.smooth} samples,"
                    f" {settings.rate:g} frames a second, {settings.bins} rows {bands}"
                )
        elif isinstance(settings, Biomarkers):
            self.used("praat-parselmouth")
            what = f"pitch, jitter, shimmer, formants and energy from Praat {self.cite('praat')}"
            details = (
                f"every {1000 * settings.step:g} ms, with {settings.mfccs} MFCCs; pitch from"
                f" {settings.pitch_floor:g} to {settings.pitch_ceiling:g} Hz, formants up to"
                f" {settings.formant_ceiling:,g} Hz"
            )
        elif isinstance(settings, Embedding):
            what = f"the hidden states of the pretrained speech encoder {settings.model}"
            usual = "the layer halfway up Whisper, or a quarter of the way up other encoders"
            details = (
                (usual if settings.layer is None else f"layer {settings.layer}")
                + f" at revision {settings.revision}" * bool(settings.revision)
                + ", in unpadded stretches of up to 30 s"
                + " that were brought to one loudness" * settings.level
            )
        elif isinstance(settings, Own):
            what = f"our own feature {settings.code.name}"
        elif isinstance(settings, Calls):
            low, high = settings.band(math.inf)
            what = f"ultrasonic calls, typed by the rules of VocalMat {self.cite('vocalmat')}"
            details = (
                f"{settings.species} whistles from {low / 1000:g} up to at most {high / 1000:g} kHz"
                f" that stood {settings.threshold:g} dB above the frequencies around them and"
                f" lasted {1000 * settings.min_duration:g} ms or more, with gaps under"
                f" {1000 * settings.max_gap:g} ms joined; a pause of over"
                f" {settings.bout_gap or settings.animal.bout_gap:g} s ended a bout"
            )
        rate = settings.sample_rate and f"after resampling to {settings.sample_rate / 1000:g} kHz"
        details = "; ".join(filter(None, [details, rate or ""]))
        return f"{what} ({details})".replace(") (", "; ") if details else what

    def corrections(self, view: DatasetView, feature: str, recordings: Iterable[str]) -> str:
        """A sentence, if annotations take the place of this feature's calls in any recording."""
        if not isinstance(view.catalog.feature(feature), Calls):
            return ""
        from featurestore.reading.calls import corrected_calls

        count = len(corrected_calls(view, feature).keys() & set(recordings))
        return (
            f"In {counted(count, 'recording')} of {view.name}, the calls that were measured are"
            " those marked in the annotations, and not those detected."
        ) * bool(count)

    def text(self) -> str:
        """The Markdown."""
        libraries = [
            f"{LIBRARIES.get(name, name)} {version(name)}"
            + (f" {self.cite(name)}" if name in REFERENCES else "")
            for name in sorted(self._libraries)
        ]
        software = (
            f"The analysis used featurestore {featurestore.__version__} on Python"
            f" {platform.python_version()}, with {joined(libraries)}."
        )
        *earlier, last = filter(None, self._paragraphs)
        paragraphs = [_plain(" ".join(each)) for each in (*earlier, [*last, software])]
        references = sorted(f"- {_plain(REFERENCES[key].listed)}" for key in self._cited)
        return (
            "\n\n".join(["# Methods", *paragraphs, "## References", "\n".join(references)]) + "\n"
        )

    def write(self, folder: Path) -> None:
        with METHODS_FILE.writing(folder / METHODS) as staged:
            staged.write_bytes(self.text().encode())


def joined(items: Iterable[object], word: str = "and") -> str:
    """Such as `a, b and c`."""
    *first, last = [str(item) for item in items] or [""]
    return f"{', '.join(first)} {word} {last}" if first else last


def spelled(settings: Mapping[str, Any]) -> str:
    """Settings as the catalog names them, such as `sex F or M, age 8`. Unset ones are left out."""

    def value(own: Any) -> str:
        if isinstance(own, Mapping):
            return f"({spelled(own)})"
        if isinstance(own, list | tuple):
            return joined(map(value, own), "or")
        return f"{own:g}" if isinstance(own, float) else str(own)

    given = {key: own for key, own in settings.items() if own not in (None, {}, [], ())}
    return ", ".join(f"{key} {value(own)}" for key, own in given.items())


def _plain(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(" ".join(text.split())))
