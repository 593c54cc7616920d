"""Chooses the features that a comparison reads, and builds those that are missing."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from importlib.util import find_spec

from featurestore.analysis.compare.measures import Sources
from featurestore.analysis.compare.spectrum import frame_length
from featurestore.audio.guano import ULTRASOUND
from featurestore.build import run
from featurestore.build.summary import Summary
from featurestore.errors import FeatureStoreError
from featurestore.parallel import Observer, executor, unobserved
from featurestore.progress import Progress, silent
from featurestore.reading.reader import Reader
from featurestore.reading.view import DatasetView
from featurestore.storage.index import built_keys
from featurestore.storage.refs import Refs
from featurestore.transforms import Feature
from featurestore.transforms.biomarkers import Biomarkers
from featurestore.transforms.calls import SPECIES, Calls
from featurestore.transforms.spectral import Spectral

LONGEST_FRAME = {"calls": 0.02, "voiced frames": 0.1, "loud frames": 0.1}
"""Seconds. A longer frame does not fit inside a sound, and would mix in the pauses."""
ROLES: dict[str, type] = {"calls": Calls, "voice": Biomarkers, "spectrum": Spectral}


@dataclass(frozen=True)
class Building:
    """How missing features are computed."""

    workers: int | None = None
    progress: Progress = silent
    observe: Observer = unobserved
    brief: bool = False
    """Never to run Praat, which takes longer than training a small model does."""


class Supply:
    """A built dataset and the features to read, which its catalog need not list."""

    def __init__(self, store: Reader, name: str, chosen: Sequence[str], how: Building) -> None:
        self.store, self._name, self._how = store, name, how
        self.notes: list[str] = store.cache_only(name)
        self._offline = bool(self.notes)
        offered = store.catalog.expanded(chosen)
        self._refuse_unused(offered)
        offered += store.catalog.dataset(name).features
        first = {role: next(iter(self._of(kind, offered)), None) for role, kind in ROLES.items()}
        sources = Sources(**first)
        if sources.voice and not self._obtainable(sources.voice):
            sources = sources._replace(voice=None)
        if not (sources.calls or sources.voice):
            # Only a build tells the sample rates.
            if store.refs.manifest(name) is None:
                self._build(self._with_spectrum(sources, (), offered).names or offered[:1])
            sources = self._supplemented(listed=bool(first["voice"]))
        self.sources = self._with_spectrum(sources, chosen, offered)
        if not self.sources.spectrum:
            window = 0.005 if sources.calls else 0.03
            self.notes.append(
                "The spectrum is not compared: the store has no spectrogram with frames short"
                f" enough to fit inside {sources.frames}. Add the line spectrogram: {{kind: stft,"
                f" window: {window}, bins: 80}} under features, and build."
            )
        if not self.sources.names:
            raise FeatureStoreError(f"There is nothing to compare. {self.notes[-2]}")
        self._build(self.sources.names)
        self.notes = list(dict.fromkeys(self.notes))
        self.view: DatasetView = self.store.dataset(name)

    def _of(self, kind: type, names: Sequence[str]) -> list[str]:
        features = {name: self.store.catalog.feature(name) for name in names}
        spectral = kind is Spectral
        return [
            name
            for name, own in features.items()
            if (own.has_spectrum if spectral else isinstance(own, kind))
        ]

    def _refuse_unused(self, chosen: Sequence[str]) -> None:
        used = [name for kind in ROLES.values() for name in self._of(kind, chosen)[:1]]
        for name in chosen:
            if name not in used:
                raise FeatureStoreError(
                    f"{name} would not be used: a comparison reads one calls feature, one"
                    " biomarkers feature and one stft, mel or cwt. Leave it out."
                )

    def _with_spectrum(
        self, sources: Sources, chosen: Sequence[str], offered: Sequence[str]
    ) -> Sources:
        catalog, longest = self.store.catalog, LONGEST_FRAME[sources.frames]
        named = self._of(Spectral, catalog.expanded(chosen))
        ranks = {
            name: (own.kind != "stft", abs(frame_length(own) - longest / 4), own.fmax is not None)
            for name in named or self._of(Spectral, offered)
            if isinstance(own := catalog.feature(name), Spectral) and frame_length(own) <= longest
        }
        if named and not ranks:
            raise FeatureStoreError(
                f"The frames of {named[0]} do not fit inside {sources.frames}. Choose a feature"
                f" with a window of {longest:g} s or less."
            )
        if self._offline or self._how.brief:
            ranks = {name: rank for name, rank in ranks.items() if self._cached(name)}
        return sources._replace(spectrum=min(ranks, key=ranks.__getitem__, default=None))

    def _supplemented(self, listed: bool) -> Sources:
        """Calls or biomarkers with default settings, as suits the audio."""
        slowest = min(info.sample_rate for info in self.store.dataset(self._name).audio.values())
        role, line = "voice", "kind: biomarkers"
        feature: Feature = Biomarkers(formant_ceiling=max(3000, min(5500, slowest / 2)))
        if slowest >= SPECIES["mouse"].lowest_rate:
            role, line, feature = "calls", "kind: calls", Calls()
        elif slowest > ULTRASOUND and not listed:
            raise FeatureStoreError(
                f"Audio at {slowest:,g} Hz could hold rats or voices. Add calls: {{kind: calls,"
                " species: rat} or biomarkers: {kind: biomarkers} under features."
            )
        defined = self._of(type(feature), list(self.store.catalog.features))
        name = defined[0] if defined else self._define(feature)
        if not listed and self._obtainable(name):
            self.notes += [
                f"The catalog has no {feature.kind} feature, so one with default settings is used."
                f" To keep or change it, add the line {name}: {{{line}}} under features."
            ] * (not defined)
            return Sources(**{role: name})
        absent = "they are not in the store, and the audio is absent. Bring it back."
        if role == "calls":
            raise FeatureStoreError(f"Calls cannot be compared: {absent}")
        if self._offline:
            why = absent
        elif not _has_praat():
            why = 'they need Praat. In the repository, run: pip install ".[biomarkers]"'
        else:
            why = "they are not computed yet. `featurestore compare` does that."
        self.notes.append(f"Pitch, jitter, shimmer and formants are not compared: {why}")
        return Sources()

    def _define(self, feature: Feature) -> str:
        """For this comparison only. The store keeps what is computed, under its usual key."""
        catalog, self.store = self.store.catalog, copy(self.store)
        name = feature.kind
        while name in catalog.grids:
            name += "_"
        features, grids = catalog.features | {name: feature}, catalog.grids | {name: (name,)}
        self.store.catalog = replace(catalog, features=features, grids=grids)
        self.store.refs, self.store._views = Refs(self.store.catalog), {}
        return name

    def _obtainable(self, feature: str) -> bool:
        needs_praat = isinstance(self.store.catalog.feature(feature), Biomarkers)
        barred = self._offline or (needs_praat and (self._how.brief or not _has_praat()))
        return not barred or self._cached(feature)

    def _cached(self, feature: str) -> bool:
        if self.store.refs.manifest(self._name) is None:
            return False
        view = self.store.dataset(self._name)
        built = built_keys(view.store, view.feature(feature).key)
        return all(info.key in built for info in view.audio.values())

    def _build(self, features: Sequence[str]) -> None:
        how = self._how
        if self._offline or (how.brief and all(map(self._cached, features))):
            return

        def build() -> Summary:
            with executor(how.workers, None, how.observe) as pool:
                return run.build(self.store.refs, [self._name], features, pool, how.progress)

        self.notes += how.observe("build", self._name, build).remarks()


def _has_praat() -> bool:
    return find_spec("parselmouth") is not None
