"""A network's outputs for every segment of a feed."""

from collections.abc import Callable

import torch
from torch import Tensor

from models.training.feed import Batch, Feed
from models.training.machine import repeatable


def outputs(compute: Callable[[Batch], Tensor], feed: Feed, size: int) -> Tensor:
    """`compute` of each batch of `size`, in full float32, joined in order on the CPU.

    The network that it calls must be in evaluation mode, so that no row depends on another.
    """
    with torch.no_grad(), repeatable(exact=True):
        return torch.cat([compute(batch) for batch in feed.in_order(size)]).cpu()
