"""Trains the folds of one run at once, in threads, which share their process's segments."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import torch

from featurestore.parallel import Observer, Stopped, executor
from featurestore.progress import Progress
from models.training.machine import repeatable

SECONDS_A_TURN = 0.5
FOLDS_A_CORE = 3
"""The most that are begun, and so hold memory, for each core."""


def side_by_side(
    folds: Mapping[str, Callable[[Progress], None]],
    whole: int,
    progress: Progress,
    observe: Observer,
) -> None:
    """Fit these folds, by their titles, on as many cores as PyTorch has threads.

    A small network's steps are too brief to divide among cores. Folds that outnumber the cores take
    turns, so that all end together and no core is left idle beside the last. Threads are shared out
    as for the `whole` run's folds, so that one which is resumed reaches the same weights.
    """
    cores, shares, telling = torch.get_num_threads(), dict.fromkeys(folds, 0.0), threading.Lock()
    turns = _Turns(cores)

    def work(batch: list[str]) -> list[None]:
        (title,) = batch

        def told(done: float, total: float, text: str) -> None:
            if pool.stopping.is_set():
                raise Stopped
            with telling:
                shares[title] = done / total
                progress(sum(shares.values()), len(shares), text)
            give_way()

        torch.set_num_threads(max(1, cores // whole))
        with turns.taken() as give_way:
            return [folds[title](told)]

    # Threads restore PyTorch's flags in any order, so the caller's are kept here.
    try:
        with repeatable(exact=False), executor(FOLDS_A_CORE * cores, observe=observe) as pool:
            pool.map("fold", work, [[title] for title in folds], lambda *_: None)
    finally:
        torch.set_num_threads(cores)


class _Turns:
    """Lets so many threads work at a time."""

    def __init__(self, count: int) -> None:
        self._free, self._queue = threading.Semaphore(count), threading.Lock()

    @contextmanager
    def taken(self) -> Iterator[Callable[[], None]]:
        """Gives a function to call often, which hands the turn on when it is over."""
        began = self._wait()

        def give_way() -> None:
            nonlocal began
            if time.monotonic() - began > SECONDS_A_TURN:
                self._free.release()
                began = self._wait()

        try:
            yield give_way
        finally:
            self._free.release()

    def _wait(self) -> float:
        # Without the queue, a thread would take back the turn that it has just given up.
        with self._queue:
            self._free.acquire()
        return time.monotonic()
