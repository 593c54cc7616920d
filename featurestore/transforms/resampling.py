"""Changes the sample rate of a stream, to a length that is known beforehand."""

from fractions import Fraction

import numpy as np

QUALITY = "HQ"
RESAMPLER = f"soxr {QUALITY}"


def resampled_length(samples: int, rate: float, target: float) -> int:
    """The same duration in samples at the target rate, with halves rounded up."""
    if rate == target:
        return samples
    return int(samples * Fraction(target) / Fraction(rate) + Fraction(1, 2))


class Resampler:
    """Resamples one recording, block by block."""

    def __init__(self, rate: float, target: float) -> None:
        import soxr

        self._stream = soxr.ResampleStream(rate, target, 1, quality=QUALITY)
        self._rates = rate, target
        self._taken = self._given = 0

    def push(self, samples: np.ndarray) -> np.ndarray:
        resampled = self._stream.resample_chunk(samples)
        self._taken += len(samples)
        self._given += len(resampled)
        return resampled

    def finish(self) -> np.ndarray:
        """The last samples. soxr rounds its length in floating point, so it can be one off."""
        owed = resampled_length(self._taken, *self._rates) - self._given
        tail = self._stream.resample_chunk(np.zeros(0, np.float32), last=True)[:owed]
        return np.pad(tail, (0, owed - len(tail)))


def resampled(samples: np.ndarray, rate: float, target: float) -> np.ndarray:
    """A whole recording at the target rate."""
    if rate == target:
        return samples
    resampler = Resampler(rate, target)
    return np.concatenate([resampler.push(samples), resampler.finish()])
