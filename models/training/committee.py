"""Judges a classifier on validation segments, and averages the best of its checkpoints."""

from collections.abc import Callable, Iterable
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from models.evaluation.decisions import best_threshold, group_means
from models.training.checkpoints import Weights
from models.training.feed import Feed
from models.training.inference import outputs


def validation(network: Callable[..., Tensor], feed: Feed, size: int) -> dict[str, float]:
    """`valid_loss`, with the classes weighted equally, and `valid_uar` at the best threshold.

    That UAR is also the `score` by which checkpoints are kept.
    """
    logits = outputs(lambda batch: network(*batch.inputs), feed, size).double()
    losses = functional.cross_entropy(logits, torch.as_tensor(feed.labels), reduction="none")
    classes = np.unique(feed.labels, return_inverse=True)[1]
    loss = float(group_means(losses.numpy()[:, None], classes).mean())
    uar = best_threshold(logits.softmax(1).numpy(), feed.labels)[1]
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
    return torch.stack([network(*inputs).double().softmax(1) for network in networks]).mean(0)
