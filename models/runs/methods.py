"""What a run did, in sentences for its methods.md."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import featurestore
from featurestore.axes import FREQUENCY
from featurestore.reports.methods import Methods, joined, spelled
from featurestore.splits.cohorts import INDIVIDUAL, UNIT
from featurestore.splits.split import Partition
from featurestore.splits.splitfile import UNUSED
from featurestore.text import counted
from featurestore.transforms import KINDS, Feature
from models.cnn import NETWORKS
from models.runs.record import Record

CLASSICAL = {
    "svm": "a support vector machine with a radial kernel",
    "naive_bayes": "Gaussian naive Bayes",
    "knn": "k nearest neighbours",
    "random_forest": "a random forest",
    "decision_tree": "a decision tree",
    "logistic_regression": "logistic regression",
    "ridge": "ridge regression",
}
SCALINGS = {
    "level": "Each segment's level was normalised, which takes out the recorder's gain.",
    "minmax": "Each segment's spectral values were scaled to run from 0 to 1.",
    "standard": "Each segment's spectral values were scaled to a mean of 0 and a variance of 1.",
}
MOST_CLASSES = 12


def run_methods(partition: Partition, record: Record, metrics: Mapping[str, Any]) -> Methods:
    """The methods of one run, and its score."""
    methods = described(partition, record, metrics)
    if metrics.get("swept"):
        methods.say(
            *record.notes,
            "This is one of the settings that a sweep compared. The sweep's own methods.md"
            " says how one was chosen, and has the score to publish.",
        )
    elif scores := metrics["test"]:
        measure = next(iter(record.target.scores))
        own = scores["subject"]
        methods.say(result(measure, own[measure], own["intervals"][measure], own.get("p")))
    methods.say(audited(metrics["findings"]))
    return methods


def described(partition: Partition, record: Record, metrics: Mapping[str, Any]) -> Methods:
    """All that was done, from the recordings to the way of scoring."""
    methods = Methods()
    methods.say(*_data(methods, partition, record))
    methods.say(*_segments(record, metrics["counts"]))
    methods.say(*_model(methods, record))
    if record.featurestore != featurestore.__version__:
        methods.say(f"It was trained by featurestore {record.featurestore}.")
    if record.target:
        methods.say(*_split(partition, record, metrics["counts"]))
        methods.say(*_scoring(methods, record, metrics))
    return methods


def describe_rival(methods: Methods, partition: Partition, record: Record, fold: int) -> None:
    """Another setting's features, segments and model, as trained for one outer fold."""
    view = next(iter(partition.views.values()))
    features = (view.feature(name).settings for name in record.experiment.needed_features)
    used = record.used[(fold - 1) * record.folds :][: record.folds]
    methods.say(f"It read {joined(map(methods.feature, features))}.", *_segments(record, {}))
    methods.say(*_model(methods, record.model_copy(update={"used": used})))


def result(
    measure: str, value: float | None, interval: Sequence[float] | None, p: float | None
) -> str:
    """The test score per subject."""
    if value is None:
        return f"The test subjects give no {measure.upper()}, since they are all of one class."
    beside = ["95% interval {:.3g} to {:.3g}".format(*interval)] if interval else []
    beside += [] if p is None else [f"p = {p:.2g}" + " for r" * (measure == "mae")]
    brackets = f" ({'; '.join(beside)})" if beside else ""
    return f"The test {measure.upper()} per subject was {value:.3f}{brackets}."


def audited(findings: Sequence[Mapping[str, str]]) -> str:
    opening = "An automatic audit for leaks, confounds and faulty recordings"
    if not findings:
        return f"{opening} found none."
    return f"{opening} reported this. {' '.join(finding['found'] for finding in findings)}"


def _data(methods: Methods, partition: Partition, record: Record) -> Iterable[str]:
    experiment, table = record.experiment, partition.table
    table = table[table["split"] != UNUSED]
    labelled = table[table["target"].notna()] if record.target else table
    files = labelled.drop_duplicates(["dataset", "recording"])
    places = zip(files["dataset"], files["recording"], strict=True)
    recordings = methods.recordings(partition.views[name].audio[id] for name, id in places)
    subjects = counted(labelled[INDIVIDUAL].nunique(), "subject")
    if 0 < len(record.classes) <= MOST_CLASSES:
        sizes = labelled.groupby("target")[INDIVIDUAL].nunique()
        subjects += f" ({', '.join(f'{name}: {size:,}' for name, size in sizes.items())})"
    chosen = f", chosen by {spelled(experiment.where)}" if experiment.where else ""
    source = f"the dataset{'s' * (len(experiment.datasets) > 1)} {joined(experiment.datasets)}"
    yield f"We used {recordings} of {subjects} from {source}{chosen}."
    if not all(view.has_subjects for view in partition.views.values()):
        yield "Where no subject was named, each recording counted as a subject of its own."
    view = partition.views[files["dataset"].iloc[0]]
    features = [view.feature(name).settings for name in experiment.needed_features]
    yield f"From each recording we computed {joined(map(methods.feature, features))}."
    for dataset, own in files.groupby("dataset"):
        for name in experiment.needed_features:
            yield methods.corrections(partition.views[dataset], name, own["recording"])


