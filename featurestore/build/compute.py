"""Computes the missing entries of a batch of recordings, in one pass over each one's audio."""

import json
import platform
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import soundfile

import featurestore
from featurestore.audio.file import AudioFile
from featurestore.build.plan import Job
from featurestore.errors import AudioError, Fault, FeatureStoreError
from featurestore.folders import Folder
from featurestore.storage.form import CHUNK_BYTES, EntryForm
from featurestore.storage.keys import StoredFeature
from featurestore.storage.pack import Facts, PackWriter
from featurestore.storage.writer import EntryWriter
from featurestore.transforms import Feature
from featurestore.transforms.pipeline import stream

FEWEST_PACKED = 16
"""Opening a feature reads every pack's list, so this bounds what that costs for each clip."""
PACK_BYTES, PACK_SECONDS = 32 << 20, 15
"""A pack is published at either, which bounds what a repair copies and what a kill loses."""
SOFTWARE = (
    f"featurestore {featurestore.__version__}, Python {platform.python_version()}, "
    f"NumPy {np.__version__}, libsndfile {soundfile.__libsndfile_version__}"
)


class _Product(NamedTuple):
    """One feature of audio at one rate."""

    settings: Feature
    form: EntryForm
    method: Facts


class _Output(NamedTuple):
    """One entry to compute."""

    product: _Product
    frames: int
    pack: tuple[str, int] | None
    """It may share a pack with those that have the same: its feature's key, and its axes."""


def compute_batch(
    jobs: list[Job],
    *,
    store: Folder,
    claim: str | None,
    device: str,
    threads: int,
    packed: bool,
    advance: Callable[[int], None] = lambda samples: None,
) -> list[Fault | None]:
    """Build each job's entries. If `packed`, the small ones of clips go into packs.

    A worker on another machine is given the build's `claim`, to know that it sees the same store.
    """
    if claim and not store.exists(claim):
        raise FeatureStoreError(
            f"the Dask worker on {platform.node()} cannot see the store at {store.root}."
            " Mount it there at the same path, or keep it on S3."
        )
    with closing(_Batch(store, device, threads, advance)) as batch:
        batch.run(jobs, packed)
    return [batch.faults.get(job.audio.key) for job in jobs]


class _Batch:
    """A fault in one recording leaves the others alone, and one in a pack its other packs."""

    def __init__(
        self, store: Folder, device: str, threads: int, advance: Callable[[int], None]
    ) -> None:
        self._store, self._device, self._threads, self._advance = store, device, threads, advance
        self.faults: dict[str, Fault] = {}
        """By audio key."""
        self._products: dict[tuple[str, float], tuple[_Product, tuple[str, int]]] = {}
        self._axes: dict[object, int] = {}
        self._packs: dict[tuple[str, int], tuple[PackWriter, _Product, float]] = {}

    def run(self, jobs: list[Job], packed: bool) -> None:
        planned = [[self._output(job, each, packed) for each in job.features] for job in jobs]
        sharing = Counter(output.pack for outputs in planned for output in outputs)
        for job, outputs in zip(jobs, planned, strict=True):
            outputs = [
                each if sharing[each.pack] >= FEWEST_PACKED else each._replace(pack=None)
                for each in outputs
            ]
            with self._blaming([job.audio.key]):
                self._compute(job, outputs)
        for pack in list(self._packs):
            self._publish(pack)

    def close(self) -> None:
        for writer, _, _ in self._packs.values():
            writer.close()

    def _output(self, job: Job, feature: StoredFeature, packed: bool) -> _Output:
        rate = job.audio.sample_rate
        if (feature.key, rate) not in self._products:
            product = _product(feature, rate, self._device)
            axes = self._axes.setdefault(product.form.axes, len(self._axes))
            self._products[feature.key, rate] = product, (feature.key, axes)
        product, pack = self._products[feature.key, rate]
        frames = product.settings.frames(job.audio.samples, rate)
        # A clip is checked whole at each read, as the one chunk of a loose entry would be.
        small = packed and job.is_clip and 4 * frames * product.form.width <= CHUNK_BYTES
        return _Output(product, frames, pack if small else None)

    def _compute(self, job: Job, outputs: list[_Output]) -> None:
        audio = job.audio
        origin = {
            "audio_key": audio.key,
            "source": job.recording,
            "source_encoding": audio.encoding,
            "sample_rate": audio.sample_rate,
            "samples": audio.samples,
        }
        with ExitStack() as cleanup:
            # Nothing joins a pack until the whole clip has been read and found sound.
            sinks: list[list[np.ndarray] | EntryWriter] = [
                []
                if pack
                else cleanup.enter_context(closing(EntryWriter(self._store, product.form, frames)))
                for product, frames, pack in outputs
            ]
            for index, values in stream(
                [output.product.settings for output in outputs],
                self._followed(AudioFile(job.location).blocks(audio)),
                audio.sample_rate,
                device=self._device,
                threads=self._threads,
            ):
                sinks[index].append(values)
            for (product, _, pack), sink in zip(outputs, sinks, strict=True):
                if isinstance(sink, EntryWriter):
                    sink.publish(_stamped(product.method | origin))
                elif pack:
                    self._add(pack, product, sink, origin)

    def _add(
        self, pack: tuple[str, int], product: _Product, pieces: list[np.ndarray], origin: Facts
    ) -> None:
        if pack not in self._packs:
            self._packs[pack] = PackWriter(self._store, product.form), product, time.monotonic()
        writer, _, began = self._packs[pack]
        try:
            writer.add(pieces, origin)
        except Exception:
            # Its file now ends part of the way through a clip.
            del self._packs[pack]
            with closing(writer), self._blaming([*writer.keys, origin["audio_key"]]):
                raise
        else:
            due = writer.size >= PACK_BYTES or time.monotonic() - began > PACK_SECONDS
            if due and len(writer.keys) >= FEWEST_PACKED:
                self._publish(pack)

    def _publish(self, pack: tuple[str, int]) -> None:
        writer, product, _ = self._packs.pop(pack)
        with closing(writer), self._blaming(writer.keys):
            writer.publish(_stamped(product.method))

    def _followed(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        for block in blocks:
            yield block
            self._advance(len(block))

    @contextmanager
    def _blaming(self, keys: list[str]) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.faults |= dict.fromkeys(keys, Fault(self._store.write_fault(error)))
        except Exception as error:
            # Any other fault of the user's, such as a missing extra, is the same for them all.
            if isinstance(error, FeatureStoreError) and not isinstance(error, AudioError):
                raise
            self.faults |= dict.fromkeys(keys, Fault.of(error))


def _product(feature: StoredFeature, rate: float, device: str) -> _Product:
    settings, version, key = feature
    if version != settings.version:
        raise FeatureStoreError(
            "a worker has another version of a transform. Install the same featurestore"
            " everywhere, and restart the workers."
        )
    if settings.pretrained and not feature.is_current:
        raise FeatureStoreError(
            "a worker has other weights for a model. Give every machine the same ones, or set"
            " revision."
        )
    method = {
        "feature_key": key,
        "settings": json.dumps(settings.identity()),
        "transform_version": version,
        "device_option": device,
        "software": SOFTWARE,
    }
    return _Product(settings, EntryForm.of(settings, rate), method)


def _stamped(provenance: Facts) -> Facts:
    return provenance | {"created": datetime.now(UTC).isoformat(timespec="seconds")}
