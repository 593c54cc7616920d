"""Hands a build's jobs to the executor in batches, and collects what went wrong."""

import math
import threading
from bisect import bisect
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise

from featurestore.build.compute import compute_batch
from featurestore.build.plan import FEWEST_PACKED, Job
from featurestore.build.scan import PROCESS_FILES
from featurestore.errors import Fault
from featurestore.folders import Folder
from featurestore.parallel import BATCH_COST, Executor, Stopped, batched
from featurestore.progress import Progress
from featurestore.transforms.device import WORTH_A_GPU, resolve_device

PROCESS_SAMPLES, MOST_THREADS = 3_000_000_000, 4
"""Long recordings leave the interpreter free, unless more threads than this queue for it."""
FEWEST_BATCHES = 8
MOST_SHARES = 128
"""Clips are not cut into smaller batches for more workers than this, or packs would be tiny."""
CLIP_COST = 50_000
"""Opening a clip and packing it takes about as long as this many samples do."""


def schedule(
    store: Folder,
    claim: str,
    jobs: list[Job],
    packed: bool,
    pool: Executor,
    device: str,
    progress: Progress,
) -> dict[str, Fault]:
    """Compute every job, and return the faults by audio key."""
    total, done, counting = sum(job.audio.samples for job in jobs), 0, threading.Lock()
    batches = _batches(jobs, packed, pool.count)
    many = len(jobs) >= PROCESS_FILES
    crowded = min(pool.count, len(jobs)) > MOST_THREADS and total >= PROCESS_SAMPLES
    processes = not pool.remote and ((many and pool.count > 1) or crowded)
    processes = processes and not _needs_one_process(jobs, device)
    in_threads = not (processes or pool.remote)
    faults: dict[str, Fault] = {}

    def advance(samples: int) -> None:
        nonlocal done
        if pool.stopping.is_set():
            raise Stopped
        with counting:
            done += samples
            progress(min(done, total), total, "Computing")

    def finished(batch: list[Job], results: Sequence[Fault | None]) -> None:
        faults.update({job.audio.key: f for job, f in zip(batch, results, strict=True) if f})
        advance(0 if in_threads else sum(job.audio.samples for job in batch))

    device = "cpu" if processes else pool.device(device)
    compute = partial(
        compute_batch,
        store=store,
        claim=claim if pool.remote else None,
        device=device,
        threads=1 if pool.remote else max(pool.count // len(batches), 1),
        packed=packed,
    )
    compute = partial(compute, advance=advance) if in_threads else compute
    pool.map("compute", compute, batches, finished, processes=processes, gpu=device != "cpu")
    progress(total, total, "Computing")
    return faults


def _batches(jobs: list[Job], packed: bool, workers: int) -> list[list[Job]]:
    """Clips go last, in equal batches that are few, since each becomes a pack of each feature."""
    clips = [job for job in jobs if job.is_clip] if packed else []
    if len(clips) < FEWEST_PACKED:
        return batched(jobs, lambda job: job.audio.samples, workers)
    ends = list(accumulate(job.audio.samples + CLIP_COST for job in clips))
    # Processes report their progress only between batches.
    least = max(ends[-1] / BATCH_COST, FEWEST_BATCHES if len(clips) >= PROCESS_FILES else 1)
    shares = min(workers, MOST_SHARES)
    count, cuts = math.ceil(least / shares) * shares, [0]
    for number in range(1, count):
        cut = max(bisect(ends, ends[-1] * number // count), cuts[-1] + FEWEST_PACKED)
        cuts += [cut] if cut + FEWEST_PACKED <= len(clips) else []
    others = batched([job for job in jobs if not job.is_clip], lambda j: j.audio.samples, workers)
    return others + [clips[first:stop] for first, stop in pairwise([*cuts, len(clips)])]


def _needs_one_process(jobs: list[Job], device: str) -> bool:
    """Threads share a model or a GPU, where each process would load or open it for itself.

    Looking for a GPU takes a second, so short clips and spectrograms do without.
    """
    least = WORTH_A_GPU if device == "auto" else 0
    scalograms = (
        job.audio.duration * (each.settings.sample_rate or job.audio.sample_rate) >= least
        for job in jobs
        for each in job.features
        if each.settings.kind == "cwt"
    )
    if device != "cpu" and any(each.settings.pretrained for job in jobs for each in job.features):
        return True  # PyTorch uses a GPU if there is one, and otherwise every core.
    return any(scalograms) and resolve_device(device) == "cuda"