def _segments(record: Record, counts: Mapping[str, Mapping[str, int]]) -> Iterable[str]:
    segment = record.experiment.segment
    hop, test_hop = (own.hop or own.length for own in (segment, record.experiment.test_segment))
    yield (
        f"Recordings were cut into segments of {segment.length:g} s, one every {hop:g} s"
        + (f" ({test_hop:g} s for testing)" if test_hop != hop else "")
        + (f", from {segment.start:g} s on" if segment.start else "")
        + (f", up to {segment.end:g} s" if segment.end else "")
        + "."
    )
    for key, verb in (
        ("within", "Only stretches {} were used."),
        ("outside", "Stretches {} were left out."),
    ):
        if limit := record.all_settings["segment"].get(key):
            if isinstance(limit, dict):
                yield verb.format(f"annotated with {spelled(limit)}")
            else:
                yield verb.format("of calls" if key in segment.detectors else "with an annotation")
    if record.experiment.each_mark:
        yield "Each annotation was cut separately."
    if any(
        {"start", "end"} & own.labelling.get("columns", {}).keys() for own in record.audio.values()
    ):
        yield "Only the part of each recording that the label sheet gave was used."
    if any(side["padded"] for side in counts.values()):
        yield "Audio shorter than a segment was repeated to fill one."
    if any(side["left_out"] for side in counts.values()):
        yield "Audio too short to give a segment was left out."
    if segment.per_subject:
        yield f"No subject gave over {segment.per_subject:,} training or validation segments."
    if record.experiment.balance:
        yield "Training segments were thinned until the classes were equal."
    features = record.features.values()
    spectral = any(each.axes.name == FREQUENCY for each in features)
    kinds = {
        name: KINDS.get(own.settings["kind"], Feature) for name, own in record.features.items()
    }
    levelled = [name for name, kind in kinds.items() if kind.levelled != Feature.levelled]
    if record.normalize == "level" and len(levelled) < len(kinds):
        yield f"In {joined(levelled)}, each segment's level was normalised." * bool(levelled)
    elif spectral or record.normalize == "level":
        yield SCALINGS.get(record.normalize, "")


def _model(methods: Methods, record: Record) -> Iterable[str]:
    experiment, used = record.experiment, record.used
    model, paper = experiment.model, experiment.preset == "paper"
    column = experiment.target or "the label"
    task = f"to estimate {column}" if record.target else "without labels"
    if classes := record.classes:
        task = f"to tell {classes[1]} from {classes[0]}" if len(classes) == 2 else ""
        task = task or f"to tell the {len(classes):,} classes of {column} apart"
    if model in CLASSICAL:
        methods.used("scikit-learn")
        yield (
            f"We trained {CLASSICAL[model]} {task}, on each segment's summary statistics, which"
            " were standardised on the training subjects."
        )
        for key in (used[0].keys() if used else set()) - {"segments"}:
            yield f"One setting was chosen on validation subjects ({key}: {_span(used, key)})."
        return
    methods.used("torch")
    source = "as published" if paper else "adapted from the published one"
    if model == "tfc":
        cited = methods.cite("voice-contrast", "tfc", "supcon")
        yield f"We trained a time-frequency contrastive network, {source} {cited}, {task}."
        settings = experiment.pretraining
        if settings.start_from:
            yield f"Its encoders started from those of the run {settings.start_from}."
        if stages := [own["pretraining"] for own in used if "pretraining" in own]:
            kind = "supervised" if settings.labels and record.target else "self-supervised"
            yield (
                f"Pre-training, with a {kind} contrastive loss at a temperature of"
                f" {settings.temperature:g}, {_optimised(stages, paper)}."
            )
        if settings.freeze:
            yield "The encoders were then frozen."
    elif model in NETWORKS:
        cited = methods.cite("mouse-cnn", *["swin"] * (model == "swin_conv"))
        methods.used(*["transformers"] * (model == "swin_conv"))
        yield f"We trained the {model} network, {source} {cited}, {task}."
    else:
        yield f"We trained our own network {model} {task}."
    if stages := [own["training"] for own in used if "training" in own]:
        first = stages[0]
        extras = ["classes drawn equally often"] * bool(first["balance"])
        extras += ["randomly altered segments"] * bool(first["augment"])
        yield f"Training {_optimised(stages, paper)}{', with ' * bool(extras)}{joined(extras)}."
        kept = min(first["average"], *(stage["epochs_run"] for stage in stages))
        yield (
            f"Answers are the mean over the {kept} checkpoints that scored best"
            if kept > 1
            else "Answers come from the checkpoint that scored best"
        ) + " on validation subjects."
    yield f"The training seed was {experiment.seed}."


