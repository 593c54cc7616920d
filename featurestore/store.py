"""The `FeatureStore`: one catalog's way to build and read its features."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from featurestore.build import run
from featurestore.build.summary import Summary
from featurestore.errors import FeatureStoreError, listing, suggest
from featurestore.folders import is_remote
from featurestore.parallel import Observer, executor, unobserved
from featurestore.progress import Progress, silent
from featurestore.reading import contents
from featurestore.reading.reader import Reader
from featurestore.reading.view import DatasetView
from featurestore.settings import validated

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from featurestore.comparisons.comparison import Comparison
    from featurestore.maintenance.verify import Verification
    from featurestore.reading.segments import Segments


class FeatureStore(Reader):
    """The features that a catalog describes. The catalog is read once, here.

    Times are in seconds and frequencies in Hz. Only `build` needs the audio.
    """

    def __init__(self, catalog: Path | str = "data_catalog.yaml") -> None:
        super().__init__(catalog)
        self._read: set[str] = set()

    def build(
        self,
        dataset: str | None = None,
        *,
        features: Iterable[str] | None = None,
        workers: int | None = None,
        device: str = "auto",
        scheduler: str | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
        observe: Observer = unobserved,
    ) -> Summary:
        """Compute what is missing, for one dataset or all of them.

        A recording that fails does not stop the others: it is in the summary's `failed`, and
        is warned of unless the caller follows the build through `progress`.
        """
        names = self._chosen(dataset)
        if not names:
            raise FeatureStoreError(f"{self.catalog.path.name} has no datasets. Add one.")
        chosen = [features] if isinstance(features, str) else features
        report = progress or silent
        with executor(workers, scheduler, observe) as pool:
            summary = run.build(self.refs, names, chosen, pool, report, device, dry_run)
        if summary.failed and not progress:
            warnings.warn(f"not built: {listing(summary.failed, 3)}", stacklevel=2)
        return summary

    def recordings(self, dataset: str) -> "pd.DataFrame":
        """A row for each recording: id, subject, label, split, the sheet's columns, duration."""
        return self._reading(dataset).table_with_facts()

    def annotations(self, dataset: str) -> "pd.DataFrame":
        """A row for each mark: recording, start, end, label, tier, low, high and other columns."""
        marks = self._reading(dataset).marks
        for note in marks.notes:
            warnings.warn(note, stacklevel=2)
        return marks.table

    def calls(self, dataset: str, feature: str = "calls", *, per: str = "call") -> "pd.DataFrame":
        """A row for each call, with its measures and the sheet's columns.

        With `per="recording"` or `"subject"`, a summary of each, with `call_rate` a minute.
        """
        from featurestore.analysis.calls import tabulate_calls

        return tabulate_calls(self._reading(dataset), feature, per)

    def compare(
        self,
        dataset: str | None = None,
        *,
        by: str | Sequence[str] = "label",
        where: Mapping[str, Any] | None = None,
        workers: int | None = None,
        progress: Progress | None = None,
        observe: Observer = unobserved,
        **choices: Any,
    ) -> "Comparison":
        """What differs between the groups in one or two columns. It builds what is missing.

        Also takes `control`, `group`, `adjust`, `within`, `outside`, `start`, `end` and
        `features`, as the command does. The result has `findings`, `table` and `save(folder)`.
        """
        from featurestore.comparisons.comparison import compare
        from featurestore.comparisons.question import Question
        from featurestore.comparisons.sources import Building

        if len(names := self._chosen(dataset)) != 1:
            raise FeatureStoreError(f"Name the dataset to compare. {suggest('', names)}")
        given = {key: own for key, own in choices.items() if own is not None}
        given |= {"dataset": names[0], "by": by, "where": where or {}}
        how = Building(workers, progress or silent, observe)
        return compare(self, validated(Question, given), how)

    def read(self, dataset: str, feature: str, recording: str) -> "xr.DataArray":
        """One recording's feature, in memory, as float32 (time, frequency)."""
        from featurestore.transforms.direct import labelled

        entry = self._reading(dataset, fresh=False).entry(feature, recording)
        array = labelled(entry.read(), self.catalog.feature(feature), entry.axes, feature)
        return array.assign_coords(recording=str(recording))

    def open(
        self, dataset: str, feature: str, *, where: Mapping[str, Any] | None = None
    ) -> "xr.DataArray":
        """A lazy (recording, time, frequency) array, NaN past each recording's end.

        `where` keeps the recordings on which every column matches one of its values.
        """
        from featurestore.reading.stack import stacked

        array = stacked(self._reading(dataset), feature, where)
        # Only the values become lazy blocks, so that `groupby("label")` works on the coordinates.
        return array.copy(
            deep=False, data=array.variable.chunk(array.encoding["preferred_chunks"]).data
        )

    def path(self, dataset: str, feature: str, recording: str) -> str:
        """Where an entry is, for any Zarr reader. Its chunks are checked first.

        A clip that shares a pack with others is first written out as an entry of its own.
        """
        return self._reading(dataset, fresh=False).entry(feature, recording).path()

    def segments(
        self,
        dataset: str,
        features: str | Sequence[str],
        *,
        length: float,
        hop: float | None = None,
        **choices: Any,
    ) -> "Segments":
        """Stretches of `length` seconds, one every `hop`, for any torch DataLoader.

        Also takes `where`, `target`, `normalize` and the other keys of an experiment's `segment`.
        """
        from featurestore.reading.tracks import dataset_segments

        return dataset_segments(self._reading(dataset), features, length=length, hop=hop, **choices)

    def segments_for(self, experiment: str, side: str, fold: int = 1, outer: int = 1) -> "Segments":
        """The `train`, `valid` or `test` segments of an experiment, for a model of your own.

        `outer` is the outer fold, and `fold` one of `split.folds` within it. Both count from 1.
        """
        from featurestore.splits.segments import segments_for

        for dataset in self.catalog.experiment(experiment).datasets:
            self._reading(dataset)
        return segments_for(self, experiment, side, fold, outer)

    def contents(self, dataset: str | None = None) -> list[contents.FeatureStatus]:
        """What is cached of each feature, and its size."""
        names = self._chosen(dataset)
        return [status for name in names for status in contents.statuses(self.refs, name)]

    def verify(
        self, dataset: str | None = None, *, repair: bool = False, progress: Progress | None = None
    ) -> "Verification":
        """Check every entry's checksums and, with `repair`, rebuild the damaged ones."""
        from featurestore.maintenance.verify import verify

        return verify(self, self._chosen(dataset), repair, progress or silent)

    def _reading(self, name: str, fresh: bool = True) -> DatasetView:
        """The dataset, with one warning if its folder is absent and `archived` does not say so."""
        view, settings = (
            self.dataset(name) if fresh else self._built(name),
            self.catalog.dataset(name),
        )
        if name not in self._read and not (settings.archived or is_remote(settings.audio)):
            self._read.add(name)
            with suppress(OSError):  # Reading needs no access to the audio.
                for note in self.cache_only(name):
                    warnings.warn(note, stacklevel=3)
        return view

    def _chosen(self, dataset: str | None) -> list[str]:
        return list(self.catalog.datasets) if dataset is None else [dataset]

    def __repr__(self) -> str:
        lines = (f"  {each.dataset}/{each.feature}: {each.cells()[2]}" for each in self.contents())
        return "\n".join([f"FeatureStore({str(self.catalog.path)!r})", *lines])

    def _repr_html_(self) -> str:
        import pandas as pd

        table = pd.DataFrame([each.cells() for each in self.contents()], columns=contents.HEADER)
        return f"<p><b>FeatureStore</b> {escape(self.folder.root)}</p>{table.to_html(index=False)}"
