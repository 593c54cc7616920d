"""Runs batches of work on Dask's schedulers: in threads, in local processes, or on a cluster."""

import logging
import os
import pickle
import platform
import signal
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from functools import cache, cached_property, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

import featurestore
from featurestore.errors import Fault, FeatureStoreError
from featurestore.process import end_with, own_process

Observer = Callable[[str, str, Callable[[], Any]], Any]
"""Takes a step's kind, its title and the step, and runs it. This is how Prefect shows the work."""

MOST_WORKERS = 1024
FILE_COST = 200_000
"""Opening a file and writing its entries takes about as long as this many samples do."""
BATCH_COST = 40_000_000
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
NO_RESTARTS = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}
"""loky would take a worker that grows by 300 MB, as importing PyTorch does, for a leak."""
DIED = Fault("its worker died twice, perhaps out of memory. Use fewer --workers.")


class Stopped(BaseException):
    """Ends a batch in a thread once the whole job has been interrupted."""


class Task(NamedTuple):
    name: str
    work: Callable[[], Any]
    processes: bool = False
    """It needs a process of its own, where threads would queue for the interpreter."""
    gpu: bool = False


def unobserved(kind: str, title: str, work: Callable[[], Any]) -> Any:
    return work()


def usable_cores() -> int:
    from dask.system import cpu_count

    return cpu_count()


def batched[Item](
    items: Sequence[Item], cost: Callable[[Item], int], workers: int
) -> list[list[Item]]:
    """Batches of about a second, the costliest first. They shrink, so workers finish together."""
    remaining = sum(cost(item) + FILE_COST for item in items)
    batches: list[list[Item]] = []
    held = 0
    for item in sorted(items, key=cost, reverse=True):
        if not held:
            batches.append([])
        batches[-1].append(item)
        held += cost(item) + FILE_COST
        if held >= min(BATCH_COST, remaining / (4 * workers)):
            held, remaining = 0, remaining - held
    return batches


