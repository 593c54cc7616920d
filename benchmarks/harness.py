"""Times work beside a peer, and keeps the one table of results."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
START, END = "<!-- table: written by python -m benchmarks -->", "<!-- end of table -->"
HEADER = """| Work | Peer | Ours | Peer's | Speed-up | On |
|---|---|--:|--:|--:|---|"""
UNMEASURED = "unmeasured"


@dataclass(frozen=True)
class Row:
    """One comparison, in seconds. `work` and `peer` identify it. Without times it is unmeasured."""

    work: str
    peer: str
    ours: float | None = None
    theirs: float | None = None
    must: float | None = None
    goal: float | None = None
    on: str = "CPU"

    def line(self) -> str:
        """The row in Markdown."""
        measured = [UNMEASURED, "", ""]
        if self.ours is not None and self.theirs is not None:
            ratio = f"**{self.theirs / self.ours:.1f}x**"
            measured = [duration(self.ours), duration(self.theirs), ratio]
        return "| " + " | ".join([self.work, self.peer, *measured, self.on]) + " |"

    def verdict(self) -> str:
        """Whether the speed-up meets its targets. This is for the console, and not for readers."""
        if self.ours is None or self.theirs is None:
            return ""
        return ", ".join(
            f"{name} {target:g}x {'met' if self.theirs / self.ours >= target else 'MISSED'}"
            for name, target in (("must", self.must), ("goal", self.goal))
            if target
        )


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def timed(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    """The seconds that one call takes."""
    start = clock()
    work()
    return clock() - start


def fastest(
    *works: Callable[[], object], repeats: int = 5, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """The best time of each, after a call to warm up. They take turns, to share any disturbance."""
    rounds = [[timed(work, clock) for work in works] for _ in range(repeats + 1)]
    return [min(times) for times in zip(*rounds[1:], strict=True)]


def record(rows: Iterable[Row], page: Path = PAGE) -> None:
    """Replaces or adds these rows in the page's table. A measurement outlives an unmeasured run."""
    text = page.read_text("utf-8") if page.exists() else "# Benchmarks\n"
    if START not in text:
        text += f"\n{START}\n{END}\n"
    above, _, rest = text.partition(START)
    table, _, below = rest.partition(END)
    lines = {tuple(line[2:].split(" | ")[:2]): line for line in table.strip().splitlines()[2:]}
    for row in rows:
        if row.ours is not None or (row.work, row.peer) not in lines:
            lines[row.work, row.peer] = row.line()
    table = "\n".join([START, "", HEADER, *lines.values(), "", END])
    page.write_text(above + table + below, "utf-8")
