"""Reads Raven's selection tables, Audacity's labels, and any table with starts and ends."""

import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from featurestore.annotations.mark import Mark, MarkFile, fault
from featurestore.errors import FeatureStoreError, listing
from featurestore.labels.sheet import HEADER_WITHIN, Sheet, grids, read_text, table_under
from featurestore.labels.spelling import folded
from featurestore.numerals import decimal_mark, number, seconds

HEADERS = {
    "start": ["start", "begin", "onset", "tstart", "tmin", "xmin", "from"],
    "end": ["end", "stop", "offset", "tend", "tmax", "xmax", "to"],
    "duration": ["duration", "delta", "dur", "length"],
    "offset": ["fileoffset"],
    "low": ["low", "lowfreq", "minfreq", "freqmin", "fmin"],
    "high": ["high", "highfreq", "maxfreq", "freqmax", "fmax"],
    "label": ["label", "annotation", "calltype", "type", "class", "category", "species", "text"],
    "tier": ["tier", "speaker"],
    "file": ["recording", "beginpath", "beginfile", "file", "path", "audio", "wav", "sound"],
}
"""What each column may be called, best first, as `_meaning` spells it."""
UNITS = {"s": 1, "sec": 1, "secs": 1, "seconds": 1, "ms": 1e-3, "msec": 1e-3, "min": 60}
UNITS |= {"milliseconds": 1e-3, "minutes": 60, "hz": 1, "khz": 1e3}
TIMES, FREQUENCIES = ("start", "end", "duration", "offset"), ("low", "high")
RAVEN = ("selection", "view", "channel")
MISSING = {"na", "n/a", "nan", "null", "none", "-"}
AUDACITY = re.compile(r"\s*(-?\d[\d.,e+-]*)[\t ]+(-?\d[\d.,e+-]*)(?:[\t ]+(.*))?")


def read_table(path: Path, name: str, named: bool) -> MarkFile | None:
    """The marks in a file, or None if it is another kind of table, or prose.

    One that is `named` for a recording is taken to be about it, and may be empty.
    """
    lines = [] if path.suffix.lower().startswith(".xls") else read_text(path).splitlines()
    first = next(filter(str.strip, lines), "")
    if path.suffix.lower() == ".txt" and AUDACITY.fullmatch(first) and (named or "\t" in first):
        return _audacity(lines, name)
    sheets, numeric = [], False
    for title, grid in grids(path, None):
        for top, row in islice(grid.items(), HEADER_WITHIN):
            roles = _roles(row)
            if "start" in roles and roles.keys() & {"end", "duration"}:
                sheets.append((title, _marks(table_under(name, grid, top, ()))))
                break
            numeric |= sum(seconds(cell) is not None for cell in row) > 1
        if sheets and not title:
            break
    if sheets[1:]:
        raise FeatureStoreError(
            f"{name} has annotations on several worksheets: {listing(dict(sheets))}. Keep one."
        )
    if sheets:
        return sheets[0][1]
    if named and any(AUDACITY.fullmatch(line) and "\t" in line for line in lines):
        return _audacity(lines, name)
    if named and numeric:
        raise FeatureStoreError(
            f'{name} has no columns "start" and "end". Name them so in its first line or, if it'
            " holds no annotations, move it or exclude it."
        )
    return MarkFile([]) if named and lines[:1] in ([], [first]) and not first else None


def _meaning(header: str) -> tuple[str, float]:
    """`Begin Time (ms)` is `begin`, in thousandths."""
    words = re.findall(r"[^\W_]+", folded(re.sub("(?<=[a-z]{2})(?=[A-Z])", " ", header)))
    unit = UNITS[words.pop()] if words[1:] and words[-1] in UNITS else 1
    name = "".join(words).replace("frequency", "freq")
    return re.sub("^(time|call(?!type))|(?<=.)(time|name)$|(?<=[ovd])file(name)?$", "", name), unit


def _roles(header: Iterable[str]) -> dict[str, list[str]]:
    """The columns that can take each role."""
    meant = [(own, _meaning(own)[0].replace("filepath", "path")) for own in header]
    found = {
        role: [own for name in names for own, meaning in meant if meaning == name]
        for role, names in HEADERS.items()
    }
    return {role: columns for role, columns in found.items() if columns}


