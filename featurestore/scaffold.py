"""Writes a first catalog that suits a folder of recordings."""

import glob
import json
import os
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from statistics import median, median_low
from typing import Any

from featurestore.audio.file import AudioFile
from featurestore.audio.folder import find_audio, no_recordings
from featurestore.audio.guano import ULTRASOUND
from featurestore.audio.info import AudioInfo, Channel, audio_notes
from featurestore.audit.columns import relatives
from featurestore.audit.leaks import straddlers
from featurestore.catalog.catalog import Catalog
from featurestore.catalog.dataset import Dataset
from featurestore.catalog.experiment import Experiment
from featurestore.catalog.patterns import field_names
from featurestore.catalog.schema import SCHEMA_FILE, write_schema
from featurestore.errors import AudioError, FeatureStoreError, TransientAudioError, listing
from featurestore.folders import is_remote
from featurestore.kernels.sizes import quick_size, radices
from featurestore.labels.guess import guess_columns, guess_control, nearby_sheets
from featurestore.labels.join import Labels, join_labels
from featurestore.labels.rows import Candidates
from featurestore.reading.reader import Reader
from featurestore.reading.view import DatasetView
from featurestore.settings import NAME, validated
from featurestore.splits.cohorts import gather
from featurestore.splits.split import Partition, partition_subjects
from featurestore.storage.manifest import Manifest
from featurestore.storage.refs import Refs
from featurestore.text import counted
from featurestore.transforms.calls import SPECIES

SLOWEST_VOICE = 4000
DOUBT = 6
"""A faint channel that stays this many dB below another may be dead, and is not chosen."""


