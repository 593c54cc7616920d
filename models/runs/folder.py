"""A run's folder, which holds a whole run or none, and where an unfinished one waits."""

import json
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from featurestore.errors import FeatureStoreError, listing
from featurestore.folders.base import CLUTTER
from featurestore.folders.local import move, remove
from featurestore.outputs import Output, digest, files_at, flush, receipt_of
from featurestore.plots.saving import FIGURE, FIGURES, figure_files
from featurestore.reports.methods import METHODS, METHODS_FILE

RECORD, METRICS, MODEL, SPLIT = "run.json", "metrics.json", "model", "split.csv"
HISTORY, REPORT, LEADERBOARD = "history.json", "report.html", "leaderboard.html"
CONTENTS = (
    RECORD,  # First in and last out: it marks the others as a run's.
    MODEL,
    SPLIT,
    "predictions.csv",
    "subjects.csv",
    HISTORY,
    "embeddings.zarr",
    REPORT,
    METRICS,  # Last in and first out: a run is finished when it has this.
)
DRAWN = ("learning", "embeddings", "examples", "estimates", "roc", "folds", "attention")
FOR_PAPER = {METHODS: METHODS_FILE} | dict.fromkeys(figure_files(*DRAWN), FIGURE)
"""Files that a user may edit, or keep others beside, so each is known by a receipt of its own."""
MARKS = {
    RECORD: Output("a run's record", rb'(?s)\{(?=.*"featurestore":).*"all_settings":'),
    METRICS: Output("a run's scores", rb'(?s)\{\s*"experiment":.*"counts":.*"findings":'),
}
"""Either shows that a folder holds a run, so one with the other damaged can still be replaced."""
REPORT_PAGE = Output("a run's report", rb"(?s).*: training report</title>")
_WEIGHTS = re.compile(rf"{MODEL}/fold-\d+/\w+\.safetensors")
_DRAFT = re.compile("[0-9a-f]{32}")


def write_json(value: Any, path: Path) -> None:
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        raise damaged(path) from None


