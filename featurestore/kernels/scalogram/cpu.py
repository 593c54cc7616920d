"""The scalogram's inner kernels on the processor, with one block of the signal in each lane."""

from collections.abc import Iterator

import numpy as np

from featurestore.kernels.compiled import compiled
from featurestore.kernels.scalogram.banks import Bank
from featurestore.kernels.scalogram.envelopes import inverse_fft, smooth, weighed_fft
from featurestore.kernels.scalogram.subbands import split_subbands
from featurestore.kernels.scalogram.tiers import BLOCK_SAMPLES, Tier
from featurestore.kernels.scalogram.wavelet import STENCIL
from featurestore.kernels.simd import spectra as real
from featurestore.kernels.simd.butterfly import FOLDED, PLAIN
from featurestore.kernels.simd.lanes import (
    LANES,
    POINT,
    filled,
    kernel,
    lane,
    load,
    scratch,
    store,
    transpose,
)

xp = np
OUTPUT_VALUES = 2**16
PIECE = 2**22
LEAST_STEP = 14
NO_WINDOW = np.zeros(0, np.float32)


def upload(samples: np.ndarray) -> Iterator[np.ndarray]:
    return (samples[first : first + PIECE] for first in range(0, len(samples), PIECE))


def download(values: np.ndarray) -> np.ndarray:
    return values


def batch(tier: Tier) -> int:
    """A block of very few frames grows, since each job also costs some time in Python."""
    longer = tier.block_for(LEAST_STEP)
    block = max(tier.block, longer) if longer * tier.hop <= BLOCK_SAMPLES[1] else tier.block
    return LANES * (block - tier.overlap)


def blocks(tier: Tier, frames: int) -> tuple[int, int]:
    """A short job gets short blocks, to fill the lanes."""
    return tier.block_for(frames / LANES), LANES


def spectra(signal: np.ndarray, tier: Tier, step: int, count: int) -> np.ndarray:
    """With zeros after the last bin, as far as any filter reads."""
    block = step + tier.overlap
    size, hop = block * tier.hop, step * tier.hop
    bins = max((band.bins for band in split_subbands(tier, block)), default=0)
    plan = real.plan_real_fft(size)
    work, out = plan.memory(bins)
    real.spectra(real.readable(signal, count, hop, size), hop, NO_WINDOW, plan, work, out)
    out[(size // 2 + 1) * POINT : bins * POINT] = 0
    return out


def levels(spectra: np.ndarray, tier: Tier, step: int, _count: int) -> np.ndarray:
    rows, frames = len(tier.centres), step + tier.wavelet.taps - 1
    sums = scratch("sums", rows * frames * LANES).reshape(rows, frames * LANES)
    sums.fill(0)
    row = 0
    for band in split_subbands(tier, step + tier.overlap):
        filters, size = band.filters, len(band.windows.ones)
        signal = spectrum = spectra
        if band.gains is not None:
            signal, _ = _inverse(spectra, band.first, band.gains, len(band.windows.order))
            spectrum = scratch("window", (size + filters.largest) * POINT)
            spectrum[size * POINT :] = 0
        work = scratch("envelope", (max(filters.largest, size) + 1) * POINT)
        smooth(signal, band.windows, spectrum, filters, step, work, sums[row:])
        row += len(filters.table)
    return joined(sums, step)


def joined(sums: np.ndarray, step: int) -> np.ndarray:
    """[frame, row]: the sum of the lanes of `sums[row]`, each `step` frames after the last."""
    out = np.zeros(((LANES - 1) * step + sums.shape[1] // LANES, len(sums)), np.float32)
    _join(sums, step, scratch("window", LANES * LANES), out)
    return out


def filtered(spectra: np.ndarray, bank: Bank) -> np.ndarray:
    signal, order = _inverse(spectra, 0, bank.gains[0], bank.size)
    return signal.reshape(-1, POINT)[order[bank.skipped :][: bank.kept], :LANES].T.ravel()


def _inverse(
    spectra: np.ndarray, first: int, gains: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """One filter's output, and where each of its samples is."""
    (steps, twiddles, order), work = inverse_fft(size), scratch("work", size * POINT)
    span = first * POINT, POINT, len(gains), 0, PLAIN if len(gains) == size else FOLDED
    weighed_fft(spectra, gains, span, steps, twiddles, work)
    return work, order


@compiled(error_model="numpy")
def interpolate(computed: np.ndarray, first: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Here the lanes are rows."""
    frames, rows = len(computed), len(first)
    out = np.empty((frames, rows), np.float32)
    for row in range(0, rows, LANES):
        some = min(LANES, rows - row)
        start = first[row]
        band = np.zeros((first[row + some - 1] + STENCIL - start, LANES), np.float32)
        for i in range(some):
            for j in range(STENCIL):
                band[first[row + i] - start + j, i] = weights[row + i, j]
        for frame in range(frames):
            total = filled(0)
            for j in range(len(band)):
                total += load(band, j * LANES) * computed[frame, np.uint64(start + j)]
            if some == LANES:
                store(out, frame * rows + row, total)
            else:
                for i in range(some):
                    out[frame, row + i] = lane(total, i)
    return out


@kernel
def _join(sums: np.ndarray, step: int, square: np.ndarray, out: np.ndarray) -> None:
    rows, length = sums.shape
    for frame in range(length // LANES):
        for row in range(0, rows - LANES + 1, LANES):
            transpose(sums, row * length + frame * LANES, length, square, 0, LANES)
            for block in range(LANES):
                at = (block * step + frame) * rows + row
                store(out, at, load(out, at) + load(square, block * LANES))
        for row in range(rows - rows % LANES, rows):
            for block in range(LANES):
                out[block * step + frame, row] += sums[row, frame * LANES + block]