def write_starter(
    catalog: Path,
    audio: str,
    sheet: Path | None,
    roles: dict[str, str],
    patterns: list[str],
    exact: Sequence[str] = (),
) -> list[str]:
    """Write the catalog and its schema, and return what the user should know about them."""
    if catalog.exists():
        raise FeatureStoreError(f"{catalog} exists. Edit it, or name another with --catalog.")
    audio = audio.rstrip("/") if is_remote(audio) else os.path.abspath(audio)
    present, unread = find_audio(audio)
    if not present:
        raise no_recordings(audio, unread)
    infos, faults = _probed(audio, present)
    unusable = [
        each for each, fault in faults.items() if not isinstance(fault, TransientAudioError)
    ]
    base: dict[str, Any] = {"audio": audio, "pattern": patterns, "exact": list(exact)}
    given, labels, notes = _labelled(base, list(present), sheet, roles)
    rates = sorted({round(info.sample_rate) for info in infos.values()})
    rate = median_low(round(info.sample_rate) for info in infos.values())
    name = "_".join(Path(audio).name.split())
    name = name if NAME.fullmatch(name) else "recordings"
    found = Counter(cells["label"] for cells in labels.cells.values() if "label" in cells)
    trainable, group = len(found) > 1, None
    advice: list[str] = []
    if trainable:
        given, group, advice = _kept_together(_Unbuilt(catalog, given, infos, faults))
    if control := guess_control(found):
        advice.insert(
            0, f"{control} is taken as the control class, so it is never the positive one."
        )

    lines = [f"# yaml-language-server: $schema={SCHEMA_FILE}", "store: store", "features:"]
    lines += _features(rate, rates)
    voices, calls = SLOWEST_VOICE <= rate < ULTRASOUND, False
    if rate >= ULTRASOUND:
        line, note = _calls(rates, given.get("columns", {}).get("subject", ""))
        calls = not line.lstrip().startswith("#")
        lines.append(line)
        notes.append(note)
    elif voices:
        lines += _mels(rate, rates)
    lines += ["datasets:", f"  {_text(name)}:", f"    audio: {_path(audio, catalog)}"]
    if "metadata" in given:
        columns = ", ".join(f"{role}: {_text(own)}" for role, own in given["columns"].items())
        lines += [
            f"    metadata: {_path(given['metadata'], catalog)}",
            f"    columns: {{{columns}}}",
        ]
        notes.append(f"Labels come from {given['metadata']}. Check the columns: {columns}.")
    elif not patterns:
        lines += [
            "    # metadata: labels.csv",
            "    # columns: {file: path, subject: mouse, label: genotype}",
        ]
    if patterns:
        lines.append(f"    pattern: [{', '.join(map(_text, patterns))}]")
    if exact:
        lines.append(f"    exact: [{', '.join(map(_text, exact))}]")
    if (channel := _channel(audio, infos)) is not None:
        several = counted(sum(info.channels > 1 for info in infos.values()), "recording")
        used = {0: "The first channel", "mean": "The mean"}.get(channel, f"Channel {channel}")
        lines.append(f"    channel: {channel}  # a number from 0, or mean")
        notes.append(f"{used} is used of {several} with several channels.")
    notes += audio_notes({each: info._replace(channel=channel) for each, info in infos.items()})
    notes += unread
    if unusable:
        lines += ["    exclude:", *(f"      - {_text(glob.escape(each))}" for each in unusable)]
    for each, fault in faults.items():
        passing = isinstance(fault, TransientAudioError)
        notes.append(f"{'Kept, but could not check' if passing else 'Excluded'} {each}: {fault}")
    if len(rates) > 1:
        notes.append(f"The sample rates differ, so the features resample to {rate:,} Hz.")
        if rates[0] < rate:
            notes[-1] += f" Those at {rates[0]:,} Hz will be empty above {rates[0] // 2:,} Hz."
    if found:
        counts = (f"{label} ({count:,})" for label, count in found.most_common())
        notes.append(f"Recordings by label: {listing(counts, 10)}.")
    if labels.unlisted:
        source = "row in the sheet" if "metadata" in given else "pattern that fits"
        notes.append(f"No {source} for {listing(labels.unlisted)}.")

    experiment = _experiment(name, median(info.duration for info in infos.values()))
    experiment += [f"    control: {_text(control)}"] if control else []
    experiment += [f"    split: {{group: {_text(group)}}}"] if group else []
    experiment += _alternatives(voices, calls)
    lines += experiment if trainable else [f"# {line}" for line in experiment]
    catalog.parent.mkdir(parents=True, exist_ok=True)
    catalog.write_text("\n".join(lines) + "\n", encoding="utf-8")
    write_schema(catalog)
    minutes = sum(info.duration for info in infos.values()) / 60
    return [
        f"Wrote {catalog} for the dataset {name}: {counted(len(infos), 'recording')}, "
        f"{minutes:,.1f} minutes.",
        *notes,
        *advice,
        "Next: featurestore train baseline"
        if trainable
        else "Next: featurestore build. To train, add labels: see init --help.",
    ]


@dataclass
class _Unbuilt(Reader):
    """A dataset as a build would find it, on which to try the split that training will draw."""

    path: Path
    given: dict[str, Any]
    infos: dict[str, AudioInfo]
    faults: dict[str, AudioError]

    def __post_init__(self) -> None:
        self.catalog = Catalog(self.path, str(self.path.parent), {}, {}, {}, {}, {})

    def dataset(self, name: str) -> DatasetView:
        datasets = {name: validated(Dataset, self.given)}
        refs = Refs(replace(self.catalog, datasets=datasets))
        # The files are not hashed yet, so each counts as different.
        infos = {each: info._replace(digest=each) for each, info in self.infos.items()}
        manifest = Manifest("", name, [], recordings=infos, excluded=list(self.faults))
        return DatasetView(refs, name, manifest)

    def experiment(self, group: str | None = None) -> Experiment:
        settings = {"dataset": "d", "features": "f", "segment": {"length": 1}}
        return validated(Experiment, settings | {"split": {"group": group}})

    def divided(self, group: str | None) -> Partition:
        partition = partition_subjects(self, self.experiment(group))
        partition.refuse_leaks()
        return partition


