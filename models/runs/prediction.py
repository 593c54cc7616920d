"""Scoring new recordings with a finished run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from loky import cpu_count

from featurestore.audio.file import AudioFile
from featurestore.audio.folder import SUFFIXES, UNREAD, sorted_files, unread_notes
from featurestore.audio.info import AudioInfo, Channel, audio_notes
from featurestore.axes import END, START, STATISTIC
from featurestore.catalog.dataset import ANNOTATION
from featurestore.errors import AudioError, FeatureStoreError, listing
from featurestore.folders import is_remote
from featurestore.progress import Progress
from featurestore.reading.call_statistics import stretch_calls
from featurestore.reading.segments import Segments, Track
from featurestore.reading.stretches import Selection, covered, limited
from featurestore.splits.cohorts import selection_of
from featurestore.text import counted
from models.evaluation.folds import centred
from models.evaluation.predictions import Predictions
from models.runs.cohort import ROW, CohortScores, LabelledCohort
from models.runs.cohort_sheet import CohortSheet, read_cohort, shared_folder
from models.runs.extract import Extracted, Extractor
from models.runs.features import feature_device
from models.runs.folder import RunFolder
from models.runs.marks import check_annotations, chosen_marks
from models.runs.record import Record
from models.runs.trust import refuse_strange_code

BATCH_BYTES = 64 * 2**20
"""Short recordings gather until their features take this much, and are then scored together."""


@dataclass
class Scored:
    """What a run makes of some recordings."""

    classes: tuple[str, ...]
    threshold: float | None
    recordings: pd.DataFrame = field(default_factory=pd.DataFrame)
    """A row a recording: what its segments come to, and its `doubts`."""
    segments: pd.DataFrame = field(default_factory=pd.DataFrame)
    """A row a segment, as in a run's predictions.csv."""
    annotations: pd.DataFrame | None = None
    """A row an annotation, if the run predicts a column of annotations."""
    embeddings: np.ndarray | None = None
    """A row a segment, if they were asked for."""
    failed: list[dict[str, str]] = field(default_factory=list)
    """The `recording` and `reason` of each that could not be scored."""
    notes: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """Files of unknown kinds in the folders, which could be recordings."""
    doubts: dict[str, list[str]] = field(default_factory=dict)
    """For each recording, the ways in which it is unlike the training audio."""
    cohort: CohortScores | None = None
    """The scores against a label sheet, if there was one."""

    def to_json(self) -> dict[str, Any]:
        marks = self.annotations
        rows = None if marks is None else marks.astype(object).where(marks.notna(), None)
        return {
            "classes": self.classes,
            "threshold": self.threshold,
            "recordings": self.recordings.to_dict("records"),
            "segments": self.segments.to_dict("records"),
            **({} if rows is None else {"annotations": rows.to_dict("records")}),
            "failed": self.failed,
            "skipped": self.skipped,
            "notes": self.notes,
            **(self.cohort.to_json() if self.cohort else {}),
        }

    def submission(self) -> str:
        """The challenge's line: 0 or 1 for each recording, in sorted file-name order."""
        check_submission(self.classes)
        if self.failed:
            raise FeatureStoreError("No submission is written, since it would lack recordings.")
        if self.skipped:
            raise FeatureStoreError(
                f"No submission is written, since it would lack {listing(self.skipped)}. "
                "Convert them to WAV or, if they are not recordings, move them out of the folder."
            )
        answers = sorted(
            (Path(path).name, path, predicted)
            for path, predicted in self.recordings[["recording", "predicted"]].to_numpy()
        )
        as_named = set(self.classes) == {"0", "1"}
        return ",".join(p if as_named else str(self.classes.index(p)) for *_, p in answers) + "\n"


def check_submission(classes: Sequence[str]) -> None:
    if len(classes) != 2:
        remedy = "Set positive." if classes else "Leave out --submission, or use --out."
        raise FeatureStoreError(f"A submission needs a run of two classes. {remedy}")


