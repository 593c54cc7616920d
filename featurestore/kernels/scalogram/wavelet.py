"""The Morlet wavelet and the smoothing of its envelope, with time counted in frames."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import ndtr

from featurestore.kernels import FULL_SCALE

GAIN = FULL_SCALE * np.sqrt(2) * np.pi**0.25
BAND_WIDTHS = 5.5
REACH_WIDTHS = 5.2
"""Where a Gaussian counts as over, in frequency and in time: 131 and 117 dB down."""

ROLL_OFF, ROLL_OFF_WIDTH = 0.498, 0.0005
ROLL_OFF_REACH = 1400
"""How many samples the roll-off under Nyquist rings for."""

TAPS = 7
"""The kernels spread a sample over this many frames at a time."""
RUN, LEAST_RUNS = 4, 32
"""Where a frame has many envelope samples, neighbours are summed and take one weight."""
STENCIL = 12
GRID_STEP = 1 / 30
"""The grid's step in ln f, times sigma."""
LEAST_AVERAGING = 0.25
"""A row's width times the smoothing's. With less, beats leave notches between grid rows."""


@dataclass(frozen=True)
class Wavelet:
    """Frequencies are in cycles a frame, and a frame is `hop` samples of the recording."""

    sigma: float
    hop: int
    smooth: int
    power: int

    def width(self, centre: np.ndarray) -> np.ndarray:
        """The standard deviation of a row's frequency response."""
        return centre / (2 * np.pi * self.sigma)

    def band(self, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest frequency that a row hears."""
        half = BAND_WIDTHS * self.width(centre)
        return np.maximum(centre - half, 0), np.minimum(centre + half, self.hop / 2)

    def reach(self, centre: np.ndarray) -> np.ndarray:
        """How far a row hears before and after a moment."""
        rings = self.band(centre)[1] > (ROLL_OFF - BAND_WIDTHS * ROLL_OFF_WIDTH) * self.hop
        return np.maximum(self.gaussian_reach(centre), rings * ROLL_OFF_REACH / self.hop)

    def gaussian_reach(self, centre: np.ndarray) -> np.ndarray:
        """The same, if it were not for the roll-off."""
        return REACH_WIDTHS * self.sigma / centre

    def response(self, centre: np.ndarray, frequency: np.ndarray) -> np.ndarray:
        """The gain from samples in ±1 to an envelope in counts."""
        return GAIN * flushed(self.gaussian(centre, frequency) * self.roll_off(frequency))

    def gaussian(self, centre: np.ndarray, frequency: np.ndarray) -> np.ndarray:
        """The part of the response that is a row's own."""
        return np.exp(-0.5 * ((frequency - centre) / self.width(centre)) ** 2)

    def roll_off(self, frequency: np.ndarray) -> np.ndarray:
        """The part that all rows share."""
        return ndtr((ROLL_OFF - frequency / self.hop) / ROLL_OFF_WIDTH)

    @property
    def blur(self) -> float:
        """The standard deviation of the smoothing."""
        return float(np.hypot(0.5, self.smooth / self.hop / np.sqrt(12)))

    @cached_property
    def spread(self) -> int:
        """How many frames to each side get a share of a sample."""
        return int(np.ceil((2.3 if self.power == 1 else 3.1) + self.smooth / self.hop / 2))

    @cached_property
    def taps(self) -> int:
        """The number of frames that share a sample, rounded up for the kernels."""
        return -(-(2 * self.spread + 1) // TAPS) * TAPS

    def shares(self, density: int) -> np.ndarray:
        """[taps, runs]: what each run of frame `i`'s envelope gives to frame `i - spread + tap`."""
        run = RUN if density >= LEAST_RUNS * RUN and density % RUN == 0 else 1
        middles = np.arange(0, density, run) + (run - 1) / 2
        positions = middles * self.hop / density - (self.hop - 1) / 2
        distances = abs(positions - (np.arange(self.taps)[:, None] - self.spread) * self.hop)
        weights = flushed(np.exp(np.interp(-distances, *_rising_edge(self.hop, self.smooth))))
        weights *= distances < 3.5 * self.hop + self.smooth
        return weights / weights.sum() / run


@lru_cache(maxsize=1)
def _rising_edge(hop: int, smooth: int) -> tuple[np.ndarray, np.ndarray]:
    """The log of the moving average convolved with a Gaussian of half a frame, up to its peak."""
    offsets = np.arange(-4 * hop - smooth, hop + 1) - (hop - 1) / 2
    area = np.cumsum(np.exp(-0.5 * ((offsets + (smooth - 1) / 2) / (hop / 2)) ** 2))
    edge = area - np.pad(area, (smooth, 0))[:-smooth]
    return offsets, np.log(np.maximum(edge / edge.max(), 1e-300))


def flushed(weights: np.ndarray) -> np.ndarray:
    """Negligible weights become zero, since subnormal products are slow."""
    return np.where(abs(weights) > 1e-14, weights, 0)


@dataclass(frozen=True)
class Grid:
    """Row `i` is `weights[i]` times the `STENCIL` computed rows from `first[i]` on."""

    centres: np.ndarray
    first: np.ndarray
    weights: np.ndarray


def choose_grid(wavelet: Wavelet, rows: np.ndarray) -> Grid:
    """Evenly spaced rows overlap more and more towards the top, so a log grid replaces those."""
    step = GRID_STEP / wavelet.sigma
    crowded = np.diff(rows, append=np.inf) < step * rows
    averaged = wavelet.width(rows) * wavelet.blur >= LEAST_AVERAGING
    direct = int(np.argmax(np.append(crowded & averaged, True)))
    places = np.log(rows[direct:] / rows[direct : direct + 1]) / step
    nodes = int(places.max(initial=0)) + STENCIL
    first = np.arange(len(rows))
    weights = np.zeros((len(rows), STENCIL))
    if nodes >= len(places):
        weights[:, 0] = 1
        return Grid(rows, first, weights)
    below = STENCIL // 2 - 1
    weights[:direct, 0] = 1
    weights[direct:] = _lagrange(places % 1 + below)
    first[direct:] = direct + places.astype(int)
    grid = rows[direct] * np.exp((np.arange(nodes) - below) * step)
    return Grid(np.concatenate([rows[:direct], grid]), first, weights)


def _lagrange(places: np.ndarray) -> np.ndarray:
    nodes = np.arange(STENCIL)
    others = [np.delete(nodes, node) for node in nodes]
    return np.column_stack(
        [
            ((places[:, None] - rest) / (node - rest)).prod(axis=1)
            for node, rest in enumerate(others)
        ]
    )
