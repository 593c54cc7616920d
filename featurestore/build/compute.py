"""Computes the missing entries of a batch of recordings, in one pass over each one's audio."""

import json
import math
import platform
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from itertools import groupby
from typing import NamedTuple, cast

import numpy as np
import soundfile

import featurestore
from featurestore.audio.file import AudioFile
from featurestore.axes import Axes
from featurestore.build.plan import FEWEST_PACKED, Job, longest_packed
from featurestore.errors import AudioError, Fault, FeatureStoreError
from featurestore.folders import Folder
from featurestore.storage.form import EntryForm
from featurestore.storage.keys import StoredFeature
from featurestore.storage.pack import Facts, PackWriter
from featurestore.storage.writer import EntryWriter
from featurestore.transforms import Feature
from featurestore.transforms.pipeline import Frames, Pieces, stream, stream_clips
from featurestore.transforms.spectral import Spectral

PACK_BYTES, PACK_SECONDS = 32 << 20, 15
"""A pack is published at either, which bounds what a repair copies and what a kill loses."""
GROUP_BYTES, GROUP_SAMPLES = 8 << 20, 1 << 16
"""Clips up to this long are transformed together, until they and their frames take this much."""
SOFTWARE = (
    f"featurestore {featurestore.__version__}, Python {platform.python_version()}, "
    f"NumPy {np.__version__}, libsndfile {soundfile.__libsndfile_version__}"
)


Layout = tuple[str, int]
"""Entries may share a pack if they share this: their feature's key, and the number of its axes."""


