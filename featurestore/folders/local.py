"""A folder on a disk, where a rename publishes a directory at once."""

import os
import re
import shutil
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from featurestore.errors import FeatureStoreError
from featurestore.folders.base import CLUTTER, Folder, Skip, Stamp
from featurestore.folders.stamps import stamp_of
from featurestore.process import WINDOWS

BROKEN_LINK, UNREADABLE = Stamp(0, 0, 0), Stamp(0, 0, 1)
STAGING = "staging"
STAGED = re.compile("[0-9a-f]{24}")
PAUSES = [0.01 * 2**attempt for attempt in range(8)]


def move(source: Path | str, target: Path | str) -> None:
    """Rename, replacing a file. Windows refuses while a reader or a virus scanner has one open."""
    for pause in PAUSES if WINDOWS and not os.path.isdir(target) else ():
        with suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(pause)
    os.replace(source, target)


def remove(path: Path) -> None:
    """Delete a file or a directory, if it is there. A link is not followed."""
    with suppress(FileNotFoundError):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


class LocalFolder(Folder):
    def exists(self, name: str = "") -> bool:
        return os.path.exists(self.address(name))

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return file.read()

    def read_into(self, name: str, buffer: memoryview) -> tuple[int, bytes]:
        with open(self.address(name), "rb") as file:
            return file.readinto(buffer), file.read()

    def read_part(self, name: str, offset: int, buffer: memoryview) -> int:
        with open(self.address(name), "rb") as file:
            file.seek(offset)
            return file.readinto(buffer)

    def open(self, name: str) -> BinaryIO:
        return open(self.address(name), "rb", buffering=0)

    def stamp(self, name: str) -> Stamp:
        return stamp_of(self.address(name))

    def walk(self, name: str = "", skip: Skip = lambda path: False) -> dict[str, Stamp]:
        found = {}
        # Links are followed, except back into a directory that holds them.
        pending: list[tuple[str, str, tuple[str, ...]]] = [(self.address(name), "", ())]
        while pending:
            directory, prefix, above = pending.pop()
            if (real := os.path.realpath(directory)) in above:
                continue
            with suppress(FileNotFoundError), os.scandir(directory) as items:
                for item in items:
                    if CLUTTER.match(item.name):
                        continue
                    path = prefix + item.name
                    try:
                        if item.is_dir():
                            if not skip(f"{path}/"):
                                pending.append((item.path, f"{path}/", (*above, real)))
                        elif not skip(path):
                            found[path] = stamp_of(item.path)
                    except OSError as error:  # It is listed, so that reading it names it.
                        if not skip(path):
                            missing = isinstance(error, FileNotFoundError)
                            found[path] = BROKEN_LINK if missing else UNREADABLE
        return found

    def children(self, name: str = "") -> list[str]:
        try:
            return os.listdir(self.address(name))
        except FileNotFoundError:
            return []

    def replace(self, name: str, content: bytes) -> None:
        target = Path(self.address(name))
        try:
            with ExitStack() as cleanup:
                staged = self.stage()
                cleanup.callback(shutil.rmtree, staged, ignore_errors=True)
                with open(f"{staged}/file", "wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                target.parent.mkdir(parents=True, exist_ok=True)
                move(file.name, target)
        except OSError as error:
            raise FeatureStoreError(self.write_fault(error)) from None

    def stage(self) -> str:
        # Not `tempfile`, whose directories are closed to the rest of the lab.
        staged = self.address(f"{STAGING}/{os.urandom(12).hex()}")
        try:
            os.mkdir(staged)
        except FileNotFoundError:
            os.makedirs(staged)
        return staged

    def commit(self, staged: str, name: str, marker: str) -> None:
        target = self.address(name)
        try:
            move(staged, target)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            if not os.path.isdir(staged):
                raise
            self.commit(staged, name, marker)
        except OSError:
            # Losing a race to an equal directory is success.
            if not os.path.exists(f"{target}/{marker}"):
                raise
            shutil.rmtree(staged)

    def committed(self, name: str, marker: str) -> set[str]:
        # A rename published each of them whole, so none has to be looked into.
        return set(self.children(name))

    def withdraw(self, name: str, marker: str) -> None:
        aside = self.stage()
        with suppress(FileNotFoundError):
            move(self.address(name), f"{aside}/withdrawn")
        shutil.rmtree(aside)

    def remove(self, name: str) -> None:
        remove(Path(self.address(name)))
