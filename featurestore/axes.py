"""The two axes of a feature: evenly spaced times, and one other."""

from dataclasses import dataclass
from typing import Any

import numpy as np

TIME = "time"
FREQUENCY = "frequency"
RECORDING = "recording"


@dataclass(frozen=True)
class Axes:
    """Frame `i` is centred at `start + i * step` seconds and holds one value for each tick."""

    start: float
    step: float
    name: str
    """The second axis: `frequency`, or another such as `channel`."""
    ticks: tuple[float, ...] | tuple[str, ...]
    units: str = ""

    def times(self, first: int, stop: int) -> np.ndarray:
        """Centres of the frames from `first` up to `stop`, in seconds."""
        times = np.arange(first, stop, dtype=float)
        times *= self.step
        times += self.start
        return times

    def coordinates(self, frames: int) -> dict[str, Any]:
        """Both axes with their units, as xarray takes them."""
        units = {"units": self.units} if self.units else {}
        return {
            TIME: (TIME, self.times(0, frames), {"units": "s"}),
            self.name: (self.name, np.array(self.ticks), units),
        }
