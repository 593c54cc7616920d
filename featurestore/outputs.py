"""The rule for files that a command writes: it replaces only its own, and all at once."""

import mmap
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from filecmp import cmp
from hashlib import file_digest
from pathlib import Path

from featurestore.errors import FeatureStoreError
from featurestore.folders.local import move, remove
from featurestore.process import WINDOWS


@dataclass(frozen=True)
class Output:
    """One kind of file that a command writes, known by its contents."""

    name: str
    """For a message: `a picture from featurestore plot`."""
    signature: bytes
    """A regular expression that matches every such file from its first byte."""

    def recognises(self, path: Path) -> bool:
        if not _has_content(path):
            return False
        # Mapped, since a slip can name a recording of many gigabytes.
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as held:
            return re.match(self.signature, held) is not None

    def check(self, path: Path) -> None:
        """Refuse a path at which writing would destroy anything but an earlier output."""
        if path.is_dir() or (_has_content(path) and not self.recognises(path)):
            raise FeatureStoreError(
                f"{path} is already there, and is not {self.name}, so it is not overwritten."
                " Move it away, or write somewhere else."
            )
        check_writable(path)

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """As `replacing`, after a check."""
        self.check(path)
        with replacing(path) as staged:
            yield staged


@dataclass(frozen=True)
class Receipted(Output):
    """One that a user's own file can look exactly like. Its hash, hidden beside it, marks ours."""

    def recognises(self, path: Path) -> bool:
        receipt = receipt_of(path)
        if not (super().recognises(path) and receipt.is_file()):
            return False
        # An older receipt is a whole copy.
        return receipt.read_bytes() == str(digest(path)).encode() or cmp(path, receipt, False)

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        with super().writing(path) as staged:
            yield staged
        if path.resolve().is_file():
            receipt_of(path).write_text(str(digest(path)))

    def withdraw(self, path: Path) -> None:
        """Remove an earlier output with its receipt. Anything else at the path stays."""
        if self.recognises(path) and not path.is_symlink():
            remove(path)
            remove(receipt_of(path))


@dataclass(frozen=True)
class Editable(Receipted):
    """One that a user may correct, and that may be empty. Only its receipt tells it apart."""

    def recognises(self, path: Path) -> bool:
        receipt = receipt_of(path)
        return receipt.is_file() and receipt.read_bytes() == str(digest(path)).encode()


def digest(path: Path) -> str | None:
    """A file's SHA-256, or None if there is no such file."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def receipt_of(path: Path) -> Path:
    return path.resolve().with_name(f".{path.resolve().name}.featurestore")


def check_writable(path: Path) -> None:
    """Refuse a read-only file, or a new one whose folder cannot take it."""
    nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
    if not os.access(nearest, os.W_OK) or (nearest != path and not nearest.is_dir()):
        raise FeatureStoreError(f"{path} cannot be written. Write somewhere else.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write to, which takes the place of `path` if the block ends well."""
    if path.is_char_device() or path.is_fifo():  # Such as /dev/stdout, which cannot be replaced.
        yield path
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    staged = target.with_name(f".{os.urandom(6).hex()}{path.suffix}")
    try:
        yield staged
        flush(staged)
        if target.exists():
            shutil.copymode(target, staged)
        move(staged, target)
    except OSError as error:
        # Windows cannot replace a table that Excel is showing.
        in_use = WINDOWS and isinstance(error, PermissionError)
        remedy = "Close any program that has it open" if in_use else "Make room"
        raise FeatureStoreError(
            f"Cannot write {path}: {error.strerror}. {remedy}, or write somewhere else."
        ) from None
    finally:
        remove(staged)


def files_at(path: Path) -> list[Path]:
    """The file itself, or every file under the folder."""
    return [each for each in (path, *sorted(path.rglob("*"))) if each.is_file()]


def flush(path: Path) -> None:
    """Wait until a file or folder is on the disk. A network drive reports a full disk only now."""
    for each in files_at(path):
        with each.open("rb+") as file:
            os.fsync(file.fileno())


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0
