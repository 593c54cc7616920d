"""The scalogram: its filters, and the kernels that apply them on each device."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

if TYPE_CHECKING:
    from featurestore.kernels.scalogram.banks import Bank
    from featurestore.kernels.scalogram.tiers import Tier


class Kernels(Protocol):
    """What the modules `cpu` and `cuda` both have. Arrays are those of `xp`: NumPy or CuPy."""

    @property
    def xp(self) -> Any: ...

    OUTPUT_VALUES: int

    def upload(self, samples: np.ndarray, /) -> Iterator[Any]:
        """The samples in pieces, so that frames leave as they are ready."""

    def download(self, values: Any, /) -> np.ndarray: ...

    def batch(self, tier: "Tier", /) -> int:
        """The frames in a full job."""

    def blocks(self, tier: "Tier", frames: int, /) -> tuple[int, int]:
        """The length and number of blocks for a job."""

    def spectra(self, signal: Any, tier: "Tier", step: int, count: int, /) -> Any:
        """Of `count` blocks, `step` frames apart."""

    def levels(self, spectra: Any, tier: "Tier", step: int, count: int, /) -> Any:
        """[frame, row]: smoothed envelopes. The last `taps - 1` frames await the next job."""

    def filtered(self, spectra: Any, bank: "Bank", /) -> Any:
        """The real part of one filter's output, with the blocks joined."""

    def interpolate(self, computed: Any, first: Any, weights: Any, /) -> Any:
        """[frame, row]: each row's stencil applied to the computed rows."""
