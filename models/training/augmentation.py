"""Random changes to spectrogram segments that leave their class as it was."""

import math

import torch
from torch import Tensor

RIPPLES = 6
COLOUR = 0.15


def altered(segments: Tensor) -> Tensor:
    """float32[segment, time, width], each as another microphone might have given it."""
    count, _, width = segments.shape
    device = segments.device
    order = torch.arange(RIPPLES + 1, device=device)[:, None]
    place = (torch.arange(width, device=device) + 0.5) / width
    ripples = torch.cos(math.pi * order * place) / order.clamp(min=1).sqrt()
    curves = (torch.randn(count, RIPPLES + 1, 1, device=device) * ripples).sum(1, keepdim=True)
    return segments * torch.exp(COLOUR * curves)
