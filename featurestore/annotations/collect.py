"""Finds the annotation files in a folder, and gives each mark to its recording."""

import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

from featurestore.annotations.mark import Mark, MarkFile, fault
from featurestore.annotations.tables import read_table
from featurestore.annotations.tiers import read_chat, read_elan, read_textgrid
from featurestore.audio.folder import DOCUMENTS, SUFFIXES, without_suffix
from featurestore.audio.info import AudioInfo
from featurestore.axes import RECORDING
from featurestore.catalog.dataset import Clock
from featurestore.errors import FeatureStoreError, listing, suggest
from featurestore.folders import Folder, folder_at, is_remote
from featurestore.folders.base import Skip
from featurestore.labels.copies import another_recording, copies_of
from featurestore.labels.rows import Names
from featurestore.labels.spelling import folded
from featurestore.text import composed

if TYPE_CHECKING:
    import pandas as pd

TIERED = {".textgrid": read_textgrid, ".eaf": read_elan, ".cha": read_chat}
TABLES = (".txt", ".csv", ".tsv", ".xlsx")
COLUMNS = {RECORDING: "str", "start": float, "end": float, "label": "str", "tier": "str"}
COLUMNS |= {"low": float, "high": float}
PLACE = ("\0file", "\0line")
OVERRUN = 0.06
"""Seconds by which a mark may pass its recording's end: times are rounded, and decoders differ."""
WORDS = (
    "(raven|audacity|praat|elan|chat|csv|txt|eaf|cha|corrected|edited"
    "|(annotation|label|mark|call|selection|table|textgrid|transcript)s?)"
)
ADDED = re.compile(rf"(\.table\.\d+|\.[^\W\d][^./]*|[ _-]{WORDS})$", re.IGNORECASE)
"""What a program or a person adds to a recording's name. `.5` is not: `m1.5` is not `m1`."""


@dataclass(frozen=True)
class Annotations:
    table: "pd.DataFrame"
    """A row a mark, in real seconds and Hz: `COLUMNS`, and then the files' other columns."""
    files: dict[str, list[str]]
    """The files about each recording that has any: its own, even empty, or a shared table."""
    sources: "pd.Series"
    """Each row's file."""
    lines: "pd.Series"
    notes: list[str]
    drawn_in: Clock
    """The time that the marks from Raven, Praat and the like were taken to count."""

    @property
    def places(self) -> "pd.Series":
        return self.sources + " line " + self.lines


class Placed(NamedTuple):
    recording: str
    name: str
    mark: Mark
    drawn: bool


class Recordings:
    """The recordings that annotations can be about."""

    def __init__(
        self,
        audio: Mapping[str, AudioInfo],
        folder: str,
        spare: Callable[[], Collection[str]] = tuple,
        complete: bool = True,
    ) -> None:
        """`spare` lists recordings that are left out, whose annotations are passed over.

        Unless the two are `complete`, annotations that fit neither are only noted, in `strays`.
        """
        self.complete, self.strays = complete, list[str]()
        self.audio, self.folder, self._spare = audio, folder, spare

    @cached_property
    def _names(self) -> Names:
        return Names({*self.audio, *self._spare()}, posixpath.basename(self.folder))

    @cached_property
    def _flat(self) -> bool:
        return len(set(map(posixpath.dirname, self._names.recordings))) == 1

    def fitting(self, typed: Collection[str]) -> list[str]:
        """The recordings that the first name to fit any can mean."""
        # The audio may have been converted since it was marked.
        converted = (without_suffix(name) for name in typed if name.lower().endswith(SUFFIXES))
        fits = next(filter(None, map(self._names.fitting, [*typed, *converted])), [])
        if len(set(map(without_suffix, fits))) == 1:
            # A file that was converted, and then excluded, is no rival of its copy.
            return [each for each in fits if each in self.audio] or fits
        return fits

    def named_by(self, name: str, loosely: bool) -> list[str]:
        """The recordings that an annotation file's path can mean.

        `loosely`, its folders do not count if the recordings are all in one.
        """
        *folders, stem = without_suffix(name).split("/")
        stems = [stem]
        while (shorter := ADDED.sub("", stems[-1])) not in ("", stems[-1]):
            stems.append(shorter)
        ways = [folders, _telling(name), *([[]] if loosely and self._flat else [])]
        return self.fitting(["/".join([*way, each]) for each in stems for way in ways])

    def truly(self, fits: list[str], place: str, typed: Collection[str], beside: Path) -> list[str]:
        """Those that fit, unless a path leads to another recording of the same name."""
        for path in typed:
            if (alike := copies_of(path, beside, fits, self.folder)) is not None:
                if not alike and self.complete and not self.audio.keys().isdisjoint(fits):
                    problem = another_recording(path, fits[0], posixpath.basename(self.folder))
                    raise FeatureStoreError(f"{place}: {problem}")
                return alike or (fits if self.complete else [])
        return fits

    def one(self, fits: list[str], place: str, typed: str) -> str | None:
        """The recording that is meant, or None if it is left out."""
        if not fits and not self.complete:
            self.strays.append(place)
        elif not fits:
            raise FeatureStoreError(
                f'{place}: "{typed}" fits no recording under {posixpath.basename(self.folder)}/.'
                f" {suggest(typed, self.audio)} Correct the name, or remove the annotations."
            )
        if self.audio.keys().isdisjoint(fits):
            return None
        if fits[1:]:
            raise FeatureStoreError(
                f'{place}: "{typed}" fits {listing(sorted(fits))}. Give its folder too.'
            )
        return fits[0]


