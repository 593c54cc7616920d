"""Everything about a run that is settled, and checked, before any training."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

import featurestore
from featurestore.axes import Axes
from featurestore.catalog.experiment import Experiment, names_annotations
from featurestore.errors import FeatureStoreError, listing
from featurestore.progress import Progress
from featurestore.reading.call_statistics import statistic_axes
from featurestore.reading.reader import Reader
from featurestore.reading.segments import Segments
from featurestore.splits.cohorts import INDIVIDUAL
from featurestore.splits.segments import SplitSegments, stretch_noun
from featurestore.splits.split import Partition, partition_subjects
from featurestore.splits.splitfile import UNUSED
from featurestore.target import VALUE
from featurestore.text import counted
from featurestore.transforms.embedding import Embedding
from featurestore.transforms.own import Own
from models.learner import Learner, Shared, TrainingData
from models.registry import learner_class
from models.runs.identity import OF_SWEEPS, Identity, test_set_masks
from models.runs.record import OWN_MODEL, AudioRecord, FeatureRecord, Record

LABELLING = {"columns", "pattern", "exact", "annotation_time"}


@dataclass(frozen=True)
class Plan:
    partition: Partition
    sides: SplitSegments
    identity: Identity
    record: Record
    test_sets: dict[str, np.ndarray]
    """Masks over the test segments, of one outer fold after another."""
    counts: dict[str, dict[str, int]]
    """Subjects, recordings and segments: all that are tested, and the first model's other sides."""
    notes: list[str]
    labelled: list[dict[str, Segments]]
    """Each model's segments, by the side: `train` or `valid`."""
    shared: Shared
    side_by_side: bool

    def model(self, number: int) -> tuple[SplitSegments, int]:
        """The outer fold of one of `record.models`, and its fold within that."""
        outer, fold = divmod(number - 1, self.record.folds)
        return self.sides.parts[outer], fold + 1

    def title(self, number: int) -> str:
        outer, fold = divmod(number - 1, self.record.folds)
        places = {
            "outer fold": (outer, len(self.partition.parts)),
            "fold": (fold, self.record.folds),
        }
        return ", ".join(
            f"{k} {at + 1} of {count}" for k, (at, count) in places.items() if count > 1
        )

    def training_data(self, number: int, scratch: Path, progress: Progress) -> TrainingData:
        sides, fold = self.model(number)
        part = sides.partition
        return TrainingData(
            train=self.labelled[number - 1]["train"],
            valid=self.labelled[number - 1]["valid"],
            unlabelled=sides.unlabelled(fold),
            seen=part.exposure(part.rows("train", fold)),
            validating=part.exposure(part.rows("valid", fold)),
            held_out=part.exposure(part.table["side"] == "test"),
            scratch=scratch,
            start=self._start(),
            progress=progress,
            shared=self.shared,
            trial=self.record.is_trial(number),
        )

    def _start(self) -> Path | None:
        if (run := self.identity.start) is None:
            return None
        if not run.finished or (record := Record.read(run.path)).experiment.model != "tfc":
            raise FeatureStoreError(
                f"pretraining.start_from: {self.partition.experiment.pretraining.start_from} is not"
                f" a finished run of model: tfc. Train that first, with --out {run.path}"
            )
        record.check(run.path, "model/fold-1")
        return run.model(1)


