"""What differs on Apple's GPU, which PyTorch calls `mps`.

It has no float64, and some of its operations have been wrong without an error on some releases of
macOS and PyTorch. So a network is tried on both devices before it is trusted there.
"""

from collections.abc import Sequence
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn

from featurestore.transforms.device import check_agreement
from models.training.batch_norm import FEWEST_FOR_BATCH_NORM
from models.training.machine import seeded, segments_a_pass

TOLERANCE = 0.02
"""Rounding can change which of two near values wins a pooling window, and so moves gradients."""


def doubled(values: Tensor) -> Tensor:
    """As float64, on the processor if their own device has none."""
    return (values.cpu() if values.is_mps else values).double()


def moved(network: nn.Module, device: str) -> nn.Module:
    """The network itself, on the device. Batch norm there is unsound with channels last."""
    if device == "mps":
        return network.to(device, memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    return network.to(device)


def check_against_processor(network: nn.Module, shapes: Sequence[tuple[int, ...]]) -> None:
    """Raise unless both give the same answers and gradients for a few random segments."""
    here, there = deepcopy(network), deepcopy(network)
    count = min(FEWEST_FOR_BATCH_NORM, segments_a_pass(here, shapes, torch.device("cpu")))
    with seeded("cpu", 0):
        segments = [torch.rand(count, *shape) for shape in shapes]
    expected = _trial(here, segments)
    found = _trial(moved(there, "mps"), [each.to("mps") for each in segments])
    for own, right in zip(found, expected, strict=True):
        check_agreement(own, right, TOLERANCE)


def _trial(network: nn.Module, segments: list[Tensor]) -> list[np.ndarray]:
    """Its answers and, if it learns, its gradients. Dropout would differ, so it is off."""
    weights = [each for each in network.parameters() if each.requires_grad]
    for layer in network.eval().modules():
        if weights and isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            layer.train(len(segments[0]) == FEWEST_FOR_BATCH_NORM)
    with torch.enable_grad():
        answers = network(*segments).cpu().flatten()
        if not answers.requires_grad:
            return [answers.numpy()]
        # Batch norm would cancel equal weights.
        loss = (answers * torch.arange(len(answers)).cos()).sum()
        gradients = torch.autograd.grad(loss, weights, allow_unused=True)
    flat = [each.cpu().flatten() for each in gradients if each is not None]
    return [answers.detach().numpy(), torch.cat(flat).numpy()]
