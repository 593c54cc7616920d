"""Settings for processes that are wholly ours: commands and workers. A caller's is left alone."""

import atexit
import gc
import io
import os
import sys
import threading
import time
from contextlib import suppress

WINDOWS = sys.platform == "win32"

ours = False


def own_process() -> None:
    """The garbage collector would take a tenth of a short command, and as much again at exit."""
    global ours
    ours = True
    gc.set_threshold(150_000)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    # PyTorch's compiler Triton lists all its types as leaks unless they are collected.
    if "triton" not in sys.modules:
        gc.freeze()


def print_any_name() -> None:
    """Windows writes to a file or a pipe in a code page, which lacks most letters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8" if WINDOWS else None, errors="backslashreplace")


def end_with(parent: int) -> None:
    """End this process as soon as the one with this id has ended, even if that one is killed."""
    import psutil

    def follow() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=follow, daemon=True).start()