def plan(
    store: Reader, name: str, experiment: Experiment, device: str, trials: tuple[int, ...] = ()
) -> Plan:
    """Raises for any fault that can be seen without training."""
    learner_type = learner_class(experiment.model)
    _refuse_unfit_features(store, experiment, learner_type)
    partition = partition_subjects(store, experiment)
    sides = SplitSegments(partition)
    identity = Identity(experiment, partition, store.catalog.folder, trials)
    record = _record(store, name, sides, identity)
    if not partition.target and (learner_type.needs_labels or not len(sides.unlabelled())):
        remedy = "Set columns.label, or put {label} in the pattern."
        if partition.table["target"].notna().any():
            remedy = "All that have labels are test recordings: check the split."
        raise FeatureStoreError(
            f"{listing(experiment.datasets)} has no labelled recording to train on. {remedy}"
        )
    learner = record.learner(device)
    record.normalize = sides.normalize = learner.normalize
    by_model = [
        {side: part.labelled(side, fold) for side in ("train", "valid")}
        for part in sides.parts
        for fold in partition.folds
    ]
    test, unlabelled = sides.labelled("test"), sides.parts[0].unlabelled()
    first = by_model[0] | {"test": test, "unlabelled": unlabelled}
    counts = {side: _counts(segments) for side, segments in first.items()}
    masks = [_test_sets(partition, part.labelled("test")) for part in sides.parts]
    test_sets = {name: np.concatenate([own[name] for own in masks]) for name in masks[0]}
    notes = [*partition.notes, *sides.notes, *_notes(partition, counts, test_sets)]
    notes += [
        f"{name} depends on the recorder's gain. To take that out, give it level: true."
        for name in unlevelled(sides)
    ]
    notes += record.notes
    shared = Shared([segments for own in by_model for segments in own.values()])
    return Plan(
        partition,
        sides,
        identity,
        record,
        test_sets,
        counts,
        notes,
        by_model,
        shared,
        learner.side_by_side,
    )


def _record(store: Reader, name: str, sides: SplitSegments, identity: Identity) -> Record:
    experiment, views = sides.experiment, sides.partition.views
    used = {dataset: rows["recording"] for dataset, rows in sides.table.groupby("dataset")}
    outer, tracks = sides.partition.outer_folds, sides.tracks.items()
    code = {name: own.settings.code for name, own in tracks if isinstance(own.settings, Own)}
    code |= {OWN_MODEL: identity.network} if identity.network else {}

    def recorded(feature: str, frames: int, axes: Axes) -> FeatureRecord:
        stored = views[next(iter(used))].feature(feature)
        settings = stored.settings.model_dump(mode="json")
        return FeatureRecord(
            settings=settings, version=stored.version, key=stored.key, frames=frames, axes=axes
        )

    return Record(
        featurestore=featurestore.__version__,
        name=name,
        fingerprint=identity.fingerprint,
        data=identity.data,
        trials=identity.trials,
        start_weights=identity.start_weights,
        settings=experiment.model_dump(mode="json", exclude_unset=True, exclude=OF_SWEEPS),
        all_settings=experiment.model_dump(mode="json", exclude=OF_SWEEPS),
        normalize=sides.normalize,
        classes=sides.partition.target.classes,
        folds=len(sides.partition.folds),
        thresholds=[None] * len(outer),
        tested_in={
            digest: place
            for place, part in enumerate(outer)
            for digest in part.table["digest"][part.table["test_fold"] == part.test_fold]
        },
        features={name: recorded(name, own.frames, own.axes) for name, own in tracks},
        code=code,
        detectors={
            name: recorded(name, 1, statistic_axes(experiment.segment.length))
            for name in experiment.segment.detectors.values()
        },
        audio={
            dataset: AudioRecord(
                channel=store.catalog.dataset(dataset).channel,
                true_rate=store.catalog.dataset(dataset).true_rate,
                sample_rates=sorted({views[dataset].audio[id].sample_rate for id in recordings}),
                reader=max(views[dataset].audio[id].reader for id in recordings),
                labelling=views[dataset].settings.model_dump(
                    mode="json", include=LABELLING, exclude_none=True
                ),
                drawn_in=views[dataset].marks.drawn_in
                if experiment.uses_annotations and views[dataset].settings.annotations
                else None,
            )
            for dataset, recordings in used.items()
        },
    )


def _refuse_unfit_features(store: Reader, experiment: Experiment, learner: type[Learner]) -> None:
    marked = any(map(names_annotations, experiment.segment.choices.values()))
    for name in experiment.features:
        feature = store.catalog.feature(name)
        if feature.kind == "calls" and not learner.reads_calls:
            raise FeatureStoreError(
                f"model: {experiment.model} cannot read {name}, which is a table of calls. Use a"
                " classical model such as random_forest or, to show a network only the calls, a"
                f" spectrogram with segment: {{within: {name}}}."
            )
        if marked and isinstance(feature, Embedding):
            raise FeatureStoreError(
                f"Each frame of {name} has heard up to 30 s around it, and so what within or"
                " outside leaves out. Use a feature such as mel, or cut the files first."
            )


