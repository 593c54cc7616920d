"""The scalogram's inner kernels on an NVIDIA GPU. `cpu` describes each of them."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import cupy as xp
import cupyx
import numpy as np
from cupy.cuda import cufft

from featurestore.kernels.scalogram.banks import Bank, lay_out
from featurestore.kernels.scalogram.tiers import Tier
from featurestore.kernels.scalogram.wavelet import RUN, STENCIL, TAPS
from featurestore.kernels.sizes import padded

OUTPUT_VALUES = 2**21
PIECE = 2**21
COPIERS = 4
JOB_POINTS, JOB_FRAMES = 2**27, 2**13
WARP, WARPS = 32, 4

# A cuFFT plan must not run in two threads at once.
_plans = threading.Lock()

_FILTER = xp.ElementwiseKernel(
    "raw complex64 spectra, raw int64 first, raw float32 gains, int32 blocks, int32 bins,"
    "int32 points",
    "complex64 out",
    """
    unsigned k = (unsigned) i % points, line = (unsigned) i / points, row = line / blocks;
    int bin = min((int) (first[(int) row] + k), bins - 1);
    out = spectra[(int) (line % blocks * bins + bin)] * gains[(int) (row * points + k)];
    """,
    "morlet_filter",
)

# One warp reduces one frame of one row.
_SHARE = xp.RawKernel(
    f"const int TAPS = {TAPS}, RUN = {RUN};"
    """
    extern "C" __global__ void morlet_share(
            const float2* z, const float* shares, float* out, int total, int step, int size,
            int skipped, int density, int runs, int taps, int power) {
        int frame = blockIdx.x * blockDim.y + threadIdx.y;
        if (frame >= total) return;
        z += (size_t) (frame / step) * size + skipped + frame % step * density;
        for (int tap = 0; tap < taps; tap += TAPS) {
            float sums[TAPS] = {};
            for (int i = threadIdx.x; i < density; i += 32) {
                float2 value = z[i];
                float level = value.x * value.x + value.y * value.y;
                if (power == 1) level = sqrtf(level);
                const float* share = shares + tap * runs + (runs < density ? i / RUN : i);
                for (int t = 0; t < TAPS; t++) sums[t] += level * share[t * runs];
            }
            for (int t = 0; t < TAPS; t++) {
                for (int gap = 16; gap; gap /= 2) sums[t] += __shfl_down_sync(~0u, sums[t], gap);
                if (threadIdx.x == 0) out[(size_t) frame * taps + tap + t] = sums[t];
            }
        }
    }
    """,
    "morlet_share",
)

_GATHER = xp.ElementwiseKernel(
    "raw float32 parts, int32 rows, int32 frames, int32 taps",
    "float32 out",
    """
    int frame = i / rows, row = i % rows;
    float total = 0;
    for (int t = max(0, frame - frames + 1); t < min(taps, frame + 1); t++)
        total += parts[((ptrdiff_t) row * frames + frame - t) * taps + t];
    out = total;
    """,
    "morlet_gather",
)

_INTERPOLATE = xp.ElementwiseKernel(
    "raw float32 computed, raw int64 first, raw float32 weights, int32 columns, int32 rows",
    "float32 out",
    f"""
    int frame = i / rows, row = i % rows;
    float total = 0;
    for (int j = 0; j < {STENCIL}; j++)
        total += computed[frame * columns + (int) first[row] + j] * weights[row * {STENCIL} + j];
    out = total;
    """,
    "morlet_interpolate",
)


def upload(samples: np.ndarray) -> Iterator[xp.ndarray]:
    """One thread cannot fill page-locked memory as fast as the GPU empties it, so several do."""
    if len(samples) <= PIECE:
        yield xp.asarray(samples)
        return
    with ThreadPoolExecutor(COPIERS) as pool:
        ahead = []
        for first in range(0, len(samples), PIECE):
            piece = samples[first : first + PIECE]
            locked = cupyx.empty_pinned(piece.shape, np.float32)
            ahead.append((locked, pool.submit(np.copyto, locked, piece)))
            while len(ahead) > (2 * COPIERS if first + PIECE < len(samples) else 0):
                locked, copy = ahead.pop(0)
                copy.result()
                yield xp.asarray(locked)


def download(values: xp.ndarray) -> np.ndarray:
    return values.get(out=cupyx.empty_pinned(values.shape, np.float32))


def batch(tier: Tier) -> int:
    return _full_count(tier) * (tier.block - tier.overlap)


def blocks(tier: Tier, frames: int) -> tuple[int, int]:
    """Each shape needs its own cuFFT plans, so a short job takes a quarter or a sixteenth."""
    count = _full_count(tier)
    while count > _full_count(tier) // 16 and count // 4 * (tier.block - tier.overlap) >= frames:
        count //= 4
    return tier.block, count


def spectra(signal: xp.ndarray, tier: Tier, step: int, count: int) -> xp.ndarray:
    """Unpadded, since the filter reads the last bin again where its gain is zero."""
    size, step = (step + tier.overlap) * tier.hop, step * tier.hop
    signal = padded(signal, (count - 1) * step + size)
    rows = xp.lib.stride_tricks.as_strided(signal, (count, size), (4 * step, 4)).copy()
    out = xp.empty((count, size // 2 + 1), np.complex64)
    with _plans:
        _plan(size, cufft.CUFFT_R2C, count).fft(rows, out, cufft.CUFFT_FORWARD)
    return out


def levels(spectra: xp.ndarray, tier: Tier, step: int, count: int) -> xp.ndarray:
    rows, frames, taps = len(tier.centres), count * step, tier.wavelet.taps
    power = tier.wavelet.power
    parts, row = xp.empty((rows, frames, taps), np.float32), 0
    for bank, shares in lay_out(tier, step + tier.overlap, xp):
        total = len(bank.first) * frames
        numbers = total, step, bank.size, bank.skipped, bank.density, shares.shape[1], taps, power
        arguments = _analytic(spectra, bank), shares, parts[row:], *map(np.int32, numbers)
        _SHARE((-(-total // WARPS),), (WARP, WARPS), arguments)
        row += len(bank.first)
    return _GATHER(parts, rows, frames, taps, xp.empty((frames + taps - 1, rows), np.float32))


def filtered(spectra: xp.ndarray, bank: Bank) -> xp.ndarray:
    return _analytic(spectra, bank)[:, bank.skipped : bank.skipped + bank.kept].real.flatten()


def interpolate(computed: xp.ndarray, first: xp.ndarray, weights: xp.ndarray) -> xp.ndarray:
    out = xp.empty((len(computed), len(first)), np.float32)
    return _INTERPOLATE(computed, first, weights, computed.shape[1], len(first), out)


def _analytic(spectra: xp.ndarray, bank: Bank) -> xp.ndarray:
    z = xp.empty((len(bank.first) * len(spectra), bank.size), np.complex64)
    _FILTER(spectra, bank.first, bank.gains, *spectra.shape, bank.size, z)
    with _plans:
        _plan(bank.size, cufft.CUFFT_C2C, len(z)).fft(z, z, cufft.CUFFT_INVERSE)
    return z


@lru_cache(maxsize=256)
def _plan(size: int, kind: int, count: int) -> cufft.Plan1d:
    return cufft.Plan1d(size, kind, count)


@lru_cache(maxsize=64)
def _full_count(tier: Tier) -> int:
    banks = lay_out(tier, tier.block, xp)
    points = sum(len(bank.first) * bank.size for bank, _ in banks)
    points += tier.block * (4 * tier.hop + len(tier.centres) * tier.wavelet.taps)
    return max(1, min(JOB_POINTS // points, JOB_FRAMES // (tier.block - tier.overlap)))
