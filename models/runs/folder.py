"""A run's folder, which holds a whole run or none, and where an unfinished one waits."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from featurestore.errors import FeatureStoreError, listing
from featurestore.folders.local import remove

RECORD, METRICS, MODEL = "run.json", "metrics.json", "model"
HISTORY, REPORT, LEADERBOARD = "history.json", "report.html", "leaderboard.html"
CONTENTS = (
    MODEL,
    "split.csv",
    "predictions.csv",
    "subjects.csv",
    HISTORY,
    "embeddings.zarr",
    REPORT,
    RECORD,
    METRICS,  # Last in and first out: a run is finished when it has this.
)


def write_json(value: Any, path: Path) -> None:
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        raise FeatureStoreError(
            f"{path} is missing or damaged. Restore it, or train with --overwrite."
        ) from None


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def finished(self) -> bool:
        return all((self.path / name).exists() for name in (METRICS, RECORD, MODEL))

    @property
    def unfinished(self) -> Path:
        """Where checkpoints and results gather, by fingerprint, until a run is whole."""
        return self.path / ".unfinished"

    def model(self, fold: int) -> Path:
        return self.path / MODEL / f"fold-{fold}"

    def finished_as(self) -> str | None:
        """The fingerprint of the finished run, if there is one."""
        return read_json(self.path / RECORD).get("fingerprint") if self.finished else None

    @contextmanager
    def claimed(self, fingerprint: str, overwrite: bool) -> Iterator["RunFolder"]:
        """A folder to fill, as it was left if the same run was interrupted.

        Its contents replace this folder's once the block ends without an error. Until then, the
        drafts of other runs are kept too.
        """
        if (self.path / LEADERBOARD).exists():
            raise FeatureStoreError(f"{self.path} holds a sweep. Choose another --out for one run.")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / ".lock", timeout=0).acquire()
        except Timeout:
            raise FeatureStoreError(
                f"Another process is training into {self.path}. Wait, or choose another --out."
            ) from None
        except OSError as error:
            raise FeatureStoreError(
                f"Cannot write a run to {self.path}: {error.strerror}. Choose another --out."
            ) from None
        with lock:
            if not overwrite:
                self._refuse_to_replace(fingerprint)
            draft = self.unfinished / fingerprint
            draft.mkdir(parents=True, exist_ok=True)
            yield RunFolder(draft)
            self._publish(draft)

    def _refuse_to_replace(self, fingerprint: str) -> None:
        if self.finished:
            raise FeatureStoreError(
                f"{self.path} holds a run with other settings or data."
                " Choose another --out, or replace it with --overwrite."
            )
        present = [name for name in CONTENTS if (self.path / name).exists()]
        # A draft that was begun with consent can have been killed while it moved into place.
        if present and not (self.unfinished / fingerprint / METRICS).exists():
            raise FeatureStoreError(
                f"{self.path} already holds {listing(present)}."
                " Choose another --out, or replace them with --overwrite."
            )

    def empty(self) -> None:
        """Remove the run's own files, and nothing else."""
        for name in reversed(CONTENTS):
            remove(self.path / name)

    def _publish(self, draft: Path) -> None:
        self.empty()
        for name in CONTENTS:
            made = draft / name
            if name == MODEL:  # Copied, so that a kill at this point loses no training.
                shutil.copytree(made, self.path / name)
            elif made.exists():
                made.rename(self.path / name)
        remove(self.unfinished)
