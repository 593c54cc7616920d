"""An experiment's `training:` block."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from featurestore.catalog.dataset import ANNOTATION
from featurestore.settings import Settings, Texts, Where, as_tuple

ALL_ANNOTATIONS = "annotations"
"""As `within` or `outside`, it picks every annotation."""
Normalize = Literal["level", "minmax", "standard", "none"]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
AnyOf = Annotated[
    tuple[Where, ...], BeforeValidator(as_tuple, json_schema_input_type=Where | list[Where])
]


def names_annotations(choice: object) -> bool:
    """Whether a value of `within` or `outside` picks annotations, rather than calls."""
    return choice == ALL_ANNOTATIONS or isinstance(choice, Mapping)


class Training(Settings):
    """How a network is trained. A key left out takes the model's or the preset's default."""

    epochs: int | None = Field(default=None, ge=1, le=1_000_000)
    """Passes over the training segments. The default suits the amount of data."""
    batch_size: int | None = Field(default=None, ge=2, le=65_536)
    """Segments in each update. Gradients are accumulated when they do not fit in memory."""
    learning_rate: float | None = Field(default=None, gt=0)
    """The learning rate at its peak."""
    weight_decay: float | None = Field(default=None, ge=0)
    """How strongly weights are pulled toward zero."""
    patience: int | None = Field(default=None, ge=0)
    """Stop after this many epochs without a better validation score. 0 never stops early."""
    average: int | None = Field(default=None, ge=1, le=10)
    """How many of the best checkpoints are kept and averaged."""
    balance: bool | None = None
    """Draw the classes equally often."""
    augment: bool | None = None
    """Alter the training segments at random."""

    def given(self) -> dict[str, Any]:
        """The keys that are set, to lay over a model's defaults."""
        return self.model_dump(exclude_none=True)


class Pretraining(Settings):
    """Contrastive pre-training of `model: tfc`. The `training:` block governs fine-tuning."""

    epochs: int | None = Field(default=None, ge=0)
    """Passes over the training chunks; 0 for none. Left out, a fixed number of steps is taken."""
    learning_rate: float | None = Field(default=None, gt=0)
    """The highest learning rate of pre-training."""
    batch_size: int | None = Field(default=None, ge=2)
    """Chunks that are contrasted with each other in one step."""
    temperature: float = Field(default=0.07, gt=0)
    """Divides the similarities in the contrastive loss."""
    labels: bool = True
    """Chunks of one label attract each other. If false, only a chunk's own views do (TF-C)."""
    freeze: bool = False
    """Fine-tuning leaves the encoders as they are, and trains only the classifier."""
    start_from: str | None = None
    """The folder of an earlier `tfc` run, whose encoders are the starting point."""


class Segment(Settings):
    """How recordings are cut into segments. Times are in seconds."""

    length: PositiveFloat
    hop: Annotated[float, Field(ge=0.001)] | None = None
    """From the start of one segment to the start of the next. By default, `length`."""
    test_hop: Annotated[float, Field(ge=0.001)] | None = None
    """The hop for test recordings and for `predict`. By default, `hop`."""
    start: NonNegativeFloat = 0.0
    """Skip this much of each recording."""
    end: PositiveFloat | None = None
    """Use each recording only up to here."""
    within: Where | str | None = None
    """Use only the annotations that pass a filter, as in {tier: CHI}, or a feature's calls."""
    outside: Where | str | None = None
    """Leave out the time of such annotations, as in {label: noise}, or of such calls."""
    short: Literal["pad", "drop"] = "pad"
    """A recording or stretch shorter than `length` is repeated to fill one segment, or left out."""
    normalize: Normalize | None = None
    """Scaling of each segment. `level` takes out the recorder's gain. By default, the model's."""
    per_subject: PositiveInt | None = None
    """The most training or validation segments from one subject, evenly spaced."""

    @field_validator("within", "outside", mode="before")
    @classmethod
    def _filter_or_name(cls, given: Any) -> Any:
        if isinstance(given, dict):
            for name, values in given.items():
                if not all(isinstance(value, str | float | int) for value in as_tuple(values)):
                    raise ValueError(f"give {name} a value or a list of them, as in {{tier: CHI}}.")
        elif given is not None and not isinstance(given, str):
            raise ValueError(
                "give one filter, as in {tier: [CHI, MOT]}, or a calls feature's name."
            )
        return ALL_ANNOTATIONS if given == {} else given

    @property
    def choices(self) -> dict[str, Where | str]:
        """`within` and `outside`, where they are set."""
        given = {"within": self.within, "outside": self.outside}
        return {key: choice for key, choice in given.items() if choice is not None}

    @property
    def detectors(self) -> dict[str, str]:
        """Those of them that name a calls feature."""
        return {key: str(own) for key, own in self.choices.items() if not names_annotations(own)}

    @model_validator(mode="after")
    def _holds_a_segment(self) -> Self:
        if self.end is not None and self.end - self.start < self.length - 1e-9:
            raise ValueError(
                f"start: {self.start:g} to end: {self.end:g} cannot hold a segment of"
                f" {self.length:g} s. Widen them, or shorten length."
            )
        return self