class _Product(NamedTuple):
    """One feature of audio at one rate."""

    settings: Feature
    form: EntryForm
    method: Facts
    layout: Layout
    longest: float
    """The most samples that a clip may have, for this feature of it to be packed."""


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
    """A fault costs only the recording, or the pack, in which it comes."""

    def __init__(
        self, store: Folder, device: str, threads: int, advance: Callable[[int], None]
    ) -> None:
        self._store, self._device, self._threads, self._advance = store, device, threads, advance
        self.faults: dict[str, Fault] = {}
        """By audio key."""
        self._products: dict[tuple[str, float], _Product] = {}
        self._axes: dict[Axes, int] = {}
        self._packs: dict[Layout, tuple[PackWriter, _Product, float]] = {}

    def run(self, jobs: list[Job], packed: bool) -> None:
        planned = [(job, self._products_of(job)) for job in jobs]
        small = Counter(
            each.layout
            for job, products in (planned if packed else ())
            for each in products
            if job.audio.samples <= each.longest
        )
        packable = {layout for layout, count in small.items() if count >= FEWEST_PACKED}
        for products, group in self._grouped(planned):
            for job, frames in zip(group, self._together(group, products), strict=True):
                try:
                    self._compute(job, products, packable, frames)
                except Exception as error:
                    self._blame([job.audio.key], error)
        for layout in list(self._packs):
            self._publish(layout)

    def close(self) -> None:
        for writer, _, _ in self._packs.values():
            writer.close()

    def _products_of(self, job: Job) -> list[_Product]:
        rate, known = job.audio.sample_rate, self._products
        return [known.get((each.key, rate)) or self._product(each, rate) for each in job.features]

    def _product(self, feature: StoredFeature, rate: float) -> _Product:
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
            "device_option": self._device,
            "software": SOFTWARE,
        }
        form = EntryForm.of(settings, rate)
        layout = key, self._axes.setdefault(form.axes, len(self._axes))
        longest = longest_packed(form.axes, rate)
        self._products[key, rate] = _Product(settings, form, method, layout, longest)
        return self._products[key, rate]

    def _grouped(
        self, planned: list[tuple[Job, list[_Product]]]
    ) -> Iterator[tuple[list[_Product], list[Job]]]:
        """Neighbouring clips that lack the same spectrograms or scalograms. Others are alone."""
        for _, run in groupby(planned, lambda each: [*map(id, each[1])]):
            jobs, (products, *_) = zip(*run, strict=True)
            spectral = all(each.settings.kind in ("stft", "mel", "cwt") for each in products)
            rate = jobs[0].audio.sample_rate
            values = 1 + sum(each.form.width / each.form.axes.step / rate for each in products)
            most = GROUP_BYTES / 4 / values if spectral and self._device != "cuda" else 0
            group: list[Job] = []
            held = 0.0
            for job in jobs:
                size = job.audio.samples if job.audio.samples <= GROUP_SAMPLES else math.inf
                if group and held + size >= most:
                    yield products, group
                    group, held = [], 0
                group.append(job)
                held += size
            yield products, group

    def _together(self, jobs: list[Job], products: list[_Product]) -> Sequence[Pieces | None]:
        """Each clip's frames. After a fault there are none, and each meets its own alone."""
        if len(jobs) > 1:
            with suppress(Exception):
                read = (AudioFile(job.location).blocks(job.audio) for job in jobs)
                clips = [np.concatenate([*blocks]) for blocks in read]
                features = cast(list[Spectral], [each.settings for each in products])
                return stream_clips(features, clips, jobs[0].audio.sample_rate)
        return [None] * len(jobs)

    def _compute(
        self, job: Job, products: list[_Product], packable: set[Layout], ready: Pieces | None
    ) -> None:
        audio = job.audio
        samples, rate = audio.samples, audio.sample_rate
        origin = {
            "audio_key": audio.key,
            "source": job.recording,
            "source_encoding": audio.encoding,
            "sample_rate": rate,
            "samples": samples,
        }
        # Nothing joins a pack until the whole clip has been read and found sound.
        sinks: list[list[np.ndarray] | EntryWriter] = [
            []
            if samples <= each.longest and each.layout in packable
            else EntryWriter(self._store, each.form, each.settings.frames(samples, rate))
            for each in products
        ]
        try:
            if ready is not None:
                self._advance(samples)
            for index, values in self._streamed(job, products) if ready is None else ready:
                # A transform that streams may use its memory again.
                sink = sinks[index]
                sink.append(values.copy() if isinstance(sink, list) and not ready else values)
            for product, sink in zip(products, sinks, strict=True):
                if isinstance(sink, EntryWriter):
                    sink.publish(_stamped(product.method | origin))
                else:
                    self._add(product, sink, origin)
        finally:
            for sink in sinks:
                if isinstance(sink, EntryWriter):
                    sink.close()

    def _add(self, product: _Product, pieces: list[np.ndarray], origin: Facts) -> None:
        if (layout := product.layout) not in self._packs:
            self._packs[layout] = PackWriter(self._store, product.form), product, time.monotonic()
        writer, _, began = self._packs[layout]
        try:
            writer.add(pieces, origin)
        except Exception as error:
            # Its file now ends part of the way through a clip.
            self._packs.pop(layout)[0].close()
            return self._blame([*writer.keys, origin["audio_key"]], error)
        due = writer.size >= PACK_BYTES or time.monotonic() - began > PACK_SECONDS
        if due and len(writer.keys) >= FEWEST_PACKED:
            self._publish(layout)

    def _publish(self, layout: Layout) -> None:
        writer, product, _ = self._packs.pop(layout)
        with closing(writer):
            try:
                writer.publish(_stamped(product.method))
            except Exception as error:
                self._blame(writer.keys, error)

    def _streamed(self, job: Job, products: list[_Product]) -> Frames:
        blocks = self._followed(AudioFile(job.location).blocks(job.audio))
        features, rate = [each.settings for each in products], job.audio.sample_rate
        return stream(features, blocks, rate, device=self._device, threads=self._threads)

    def _followed(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        for block in blocks:
            yield block
            self._advance(len(block))

    def _blame(self, keys: list[str], error: Exception) -> None:
        # Any other fault of the user's, such as a missing extra, is the same for every recording.
        if isinstance(error, FeatureStoreError) and not isinstance(error, AudioError):
            raise error
        written = isinstance(error, OSError) and Fault(self._store.write_fault(error))
        self.faults |= dict.fromkeys(keys, written or Fault.of(error))


def _stamped(provenance: Facts) -> Facts:
    return provenance | {"created": datetime.now(UTC).isoformat(timespec="seconds")}
