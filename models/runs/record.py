"""run.json: all that is needed to use a run's weights again."""

import json
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from featurestore.audio.info import Channel
from featurestore.axes import Axes
from featurestore.catalog.dataset import Clock
from featurestore.catalog.experiment import Experiment, Normalize
from featurestore.errors import FeatureStoreError, listing
from featurestore.outputs import digest
from featurestore.plugins import OwnCode
from featurestore.target import TARGETS, Target
from models.learner import Learner, ModelSpec
from models.registry import learner_class
from models.runs.doubts import Profile
from models.runs.folder import (
    CONTENTS,
    MODEL,
    RECORD,
    REPORT,
    RunFolder,
    damaged,
    read_json,
    write_json,
)

FORMAT = 2
OWN_MODEL = ":model"
"""No feature can have this name."""
_DESCRIPTIVE = ("format", "featurestore", "name", "settings", "checksum")
"""Keys that decide no answer, and that the checksum leaves out."""


def json_hash(content: Any) -> str:
    return sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]


class FeatureRecord(BaseModel):
    settings: dict[str, Any]
    version: int
    key: str
    frames: int
    """In one segment."""
    axes: Axes


class AudioRecord(BaseModel):
    """How one dataset's files were read."""

    channel: Channel
    true_rate: float | None
    sample_rates: list[float]
    reader: int = 1
    """The `READER` that decoded them."""
    labelling: dict[str, Any] = {}
    """The dataset's `columns`, `pattern` and `exact`, by which a new cohort's sheet is read."""
    drawn_in: Clock | None = None
    """The time that its annotations from Raven, Praat and the like count, if any are used."""


class Record(BaseModel):
    format: int = FORMAT
    featurestore: str
    """The version that trained it."""
    name: str
    fingerprint: str
    data: str | None = None
    """A hash of the features, recordings, labels and sides."""
    start_weights: str | None = None
    """A hash of the weights that it started from."""
    settings: dict[str, Any]
    """The experiment, with only the keys that were given. It is for people to read."""
    all_settings: dict[str, Any]
    """The same with every key, and the choices that the first model made filled in."""
    requested: dict[str, Any] = {}
    """The same before training, when `null` left a choice to the model."""
    used: list[dict[str, Any]] = []
    """Each model's own choices, which can differ with its number of training segments."""
    remarks: list[list[str]] = []
    """Each model's own notes."""
    trials: tuple[int, ...] = ()
    """The outer folds that a sweep trained only briefly."""
    normalize: Normalize
    classes: tuple[str, ...]
    threshold: float | None = None
    folds: int
    """The models that share one test set."""
    thresholds: list[float | None] = []
    """One for each outer fold. Its models' answers are shifted so that this becomes 0.5."""
    tested_in: dict[str, int] = {}
    """With outer folds, the place in `thresholds` of those that never saw a file, by its digest."""
    features: dict[str, FeatureRecord]
    detectors: dict[str, FeatureRecord] = {}
    """The calls features that `segment.within` and `outside` name."""
    audio: dict[str, AudioRecord]
    profile: Profile | None = None
    """What the training audio is like, so that `predict` can doubt a recording."""
    code: dict[str, OwnCode] = {}
    """The lab's own classes: by a feature's name, and the network's under `OWN_MODEL`."""
    files: dict[str, str] = {}
    """The SHA-256 of each of the run's files. Empty for a run that was saved without them."""

    @classmethod
    def read(cls, folder: Path) -> "Record":
        if not RunFolder(folder).finished:
            begun = RunFolder(folder).unfinished.exists()
            remedy = "Repeat its train command to finish it" if begun else "Name a run's folder"
            raise FeatureStoreError(f"{folder} holds no finished run. {remedy}.")
        stored = read_json(folder / RECORD)
        try:
            if stored["format"] > FORMAT:
                raise FeatureStoreError(
                    f"{folder} is a run of format {stored['format']}, and this version reads"
                    f" up to {FORMAT}. Upgrade featurestore."
                )
            if stored.keys() & {"checksum", "files"} and stored["checksum"] != _checksum(stored):
                raise damaged(folder / RECORD)
            record = cls.model_validate(stored)
            _ = record.experiment
        except (ValidationError, KeyError, TypeError):
            raise damaged(folder / RECORD) from None
        return record

    def write(self, folder: Path) -> None:
        """Save it with the hashes of the files beside it. The report can be added later."""
        places = [folder / name for name in CONTENTS if name not in (RECORD, REPORT)]
        stored = self.model_dump(mode="json") | {"files": RunFolder(folder).digests(*places)}
        write_json(stored | {"checksum": _checksum(stored)}, folder / RECORD)

    def trained_with(self, learners: Sequence[Learner]) -> "Record":
        """With the settings that its models worked out or chose, and their notes."""
        used, remarks = [each.used for each in learners], [each.notes for each in learners]
        chosen = {"segment": {"normalize": self.normalize}} | used[0]
        filled = {
            key: value | {k: v for k, v in chosen.get(key, {}).items() if k in value}
            if isinstance(value, dict)
            else value
            for key, value in self.all_settings.items()
        }
        settings = {"all_settings": filled, "requested": self.all_settings}
        return self.model_copy(update=settings | {"used": used, "remarks": remarks})

    def check(self, folder: Path, *names: str) -> None:
        """Refuse the run in a folder unless these files and subfolders are as it wrote them."""
        for file, expected in self.files.items():
            if any(map(Path(file).is_relative_to, names)) and digest(folder / file) != expected:
                raise damaged(folder / file)

    @property
    def experiment(self) -> Experiment:
        """As it was trained, whatever the defaults are now."""
        return Experiment.model_validate(self.requested or self.all_settings)

    @property
    def target(self) -> Target:
        return TARGETS[self.experiment.task](self.classes)

    @property
    def models(self) -> range:
        """Each model's number: the first outer fold's `folds`, then the second's, and so on."""
        return range(1, self.folds * max(len(self.thresholds), 1) + 1)

    @property
    def notes(self) -> list[str]:
        """What anyone who uses its models should know."""
        folds = f"outer fold{'s' * (len(self.trials) > 1)} {listing(self.trials, 10)}"
        note = f"A sweep trained this setting only briefly in {folds}, so it is not at its best."
        return [note] if self.trials else []

    def is_trial(self, model: int) -> bool:
        return (model - 1) // self.folds + 1 in self.trials

    @property
    def spec(self) -> ModelSpec:
        features = self.features.items()
        return ModelSpec(
            self.experiment,
            self.target,
            {name: (feature.frames, len(feature.axes.ticks)) for name, feature in features},
            {name: feature.axes for name, feature in features},
            self.code.get(OWN_MODEL),
        )

    def learner(self, device: str, weights: Path | None = None) -> Learner:
        """A new learner for this run, or the one saved in `weights`."""
        spec = self.spec
        learner = learner_class(spec.experiment.model)(spec, device)
        if weights is not None:
            if not weights.is_dir():
                raise damaged(weights)
            learner.load(weights)
            self.check(weights.parents[1], f"{MODEL}/{weights.name}")
        return learner


def _checksum(stored: dict[str, Any]) -> str:
    return json_hash({key: value for key, value in stored.items() if key not in _DESCRIPTIVE})