class Count(Settings):
    """A number of subjects to hold out for testing."""

    where: Where = Field(default_factory=dict)
    """The subjects to draw from: those with a recording that matches."""
    n: PositiveInt | None = None
    """How many. By default, all of them."""


class Split(Settings):
    """How subjects are divided into training, validation and test sets."""

    model_config = ConfigDict(serialize_by_alias=True)

    group: str | None = None
    """A column, such as litter, whose members stay on one side."""
    stratify: Texts = ()
    """Columns to spread evenly over the sides, as the label always is."""
    outer: Annotated[int, Field(ge=2, le=1000)] | None = None
    """Test every subject once, in this many folds. By default 5, unless a test set is given."""
    folds: Annotated[int, Field(ge=2, le=1000)] | None = None
    """Train this many models, each validated on a different part of the non-test subjects."""
    seed: Seed = 0
    """Decides the draw. The training seed never does."""
    holdout: Annotated[float, Field(ge=0, lt=1)] | tuple[Count, ...] | None = None
    """One test set in place of `outer` folds: its share (0 for none), or a list of counts."""
    valid: Annotated[float, Field(gt=0, lt=1)] = 0.2
    """The share of the non-test subjects drawn for validation, without `folds`."""
    train: Where = Field(default_factory=dict)
    """Train and validate only on matching recordings. Applied after subjects are divided."""
    test: Where = Field(default_factory=dict)
    """Test only on matching recordings. Applied after subjects are divided."""
    namesakes: Literal["same", "different"] = "same"
    """Whether equal subject names in two datasets are one individual, who stays on one side."""
    reuse: str | None = Field(default=None, alias="from")
    """An earlier run's split.csv. New subjects follow their group, or else train."""

    @model_validator(mode="after")
    def _one_way_to_test(self) -> Self:
        if self.outer and self.holdout:
            raise ValueError("outer tests every subject, and holdout only some. Keep one of them.")
        return self


class Experiment(Settings):
    """One model, trained and judged on one choice of recordings and features."""

    dataset: Texts = Field(min_length=1)
    """A dataset, or a list of them for several cohorts."""
    features: Texts = Field(min_length=1)
    """The features that the model reads."""
    segment: Segment
    model: str = "2xconv_fc"
    target: str | None = None
    """The column to predict, or annotation.label. By default, the label."""
    task: Literal["classification", "regression"] = "classification"
    """Whether the target's values are classes or numbers."""
    control: str | None = None
    """The reference class, such as WT. It comes first in tables, and is never the positive one."""
    positive: str | None = None
    """This label against all others. Leave it out to tell every label apart."""
    seed: Seed = 0
    """Decides the initial weights, the order of batches and the augmentation."""
    preset: Literal["paper"] | None = None
    """The publication's network and training settings, under any that are given."""
    where: Where = Field(default_factory=dict)
    """Use only recordings on which every column matches one of its values."""
    split: Split = Field(default_factory=Split)
    balance: bool = False
    """Thin the training segments until classes are equal, instead of weighting the classes."""
    test_sets: dict[str, AnyOf] = Field(default_factory=dict)
    """Further scores, each on the test recordings that match any of its filters."""
    training: Training = Field(default_factory=Training)
    pretraining: Pretraining = Field(default_factory=Pretraining)
    sweep: dict[str, Any] | list[dict[str, Any]] | None = None
    """Settings to vary: a grid of values, or a list of overrides."""
    drop_early: bool = True
    """A sweep of many networks tries each briefly, and finishes only each outer fold's best."""

    @field_validator("dataset", "features")
    @classmethod
    def _each_once(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if len(set(names)) < len(names):
            raise ValueError("a name is listed twice. List each once.")
        return names

    @model_validator(mode="after")
    def _classes_fit_the_task(self) -> Self:
        if self.task == "regression" and (self.positive or self.control or self.balance):
            raise ValueError("a number has no classes. Remove positive, control and balance.")
        if self.control is not None and self.control == self.positive:
            raise ValueError(f'"{self.control}" is both control and positive. Change one.')
        return self

    @property
    def datasets(self) -> tuple[str, ...]:
        return self.dataset

    @property
    def each_mark(self) -> bool:
        """Whether the target is a column of the annotations, so that each is a stretch."""
        return (self.target or "").lower().startswith(ANNOTATION)

    @property
    def uses_annotations(self) -> bool:
        return self.each_mark or any(map(names_annotations, self.segment.choices.values()))

    @property
    def needed_features(self) -> tuple[str, ...]:
        """Those that the model reads, and those that find the calls for `within` or `outside`."""
        return tuple(dict.fromkeys([*self.features, *self.segment.detectors.values()]))

    @property
    def test_segment(self) -> Segment:
        """How test recordings, and those given to `predict`, are cut."""
        published = self.preset == "paper" and self.model != "tfc"
        usual = self.segment.length if published else self.segment.hop
        return self.segment.model_copy(update={"hop": self.segment.test_hop or usual})
