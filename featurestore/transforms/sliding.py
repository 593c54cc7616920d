"""Cuts a stream of samples into overlapping stretches, and computes them in order."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Protocol

import numpy as np

Batch = Sequence[np.ndarray]
"""The next frames, as one float32[time, width] for each feature of a transform."""


@dataclass(frozen=True)
class Workers:
    """Where one recording's work runs. With no pool, it runs in the calling thread."""

    device: str = "cpu"
    threads: int = 1
    pool: Executor | None = None


class Transform(Protocol):
    """Turns one recording's samples into frames. Each iterator must be run to its end."""

    def push(self, samples: np.ndarray) -> Iterator[Batch]:
        """Takes the next samples, and gives whatever frames are ready."""

    def finish(self, frames: int) -> Iterator[Batch]:
        """Gives the rest of the recording's `frames`."""


class Sliding:
    """A transform in which frame `i` needs `span` samples from `i * hop - before` on.

    `compute(samples, frames)` gets `(frames - 1) * hop + span` samples, zero outside the
    recording, and must not change them. It always gets `batch` frames until the last call, so
    results depend neither on the sizes of the blocks pushed nor on the number of threads.
    """

    def __init__(
        self,
        compute: Callable[[np.ndarray, int], Batch],
        workers: Workers,
        *,
        hop: int,
        span: int,
        batch: int,
        before: int = 0,
    ) -> None:
        self._compute, self._workers = compute, workers
        self._hop, self._span, self._batch = hop, span, batch
        self._blocks = deque([np.zeros(before, np.float32)] if before else [])
        self._held = before
        self._started = 0
        self._running: deque[Future[Batch]] = deque()

    def push(self, samples: np.ndarray) -> Iterator[Batch]:
        self._blocks.append(samples)
        self._held += len(samples)
        while self._held >= max(self._needs(self._batch), self._batch * self._hop):
            yield from self._start(self._batch)

    def finish(self, frames: int) -> Iterator[Batch]:
        while self._started < frames:
            yield from self._start(min(self._batch, frames - self._started))
        while self._running:
            yield self._running.popleft().result()

    def _needs(self, frames: int) -> int:
        return (frames - 1) * self._hop + self._span

    def _start(self, frames: int) -> Iterator[Batch]:
        samples = self._peek(self._needs(frames))
        self._drop(frames * self._hop)
        self._started += frames
        if self._workers.pool is None:
            yield self._compute(samples, frames)
            return
        self._running.append(self._workers.pool.submit(self._compute, samples, frames))
        if len(self._running) > 2 * self._workers.threads:
            yield self._running.popleft().result()

    def _peek(self, count: int) -> np.ndarray:
        parts = []
        for block in self._blocks:
            parts.append(block[:count])
            count -= len(parts[-1])
            if not count:
                break
        if count:
            parts.append(np.zeros(count, np.float32))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _drop(self, count: int) -> None:
        self._held -= count
        while self._blocks and count >= len(self._blocks[0]):
            count -= len(self._blocks.popleft())
        if self._blocks:
            self._blocks[0] = self._blocks[0][count:]