def _telling(name: str) -> list[str]:
    """A file's folders that tell recordings apart: day9/m01.txt is not about day8/m01.wav."""
    return [each for each in name.split("/")[:-1] if not re.fullmatch(WORDS, each, re.IGNORECASE)]


def read_annotations(
    location: str,
    recordings: Recordings,
    *,
    clock: Clock | None = None,
    drawn_in: Clock | None = None,
    skip: Skip = lambda path: False,
) -> Annotations:
    """All the annotations in a folder, but for the files that `skip` names, or in one file.

    `clock` is the time that all of them count, and `drawn_in` that of Raven, Praat and the like.
    """
    placed: list[Placed] = []
    covered: dict[str, list[str]] = {}
    untimed, count = [], 0
    folder, names, alone = _listed(location, skip)
    own = [posixpath.basename(recordings.folder)]
    loosely = not any(_telling(name)[-1:] == own for name in names)
    homes: dict[str, str] = {}
    for name in names:
        fits = recordings.named_by(name, loosely)
        if (file := _read(folder, name, alone or bool(fits))) is None:
            continue
        if len(fits) == 1 and not file.shared:
            other = homes.setdefault(fits[0], name)
            if _telling(other) != _telling(name):
                raise FeatureStoreError(
                    f"{other} and {name} both fit {fits[0]}, from different folders. Name only one"
                    " folder as the annotations, or put the files side by side to use both."
                )
        count += 1
        untimed += file.notes
        owners: dict[tuple[str, ...], str | None] = {}
        if not file.shared or (len(fits) == 1 and not file.marks):
            fits = fits or recordings.fitting(file.media)
            if fits or file.marks:
                place = f"{name} line {file.marks[0].line}" if file.marks else name
                owners[()] = recordings.one(fits, place, without_suffix(name))
        before = len(placed)
        for mark in file.marks:
            if mark.files not in owners:
                fits, place = recordings.fitting(mark.files), f"{name} line {mark.line}"
                fits = recordings.truly(fits, place, mark.files, Path(folder.address(name)).parent)
                owners[mark.files] = recordings.one(fits, place, mark.files[-1])
            if recording := owners[mark.files]:
                placed.append(Placed(recording, name, mark, file.drawn))
        if file.running:
            _refuse_running_times(placed[before:], recordings.audio)
        for recording in filter(None, dict.fromkeys(owners.values())):
            covered.setdefault(recording, []).append(name)
    if not count:
        raise FeatureStoreError(
            f"there are no annotations in {location}. They are Raven tables, Audacity labels,"
            ' TextGrid, ELAN or CHAT files, or tables with the columns "start" and "end".'
        )
    notes = [f"Not used, since they have no times: {listing(untimed)}."] if untimed else []
    if recordings.strays:
        notes.append(f"Annotations of no recording here: {listing(recordings.strays)}.")
    drawn_in = clock or drawn_in or _drawing_clock(placed, recordings.audio)
    table = _table(list(_in_real_time(placed, recordings.audio, clock, drawn_in)))
    sources, lines = map(table.pop, PLACE)
    return Annotations(table, covered, sources, lines, notes, drawn_in)


def _listed(location: str, skip: Skip) -> tuple[Folder, list[str], bool]:
    """The folder, the files in it that could be annotations, and whether one was named alone."""
    suffixes = (*TIERED, *TABLES)
    if location.lower().endswith(suffixes) if is_remote(location) else Path(location).is_file():
        parent, name = posixpath.split(location.replace(os.sep, "/"))
        if (folder := folder_at(parent or ".")).exists(name):
            return folder, [name], True
    elif (files := (folder := folder_at(location)).walk(skip=skip)) or folder.exists():
        # Excel keeps a lock file, ~$name, beside a workbook that is open.
        others = (*DOCUMENTS, "~$")
        names = [name for name in sorted(files) if name.lower().endswith(suffixes)]
        return (
            folder,
            [n for n in names if not posixpath.basename(n).lower().startswith(others)],
            False,
        )
    raise FeatureStoreError(
        f"there is no folder or file of annotations {location}. Check the path."
    )


