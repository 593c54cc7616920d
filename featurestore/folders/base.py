"""What the store and the audio reader need from a folder."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

CLUTTER = re.compile(
    r"""(^|/)(\.(?![^/]*\.icloud$)|(
        [$@\#]recycle(\.bin)? | recycle[rd] | recycle\ bin | trashbox | network\ trash\ folder
        | [\#~]snapshot | @recently-snapshot | @eadir | @sharebin
        | system\ volume\ information | __macosx | lost\+found
    )(/|$))""",
    re.IGNORECASE | re.VERBOSE,
)
"""Finds hidden files in a path, and the bins and snapshots of operating systems and of a NAS.

A hidden `.icloud` file stands for one that has not been downloaded, which must be missed.
"""

Skip = Callable[[str], bool]
"""Takes a file's path, or a folder's with `/` at its end."""


class Stamp(NamedTuple):
    """Changes whenever a file's bytes do."""

    size: int
    modified: float
    change: int | str
    """The time of the last change in nanoseconds, a sample of the bytes, or an object's ETag."""


@dataclass(frozen=True)
class Folder(ABC):
    """Names are relative to `root`, with `/`. A missing file raises FileNotFoundError."""

    root: str

    def address(self, name: str) -> str:
        return f"{self.root}/{name}" if name else self.root

    def write_fault(self, error: OSError) -> str:
        return f"cannot write to {self.root}: {error.strerror or error}. Mend that, and run again."

    @abstractmethod
    def exists(self, name: str = "") -> bool: ...

    @abstractmethod
    def read(self, name: str) -> bytes: ...

    @abstractmethod
    def read_into(self, name: str, buffer: memoryview) -> tuple[int, bytes]:
        """Fill the buffer from a file's start. Gives the bytes filled, and the rest of the file."""

    @abstractmethod
    def read_part(self, name: str, offset: int, buffer: memoryview) -> int:
        """Fill the buffer from an offset in a file, as far as that goes. Gives the bytes filled."""

    @abstractmethod
    def open(self, name: str) -> BinaryIO: ...

    @abstractmethod
    def stamp(self, name: str) -> Stamp: ...

    @abstractmethod
    def walk(self, name: str = "", skip: Skip = lambda path: False) -> dict[str, Stamp]:
        """Every file under `name`, relative to it, but for clutter and what `skip` names.

        A folder that is left out is not opened.
        """

    @abstractmethod
    def children(self, name: str = "") -> list[str]:
        """The names directly under `name`; none if it is missing."""

    @abstractmethod
    def replace(self, name: str, content: bytes) -> None:
        """Write a file, so that a reader sees all of the old one or all of the new."""

    @abstractmethod
    def stage(self) -> str:
        """A new, empty local directory to fill and then `commit`."""

    @abstractmethod
    def commit(self, staged: str, name: str, marker: str) -> None:
        """Publish a staged directory, which is never seen in part with its `marker` file."""

    @abstractmethod
    def committed(self, name: str, marker: str) -> set[str]:
        """The published directories directly under `name`."""

    @abstractmethod
    def withdraw(self, name: str, marker: str) -> None:
        """Delete a published directory, which is never seen in part with its `marker` file."""

    @abstractmethod
    def remove(self, name: str) -> None:
        """Delete a file or a directory, if it is there. Raises if any of it remains."""