def _kept_together(study: _Unbuilt) -> tuple[dict[str, Any], str | None, list[str]]:
    """The dataset's settings, the column of relatives to keep on one side, and what to tell."""
    try:
        table = gather(study, study.experiment()).table
    except FeatureStoreError as error:
        return study.given, None, [f"Training will stop: {error}"]
    roles = study.given.get("columns", {})
    related = relatives(table)
    studies = [study]
    # A sheet's split gives way only to the relatives. Its other faults are the user's to mend.
    if "split" in roles and any(
        table["split"].groupby(table[n]).nunique().gt(1).any() for n in related
    ):
        others = {role: own for role, own in roles.items() if role != "split"}
        studies.append(replace(study, given=study.given | {"columns": others}))
    groups: list[str | None] = [*related] or [None]
    for group, tried in product(groups, studies):
        try:
            partition = tried.divided(group)
        except FeatureStoreError as error:
            fault = f"Training will stop: {error}"
            continue
        notes = [f"Subjects of one {group} stay on one side of the split."] if group else []
        if tried is not study:
            notes.append(
                f'The column "{roles["split"]}" is not used as the split, since it does not fit'
                f" with that. To use it, put each {group} whole on a side, and add it to columns."
            )
        notes += (each.found for each in straddlers(partition.table, partition.views, group))
        return tried.given, group, notes
    notes = [fault]
    if group:
        notes.append(
            f"Each {group} must stay on one side, and folds need three with each class. With fewer,"
            ' you can remove the line "split:" from the experiment. Relatives are then on both'
            " sides, and the score is too high."
        )
    return study.given, group, notes


def _probed(
    audio: str, present: Iterable[str]
) -> tuple[dict[str, AudioInfo], dict[str, AudioError]]:
    infos, faults = {}, {}
    for each in present:
        try:
            file = AudioFile(f"{audio}/{each}")
            info = file.probe(hashed=False)
            if info.encoding.endswith(("FLOAT", "DOUBLE")):
                first = (info.live() or [0])[0]
                deque(file.blocks(info._replace(channel=first)), 0)  # Only decoding shows a NaN.
            infos[each] = info
        except AudioError as error:
            faults[each] = error
    if not infos:
        raise FeatureStoreError("no recording can be read. {}: {}".format(*faults.popitem()))
    return infos, faults


def _channel(audio: str, infos: dict[str, AudioInfo]) -> Channel:
    """None if each file has only one sound to read, and else a choice that is dead in none."""
    try:
        for each, info in infos.items():
            if len(info.live()) > 1:
                deque(AudioFile(f"{audio}/{each}").blocks(info), 0)
    except AudioError:
        usable = (set(info.live(DOUBT) or range(info.channels)) for info in infos.values())
        shared = set.intersection(*usable)
        return min(shared) if shared else "mean"
    return None


def _labelled(
    base: dict[str, Any], recordings: list[str], sheet: Path | None, roles: dict[str, str]
) -> tuple[dict[str, Any], Labels, list[str]]:
    """The sheet that was named or, failing that, the first one nearby that fits the recordings."""
    notes: list[str] = []
    present = set(recordings)
    for path in [sheet] if sheet else nearby_sheets(base["audio"]):
        try:
            columns = guess_columns(path, present, Path(base["audio"]).name, roles)
            if not columns and not sheet:
                continue
            if (
                "label" in field_names(tuple(base["pattern"]))
                and columns.get("label", "").lower() == "group"
            ):
                del columns["label"]  # It is as likely to be a cage's group as the same labels.
            given = base | {"metadata": os.path.abspath(path), "columns": columns | roles}
            return (
                given,
                join_labels(validated(Dataset, given, path.name), Candidates(present)),
                notes,
            )
        except FeatureStoreError as error:
            if sheet:
                raise
            notes.append(f"Not used for labels: {error}")
    if roles:
        raise FeatureStoreError(" ".join([*notes, "Name the label sheet with --labels."]))
    return base, join_labels(validated(Dataset, base), Candidates(present)), notes


