"""The sounds of a simulated cage: steady noise, and scratching in the bedding."""

from collections.abc import Iterator

import numpy as np

# Two loops whose lengths share no factor: their sum does not repeat for days, has no seam, and
# costs a tenth as much as fresh coloured noise.
_LOOPS = (2**19, 3**12)


class Background:
    """Hiss and the rumble of fans, with a level and a colour that differ between recordings."""

    def __init__(self, rng: np.random.Generator, samples: int) -> None:
        from scipy import fft

        level, rumble = 0.002 * rng.lognormal(0, 0.15), rng.uniform(2, 4)
        self._loops = []
        for size in _LOOPS if samples > _LOOPS[0] else [fft.next_fast_len(max(samples, 16), True)]:
            frequency = fft.rfftfreq(size).astype(np.float32)
            spectrum = rng.standard_normal(2 * len(frequency), np.float32).view(np.complex64)
            spectrum *= 1 + rumble / (1 + (frequency / 0.01) ** 2)
            loop = fft.irfft(spectrum, size)
            self._loops.append(loop / loop.std())
        self._gain = float(level / np.sqrt(len(self._loops)))

    def read(self, start: int, stop: int) -> np.ndarray:
        """The noise from sample `start` up to `stop`."""
        noise = np.zeros(stop - start, np.float32)
        for loop in self._loops:
            for lap in range(start - start % len(loop), stop, len(loop)):
                first, last = max(start, lap), min(stop, lap + len(loop))
                noise[first - start : last - start] += loop[first - lap : last - lap]
        noise *= self._gain
        return noise


def scratches(rng: np.random.Generator, sample_rate: int) -> Iterator[tuple[int, np.ndarray]]:
    """Endless short bursts of noise, in order, each as its first sample's index and its samples."""
    onset = 0.0
    while True:
        onset += rng.exponential(1.5)
        size = round(rng.uniform(0.004, 0.02) * sample_rate)
        burst = np.convolve(rng.standard_normal(size), 0.6 ** np.arange(8), "full")[:size]
        burst *= rng.uniform(0.002, 0.008) * np.exp(np.linspace(0, -4, size))
        yield round(onset * sample_rate), burst.astype(np.float32)
