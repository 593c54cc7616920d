"""How long work says how far it has come."""

from collections.abc import Callable

Progress = Callable[[float, float, str], object]
"""Takes the amount done, the total, and what is being done."""


def silent(done: float, total: float, text: str) -> None:
    """Progress that nobody follows."""


def prefixed(prefix: str, progress: Progress) -> Progress:
    """Progress whose text opens with `prefix`."""
    return lambda done, total, text: progress(done, total, prefix + text)


def share_of(progress: Progress, place: int, parts: int) -> Progress:
    """The progress of one of several equal parts, counted from 0, as that of the whole."""
    return lambda done, total, text: progress(place + done / (total or 1), parts, text)