def unlevelled(sides: SplitSegments) -> list[str]:
    """The embeddings that keep the gain. Only Whisper's can, whose first frame is centred on 0."""
    return [
        name
        for name, own in sides.tracks.items()
        if isinstance(own.settings, Embedding) and own.axes.start == 0 and not own.settings.level
    ]


def _counts(segments: Segments) -> dict[str, int]:
    rows = segments.recordings.take(np.unique(segments.owners))
    return {
        "subjects": rows[INDIVIDUAL].nunique(),
        "recordings": len(rows.drop_duplicates(["dataset", "recording"])),
        "segments": len(segments),
        **segments.short,
    }


def _test_sets(partition: Partition, test: Segments) -> dict[str, np.ndarray]:
    masks = test_set_masks(test.recordings, partition.experiment)
    return {name: passing[test.owners] for name, passing in masks.items()}


def _notes(
    partition: Partition, counts: dict[str, dict[str, int]], test_sets: dict[str, np.ndarray]
) -> list[str]:
    table, segment, split = (
        partition.table,
        partition.experiment.segment,
        partition.experiment.split,
    )
    once = [counts["test"], counts["unlabelled"]] if partition.outer_folds else counts.values()
    padded, left_out = (sum(side[key] for side in once) for key in ("padded", "left_out"))
    tested = set(table["target"][table["split"] == "test"].dropna())
    unlabelled = int(table["target"].isna().sum())
    scored, classes = bool(partition.target), partition.target.classes
    if classes and tested and tested.isdisjoint(classes):
        raise FeatureStoreError(
            f"The test labels ({listing(sorted(tested), 3)}) share no class with training"
            f" ({listing(classes)}). Correct them or, if the test set has no labels, put a"
            ' pattern such as "test/*" first.'
        )
    positive, used = partition.experiment.positive, table[table["split"] != UNUSED]
    merged = used[used[VALUE] != positive].groupby(VALUE)["subject"].nunique()
    idle = table["subject"][(table["side"] != "test") & ~table["subject"].isin(used["subject"])]
    noun = stretch_noun(partition.experiment)
    labels = used.groupby("subject")["target"].nunique()
    mixed = labels.index[labels > 1] if classes and 2 * (labels > 1).sum() < len(labels) else []
    notes = {
        f"Most subjects have one class, but these have several: {listing(mixed)}. If that is a"
        " slip, correct the sheet.": len(mixed) and not partition.experiment.each_mark,
        f"Padded by repetition to fill a segment of {segment.length:g} s:"
        f" {counted(padded, f'short {noun}')}.": padded,
        f"Left out as too short for a segment: {counted(left_out, noun)}.": left_out,
        f'These labels all count as not "{positive}", with their numbers of subjects:'
        f" {listing((f'{label} ({count})' for label, count in merged.items()), 12)}.": (
            positive and len(merged) > 1
        ),
        f"Neither trained on nor tested: {counted(idle.nunique(), 'subject')} that split.train"
        " leaves out. To test all of a cohort, use split.holdout: [{where: ...}].": len(idle),
        f"Not scored: {counted(unlabelled, noun)} without a label.": scored and unlabelled,
        "There are no labels, so the model is only pre-trained, and has no scores.": not scored,
        "There are no labelled test recordings, so the only scores are on the validation subjects."
        + ("" if split.holdout == 0 or split.reuse else " Set split.holdout to draw a test set."): (
            scored and not tested
        ),
        f"No test subject is of class {listing(sorted(set(classes) - tested))}.": (
            classes and tested and set(classes) - tested
        ),
        f"No training subject is of class {listing(sorted(tested - set(classes)))},"
        " so its test segments all count as wrong.": classes and tested - set(classes),
    }
    if partition.target.positive and not (positive or partition.experiment.control):
        notes[f'"{classes[1]}" is taken as the positive class. To choose, set control.'] = 1
    empty = [name for name, mask in test_sets.items() if not mask.any()]
    return [note for note, applies in notes.items() if applies] + [
        f'No test recording is in the test set "{name}".' for name in empty
    ]
