"""Scores segments with a network, or with the mean of its best checkpoints."""

from collections.abc import Callable, Iterable
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from featurestore.target import Target
from models.evaluation.decisions import group_means
from models.training.apple import doubled
from models.training.checkpoints import Weights
from models.training.loader import Batch, Loader
from models.training.machine import repeatable


def outputs(compute: Callable[[Batch], Tensor], loader: Loader, size: int) -> Tensor:
    """`compute` of each batch of `size`, in full float32, joined in order on the CPU.

    The network that it calls must be in evaluation mode, so that no row depends on another.
    """
    with torch.no_grad(), repeatable(exact=True):
        return torch.cat([compute(batch) for batch in loader.in_order(size)]).cpu()


def validation(
    network: Callable[..., Tensor], loader: Loader, size: int, target: Target
) -> dict[str, float]:
    """`valid_loss`, with the classes weighted equally, and `valid_uar` at the best threshold.

    That UAR is also the `score` by which checkpoints are kept.
    """
    logits = outputs(lambda batch: network(*batch.inputs), loader, size).double()
    losses = functional.cross_entropy(logits, torch.as_tensor(loader.labels), reduction="none")
    classes = np.unique(loader.labels, return_inverse=True)[1]
    loss = float(group_means(losses.numpy()[:, None], classes).mean())
    uar = target.merit(logits.softmax(1).numpy(), loader.labels)
    return {"valid_loss": loss, "valid_uar": uar, "score": uar}


def members(network: nn.Module, checkpoints: Iterable[Weights]) -> list[nn.Module]:
    """A frozen copy of the network for each checkpoint."""
    copies = []
    for weights in checkpoints:
        copies.append(deepcopy(network).eval().requires_grad_(False))
        copies[-1].load_state_dict(weights)
    return copies


def mean_probabilities(networks: list[nn.Module], inputs: list[Tensor]) -> Tensor:
    """float64[segment, class], averaged over networks that give logits."""
    return torch.stack([doubled(network(*inputs)).softmax(1) for network in networks]).mean(0)
