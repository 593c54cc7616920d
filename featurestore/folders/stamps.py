"""Tells that a file on a disk has changed, without reading all of it.

Size and time of modification are not enough. Recorders write files of one length, and copying or
renaming keeps a file's time.
"""

import os
import sys
import time

import xxhash

from featurestore.folders.base import Stamp

SAMPLED, SAMPLE_BYTES = "sampled:", 4096
FAT_TICK = 10_000_000
"""In nanoseconds. No clock on a FAT or exFAT drive is finer."""


def stamp_of(path: str) -> Stamp:
    # Not a listing's own figures, which on Windows lag behind a file that is being written.
    status = os.stat(path)
    change = _change_time(path, status)
    # Memory cards and most portable drives keep no time of change, and give another in its place.
    if status.st_size and change in (0, status.st_mtime_ns) and not change % FAT_TICK:
        return Stamp(status.st_size, status.st_mtime, SAMPLED + _sample(path, status.st_size))
    return Stamp(status.st_size, status.st_mtime, change)


def outlast_clock_tick(stamp: Stamp) -> None:
    """Wait until a further write would change the stamp, since file clocks move in ticks."""
    if isinstance(stamp.change, int):
        moment, tick = stamp.change / 1e9, 0.02 if stamp.change % 10**9 else 2.0
    elif stamp.change.startswith(SAMPLED):
        moment, tick = stamp.modified, 2.0
    else:
        return
    if 0 <= (age := time.time() - moment) < tick:
        time.sleep(tick - age)


def _sample(path: str, size: int) -> str:
    """A hash of the file's start, middle and end."""
    digest = xxhash.xxh3_64()
    with open(path, "rb", buffering=0) as file:
        for offset in (0, size // 2, max(0, size - SAMPLE_BYTES)):
            file.seek(offset)
            digest.update(file.read(SAMPLE_BYTES))
    return digest.hexdigest()


if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    READ_ATTRIBUTES, SHARE_ALL, OPEN_EXISTING, FOLDERS_TOO = 0x80, 7, 3, 0x02000000
    BASIC_INFO, CHANGE_TIME = 0, 3
    UNIX_EPOCH = 116_444_736_000_000_000
    """Windows counts tenths of a microsecond from the year 1601."""

    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel.CreateFileW.restype = wintypes.HANDLE

    def _change_time(path: str, status: os.stat_result) -> int:
        """NTFS keeps it, but Python's `st_ctime` is the time of creation here."""
        opened = _kernel.CreateFileW(
            path, READ_ATTRIBUTES, SHARE_ALL, None, OPEN_EXISTING, FOLDERS_TOO, None
        )
        if opened == wintypes.HANDLE(-1).value:
            raise ctypes.WinError(ctypes.get_last_error())
        # A drive that cannot answer leaves the zeros.
        handle, facts = wintypes.HANDLE(opened), (ctypes.c_int64 * 5)()
        _kernel.GetFileInformationByHandleEx(handle, BASIC_INFO, facts, ctypes.sizeof(facts))
        _kernel.CloseHandle(handle)
        return max(0, facts[CHANGE_TIME] - UNIX_EPOCH) * 100

else:

    def _change_time(path: str, status: os.stat_result) -> int:
        return status.st_ctime_ns
