"""Sets Python's garbage collector for processes that are wholly ours: commands and workers."""

import atexit
import gc


def spare_the_collector() -> None:
    """At its usual pace it takes a tenth of a short command, and as much again at exit."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
