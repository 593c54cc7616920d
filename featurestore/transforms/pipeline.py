"""Runs all of a recording's features in one pass over its samples."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np

from featurestore.transforms.device import resolve_device
from featurestore.transforms.feature import Feature
from featurestore.transforms.resampling import Resampler
from featurestore.transforms.sliding import Batch, Workers

Frames = Iterator[tuple[int, np.ndarray]]


def stream(
    features: Sequence[Feature],
    blocks: Iterable[np.ndarray],
    audio_rate: float,
    *,
    device: str = "cpu",
    threads: int = 1,
) -> Frames:
    """Yields (index of a feature, its next frames as float32[time, width]), in bounded memory.

    `blocks` are mono float32 in ±1, of any sizes. They are kept without a copy, so their memory
    must not be reused. Values depend neither on those sizes nor on `threads`.
    """
    if device != "auto":
        resolve_device(device)
    by_rate: dict[float, dict[Feature, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, feature in enumerate(features):
        feature.axes(audio_rate)
        by_rate[feature.sample_rate or audio_rate][feature].append(index)
    with ThreadPoolExecutor(threads) if threads > 1 else nullcontext() as pool:
        workers = Workers(device, threads, pool)
        branches = [_Branch(wanted, audio_rate, rate, workers) for rate, wanted in by_rate.items()]
        for block in blocks:
            samples = np.ascontiguousarray(block, np.float32)
            for branch in branches:
                yield from branch.push(samples)
        for branch in branches:
            yield from branch.finish()


class _Branch:
    """The features at one sample rate, each with the places where it was asked for."""

    def __init__(
        self, wanted: dict[Feature, list[int]], audio_rate: float, rate: float, workers: Workers
    ) -> None:
        groups: dict[Hashable, list[Feature]] = defaultdict(list)
        for feature in wanted:
            groups[feature.kind, feature.sharing(rate)].append(feature)
        self._groups = [
            (group[0], group[0].transform(group, rate, workers), [wanted[each] for each in group])
            for group in groups.values()
        ]
        self._resampler = Resampler(audio_rate, rate) if rate != audio_rate else None
        self._rate, self._samples = rate, 0

    def push(self, block: np.ndarray) -> Frames:
        return self._feed(self._resampler.push(block) if self._resampler else block)

    def finish(self) -> Frames:
        if self._resampler:
            yield from self._feed(self._resampler.finish())
        for feature, transform, places in self._groups:
            frames = feature.frames_at(self._samples, self._rate)
            yield from _placed(transform.finish(frames), places)

    def _feed(self, samples: np.ndarray) -> Frames:
        self._samples += len(samples)
        for _, transform, places in self._groups:
            yield from _placed(transform.push(samples), places)


def _placed(batches: Iterator[Batch], places: list[list[int]]) -> Frames:
    for batch in batches:
        for values, indices in zip(batch, places, strict=True):
            for index in indices:
                yield index, values