def predict(
    run: str | Path,
    audio: Sequence[str | Path],
    *,
    device: str = "auto",
    channel: Channel = None,
    true_rate: float | None = None,
    embeddings: bool = False,
    labels: str | Path | CohortSheet | None = None,
    trust_code: bool = False,
    annotations: str | Path | None = None,
    progress: Progress | None = None,
) -> Scored:
    """Score audio files and folders, on a disk or on S3, with the run's own feature settings.

    `channel` and `true_rate` are by default those of the datasets that it was trained on.
    With a sheet of `labels`, the result's `cohort` has scores and a row for each subject.
    `trust_code` lets a run that was trained elsewhere run the lab's own classes that it holds.
    A run that was trained on annotated stretches needs the new recordings' `annotations`.
    """
    folder = RunFolder(Path(run))
    record = Record.read(folder.path)
    if not trust_code:
        refuse_strange_code(record, folder.path)
    if not record.target and (labels or not embeddings):
        raise FeatureStoreError(
            f"{run} was only pre-trained. Ask for --embeddings, or fine-tune it."
        )
    check_annotations(record, annotations)
    scored = Scored(record.classes, record.threshold)
    paths = _files(audio, scored)
    root, experiment = shared_folder(audio), record.experiment
    sheet = CohortSheet(labels) if isinstance(labels, str | Path) else labels
    parts, exact = pd.DataFrame({"recording": paths, START: 0.0, END: np.inf}), set[str]()
    if sheet:
        unread = [failure["recording"] for failure in scored.failed]
        parts, exact = read_cohort(sheet, record, paths + unread, root, scored.notes)
    scored.notes += _whole_notes(record, parts)
    reading = _reading(record, channel, true_rate, scored.notes)
    source = _Source(reading._replace(hashed=reading.hashed or sheet is not None), scored)
    marks = {}
    if annotations and (paths := list(filter(source.readable, paths))):
        sheets = [sheet.path] if sheet else []
        marks = chosen_marks(record, annotations, source.infos, root, sheets, scored.notes)
    selection = selection_of(experiment)
    if selection:
        parts = limited(parts, experiment.segment.start, experiment.segment.end)
        parts = selection.applied(parts, lambda key, _: marks.get(key))
    cohort = None
    if sheet and paths:
        cohort = LabelledCohort.of(sheet, record, folder.path, parts, exact, scored.notes)
    of_marks = [f"{ANNOTATION}{name}" for name in ("start", "end", "label")]
    parts = parts.filter(["recording", START, END, *of_marks]).assign(**{ROW: parts.index})
    order = {path: place for place, path in enumerate(paths)}
    parts = parts.sort_values("recording", key=lambda own: own.map(order), kind="stable")
    extractor = Extractor(record, feature_device(device), cpu_count())
    learners = [record.learner(device, folder.model(number)) for number in record.models]
    rows, probabilities, vectors = [], [], []
    for segments in _batches(extractor, paths, parts, source, scored, progress):
        rows.append(segments.table)
        if record.target:
            each = [np.asarray(learner.probabilities(segments), float) for learner in learners]
            probabilities.append(_combined(record, each, segments.table["digest"]))
        if embeddings:
            if (embedded := learners[0].embeddings(segments)) is None:
                raise FeatureStoreError(
                    f"{record.spec.experiment.model} has no embeddings. Leave out --embeddings."
                )
            vectors.append(embedded)
    if rows:
        table = pd.concat(rows, ignore_index=True)
        scored.segments = table[["recording", "start"]]
    if vectors:
        scored.embeddings = np.concatenate(vectors)
    if probabilities:
        answers = Predictions(table, np.concatenate(probabilities), record.target, record.threshold)
        files, names = pd.factorize(scored.segments["recording"])
        pooled = answers.answers(*answers.pooled(files))
        scored.segments = answers.segment_table(["recording", "start"])
        scored.recordings = pd.DataFrame(
            {"recording": names, **pooled, "segments": np.bincount(files)}
        )
        scored.recordings["doubts"] = [scored.doubts[name] for name in names]
        if experiment.each_mark:
            places, firsts = pd.factorize(table[ROW])[0], ~table[ROW].duplicated()
            marked = table[firsts][["recording", *of_marks]].reset_index(drop=True)
            marked = marked.rename(columns=lambda name: name.removeprefix(ANNOTATION))
            scored.annotations = marked.assign(**answers.answers(*answers.pooled(places)))
            if short := len(parts[parts["recording"].isin(names)]) - len(marked):
                scored.notes.append(f"Too short to be scored: {counted(short, 'annotation')}.")
        scored.cohort = cohort.score(answers, scored.doubts) if cohort else None
    scored.notes += record.notes + (record.profile.notes if record.profile else [])
    scored.notes += dict.fromkeys(note for learner in learners for note in learner.notes)
    scored.notes = list(dict.fromkeys(scored.notes))
    return scored


