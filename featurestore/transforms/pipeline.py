"""Runs all of a recording's features in one pass over its samples."""

import inspect
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import lru_cache
from typing import Any

import numpy as np

from featurestore.transforms.device import resolve_device
from featurestore.transforms.feature import Feature
from featurestore.transforms.resampling import Resampler, resampled
from featurestore.transforms.sliding import Batch, Workers
from featurestore.transforms.spectral import Spectral

Frames = Iterator[tuple[int, np.ndarray]]
Pieces = list[tuple[int, np.ndarray]]
Group = tuple[tuple[Feature, ...], list[list[int]]]
"""Features that share a transform, and the places where each was asked for."""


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
    with ThreadPoolExecutor(threads) if threads > 1 else nullcontext() as pool:
        workers = Workers(device, threads, pool)
        routes = _routes(tuple(features), audio_rate)
        branches = [_Branch(groups, audio_rate, rate, workers) for rate, groups in routes.items()]
        for block in blocks:
            samples = np.ascontiguousarray(block, np.float32)
            for branch in branches:
                yield from branch.push(samples)
        for branch in branches:
            yield from branch.finish()


def stream_clips(
    features: Sequence[Spectral], clips: Sequence[np.ndarray], audio_rate: float
) -> list[Pieces]:
    """For each whole clip, what `stream` yields on the processor, with less work for each."""
    results: list[Pieces] = [[] for _ in clips]
    workers = Workers()
    for rate, groups in _routes(tuple(features), audio_rate).items():
        signals = [resampled(clip, audio_rate, rate) for clip in clips]
        for alike, places in groups:
            first = features[places[0][0]]
            ready = first.at_once(signals, rate)
            for index, signal in enumerate(signals):
                if index in ready:
                    batches: Iterable[Batch] = [ready[index]]
                else:
                    transform = alike[0].transform(alike, rate, workers)
                    frames = first.frames_at(len(signal), rate)
                    batches = [*transform.push(signal), *transform.finish(frames)]
                results[index] += _placed(batches, places)
    return results


def collected(
    features: Sequence[Feature], blocks: Iterable[np.ndarray], samples: int, rate: float, **how: Any
) -> list[np.ndarray]:
    """Each feature of a recording of so many samples, whole. `how` is as for `stream`."""
    shapes = ((own.frames(samples, rate), len(own.axes(rate).ticks)) for own in features)
    arrays = [np.empty(shape, np.float32) for shape in shapes]
    unfilled = list(arrays)
    for index, frames in stream(features, blocks, rate, **how):
        unfilled[index][: len(frames)] = frames
        unfilled[index] = unfilled[index][len(frames) :]
    return arrays


@lru_cache(maxsize=256)
def _routes(features: tuple[Feature, ...], audio_rate: float) -> dict[float, list[Group]]:
    """The groups of features that share a transform, by the rate that they work at."""
    shared: dict[tuple[float, Hashable], dict[Feature, list[int]]] = defaultdict(dict)
    for index, feature in enumerate(features):
        feature.axes(audio_rate)
        rate = feature.sample_rate or audio_rate
        alike = inspect.getattr_static(feature, "transform"), feature.sharing(rate)
        shared[rate, alike].setdefault(feature, []).append(index)
    routes: dict[float, list[Group]] = {}
    for (rate, _), places in shared.items():
        routes.setdefault(rate, []).append((tuple(places), [*places.values()]))
    return routes


class _Branch:
    """The features at one sample rate."""

    def __init__(
        self, groups: list[Group], audio_rate: float, rate: float, workers: Workers
    ) -> None:
        self._groups = [
            (features[0], features[0].transform(features, rate, workers), places)
            for features, places in groups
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


def _placed(batches: Iterable[Batch], places: list[list[int]]) -> Frames:
    for batch in batches:
        for values, indices in zip(batch, places, strict=True):
            for index in indices:
                yield index, values