def _optimised(stages: Sequence[Mapping[str, Any]], paper: bool) -> str:
    """One stage of training, as each model went through it."""
    optimiser, rate = ("Adam", "learning rate") if paper else ("AdamW", "peak learning rate")
    epochs = _span(stages, "epochs_run")
    return (
        f"ran for {epochs} epoch{'s' * (epochs != '1')} of {_span(stages, 'epoch_size')} segments"
        f" ({optimiser}; {rate} {_span(stages, 'learning_rate')}, weight decay"
        f" {_span(stages, 'weight_decay')}, batches of {_span(stages, 'batch_size')})"
    )


def _span(rows: Iterable[Mapping[str, Any]], key: str) -> str:
    """The value that the rows share, or the range of theirs."""
    values = [row[key] for row in rows]
    return " to ".join(f"{value:,g}" for value in sorted({min(values), max(values)}))


def _split(
    partition: Partition, record: Record, counts: Mapping[str, Mapping[str, int]]
) -> Iterable[str]:
    split = record.experiment.split
    train, valid, test = (
        f"{counted(counts[side]['subjects'], 'subject')}"
        f" ({counted(counts[side]['segments'], 'segment')})"
        for side in ("train", "valid", "test")
    )
    if outer := len(partition.outer_folds):
        yield (
            f"In {outer}-fold cross-validation by subject, each of {test} was tested once, by a"
            " model that had not heard it."
        )
    elif counts["test"]["subjects"]:
        yield f"We held out {test} for testing, and they had no part in any choice."
    else:
        yield "There was no test set, so the only scores are those of the validation subjects."
    first = "The first model" if len(record.models) > 1 else "The model"
    yield f"{first} was trained on {train} and validated on another {valid}."
    if record.folds > 1:
        yield (
            f"The subjects that were not tested formed {record.folds} validation folds, and the"
            f" answers of their {record.folds} models were averaged."
        )
    if split.group:
        table = partition.table[partition.table["split"] != UNUSED]
        groups = counted(table[UNIT].nunique(), "group")
        yield f"Subjects of one {split.group} always stayed on one side ({groups})."
    if split.reuse:
        yield f"The division was taken from {split.reuse}."
    else:
        spread = joined(["class" if record.classes else "the target", *split.stratify])
        stated = any(view.table["split"].notna().any() for view in partition.views.values())
        yield (
            f"Subjects were assigned at random (seed {split.seed}), stratified by {spread}"
            + (", except where the label sheet gave a side." if stated else ".")
        )
    for name, limit in (("Training", split.train), ("Testing", split.test)):
        if limit:
            yield f"{name} used only recordings with {spelled(limit)}."


def _scoring(methods: Methods, record: Record, metrics: Mapping[str, Any]) -> Iterable[str]:
    methods.used("scipy")
    if metrics["threshold"] is not None:
        chosen = _span(metrics.get("outer_folds") or [metrics], "threshold")
        yield f"The decision threshold ({chosen}) was set on validation subjects alone."
    if record.classes:
        yield (
            "A subject's class was the majority vote of its segments, and the score was the"
            " unweighted average recall (UAR)."
        )
        interval = f"an Agresti-Coull interval {methods.cite('agresti-coull')} at the effective"
        interval += " sample size"
    else:
        yield (
            "A subject's estimate was the mean over its segments, and the score was the mean"
            " absolute error (MAE)."
        )
        interval = "Student's interval on a log scale, with the variance"
    units = "groups" if record.experiment.split.group else "subjects"
    tested = "UAR against chance" if record.classes else "Pearson's r against 0"
    yield (
        f"Its 95% interval is {interval} that a jackknife over {units} gives, and p is from a"
        f" one-sided permutation test of {tested} that keeps the study's design"
        + ("; both allow for the overlap between folds." if record.thresholds else ".")
    )