def _whole_notes(record: Record, parts: pd.DataFrame) -> list[str]:
    """Says so if the training sheet gave a part of each recording, and nothing does now."""
    columns = [audio.labelling.get("columns", {}) for audio in record.audio.values()]
    names = dict.fromkeys(own[role] for own in columns for role in ("start", "end") if role in own)
    if not names or (parts[START] > 0).any() or np.isfinite(parts[END]).any():
        return []
    return [
        f"The run was trained on the parts that its sheet gave in {listing(names)}. These"
        " recordings are used from start to end, unless --labels names a sheet with such columns."
    ]


def _combined(record: Record, answers: list[np.ndarray], digests: pd.Series) -> np.ndarray:
    """The mean of all models or, for a file that the run knows, of those that never saw it."""
    means = np.mean(np.reshape(answers, (-1, record.folds, *answers[0].shape)), axis=1)
    if not record.thresholds:
        return means[0]
    outer = np.stack([centred(*pair) for pair in zip(means, record.thresholds, strict=True)])
    own = digests.map(record.tested_in).fillna(-1).to_numpy(int)
    return np.where(own[:, None] < 0, outer.mean(axis=0), outer[own, np.arange(len(own))])


def _files(audio: Sequence[str | Path], scored: Scored) -> list[str]:
    paths: list[str] = []
    others: list[str] = []
    for path in map(str, audio):
        remote = is_remote(path)
        if path.lower().endswith(SUFFIXES + UNREAD) if remote else Path(path).is_file():
            paths.append(path)
            continue
        if not (remote or Path(path).is_dir()):
            raise FeatureStoreError(f"There is no file or folder {path}. Check the path.")
        recordings, unread = sorted_files(path)
        if not recordings:
            remedy = " ".join(unread_notes(unread)) or "Check the path."
            raise FeatureStoreError(f"There is no audio under {path}. {remedy}")
        for found, names in ((paths, recordings), (others, unread)):
            found += [f"{path.rstrip('/')}/{n}" if remote else str(Path(path, n)) for n in names]
    for path in sorted(set(others) - set(paths)):
        if path.lower().endswith(UNREAD):
            reason = "its format is not read. Convert it to WAV or FLAC."
            scored.failed.append({"recording": path, "reason": reason})
        else:
            scored.skipped.append(path)
    scored.notes += unread_notes(scored.skipped)
    return list(dict.fromkeys(paths))


class _Reading(NamedTuple):
    """How the new recordings are read, so that they match those that the run was trained on."""

    channel: Channel
    true_rate: float | None
    rate_given: bool
    reader: int
    hashed: bool

    def probe(self, path: str) -> AudioInfo:
        info = AudioFile(path, self.channel, self.true_rate).probe(self.hashed, self.reader)
        if not self.rate_given and info.guano_rate and info.guano_rate != info.sample_rate:
            raise AudioError(
                f"its GUANO metadata states {info.guano_rate:,} Hz, but the run's true rate is "
                f"{info.sample_rate:,.0f} Hz. Give this recording's: --true-rate HZ."
            )
        return info


def _reading(
    record: Record, channel: Channel, true_rate: float | None, notes: list[str]
) -> _Reading:
    channels = {audio.channel for audio in record.audio.values()}
    rates = {audio.true_rate for audio in record.audio.values()}
    if channel is None and len(channels) == 1:
        channel = channels.pop()
    rate_given = true_rate is not None
    if not rate_given:
        if len(rates) > 1:
            raise FeatureStoreError(
                "The run's datasets state different true rates. Give this audio's: --true-rate HZ."
            )
        if true_rate := rates.pop():
            notes.append(f"The audio's true rate is taken as {true_rate:g} Hz, as in training.")
    reader = max(audio.reader for audio in record.audio.values())
    return _Reading(channel, true_rate, rate_given, reader, bool(record.tested_in))