def _marks(sheet: Sheet) -> MarkFile:
    roles, raven = _roles(sheet.columns), {folded(own): own for own in sheet.columns}
    drawn = "begin time (s)" in raven and "selection" in raven
    if drawn:
        # Raven's Max Freq is the loudest frequency, and no edge of the box.
        roles["high"] = [own for own in roles.get("high", []) if "high" in folded(own)]
        roles.setdefault("label", _typed_columns(sheet))
    source = {role: columns[0] for role, columns in roles.items() if columns}
    if "end" in source:
        source.pop("duration", None)
    numeric = {role: source[role] for role in (*TIMES, *FREQUENCIES) if role in source}
    units = {role: _meaning(own)[1] for role, own in numeric.items()}
    mark = decimal_mark(row.get(own, "") for row in sheet.rows.values() for own in numeric.values())
    taken = {*numeric.values(), *roles.get("file", ())}
    marks: dict[object, Mark] = {}
    for line, row in sheet.rows.items():
        found = {}
        for role, own in numeric.items():
            typed = row.get(own, "")
            value = (seconds if role in TIMES else number)(typed, mark)
            if value is not None:
                found[role] = value * (1 if re.search("[:s]", typed) else units[role])
            elif role in TIMES or (typed and folded(typed) not in MISSING):
                problem = f'is "{typed}"' if typed else "is empty"
                raise fault(sheet.name, line, f"{own} {problem}. Write a number such as 1.5.")
        start = found["start"]
        end = found["end"] if "end" in found else start + found["duration"]
        if "offset" in found:
            # Raven's times run on through a sequence of files.
            start, end = found["offset"], found["offset"] + end - start
        files = tuple(row[own] for own in roles.get("file", ()) if own in row)
        if "file" in roles and not files:
            raise fault(sheet.name, line, f'no file in "{source["file"]}". Fill or delete it.')
        label, tier = (row.get(source.get(role, "")) for role in ("label", "tier"))
        others = {own: cell for own, cell in row.items() if own not in taken}
        low, high = map(found.get, FREQUENCIES)
        new = Mark(line, start, end, label, tier, low, high, others, files)
        # A selection has a row for each view, and only a spectrogram's has its frequencies.
        view = folded(row.get(raven.get("view", ""), "")) if drawn else ""
        key = (files, row.get(raven["selection"]), start, end) if view else line
        if (old := marks.setdefault(key, new)) is not new:
            old, new = (old, new) if view.startswith("spectrogram") else (new, old)
            others = {**old.others, **new.others}
            marks[key] = new._replace(label=new.label or old.label, others=others)
    running = drawn and "offset" not in numeric
    return MarkFile([*marks.values()], drawn=drawn, shared="file" in roles, running=running)


def _typed_columns(sheet: Sheet) -> list[str]:
    """The columns of a Raven table that hold words, which the annotator added."""
    return [
        own
        for own in sheet.columns
        if not re.match(rf"({'|'.join(RAVEN)}|begin|end)\b", folded(own))
        and any(seconds(row[own]) is None for row in sheet.rows.values() if own in row)
    ]


def _audacity(lines: list[str], name: str) -> MarkFile:
    """A line holds a start, an end and a label. One that starts with `\\` adds frequencies."""
    marks: list[Mark] = []
    for line, text in enumerate(lines, 1):
        if not text.strip():
            continue
        band = bool(marks) and text.lstrip().startswith("\\")
        found = AUDACITY.fullmatch(text.lstrip().removeprefix("\\") if band else text)
        one, other = map(number, found.group(1, 2)) if found else (None, None)
        if not found or one is None or other is None:
            raise fault(
                name,
                line,
                f'expected a start, an end and a label, but found "{text:.40}". Mend it.',
            )
        if band:
            # An edge that was not drawn is -1.
            low, high = (edge if edge >= 0 else None for edge in (one, other))
            marks[-1] = marks[-1]._replace(low=low, high=high)
        else:
            marks.append(Mark(line, one, other, (found[3] or "").strip() or None))
    return MarkFile(marks)