class Executor(ABC):
    """Where work runs. `executor` chooses one."""

    remote = False

    def __init__(self, count: Callable[[], int], observe: Observer, closing: ExitStack) -> None:
        self._count, self._observe, self._closing = count, observe, closing
        self.stopping = threading.Event()

    @cached_property
    def count(self) -> int:
        """How many batches can run at once. A build with nothing to do never imports Dask."""
        return self._count()

    def map[Item](
        self,
        kind: str,
        function: Callable[[list[Item]], Sequence[Any]],
        batches: Sequence[list[Item]],
        done: Callable[[list[Item], Sequence[Any]], object],
        **needs: bool,
    ) -> None:
        """`function` gives a result or a `Fault` for each item. `done` gets them in this thread.

        A batch whose worker dies is tried again in ever smaller halves, so only the cause fails.
        """

        def task(batch: list[Item]) -> Task:
            title = f"{batch[0]}" + (f" and {len(batch) - 1} more" if batch[1:] else "")
            return Task(f"{kind}: {title}", partial(function, batch), **needs)

        def survived(batch: list[Item], results: Sequence[Any] | None) -> Sequence[Any]:
            if results is not None:
                return results
            if len(batch) == 1:
                return self._alone(task(batch), True) or [DIED]
            halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
            return [
                result
                for half in halves
                for result in survived(half, self._alone(task(half), True) if half[1:] else None)
            ]

        def observed(batch: list[Item]) -> Sequence[Any]:
            own = task(batch)
            title = own.name.removeprefix(f"{kind}: ")
            return self._observe(kind, title, lambda: survived(batch, self._alone(own, False)))

        def finished(place: int, results: Sequence[Any] | None) -> None:
            done(batches[place], survived(batches[place], results))

        if self._observe is unobserved:
            self._run([*map(task, batches)], finished)
        else:
            # An observer waits for each batch in a thread. A cluster can grow meanwhile.
            waiting = [partial(observed, batch) for batch in batches]
            self._in_threads(waiting, MOST_WORKERS // 2 if self.remote else self.count, finished)

    def device(self, wanted: str) -> str:
        """The device that its workers may use."""
        return wanted

    def prepare(self, module: str) -> None:  # noqa: B027
        """Have any worker processes here start, and import a module, while this one works on."""

    @abstractmethod
    def _run(
        self, tasks: list[Task], done: Callable[[int, Any], object], apart: bool = False
    ) -> None:
        """A task whose worker died gives None. If `apart`, no other task can be the cause."""

    def _alone(self, task: Task, apart: bool) -> Any:
        if self.stopping.is_set():
            raise Stopped
        results: dict[int, Any] = {}
        self._run([task], results.__setitem__, apart)
        return results[0]

    def _in_threads(
        self, works: Sequence[Callable[[], Any]], count: int, done: Callable[[int, Any], object]
    ) -> None:
        from dask.threaded import get

        with ThreadPoolExecutor(count) as pool:
            try:
                _compute(get, pool, [partial(copy_context().run, work) for work in works], done)
            except BaseException:
                # Leaving the pool waits for its threads, which may be waiting for workers.
                self.stopping.set()
                self._closing.close()
                raise


class Local(Executor):
    """Threads start at once and share one GPU. Processes take a second to start.

    They come from loky, since Dask's own need a `__main__` guard in the user's script.
    """

    def __init__(self, count: Callable[[], int], observe: Observer, closing: ExitStack) -> None:
        super().__init__(count, observe, closing)
        self._shared, self._starting = cache(lambda: self._pool(self.count)), threading.Lock()

    def prepare(self, module: str) -> None:
        from loky import BrokenProcessPool

        with self._starting, suppress(BrokenProcessPool):
            for _ in range(self.count):
                self._shared().submit(_import, module)

    def _run(
        self, tasks: list[Task], done: Callable[[int, Any], object], apart: bool = False
    ) -> None:
        if not any(task.processes for task in tasks):
            return self._in_threads([task.work for task in tasks], self.count, done)
        from dask.multiprocessing import get
        from loky import BrokenProcessPool

        pending, running = dict(enumerate(tasks)), set[int]()

        def finished(index: int, result: Any) -> None:
            running.discard(index)
            del pending[places[index]]
            done(places[index], result)

        while places := list(pending):
            with self._starting:
                pool = self._pool(1) if apart else self._shared()
            try:
                works = [task.work for task in pending.values()]
                _compute(partial(get, optimize_graph=False), pool, works, finished, running.add)
            except BrokenProcessPool:
                with self._starting:
                    if not apart and pool is self._shared():
                        self._shared.cache_clear()
                for index in sorted(running):
                    finished(index, None)
            if apart:
                pool.shutdown()

    def _pool(self, count: int) -> Any:
        from loky import ProcessPoolExecutor

        settle = partial(_settle, os.getpid())
        pool = ProcessPoolExecutor(count, env=ONE_THREAD | NO_RESTARTS, initializer=settle)
        self._closing.callback(lambda: pool.shutdown(kill_workers=self.stopping.is_set()))
        return pool


class Cluster(Executor):
    """A `distributed.Client`, whose machines must have this release."""

    remote = True

    def __init__(self, client: Any, observe: Observer, closing: ExitStack) -> None:
        super().__init__(lambda: sum(client.nthreads().values()) or 1, observe, closing)
        self._client, self._address = client, client.scheduler.address
        if not client.run_on_scheduler(lambda: bool(find_spec("featurestore"))):
            raise FeatureStoreError(
                f"the Dask scheduler at {self._address} runs without featurestore. Install it"
                " there, as on the workers, and restart the scheduler."
            )
        self._futures: set[Any] = set()
        closing.callback(lambda: self._futures and client.cancel(list(self._futures)))
        threading.Thread(target=self._watch, daemon=True).start()

    def device(self, wanted: str) -> str:
        """`auto` takes only declared GPUs. Every process on a machine would open any other."""
        return "cpu" if wanted == "auto" and not self._has_gpus() else wanted

    def _run(
        self, tasks: list[Task], done: Callable[[int, Any], object], apart: bool = False
    ) -> None:
        from distributed import KilledWorker, as_completed

        # A worker that declares a GPU takes one batch at a time for each.
        resources = {"GPU": 1} if any(task.gpu for task in tasks) and self._has_gpus() else None
        places = {}
        for place, task in enumerate(tasks):
            # The dashboard groups tasks by what comes before the dash.
            key = f"{task.name.replace(': ', '-0: ', 1)} #{os.urandom(4).hex()}"
            future = self._client.submit(_in_this_release(task.work), key=key, resources=resources)
            places[future] = place
        self._futures.update(places)
        for future in as_completed(places, loop=self._client.loop):
            try:
                refusal, result = future.result()
            except KilledWorker:
                refusal, result = "", None
            self._futures.discard(future)
            if refusal:
                raise FeatureStoreError(refusal)
            done(places.pop(future), result)

    def _has_gpus(self) -> bool:
        members = self._client.scheduler_info(n_workers=-1)["workers"].values()
        return any("GPU" in each["resources"] for each in members)

    def _watch(self) -> None:
        """Work waits without end on a cluster that has no workers, so the user is told."""
        waiting = False
        with suppress(Exception):  # The tasks themselves report a scheduler that is gone.
            while not self.stopping.wait(0.5):
                before, waiting = waiting, bool(self._futures) and not self._client.nthreads()
                if waiting and not before:
                    logging.getLogger("featurestore").warning(
                        "Waiting for workers: the Dask cluster at %s has none.", self._address
                    )


@contextmanager
def executor(
    workers: int | None = None,
    scheduler: str | None = None,
    observe: Observer = unobserved,
    cores: Callable[[int | None], int] = lambda workers: workers or usable_cores(),
) -> Iterator[Executor]:
    """The cluster at `scheduler`; else `workers` cores here; else an active client; else all."""
    if workers is not None and not 1 <= workers <= MOST_WORKERS:
        raise FeatureStoreError(f"workers is {workers}. Use 1 to {MOST_WORKERS:,}.")
    with ExitStack() as connection, ExitStack() as closing:
        client = None
        if scheduler:
            client = connection.enter_context(_connected(scheduler))
        elif not workers and "distributed" in sys.modules:
            with suppress(ValueError):
                client = sys.modules["distributed"].default_client()
        kind, given = (Cluster, client) if client else (Local, partial(cores, workers))
        chosen: Executor = kind(given, observe, closing)
        closing.callback(chosen.stopping.set)  # Last, so that idle processes end in good order.
        try:
            yield chosen
        except BaseException:
            chosen.stopping.set()
            raise


def _connected(scheduler: str) -> Any:
    from distributed import Client

    try:
        return Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError):
        raise FeatureStoreError(
            f"no Dask scheduler answers at {scheduler}. Start one with `dask scheduler`, and give"
            " the address that it prints."
        ) from None