class _Source:
    """Probes each recording once, since annotations need its length before it is decoded."""

    def __init__(self, reading: _Reading, scored: Scored) -> None:
        self._reading, self._scored = reading, scored
        self.infos: dict[str, AudioInfo] = {}

    def fail(self, path: str, reason: object) -> None:
        self._scored.failed.append({"recording": path, "reason": str(reason)})
        self._scored.doubts.pop(path, None)

    def readable(self, path: str) -> bool:
        try:
            self.infos[path] = self.infos.get(path) or self._reading.probe(path)
        except AudioError as error:
            self.fail(path, error)
        return path in self.infos


def _batches(
    extractor: Extractor,
    paths: Sequence[str],
    rows: pd.DataFrame,
    source: _Source,
    scored: Scored,
    progress: Progress | None,
) -> Iterator[Segments]:
    """`rows` are the stretches in use, but for what the recordings' lengths and calls decide."""
    experiment = extractor.record.experiment
    used = limited(rows, experiment.segment.start, experiment.segment.end)
    spans = covered(used.rename(columns={START: "start", END: "end"}))
    waiting: dict[str, Extracted] = {}
    size = resampled = 0
    for done, path in enumerate(paths, 1):
        if not spans.get(path):
            source.fail(path, "none of it is marked for use. Check its annotations, and its times.")
        elif source.readable(path):
            try:
                bounds = tuple(chain(*spans[path]))
                extracted = extractor.extract(AudioFile(path), source.infos[path], bounds)
                size += sum(feature.values.nbytes for feature in extracted.features.values())
                resampled += extracted.resampled
                waiting[path], scored.doubts[path] = extracted, extracted.doubts
            except AudioError as error:
                source.fail(path, error)
        if waiting and (size > BATCH_BYTES or done == len(paths)):
            segments = _cut(extractor, waiting, rows)
            left = segments.recordings["recording"]
            for path in sorted(waiting.keys() - set(left.take(segments.owners))):
                reason = "it is too short to give a segment. Use a longer recording."
                if selection := selection_of(experiment):
                    reason = f"too little of it is left by {selection} to give a segment."
                if "within" in experiment.segment.detectors and path not in set(left):
                    reason = "no calls were found in it, and this run scores only calls."
                source.fail(path, reason)
            if len(segments):
                yield segments
            waiting, size = {}, 0
        if progress:
            progress(done, len(paths), "")
    scored.notes += audio_notes({path: source.infos[path] for path in scored.doubts})
    if resampled:
        scored.notes.append(
            f"Resampled to a rate that the run was trained on: {counted(resampled, 'recording')}."
            " Other equipment can shift a model's answers."
        )


def _cut(extractor: Extractor, extracted: dict[str, Extracted], rows: pd.DataFrame) -> Segments:
    record, segment = extractor.record, extractor.record.experiment.test_segment
    rows = rows[rows["recording"].isin(extracted)]
    owners = [extracted[path] for path in rows["recording"]]
    rows = rows.assign(subject=rows["recording"], digest=[each.digest for each in owners])
    rows[END] = np.minimum(rows[END], [each.duration for each in owners])

    def calls(key: str, name: object) -> pd.DataFrame:
        found = {path: own.calls[str(name)].detected() for path, own in extracted.items()}
        tables = [
            pd.DataFrame({"recording": path, "start": start, "end": end})
            for path, (start, end) in found.items()
        ]
        return pd.concat(tables)

    if segment.detectors:
        within, outside = map(segment.detectors.get, ("within", "outside"))
        rows = Selection(within, outside).applied(rows, calls)
    tracks = {}
    for name, own in record.features.items():
        sources: list[Any] = [extracted[path].features[name] for path in rows["recording"]]
        if own.axes.name == STATISTIC:
            for path, places in rows.groupby("recording").indices.items():
                ridges, frames = extracted[path].calls[name], extracted[path].features[name]
                times, bounds = (
                    np.column_stack(ridges.detected()),
                    rows[[START, END]].values[places],
                )
                found = stretch_calls(ridges, times, bounds, frames.frames, frames.axes)
                for place, source in zip(places, found, strict=True):
                    sources[place] = source
        tracks[name] = Track(sources, own.axes, own.frames, extractor.features[name])
    return Segments.cut(
        rows,
        tracks,
        segment.model_copy(update={"short": "pad"}),
        normalize=record.normalize,
        target=record.target,
    )
