"""The settings of one training, with nothing left unset."""

import math
from dataclasses import dataclass, replace

import torch
from torch import nn

from models.learner import FEWEST_TRIAL_UPDATES, TRIAL_SHARE


@dataclass(frozen=True)
class Recipe:
    """Holds every key of `Training`, so `replace(recipe, **training.given())` applies a user's."""

    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.0
    patience: int = 0
    average: int = 1
    balance: bool = True
    augment: bool = True
    """For the loss to read: the loop itself never alters a batch."""
    unjudged: int = 0
    """Epochs at the start that are neither kept as the best nor counted toward stopping."""
    epoch_size: int | None = None
    """Segments drawn in an epoch, where that is not the number of training segments."""
    warm_up: float | None = 0.1
    """The share of updates over which the rate rises, before a cosine fall. None is constant."""
    decoupled_decay: bool = True
    """AdamW's weight decay, and not Adam's."""
    half_precision: bool = False
    """Run the forward pass in bfloat16 on a GPU that has it."""

    def trial(self, segments: int) -> "Recipe":
        """The same rise and fall of the rate in a small share of the updates, judged at its end."""
        updates = math.ceil((self.epoch_size or segments) / self.batch_size) * self.epochs
        share = min(max(TRIAL_SHARE, FEWEST_TRIAL_UPDATES / updates), 1)
        epochs = math.ceil(self.epochs * share)
        size = max(round(updates * share / epochs), 1) * min(self.batch_size, segments)
        return replace(self, epochs=epochs, epoch_size=size, unjudged=epochs - 1, average=1)

    def rate(self, done: float) -> float:
        """The learning rate when a share `done` of the updates has been made."""
        if self.warm_up is None:
            return self.learning_rate
        if done < self.warm_up:
            return self.learning_rate * done / self.warm_up
        fallen = (done - self.warm_up) / (1 - self.warm_up)
        return self.learning_rate * (1 + math.cos(math.pi * fallen)) / 2

    def optimiser(self, network: nn.Module) -> torch.optim.Optimizer:
        """Adam, over the parameters that are not frozen."""
        return torch.optim.Adam(
            [weights for weights in network.parameters() if weights.requires_grad],
            lr=self.learning_rate,
            weight_decay=self.weight_decay,
            decoupled_weight_decay=self.decoupled_decay,
            fused=True,
        )
