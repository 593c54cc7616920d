"""Finds each recording's row in a label sheet, by its file's name or its subject."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import product
from pathlib import Path, PurePath

from featurestore.audio.folder import without_suffix
from featurestore.catalog import patterns
from featurestore.catalog.dataset import Dataset
from featurestore.errors import listing, suggest
from featurestore.labels.copies import another_recording, copies_of
from featurestore.labels.sheet import Sheet
from featurestore.labels.spelling import folded, lookalikes, plain, refuse_lookalikes
from featurestore.text import composed

ABSOLUTE = re.compile(r"/|[a-z]:/")


@dataclass(frozen=True)
class Candidates:
    """The ids that a row can mean."""

    present: Collection[str]
    left_out: Collection[str] = ()
    """Excluded or unreadable files, whose rows are passed over."""
    unopened: Callable[[], Collection[str]] = tuple
    """More of those, in excluded folders. Sought only for a row that gives no whole path."""
    spare: Callable[[], Collection[str]] = tuple
    """More whose rows are passed over, sought only for a row that fits nothing else."""
    hints: Mapping[str, str] = field(default_factory=dict)
    """What to say if a row names one of these former recordings."""
    complete: bool = True
    """Otherwise a row is also passed over if its path leads to another file."""


def match_rows(
    sheet: Sheet, dataset: Dataset, ids: Candidates, exact: Collection[str]
) -> tuple[dict[str, list[int]], list[int]]:
    """The numbers of each recording's rows, and those of the subjects that have no recording."""
    if dataset.columns.file:
        return _one_row_each(sheet, dataset, _by_file(sheet, dataset, ids)), []
    pairs = list(_by_subject(sheet, dataset, ids, "subject" in exact))
    idle = sheet.rows.keys() - {number for _, number in pairs}
    return _one_row_each(sheet, dataset, iter(pairs)), sorted(idle)


def _by_file(sheet: Sheet, dataset: Dataset, ids: Candidates) -> Iterator[tuple[str, int]]:
    folder, present = PurePath(dataset.audio).name, set(ids.present)
    known, beside = {*present, *ids.left_out}, Path(str(dataset.metadata)).parent
    names = cache(lambda: Names({*known, *ids.unopened()}, folder))
    spare = cache(lambda: Names(ids.spare(), folder))
    for number, row in sheet.rows.items():
        name = row.get(str(dataset.columns.file))
        if name is None:
            raise sheet.error(number, f'no file in "{dataset.columns.file}". Fill or delete it.')
        path = name.replace("\\", "/")
        # A row within an excluded folder is passed over without opening it.
        if "/" in path and path not in known and dataset.excludes(path.partition("/")[0] + "/"):
            continue
        fits = [path] if path in known else sorted(names().fitting(name))
        alike = None if path in known else copies_of(path, beside, fits, dataset.audio)
        if alike is not None:
            if not alike and not ids.complete:
                continue
            if not alike and not present.isdisjoint(fits):
                raise sheet.error(number, another_recording(name, fits[0], folder))
            fits = alike or fits
        if present.isdisjoint(fits) and (fits or dataset.excludes(path) or spare().fitting(name)):
            continue
        if not fits:
            hints = [ids.hints[each] for each in Names(ids.hints, folder).fitting(name)]
            hint = suggest(name, ids.present) if present else "Check audio: in the catalog."
            raise sheet.error(
                number, f'no audio file "{name}" under {folder}/. {hints[0] if hints else hint}'
            )
        if len(fits) > 1:
            raise sheet.error(number, f'"{name}" fits {listing(fits)}. Give its whole path.')
        yield fits[0], number


def _by_subject(
    sheet: Sheet, dataset: Dataset, ids: Candidates, exact: bool
) -> Iterator[tuple[str, int]]:
    """A row's `1` is the files' `01`, so long as the sheet and the files each have one spelling."""
    numbers: dict[str, list[int]] = {}
    for number, row in sheet.rows.items():
        if (subject := row.get(str(dataset.columns.subject))) is None:
            raise sheet.error(number, f'no subject in "{dataset.columns.subject}". Fill it in.')
        numbers.setdefault(composed(subject), []).append(number)
    files: dict[str, list[str]] = {}
    for recording in sorted(ids.present):
        if subject := (patterns.fields(dataset.pattern, recording) or {}).get("subject"):
            files.setdefault(subject, []).append(recording)
    if not exact:
        refuse_lookalikes(
            "subject", lookalikes(numbers), lambda name: f"{sheet.name} row {numbers[name][0]}"
        )
        refuse_lookalikes("subject", lookalikes(files), lambda name: files[name][0])
        numbers = {plain(name): rows for name, rows in numbers.items()}
    for name, recordings in files.items():
        yield from product(recordings, numbers.get(name if exact else plain(name), []))


def _one_row_each(
    sheet: Sheet, dataset: Dataset, pairs: Iterator[tuple[str, int]]
) -> dict[str, list[int]]:
    """One row for each recording or, where the sheet has starts and ends, for each of its parts."""
    rows: dict[str, dict[tuple[str | None, ...], int]] = {}
    limits = list(filter(None, [dataset.columns.start, dataset.columns.end]))
    for recording, number in pairs:
        part = tuple(map(sheet.rows[number].get, limits)) if limits else ()
        first = rows.setdefault(recording, {}).setdefault(part, number)
        for name in sheet.columns if first != number else ():
            one, other = sheet.rows[first].get(name, ""), sheet.rows[number].get(name, "")
            if one != other and name != dataset.columns.file:
                raise sheet.error(
                    number,
                    f'{recording} has {name} "{other}" here but "{one}" in row {first}. '
                    "Correct or delete one of the rows.",
                )
    return {recording: [*parts.values()] for recording, parts in rows.items()}


class Names:
    """Recordings that can be found without their folder, their extension or their letter case."""

    def __init__(self, recordings: Collection[str], folder: str) -> None:
        self.recordings, self.folder = recordings, folded(folder)
        self._former: list[str] | None = None
        """The folder that absolute paths start with, where it had another name."""

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        """Each recording under every ending of its path. A whole path starts with a slash."""
        found = defaultdict(list)
        for recording in self.recordings:
            for path in (folded(recording), folded(without_suffix(recording))):
                parts = path.split("/")
                found[f"/{path}"].append(recording)
                for start in range(len(parts)):
                    found["/".join(parts[start:])].append(recording)
        return dict(found)

    def fitting(self, typed: str) -> list[str]:
        """The recordings that this name can mean."""
        path = folded(typed).replace("\\", "/")
        parts = [part for part in path.split("/") if part not in ("", ".")]
        if found := self._by_ending.get("/".join(parts)):
            whole = [each for each in found if folded(each) == "/".join(parts)]
            return whole or found
        # Leading folders are dropped only where they lie outside the audio folder.
        # Otherwise a row for a missing day9/m01.wav would label another m01.wav.
        for start in range(1, len(parts)):
            found = self._by_ending.get("/" + "/".join(parts[start:]), [])
            if parts[start - 1] == self.folder:
                return found
            if found and ABSOLUTE.match(path) and self._former in (None, parts[:start]):
                self._former = parts[:start]
                return found
        return []
