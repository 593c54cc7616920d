"""A built dataset as it stands: its manifest, joined to the labels that its sheet has now."""

import os
import warnings
from collections.abc import Mapping
from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from featurestore.audio.folder import SUFFIXES
from featurestore.audio.info import AudioInfo
from featurestore.axes import END, RECORDING, START
from featurestore.catalog.dataset import ROLES
from featurestore.errors import FeatureStoreError, suggest
from featurestore.folders import reachable_files
from featurestore.labels.filters import check_spellings, column, matches
from featurestore.labels.join import Labels, Part, join_labels
from featurestore.labels.rows import Candidates
from featurestore.settings import as_tuple
from featurestore.storage.entry import Entry
from featurestore.storage.index import FeatureIndex
from featurestore.storage.keys import StoredFeature
from featurestore.storage.manifest import Manifest, read_as
from featurestore.storage.refs import Refs
from featurestore.text import composed

if TYPE_CHECKING:
    import pandas as pd

    from featurestore.annotations.collect import Annotations


class DatasetView:
    """Labels and annotations are read once, when they are first needed."""

    def __init__(self, refs: Refs, name: str, manifest: Manifest) -> None:
        self.name, self.store, self.catalog = name, refs.store, refs.catalog
        self.settings, self.manifest = refs.catalog.dataset(name), manifest
        self.audio: dict[str, AudioInfo] = {
            recording: info
            for recording, info in read_as(manifest.recordings, self.settings).items()
            if not self.settings.excludes(recording)
        }
        self._features: dict[str, StoredFeature] = {}
        self._indexes: dict[str, FeatureIndex] = {}

    @cached_property
    def _labels(self) -> Labels:
        manifest = self.manifest
        ids = Candidates(
            self.audio,
            {*manifest.recordings, *manifest.failed, *manifest.excluded} - self.audio.keys(),
            spare=lambda: [*manifest.retired, *reachable_files(self.settings.audio)],
        )
        return join_labels(self.settings, ids)

    @property
    def has_subjects(self) -> bool:
        """Without a source of subjects, each recording counts as its own."""
        return "subject" in self._labels.columns

    @cached_property
    def table(self) -> "pd.DataFrame":
        """A row for each recording: its id, subject, label, split and other columns, as text."""
        return self._tabled([*self._labels.cells.items()])

    def _tabled(self, rows: list[tuple[str, dict[str, str]]]) -> "pd.DataFrame":
        import pandas as pd

        columns: dict[str, list[str | None]] = {RECORDING: [recording for recording, _ in rows]}
        for name in dict.fromkeys([*ROLES, *self._labels.columns]):
            columns[name] = [cells.get(name) for _, cells in rows]
        if not self.has_subjects:
            columns["subject"] = columns[RECORDING]
        return pd.DataFrame(columns, dtype="str")

    @cached_property
    def part_table(self) -> "pd.DataFrame":
        """The table with `START` and `END`, and a row for each part that the sheet gives."""
        rows, bounds = [], []
        for recording, cells in self._labels.cells.items():
            duration = self.audio[recording].duration
            for part in self._labels.parts.get(recording, [Part(0.0, duration, 0, cells)]):
                if part.start and part.start >= duration:
                    raise FeatureStoreError(
                        f"{PurePath(str(self.settings.metadata)).name} row {part.row}: it starts at"
                        f" {part.start:g} s, past the end of {recording}, which lasts"
                        f" {duration:g} s. Write seconds from the recording's start."
                    )
                rows.append((recording, part.cells))
                bounds.append((part.start, min(part.end, duration)))
        return self._tabled(rows).assign(
            **{START: [start for start, _ in bounds], END: [end for _, end in bounds]}
        )

    def parts(
        self, table: "pd.DataFrame", where: Mapping[str, Any] | None = None
    ) -> "pd.DataFrame":
        """Rows of the table, each repeated for its parts in `part_table` that pass a filter."""
        parts = self.part_table
        if where:
            parts = parts[self.passing(where, parts)]
        differing = len(self.part_table) > len(self.table)
        own = [name for name in self.table if differing and name in table and name != RECORDING]
        own = [name for name in own if name not in ("subject", "split")]
        rows = table.drop(columns=[*own, START, END], errors="ignore")
        rows = rows.merge(parts[[RECORDING, *own, START, END]], on=RECORDING)
        return rows[list(dict.fromkeys([*table, START, END]))]

    @cached_property
    def marks(self) -> "Annotations":
        """The annotations, with the recordings that they cover and the place of each."""
        if not (location := self.settings.annotations):
            raise FeatureStoreError(
                f"dataset {self.name} has no annotations. Name their folder with annotations: in"
                " the catalog."
            )
        return self.marks_at(location)

    def marks_at(self, location: str) -> "Annotations":
        """The annotations of these recordings in any file or folder."""
        settings, manifest = self.settings, self.manifest
        sheets = [each.metadata for each in self.catalog.datasets.values() if each.metadata]
        ours = {*map(os.path.normpath, [self.catalog.store, *sheets])}

        def skip(path: str) -> bool:
            return os.path.normpath(f"{location}/{path}") in ours or settings.excludes(path)

        def spare() -> list[str]:
            files = [n for n in reachable_files(settings.audio) if n.lower().endswith(SUFFIXES)]
            return [*manifest.known, *manifest.failed, *manifest.excluded, *files]

        from featurestore.annotations.collect import Recordings, read_annotations

        recordings = Recordings(self.audio, settings.audio, spare)
        return read_annotations(location, recordings, clock=settings.annotation_time, skip=skip)

    @property
    def annotations(self) -> "pd.DataFrame":
        """A row a mark: recording, start, end, label, tier, low, high, and the files' others."""
        return self.marks.table

    def table_with_facts(self, rows: "pd.DataFrame | None" = None) -> "pd.DataFrame":
        """The table, and what the manifest knows. The sheet's own columns keep their names."""
        table = (self.table if rows is None else rows).copy()
        infos = [self.audio[recording] for recording in table[RECORDING]]
        for fact in ("duration", "sample_rate", "channels", "encoding", "key"):
            name = f"audio_{fact}" if fact in table or fact == "key" else fact
            table[name] = [getattr(info, fact) for info in infos]
        return table

    def exact_values(self, name: str) -> set[str]:
        """A column's values, if any that look alike are meant to differ. Two files always do."""
        ids = (RECORDING,) if self.has_subjects else (RECORDING, "subject")
        exact = name in (*self._labels.exact, *ids)
        return set(self.part_table[name].dropna()) if exact else set()

    def groups(self, name: str) -> "pd.Series":
        """A column by which recordings are grouped, and so one without look-alike values."""
        cells = column(self.table, name)
        check_spellings(cells, self.table[RECORDING], self.exact_values(str(cells.name)))
        return cells

    def passing(
        self, where: Mapping[str, Any] | None, rows: "pd.DataFrame | None" = None
    ) -> "pd.Series":
        """Which rows of the table pass a filter on the columns of `table_with_facts`."""
        table = self.table if rows is None else rows
        table = self.table_with_facts(table) if where else table
        kept = matches(table, where)
        for name, wanted in (where or {}).items():
            cells = column(table, name)
            exact = self.exact_values(str(cells.name))
            check_spellings(cells, table[RECORDING], exact, as_tuple(wanted))
            for value in as_tuple(wanted) if kept.any() else ():
                if not matches(table, {name: value}).any():
                    warnings.warn(f'no recording has {name} "{value}".', stacklevel=4)
        return kept

    def feature(self, name: str) -> StoredFeature:
        if name not in self._features:
            self._features[name] = self.manifest.stored(self.catalog.feature(name))
        return self._features[name]

    def index(self, feature: str) -> FeatureIndex:
        if feature not in self._indexes:
            self._indexes[feature] = FeatureIndex(self.store, self.feature(feature).key)
        return self._indexes[feature]

    def recording(self, recording: str | PurePath) -> str:
        """The id of a recording, as a user may type it."""
        if not isinstance(recording, str) or recording not in self.audio:
            typed = composed(str(recording).replace("\\", "/"))
            recording = next((each for each in self.audio if composed(each) == typed), typed)
        if recording not in self.audio:
            if reason := self.manifest.failed.get(recording):
                raise FeatureStoreError(f"{recording} could not be built: {reason}")
            hint = suggest(str(recording), self.audio)
            raise FeatureStoreError(f'dataset {self.name} has no recording "{recording}". {hint}')
        return recording

    def entry(self, feature: str, recording: str | PurePath) -> Entry:
        recording = self.recording(recording)
        index = self.index(feature)
        name = f"{index.feature_key}/{self.audio[recording].key}"
        return Entry(self.store, name, f"{feature} of {recording}", index)
