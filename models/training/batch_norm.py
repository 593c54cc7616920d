"""Batch norm whose running statistics are right from the first batches on."""

from typing import Any

from torch import nn

MOMENTUM = 0.1
FEWEST_FOR_BATCH_NORM = 4


def batch_norm(
    channels: int, kind: type[nn.BatchNorm1d | nn.BatchNorm2d] = nn.BatchNorm2d
) -> nn.Module:
    """PyTorch's own starts from a variance of 1, which swamps a quiet input's for 100 updates."""
    norm = kind(channels, momentum=1.0)
    norm.register_forward_pre_hook(_average_the_first_batches)
    return norm


def _average_the_first_batches(norm: Any, _inputs: object) -> None:
    if norm.training and norm.momentum > MOMENTUM:
        norm.momentum = max(MOMENTUM, 1 / (int(norm.num_batches_tracked) + 1))
