"""A folder on S3, where the last object written publishes a directory."""

import io
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from featurestore.errors import FeatureStoreError, TransientError
from featurestore.folders.base import CLUTTER, Folder, Skip, Stamp


def _stamp(info: dict[str, Any]) -> Stamp:
    # A listing and a HEAD request give the time with different precision.
    return Stamp(info["size"], int(info["LastModified"].timestamp()), info["ETag"])


class S3Folder(Folder):
    """Credentials and the endpoint come from the usual AWS settings, and are never kept."""

    @contextmanager
    def _s3(self) -> Iterator[Any]:
        try:
            import s3fs
            from botocore.exceptions import BotoCoreError, ClientError
        except ImportError:
            raise FeatureStoreError(
                f'{self.root} needs the s3 extra: pip install ".[s3]"'
            ) from None
        try:
            # fsspec keeps one instance for each process, so a forked worker opens its own.
            yield s3fs.S3FileSystem(use_listings_cache=False)
        except (BotoCoreError, ClientError, PermissionError) as error:
            # The library's own text can quote the endpoint and the access key.
            raise TransientError(
                f"cannot use {self.root} ({type(error).__name__}). "
                "Check the bucket, the AWS credentials and AWS_ENDPOINT_URL."
            ) from None

    def exists(self, name: str = "") -> bool:
        with self._s3() as s3:
            return s3.exists(self.address(name))

    def read(self, name: str) -> bytes:
        with self._s3() as s3:
            return s3.cat_file(self.address(name))

    def read_into(self, name: str, buffer: memoryview) -> tuple[int, bytes]:
        file = io.BytesIO(self.read(name))
        return file.readinto(buffer), file.read()

    def read_part(self, name: str, offset: int, buffer: memoryview) -> int:
        with self._s3() as s3:
            try:
                content = s3.cat_file(self.address(name), start=offset, end=offset + len(buffer))
            except OSError:
                # S3 refuses a range that starts past the end.
                if offset < self.stamp(name).size:
                    raise
                return 0
        return io.BytesIO(content).readinto(buffer)

    def open(self, name: str) -> BinaryIO:
        with self._s3() as s3:
            return s3.open(self.address(name), block_size=16 << 20)

    def stamp(self, name: str) -> Stamp:
        with self._s3() as s3:
            return _stamp(s3.info(self.address(name)))

    def walk(self, name: str = "", skip: Skip = lambda path: False) -> dict[str, Stamp]:
        prefix = self.address(name).removeprefix("s3://") + "/"
        listed = {}
        with self._s3() as s3, suppress(FileNotFoundError):
            listed = s3.find(prefix, detail=True)
        return {
            path.removeprefix(prefix): _stamp(info)
            for path, info in listed.items()
            if path.startswith(prefix)
            and info["type"] == "file"
            and not CLUTTER.search(path.removeprefix(prefix))
            and not skip(path.removeprefix(prefix))
        }

    def children(self, name: str = "") -> list[str]:
        with self._s3() as s3, suppress(FileNotFoundError):
            return [path.rsplit("/", 1)[1] for path in s3.ls(self.address(name))]
        return []

    def replace(self, name: str, content: bytes) -> None:
        with self._s3() as s3:
            try:
                s3.pipe_file(self.address(name), content)
            except FileNotFoundError:
                raise FeatureStoreError(f"{self.root}: no such bucket. Create it first.") from None

    def stage(self) -> str:
        # Nothing is uploaded until the whole recording has been read and found sound.
        return tempfile.mkdtemp(prefix="featurestore-")

    def commit(self, staged: str, name: str, marker: str) -> None:
        paths = [path for path in Path(staged).rglob("*") if path.is_file()]
        files = {path.relative_to(staged).as_posix(): str(path) for path in paths}
        last, target = files.pop(marker), self.address(name)
        with self._s3() as s3:
            if not s3.exists(f"{target}/{marker}"):
                s3.put(list(files.values()), [f"{target}/{file}" for file in files], batch_size=16)
                s3.put_file(last, f"{target}/{marker}")
        shutil.rmtree(staged)

    def committed(self, name: str, marker: str) -> set[str]:
        parts = (file.partition("/") for file in self.walk(name))
        return {directory for directory, _, rest in parts if rest == marker}

    def withdraw(self, name: str, marker: str) -> None:
        self.remove(f"{name}/{marker}")
        self.remove(name)

    def remove(self, name: str) -> None:
        with self._s3() as s3, suppress(FileNotFoundError):
            try:
                s3.rm(self.address(name), recursive=True)
            except PermissionError:
                raise FeatureStoreError(
                    f"S3 refused to delete {self.address(name)}. Ask for the permission"
                    " s3:DeleteObject, or lift the object's lock."
                ) from None
