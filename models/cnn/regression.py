"""Any of the networks as an estimator of a number."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from featurestore.target import Target
from models.training.apple import doubled
from models.training.ensemble import outputs
from models.training.loader import Loader

QUADRATIC_WITHIN = 0.1
"""Errors over this many standard deviations count in proportion, as they do in the MAE."""


class Regressor(nn.Module):
    """Learns in standard deviations, so that no setting depends on the column's units.

    It answers in those units, as float64[segment, 1], and they are saved with its weights.
    """

    centre: Tensor
    scale: Tensor

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.learning_rate = getattr(network, "learning_rate", None)
        self.register_buffer("centre", torch.zeros((), dtype=torch.float64))
        self.register_buffer("scale", torch.ones((), dtype=torch.float64))

    def _apply(self, fn: Any, recurse: bool = True) -> Self:
        """`to` moves only the network. Scalars need no moving, and Apple's GPU has no float64."""
        self.network._apply(fn, recurse)
        return self

    def take_units(self, numbers: np.ndarray) -> None:
        self.centre.fill_(numbers.mean())
        self.scale.fill_(numbers.std() or 1)

    def forward(self, *features: Tensor) -> Tensor:
        return doubled(self.network(*features)) * self.scale + self.centre

    def loss(self, estimates: Tensor, numbers: Tensor) -> Tensor:
        errors = (estimates[:, 0] - numbers) / self.scale
        return functional.smooth_l1_loss(errors, torch.zeros_like(errors), beta=QUADRATIC_WITHIN)

    def validation(self, loader: Loader, size: int, target: Target) -> dict[str, float]:
        """`valid_loss` and `valid_mae`. The checkpoints with the lowest MAE are kept."""
        estimates = outputs(lambda batch: self(*batch.inputs), loader, size)
        loss = self.loss(estimates, torch.as_tensor(loader.labels))
        score = target.merit(estimates.numpy(), loader.labels)
        return {"valid_loss": loss.item(), "valid_mae": -score, "score": score}