def _compute(
    get: Callable[..., Any],
    pool: Any,
    works: list[Callable[[], Any]],
    done: Callable[[int, Any], object],
    started: Callable[[int], object] = lambda place: None,
) -> None:
    """Run the works in order on one of Dask's local schedulers, which takes high keys first."""
    from dask.task_spec import Task as Node

    places = {f"batch-{len(works) - place:09}": place for place in range(len(works))}
    graph = {key: Node(key, works[place]) for key, place in places.items()}
    before, after = (lambda key, *_: started(places[key])), (lambda k, r, *_: done(places[k], r))
    get(graph, list(graph), pool=pool, chunksize=1, callbacks=[(None, None, before, after, None)])


def _in_this_release(work: Callable[[], Any]) -> Callable[[], tuple[str, Any]]:
    """Work that gives a refusal, and no result, on a worker with other code than this.

    The closure travels by value, and unpacks the work last, so any worker can run it.
    """
    import cloudpickle

    packed, own = cloudpickle.dumps(work), (featurestore.__version__, source_hash())

    def checked() -> tuple[str, Any]:
        there = import_module("featurestore") if find_spec("featurestore") else None
        version = getattr(there, "__version__", None)
        if (version, getattr(there, "source_hash", str)()) == own:
            return "", pickle.loads(packed)()
        found = f"another release of featurestore ({version})" if version else "no featurestore"
        return (
            f"the Dask worker on {platform.node()} has {found}. Install the same one as here"
            f" ({own[0]}, from the same commit) on every worker, and restart them."
        ), None

    return checked


def _import(module: str) -> None:
    import_module(module)


def _settle(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it does."""
    own_process()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    end_with(parent)


@cache
def source_hash() -> str:
    """A hash of all code that computes or trains, since a `git pull` changes no version."""
    root, digest = Path(__file__).parents[1], xxhash.xxh3_64()
    for package in ("featurestore", "models"):
        for path in sorted((root / package).rglob("*.py"), key=Path.as_posix):
            digest.update(path.read_text("utf-8").encode())
    return digest.hexdigest()