def _features(rate: int, rates: list[int]) -> Iterator[str]:
    resampled = f", sample_rate: {rate}" if len(rates) > 1 else ""
    window, bins, lowest = (0.005, 100, 1000) if rate >= ULTRASOUND else (0.03, 80, rate // 320)
    bins = max(min(bins, int(window * rate / 2)), 1)
    yield f"  spectrogram: {{kind: stft, window: {window}, bins: {bins}{resampled}}}"
    yield f"  scalogram: {{kind: cwt, bins: {bins}, fmin: {max(lowest, 1)}{resampled}}}"


def _mels(rate: int, rates: list[int]) -> Iterator[str]:
    size = round(0.025 * rate)
    shared = f"kind: mel, window: 0.025, overlap: 0.6, bins: {min(64, rate // 125)}"
    shared += "" if radices(size) and size % 2 == 0 else f", fft: {2 * quick_size(size / 2)}"
    shared += f", sample_rate: {rate}" if len(rates) > 1 else ""
    yield f"  mel: {{{shared}}}"
    yield f"  mfcc: {{{shared}, mfccs: 20}}"
    yield "  # whisper: {kind: embedding, model: openai/whisper-tiny, level: true}"


def _calls(rates: list[int], subjects: str) -> tuple[str, str]:
    """A feature's line, and what to tell. `subjects` is the heading of the sheet's subjects."""
    species = "rat" if re.search(r"(?<![a-z])rats?(?![a-z])", subjects.lower()) else "mouse"
    # Frames are a whole number of samples apart, and one feature has one step.
    odd = len(rates) > 1 and any(rate % 1000 for rate in rates)
    resampled = f", sample_rate: {rates[-1]}" if odd else ""
    line = f"calls: {{kind: calls, species: {species}{resampled}}}  # mouse or rat"
    if rates[0] < SPECIES[species].lowest_rate:
        return f"  # {line}", f"No calls are sought: {rates[0]:,} Hz is too slow for a {species}'s."
    return f"  {line}", f"`featurestore calls` will measure calls as a {species}'s. Check species."


def _experiment(dataset: str, duration: float) -> list[str]:
    length = 1.0 if duration >= 1 else max(round(duration, 1), 0.1)
    hop = length if duration > 60 else length / 2
    return [
        "experiments:",
        "  baseline: &baseline",
        f"    dataset: {_text(dataset)}",
        "    features: [spectrogram]",
        f"    segment: {{length: {length:g}, hop: {hop:g}}}",
        "    model: 2xconv_fc",
    ]


def _alternatives(voices: bool, calls: bool) -> list[str]:
    """A short sweep of the baseline, which is `{}`, and what else may do better."""
    if voices:
        others = ["{features: [mel]}"]
        others += [
            f"{{features: [mel, mfcc], model: {each}}}" for each in ("logistic_regression", "svm")
        ]
    else:
        others = ["{features: [scalogram]}", "{model: logistic_regression}"]
        others += ["{features: [calls], model: logistic_regression}"] * calls
    lines = ["  alternatives:", "    <<: *baseline", "    sweep:"]
    lines += [f"      - {each}" for each in ("{}", *others)]
    return lines + ["      # - {features: [whisper], model: logistic_regression}"] * voices


def _path(location: str, catalog: Path) -> str:
    """Relative if it is near the catalog, so that the two can move together."""
    for folder, prefix in zip(Path(os.path.abspath(catalog)).parents, ["", "../"], strict=False):
        if Path(location).is_relative_to(folder):
            return _text(prefix + Path(location).relative_to(folder).as_posix())
    return _text(location)


def _text(value: str) -> str:
    """Quoted, unless YAML is sure to read it as it stands."""
    plain = value.replace("_", "").replace("/", "").replace(".", "").isalnum()
    return value if plain and value.lower() != "null" else json.dumps(value, ensure_ascii=False)
