"""Batches of segments on the device, read ahead of need and kept there when they all fit."""

import os
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from featurestore.reading.segments import Segments
from models.learner import Shared
from models.training.machine import memory_for_segments

BATCHES_AHEAD = 3
READERS = 8
BYTES_A_TASK = 4 << 20

_sharing = threading.Lock()


class Indexable(Protocol):
    """Segments as `store.segments` gives them."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Any: ...


class Batch(NamedTuple):
    """One float32[segment, time, width] for each feature, and each segment's class or number."""

    inputs: list[Tensor]
    labels: Tensor


class _Order(NamedTuple):
    rows: np.ndarray
    unread: np.ndarray
    buffers: list[Tensor]
    reads: list[Future[None]]


class _Kept(NamedTuple):
    values: list[Tensor]
    have: np.ndarray


class Loader:
    """Reads each segment once if `keep` is set and all fit in memory, and otherwise streams.

    With `shared`, that is once for all the folds, if their segments fit together.
    """

    def __init__(
        self,
        source: Indexable,
        labels: np.ndarray | None,
        device: str,
        *,
        keep: bool = True,
        shared: Shared | None = None,
    ) -> None:
        self.source = source
        self.device = torch.device(device)
        labels = np.full(len(source), -1) if labels is None else labels
        self.labels = labels.astype(np.float64 if labels.dtype.kind == "f" else np.int64)
        self.shapes = [values.shape for values in source[0]["features"].values()]
        self.waited = 0.0
        """Seconds spent waiting for a read to finish."""
        self._bytes = 4 * sum(int(np.prod(shape)) for shape in self.shapes)
        self._kept: _Kept | None = None
        self._places = np.arange(len(self))
        """Where among the kept values each segment lies."""
        most = memory_for_segments(self.device) // self._bytes if keep else 0
        if shared and isinstance(source, Segments):
            with _sharing:
                # They stand in for two sets, the training and the validation segments.
                if device not in shared.kept and len(self) <= 2 * most >= len(shared.places):
                    shared.kept = {device: self._room(len(shared.places))}
                self._kept = shared.kept.get(device)
            if self._kept:
                self._places = np.array([shared.places[each] for each in source.identities()])
        if not self._kept and len(self) <= most:
            self._kept = self._room(len(self))

    def __len__(self) -> int:
        return len(self.labels)

    def in_order(self, size: int) -> Iterator[Batch]:
        """Every segment once, at most `size` at a time."""
        return self.batches(np.split(np.arange(len(self)), range(size, len(self), size)))

    def batches(self, plan: Iterable[np.ndarray]) -> Iterator[Batch]:
        """A batch for each array of row numbers. The caller may alter it in place."""
        with ThreadPoolExecutor(min(READERS, os.cpu_count() or 1)) as readers:
            orders: deque[_Order] = deque()
            for rows in plan:
                orders.append(self._order(rows, readers))
                if len(orders) > BATCHES_AHEAD:
                    yield self._collect(orders.popleft())
            while orders:
                yield self._collect(orders.popleft())

    def _empty(self, count: int, **where: Any) -> list[Tensor]:
        return [torch.empty(count, *shape, **where) for shape in self.shapes]

    def _room(self, count: int) -> _Kept:
        return _Kept(self._empty(count, device=self.device), np.zeros(count, bool))

    def _order(self, rows: np.ndarray, readers: ThreadPoolExecutor) -> _Order:
        unread = np.unique(rows[~self._kept.have[self._places[rows]]]) if self._kept else rows
        buffers = self._empty(len(unread), pin_memory=self.device.type == "cuda")
        arrays = [buffer.numpy() for buffer in buffers]

        def read(places: range) -> None:
            for place in places:
                features = self.source[int(unread[place])]["features"]
                for array, values in zip(arrays, features.values(), strict=True):
                    array[place] = values

        places, size = range(len(unread)), max(1, BYTES_A_TASK // self._bytes)
        reads = [readers.submit(read, places[first : first + size]) for first in places[::size]]
        return _Order(rows, unread, buffers, reads)

    def _collect(self, order: _Order) -> Batch:
        started = time.perf_counter()
        for read in order.reads:
            read.result()
        self.waited += time.perf_counter() - started
        inputs = [self._send(buffer) for buffer in order.buffers]
        if self._kept:
            if len(order.unread):
                unread = self._send(self._places[order.unread])
                for kept, values in zip(self._kept.values, inputs, strict=True):
                    kept.index_copy_(0, unread, values)
                self._kept.have[self._places[order.unread]] = True
            rows = self._send(self._places[order.rows])
            inputs = [kept.index_select(0, rows) for kept in self._kept.values]
        return Batch(inputs, self._send(self.labels[order.rows]))

    def _send(self, values: Tensor | np.ndarray) -> Tensor:
        sent = torch.as_tensor(values)
        if self.device.type == "mps":
            # It has no float64, and a copy that did not block could outlive its source.
            return sent if sent.dtype == torch.float64 else sent.to(self.device)
        return sent.to(self.device, non_blocking=True)


def draw(
    labels: np.ndarray, count: int, batch_size: int, *, balance: bool, rng: np.random.Generator
) -> np.ndarray:
    """Row numbers as [batch, place], in equal batches that hold at least `count` in all.

    With `balance` the classes take turns, so any stretch of a batch holds them equally.
    No segment comes again before the rest of its class has come.
    """
    batch_size = min(batch_size, count)
    total = -(-count // batch_size) * batch_size
    if balance:
        pools = [np.flatnonzero(labels == label) for label in rng.permutation(np.unique(labels))]
    else:
        pools = [np.arange(len(labels))]
    each = -(-total // len(pools))
    turns = np.stack([_shuffled(pool, each, rng) for pool in pools], axis=1)
    return turns.ravel()[:total].reshape(-1, batch_size)


def _shuffled(pool: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    rounds = -(-count // len(pool))
    return rng.permuted(np.tile(pool, (rounds, 1)), axis=1).ravel()[:count]
