"""Runs a recording down the tiers, and joins their rows into frames."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import chain
from typing import Any

import numpy as np

from featurestore.kernels.scalogram import Kernels, cpu
from featurestore.kernels.scalogram.banks import lowpass_bank
from featurestore.kernels.scalogram.clips import Clips
from featurestore.kernels.scalogram.tiers import Tier, split_tiers
from featurestore.kernels.scalogram.wavelet import STENCIL, Wavelet, choose_grid
from featurestore.transforms.device import (
    GPU_FAULTS,
    WORTH_A_GPU,
    refuse_if_demanded,
    resolve_device,
)
from featurestore.transforms.sliding import Backlog, Batch, Sliding, Transform, Workers
from featurestore.transforms.spectral import Spectral

_say_once = cache(logging.getLogger(__name__).warning)


class Rows:
    """What a scalogram holds, and how it is computed. Recordings at one rate share this."""

    def __init__(self, feature: Spectral, rate: float, wavelet: Wavelet) -> None:
        self.feature, self.wavelet = feature, wavelet
        centres = np.array(feature.axes_at(rate).ticks) * wavelet.hop / rate
        self.grid = choose_grid(wavelet, centres)
        self.tiers = split_tiers(wavelet, self.grid.centres)
        self.clips = Clips(wavelet, self.grid.centres)

    def of_clips(self, signals: Sequence[np.ndarray]) -> dict[int, Batch]:
        """By index, the frames of those whole signals that are short enough to be clips."""
        hop, results = self.wavelet.hop, dict[int, Batch]()
        short = {i: own for i, own in enumerate(signals) if hop <= len(own) <= self.clips.longest}
        for indices, levels in self.clips.levels(short):
            rows = self.interpolated(cpu, np.concatenate(levels))
            for i, own in zip(indices, rows.reshape(*levels.shape[:2], -1), strict=True):
                results[i] = [self.feature.to_scale(own[: len(short[i]) // hop])]
        return results

    def interpolated(self, kernels: Kernels, levels: np.ndarray) -> np.ndarray:
        """Every row's linear levels, from the computed rows'."""
        # Powers fall off too steeply across rows for a polynomial, so magnitudes are interpolated.
        squared = self.feature.power == 2
        levels = np.sqrt(levels) if squared else levels
        levels = kernels.interpolate(levels, *_stencils(self, kernels.xp))
        return levels * levels if squared else abs(levels)


class Scalogram:
    """A transform that waits to see whether the recording is a short clip, or worth a GPU."""

    def __init__(self, rows: Rows, workers: Workers) -> None:
        self._rows, self._workers = rows, workers
        self._cascade = self._open("cuda") if workers.device == "cuda" else None
        self._held: list[np.ndarray] = []
        self._samples = 0

    def push(self, samples: np.ndarray) -> Iterator[Batch]:
        self._held.append(samples)
        self._samples += len(samples)
        device = self._workers.device
        decided = device == "cpu" or self._samples >= WORTH_A_GPU
        if self._cascade is None and decided and not self._is_clip():
            self._cascade = self._open(resolve_device(device))
        if self._cascade:
            yield from self._release(self._cascade)

    def finish(self, frames: int) -> Iterator[Batch]:
        if not frames:
            return
        if self._cascade is None and self._is_clip():
            yield from self._rows.of_clips([np.concatenate(self._held)]).values()
        else:
            cascade = self._cascade or self._open("cpu")
            yield from chain(self._release(cascade), cascade.finish(frames))

    def _is_clip(self) -> bool:
        return self._samples <= self._rows.clips.longest

    def _open(self, device: str) -> Transform:
        if device == "cpu":
            return _Cascade(self._rows, self._workers, "cpu")
        return _GpuCascade(self._rows, self._workers)

    def _release(self, cascade: Transform) -> Iterator[Batch]:
        held, self._held = self._held, []
        for samples in held:
            yield from cascade.push(samples)


class _GpuCascade:
    """Keeps the samples that later frames depend on, so that the processor can take over."""

    def __init__(self, rows: Rows, workers: Workers) -> None:
        self._open = partial(_Cascade, rows, workers)
        self._device, self._hop = workers.device, rows.wavelet.hop
        self._context = sum(tier.overlap for tier in rows.tiers) + rows.wavelet.taps
        self._gpu: _Cascade | None = None
        self._cpu: _Cascade | None = None
        self._kept = Backlog()
        self._dropped = 0
        """The frames before the first sample that is kept."""
        self._given = 0
        """The frames from there on that the GPU gave, and that the processor must not repeat."""

    def push(self, samples: np.ndarray) -> Iterator[Batch]:
        self._kept.append(samples)
        if not self._cpu:
            yield from self._try_gpu(lambda gpu: gpu.push(samples))
        if self._cpu:
            yield from self._unseen(chain.from_iterable(map(self._cpu.push, self._kept.drain())))

    def finish(self, frames: int) -> Iterator[Batch]:
        if not self._cpu:
            yield from self._try_gpu(lambda gpu: gpu.finish(frames))
        if self._cpu:
            yield from self._unseen(chain.from_iterable(map(self._cpu.push, self._kept.drain())))
            yield from self._unseen(self._cpu.finish(frames - self._dropped))

    def _try_gpu(self, step: Callable[[Transform], Iterator[Batch]]) -> Iterator[Batch]:
        try:
            self._gpu = self._gpu or self._open("cuda")
            for batch in step(self._gpu):
                self._given += len(batch[0])
                needless = max(0, self._given - self._context)
                self._kept.drop(needless * self._hop)
                self._dropped += needless
                self._given -= needless
                yield batch
        except GPU_FAULTS as error:
            refuse_if_demanded(self._device, error)
            _say_once("The GPU is full or at fault, so scalograms go on with the processor.")
            self._gpu, self._cpu = None, self._open("cpu")

    def _unseen(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        for (values,) in batches:
            fresh, self._given = values[self._given :], max(0, self._given - len(values))
            if len(fresh):
                yield [fresh]


@lru_cache(maxsize=32)
def _stencils(rows: Rows, xp: Any) -> tuple[np.ndarray, np.ndarray]:
    return xp.asarray(rows.grid.first, np.int64), xp.asarray(rows.grid.weights, np.float32)


def _kernels(device: str) -> Kernels:
    if device == "cpu":
        return cpu
    from featurestore.kernels.scalogram import cuda

    return cuda


class _Cascade:
    def __init__(self, rows: Rows, workers: Workers, device: str) -> None:
        self._rows, self._kernels = rows, _kernels(device)
        workers = workers if device == "cpu" else Workers()
        self._stages: list[_Stage] = []
        for tier in rows.tiers:
            lead = self._stages[-1].lead if self._stages else 0
            self._stages.append(_Stage(tier, lead, self._kernels, workers))
        batch = max(1, self._kernels.OUTPUT_VALUES // len(rows.grid.first))
        self._output = Sliding(self._frames, workers, hop=1, span=1, batch=batch)
        self._joined = 0

    def push(self, samples: np.ndarray) -> Iterator[Batch]:
        for piece in self._kernels.upload(samples):
            self._pass_down(0, self._stages[0].push(piece))
            yield from self._join()

    def finish(self, frames: int) -> Iterator[Batch]:
        for index, stage in enumerate(self._stages):
            self._pass_down(index, stage.finish(frames))
        yield from self._join(frames - self._joined)
        yield from self._output.finish(frames)

    def _pass_down(self, index: int, signals: Iterator[np.ndarray]) -> None:
        for signal in signals:
            if index + 1 < len(self._stages):
                self._pass_down(index + 1, self._stages[index + 1].push(signal))

    def _join(self, count: int | None = None) -> Iterator[Batch]:
        if count is None:
            count = min(stage.levels.length for stage in self._stages)
        self._joined += count
        while count:
            some = min(count, 4096)
            parts = [stage.levels.peek(some) for stage in reversed(self._stages)]
            for stage in self._stages:
                stage.levels.drop(some)
            # The last stencils reach past the top row, with weights of zero.
            parts.append(self._kernels.xp.zeros((some, STENCIL), np.float32))
            yield from self._output.push(np.concatenate(parts, axis=1))
            count -= some

    def _frames(self, levels: np.ndarray, _count: int) -> Batch:
        levels = self._rows.interpolated(self._kernels, levels)
        return [self._kernels.download(self._rows.feature.to_scale(levels))]


class _Stage:
    """One tier at work. It starts `lead` frames before the recording and ends as many after."""

    def __init__(self, tier: Tier, lead_above: int, kernels: Kernels, workers: Workers) -> None:
        self._tier, self._kernels = tier, kernels
        ringing = (tier.overlap + 1) // 2 if tier.lowpass else 0
        self.lead = max(lead_above + ringing, tier.wavelet.spread)
        self.levels = Backlog()
        self._early = self.lead + tier.wavelet.spread
        self._carried: np.ndarray | None = None
        self._sliding = Sliding(
            self._compute,
            workers,
            hop=tier.hop,
            span=(tier.overlap + 1) * tier.hop,
            batch=kernels.batch(tier),
            before=(self.lead - lead_above) * tier.hop + tier.overlap * tier.hop // 2,
        )

    def push(self, signal: np.ndarray) -> Iterator[np.ndarray]:
        """Adds to `levels`, and gives the signal for the tier below."""
        return map(self._collect, self._sliding.push(signal))

    def finish(self, frames: int) -> Iterator[np.ndarray]:
        return map(self._collect, self._sliding.finish(frames + 2 * self.lead + 1))

    def _compute(self, signal: np.ndarray, frames: int) -> Batch:
        tier, kernels = self._tier, self._kernels
        signal = kernels.xp.asarray(signal)
        block, count = kernels.blocks(tier, frames)
        lowpass, step = lowpass_bank(tier, block, kernels.xp), block - tier.overlap
        spectra = kernels.spectra(signal, tier, step, count)
        levels = kernels.levels(spectra, tier, step, count)
        if lowpass:
            lower = kernels.filtered(spectra, lowpass)[: frames * lowpass.density]
        else:
            lower = signal[tier.overlap * tier.hop // 2 :][: frames * tier.hop]
        return levels[:frames], levels[frames:][: tier.wavelet.taps - 1], lower

    def _collect(self, batch: Batch) -> np.ndarray:
        levels, ahead, lower = batch
        if self._carried is not None:
            levels[: len(self._carried)] += self._carried[: len(levels)]
            beyond = self._carried[len(levels) :]
            ahead[: len(beyond)] += beyond
        self._carried = ahead
        self.levels.append(levels[self._early :])
        self._early = max(0, self._early - len(levels))
        return lower
