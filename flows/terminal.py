"""Output that suits both a terminal and a log, and in which users' text stays text."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from featurestore.text import printable

LOG_EVERY = 10.0
"""Seconds between lines of progress, where there is no terminal to draw a bar in."""


def say(text: object = "") -> None:
    """A result, on standard output."""
    print(printable(text), flush=True)


def note(text: object) -> None:
    """A remark or an error, on standard error."""
    print(printable(text), file=sys.stderr, flush=True)


def say_json(content: Any) -> None:
    print(json.dumps(content), flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns that are never cut to fit. Columns of figures go to the right."""
    lines = [[printable(cell).replace("\n", " ") for cell in row] for row in [header, *rows]]
    columns = list(zip(*lines, strict=True))
    widths = [max(map(len, column)) for column in columns]
    figures = [all(not cell or cell[0].isdigit() for cell in column[1:]) for column in columns]
    for line in lines:
        cells = zip(line, widths, figures, strict=True)
        say("  ".join(c.rjust(w) if right else c.ljust(w) for c, w, right in cells).rstrip())


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[..., None]]:
    """Gives `update(done, total, text="")`, which draws on standard error."""
    if not sys.stderr.isatty():
        last = time.monotonic()

        def log(done: float, total: float, text: str = "") -> None:
            nonlocal last
            if time.monotonic() - last >= LOG_EVERY:
                last = time.monotonic()
                note(f"{title}: {done / max(total, 1):.0%} {text}".rstrip())

        yield log
        return

    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.fields[text]}", markup=False),
    )
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task(printable(title), total=None, text="")
        yield lambda done, total, text="": bar.update(
            task, completed=done, total=total, text=printable(text)
        )
