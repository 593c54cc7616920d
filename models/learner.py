"""The one interface that every kind of model implements."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from featurestore.axes import Axes
from featurestore.catalog.experiment import Experiment, Normalize
from featurestore.plugins import OwnCode
from featurestore.progress import Progress
from featurestore.reading.segments import Segments
from featurestore.splits.exposure import Exposure
from featurestore.target import Target

TRIAL_SHARE, FEWEST_TRIAL_UPDATES = 0.1, 30
"""How much of its training a network gets in a sweep's brief trial."""

History = dict[str, list[dict[str, float]]]
"""For each stage (`pretraining`, `training`), a row an epoch: `epoch` and what was measured.

Reports draw keys that end in `loss` on one panel and keys that end in `uar` or `mae` on another.
"""


@dataclass(frozen=True)
class ModelSpec:
    """What a model is built for. It holds no data, and is saved with the run."""

    experiment: Experiment
    target: Target
    """False when pre-training without labels."""
    shapes: Mapping[str, tuple[int, int]]
    """Each feature's (time, width) in one segment, in the experiment's order."""
    axes: Mapping[str, Axes]
    code: OwnCode | None = None
    """The lab's own network, if the experiment names one."""


@dataclass(eq=False)
class Shared:
    """What the folds of one run have in common, so that a segment is read once for all of them."""

    sides: Sequence[Segments]
    """Every fold's training and validation segments."""
    kept: dict[str, Any] = field(default_factory=dict)
    """The values read so far, by the device that holds them. Only loaders look inside."""

    @cached_property
    def places(self) -> dict[Hashable, int]:
        """A number for each distinct segment, by its identity."""
        distinct = dict.fromkeys(each for side in self.sides for each in side.identities())
        return {identity: place for place, identity in enumerate(distinct)}


@dataclass(frozen=True)
class TrainingData:
    """All that a model may learn from. No test recording or label is in it."""

    train: Segments
    """Every class is present. Classes may differ in size, and the learner weights them equally."""
    valid: Segments
    """Other subjects, for stopping and for choosing checkpoints. Every class is present."""
    unlabelled: Segments
    """Recordings without a label, from no test or validation subject or group. Often empty."""
    seen: Exposure
    """The subjects and audio of `train` and `unlabelled`, to be saved with reusable weights."""
    validating: Exposure
    """The validation subjects."""
    held_out: Exposure
    """The test subjects. Weights are refused if `their_exposure.heard(held_out)` names any."""
    scratch: Path
    """A folder for checkpoints. After a kill it is handed back as it was left, if nothing else
    has changed, and otherwise it is empty. It is removed when the run ends."""
    start: Path | None
    """The folder of an earlier run's weights, checked, if the experiment starts from them."""
    progress: Progress
    shared: Shared | None = None
    trial: bool = False
    """A sweep wants only a brief training, to see whether the setting is worth the whole."""


class Learner(ABC):
    """A model with its way of training. Building one is quick, and refuses unfit settings."""

    normalize: Normalize = "level"
    """Per-segment scaling, unless the experiment sets its own."""
    published_normalize: Normalize = "none"
    """The same under `preset: paper`."""
    reads_calls: bool = False
    """Whether it can learn from a `calls` feature, which gives one row of statistics a segment."""
    has_trials: bool = False
    """Whether it heeds `TrainingData.trial`."""
    needs_labels: bool = True
    """If false, a dataset without labels gives `fit` only `unlabelled`, and is not scored."""

    def __init__(self, spec: ModelSpec, device: str = "auto") -> None:
        """`device` is `auto`, `cpu`, `cuda` or `mps`, as the user gave it."""
        self.spec = spec
        self.device = device
        self.normalize = self.normalize_for(spec.experiment)
        self.history: History = {}
        """Filled by `fit`. The run saves it."""
        self.notes: list[str] = []
        """Sentences from `fit`, or from scoring, that the user should read."""
        self.used: dict[str, Any] = {}
        """Filled by `fit` with the settings that it worked out or chose. The run saves it."""

    @property
    def side_by_side(self) -> bool:
        """Whether its folds are better fitted at once, in threads. That must change no result."""
        return False

    @classmethod
    def normalize_for(cls, experiment: Experiment) -> Normalize:
        """How this experiment's segments are scaled."""
        usual = cls.published_normalize if experiment.preset == "paper" else cls.normalize
        return experiment.segment.normalize or usual

    @abstractmethod
    def fit(self, data: TrainingData) -> None:
        """Train, seeded by the experiment, carrying on from whatever is in `data.scratch`."""

    @abstractmethod
    def probabilities(self, segments: Segments) -> np.ndarray:
        """float[segment, class], rows summing to 1. No row depends on the other segments.

        For a `Number` it is float[segment, 1]: estimates in the column's own units.
        """

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write the fitted model into an empty folder, in files that hold no code."""

    @abstractmethod
    def load(self, folder: Path) -> None:
        """Become the model that `save` wrote."""

    def saliency(self, segments: Segments) -> dict[str, np.ndarray] | None:
        """Where the model looks in a few segments: `{feature: float[segment, time, width]}`.

        Values are not negative, and their scale is arbitrary.
        """
        return None

    def embeddings(self, segments: Segments) -> np.ndarray | None:
        """float32[segment, dimension], for models whose embeddings are worth exporting."""
        return None