def _read(folder: Folder, name: str, named: bool) -> MarkFile | None:
    path = Path(folder.address(name))
    try:
        with ExitStack() as cleanup:
            if is_remote(folder.root):
                path = Path(cleanup.enter_context(TemporaryDirectory()), path.name)
                path.write_bytes(folder.read(name))
            if reader := TIERED.get(path.suffix.lower()):
                return reader(path, name)
            return read_table(path, name, named)
    except OSError as error:
        raise FeatureStoreError(f"cannot read {name}: {error.strerror}. Mend that.") from None


def _refuse_running_times(placed: list[Placed], audio: Mapping[str, AudioInfo]) -> None:
    """Raises if every recording's marks begin only after the length of those before it."""
    firsts: dict[str, Placed] = {}
    for each in sorted(placed, key=lambda each: each.mark.start):
        firsts.setdefault(each.recording, each)
    later = [*firsts.values()][1:]
    passed = accumulate(audio[name].samples / audio[name].file_rate for name in firsts)
    if later and all(each.mark.start >= time for each, time in zip(later, passed, strict=False)):
        raise fault(
            later[0].name,
            later[0].mark.line,
            "its times seem to run on from one recording into the next. In Raven, add the"
            " measurement File Offset (s), and save the table again.",
        )


def _in_real_time(
    placed: list[Placed], audio: Mapping[str, AudioInfo], clock: Clock | None, drawn_in: Clock
) -> Iterator[Placed]:
    """The marks on the store's time axis, each within its recording."""
    for each in placed:
        mark, info = each.mark, audio[each.recording]
        slowed = info.sample_rate / info.file_rate
        factor = slowed if (drawn_in if each.drawn else clock) == "file" else 1
        if mark.start < -OVERRUN or mark.end < mark.start:
            problem = f"it runs from {mark.start:g} to {mark.end:g} s. Correct its times."
            raise fault(each.name, mark.line, problem)
        if mark.end > info.duration * factor + OVERRUN:
            remedy = "Check that it is in seconds, and about this recording."
            if slowed != factor:
                remedy = "If it counts the time-expanded file's seconds, set annotation_time: file."
            raise fault(
                each.name,
                mark.line,
                f"it ends at {mark.end:g} s, past the end of {each.recording}, which lasts"
                f" {info.duration * factor:g} s. {remedy}",
            )
        start, end = (min(max(time / factor, 0), info.duration) for time in (mark.start, mark.end))
        low, high = (edge and edge * factor for edge in (mark.low, mark.high))
        yield each._replace(mark=mark._replace(start=start, end=end, low=low, high=high))


def _drawing_clock(placed: list[Placed], audio: Mapping[str, AudioInfo]) -> Clock:
    """A program shows a time-expanded file as it plays, unless it was told the true rate."""
    pairs = [(each, audio[each.recording]) for each in placed if each.drawn]
    pairs = [(each, info) for each, info in pairs if info.sample_rate != info.file_rate]
    if not pairs or any(each.mark.end > info.duration + OVERRUN for each, info in pairs):
        return "file"
    if heights := [each.mark.high / info.file_rate for each, info in pairs if each.mark.high]:
        return "real" if max(heights) > 0.501 else "file"
    raise FeatureStoreError(
        f"{pairs[0][0].name}: {pairs[0][0].recording} is time-expanded, and these marks could count"
        " its slowed seconds or real ones. Set annotation_time: file, or annotation_time: real."
    )


def _table(placed: list[Placed]) -> "pd.DataFrame":
    import pandas as pd

    spelled: dict[str, str] = {name: name for name in COLUMNS}
    rows, first_in = [], dict[object, str]()
    for recording, name, mark, _ in placed:
        row = {
            spelled.setdefault(folded(own), own): composed(cell)
            for own, cell in mark.others.items()
        }
        texts = (text and composed(text) for text in (mark.label, mark.tier))
        values = recording, mark.start, mark.end, *texts, mark.low, mark.high
        whole = row | dict(zip(COLUMNS, values, strict=True))
        # A copy of a file adds no marks.
        if first_in.setdefault(tuple(whole.items()), name) == name:
            rows.append(whole | dict(zip(PLACE, (name, str(mark.line)), strict=True)))
    types = {name: COLUMNS.get(name, "str") for name in [*spelled.values(), *PLACE]}
    table = pd.DataFrame(rows, columns=[*types]).astype(types)
    return table.sort_values([RECORDING, "start", "end"], kind="stable", ignore_index=True)
