"""Groups recordings into batches that take about a second, so that scheduling costs little."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")

FILE_COST = 200_000
"""Opening a file and writing its entries takes about as long as this many samples do."""
BATCH_COST = 40_000_000
PROCESS_FILES, PROCESS_SAMPLES, MOST_THREADS = 500, 3_000_000_000, 4
"""Past these, worker processes repay the second that they take to start."""


def batched(
    items: Sequence[Item], cost: Callable[[Item], int], workers: int
) -> Iterator[list[Item]]:
    """The costliest come first, and batches shrink toward the end, so workers finish together."""
    remaining = sum(cost(item) + FILE_COST for item in items)
    batch: list[Item] = []
    held = 0
    for item in sorted(items, key=cost, reverse=True):
        batch.append(item)
        held += cost(item) + FILE_COST
        if held >= min(BATCH_COST, remaining / (4 * workers)):
            yield batch
            batch, held, remaining = [], 0, remaining - held
    if batch:
        yield batch
