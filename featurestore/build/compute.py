"""Computes a recording's missing features from one pass over its audio."""

import json
import platform
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import cache

import numpy as np
import soundfile

import featurestore
from featurestore.audio.file import AudioFile
from featurestore.build.jobs import Fault, Job
from featurestore.errors import AudioError
from featurestore.folders import Folder
from featurestore.storage.keys import StoredFeature
from featurestore.storage.writer import EntryWriter
from featurestore.transforms.pipeline import stream


def compute_batch(
    store: Folder,
    jobs: list[Job],
    device: str,
    threads: int,
    advance: Callable[[int], None] | None = None,
) -> dict[str, Fault]:
    """Build each job's entries, and return the faults by audio key."""
    # Once it has freed a block this large, glibc keeps smaller ones for reuse. Otherwise every
    # buffer is mapped afresh, and threads queue for the page tables.
    np.empty(30 << 20, np.uint8)
    faults = {}
    for job in jobs:
        try:
            _compute(store, job, device, threads, advance)
        except AudioError as error:
            faults[job.audio.key] = Fault(str(error), True)
        except OSError as error:
            faults[job.audio.key] = Fault(store.write_fault(error), False)
        except MemoryError:
            faults[job.audio.key] = Fault("out of memory. Build with fewer --workers.", False)
    return faults


def _compute(
    store: Folder, job: Job, device: str, threads: int, advance: Callable[[int], None] | None
) -> None:
    audio, settings = job.audio, [each.settings for each in job.features]

    def blocks() -> Iterator[np.ndarray]:
        for block in AudioFile(job.location, audio.channel, audio.true_rate).blocks(audio.stamp):
            yield block
            if advance:
                advance(len(block))

    with ExitStack() as cleanup:
        writers = []
        for feature in settings:
            frames = feature.frames(audio.samples, audio.sample_rate)
            writers.append(
                EntryWriter(store, feature.kind, feature.axes(audio.sample_rate), frames)
            )
            cleanup.callback(writers[-1].discard)
        results = stream(settings, blocks(), audio.sample_rate, device=device, threads=threads)
        for index, values in results:
            writers[index].append(values)
        origin = {
            "audio_key": audio.key,
            "source": job.recording,
            "source_encoding": audio.encoding,
            "sample_rate": audio.sample_rate,
            "samples": audio.samples,
            "device_option": device,
            "software": _software(),
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
        }
        for writer, stored in zip(writers, job.features, strict=True):
            writer.commit(
                f"{stored.key}/{audio.key}", stored.settings.describe(), _method(stored) | origin
            )


@cache
def _method(stored: StoredFeature) -> dict[str, object]:
    settings = json.dumps(stored.settings.identity())
    return {"feature_key": stored.key, "settings": settings, "transform_version": stored.version}


@cache
def _software() -> str:
    return (
        f"featurestore {featurestore.__version__}, Python {platform.python_version()}, "
        f"NumPy {np.__version__}, libsndfile {soundfile.__libsndfile_version__}"
    )
