"""Folders of files, on a disk or on S3."""

from featurestore.folders.base import Folder, Stamp
from featurestore.folders.local import LocalFolder
from featurestore.folders.s3 import S3Folder

__all__ = ["Folder", "LocalFolder", "Stamp", "folder_at", "is_remote"]


def is_remote(location: object) -> bool:
    return str(location).startswith("s3://")


def folder_at(location: object) -> Folder:
    """The folder at a path or an `s3://` address."""
    return (S3Folder if is_remote(location) else LocalFolder)(str(location))