def damaged(path: Path) -> FeatureStoreError:
    return FeatureStoreError(
        f"{path} is missing or damaged. Restore it, or train its run again with --overwrite."
    )


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def finished(self) -> bool:
        self.recover()
        return all((self.path / name).exists() for name in (METRICS, RECORD, MODEL))

    @property
    def holds_a_run(self) -> bool:
        """Whether a run is here, whole or not."""
        self.recover()
        return any(mark.recognises(self.path / name) for name, mark in MARKS.items())

    @property
    def unfinished(self) -> Path:
        """Where checkpoints and results gather, by fingerprint, until a run is whole."""
        return self.path / ".unfinished"

    @property
    def _arriving(self) -> Path:
        """A whole run, on its way into place. From the moment it exists, it is the folder's run."""
        return self.unfinished / "whole"

    def model(self, fold: int) -> Path:
        return self.path / MODEL / f"fold-{fold}"

    def digests(self, *places: Path) -> dict[str, str | None]:
        """Of every file at these places, by its path within the run."""
        files = (file for place in places for file in files_at(place))
        return {file.relative_to(self.path).as_posix(): digest(file) for file in files}

    def recover(self) -> None:
        """Finish moving a run into place, if the process that began it was killed."""
        if self._arriving.exists():
            with self._locked(wait=10):
                pass

    def check(self) -> None:
        """Refuse a folder in which a run would destroy anything but an earlier run."""
        if (self.path / LEADERBOARD).exists():
            raise FeatureStoreError(f"{self.path} holds a sweep. Choose another --out for one run.")
        self.refuse_foreign_files()

    def refuse_foreign_files(self) -> None:
        own = self._own_names()
        foreign = [n for n in CONTENTS if n not in own and os.path.lexists(self.path / n)]
        if MODEL in own:
            files = files_at(self.path / MODEL)
            names = (f.relative_to(self.path) for f in files if not CLUTTER.match(f.name))
            foreign += [str(name) for name in names if not _WEIGHTS.fullmatch(name.as_posix())]
        foreign += [
            name
            for name, kind in FOR_PAPER.items()
            if os.path.lexists(self.path / name) and not (own and kind.recognises(self.path / name))
        ]
        if os.path.lexists(self.path / FIGURES) and not (self.path / FIGURES).is_dir():
            foreign.append(FIGURES)
        if foreign:
            raise FeatureStoreError(
                f"{self.path} already holds {listing(foreign)}, which no run wrote, or which was"
                " edited since, and is never overwritten."
                " Move that away, or choose another --out."
            )

    def _own_names(self) -> set[str]:
        if not self.holds_a_run:
            return set()
        names = set(CONTENTS) - {REPORT}
        with suppress(FeatureStoreError, KeyError, TypeError):
            written = read_json(self.path / RECORD)["files"]
            names = {RECORD, *(name.partition("/")[0] for name in written)}
        return names | ({REPORT} if REPORT_PAGE.recognises(self.path / REPORT) else set())

    @contextmanager
    def claimed(self, fingerprint: str, overwrite: bool) -> Iterator["RunFolder"]:
        """A folder to fill, as it was left if the same run was interrupted.

        Its contents replace this folder's once the block ends without an error. Until then, the
        drafts of other runs are kept too.
        """
        with self._locked():
            self.check()
            if self.holds_a_run and not overwrite:
                held = "a run with other settings or data" if self.finished else "part of a run"
                raise FeatureStoreError(
                    f"{self.path} holds {held}."
                    " Choose another --out, or replace it with --overwrite."
                )
            draft = self.unfinished / fingerprint
            try:
                draft.mkdir(parents=True, exist_ok=True)
                for name in (METHODS, FIGURES):  # A kill may have left one without its receipt.
                    remove(draft / name)
                yield RunFolder(draft)
                flush(draft)
                self.check()
                move(draft, self._arriving)
            except OSError as error:
                raise FeatureStoreError(
                    f"The run for {self.path} stopped: {error}. Mend that, and repeat the command."
                ) from error
            self._move_in()

    def empty(self, keep: Collection[Path] = ()) -> None:
        """Remove the run's own files, but for those that resolve to a path in `keep`."""
        with self._locked():
            self.refuse_foreign_files()
            self._withdraw_paper()
            for name in reversed(CONTENTS):
                if (self.path / name).resolve() not in keep:
                    remove(self.path / name)

    def _withdraw_paper(self) -> None:
        for name, kind in FOR_PAPER.items():
            kind.withdraw(self.path / name)

    @contextmanager
    def _locked(self, wait: float = 0) -> Iterator[None]:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / ".lock", timeout=wait).acquire()
        except Timeout:
            raise FeatureStoreError(
                f"Another process is training into {self.path}. Wait, or choose another --out."
            ) from None
        except OSError as error:
            raise FeatureStoreError(
                f"Cannot write a run to {self.path}: {error.strerror}. Choose another --out."
            ) from None
        with lock:
            if self._arriving.exists():
                self._move_in()
            yield

    def _move_in(self) -> None:
        """Needs no room on the disk, and can be repeated from wherever it was cut off."""
        if (self._arriving / RECORD).exists():
            # The split stays until it is replaced, since other experiments may be reading it.
            for name in reversed(CONTENTS):
                if name not in (RECORD, SPLIT):
                    remove(self.path / name)
            self._withdraw_paper()
        # A receipt goes ahead of its file, so that no file of ours is ever without one.
        receipts = [str(Path(n).with_name(receipt_of(self._arriving / n).name)) for n in FOR_PAPER]
        for own in (*CONTENTS[:-1], *receipts, *FOR_PAPER, CONTENTS[-1]):
            if (self._arriving / own).exists():
                (self.path / own).parent.mkdir(exist_ok=True)
                move(self._arriving / own, self.path / own)
        for draft in list(self.unfinished.iterdir()):
            if _DRAFT.fullmatch(draft.name):
                remove(draft)
        remove(self._arriving)
        if not any(self.unfinished.iterdir()):
            self.unfinished.rmdir()
