"""Random changes to spectrogram segments that leave their class as it was."""

import math

import torch
from torch import Tensor

RIPPLES = 6
COLOUR = 0.15


def altered(segments: Tensor) -> Tensor:
    """Each of float32[segment, time, width], rotated in time and tilted by a smooth gain curve."""
    count, times, width = segments.shape
    device = segments.device
    order = torch.arange(RIPPLES + 1, device=device)[:, None]
    place = (torch.arange(width, device=device) + 0.5) / width
    ripples = torch.cos(math.pi * order * place) / order.clamp(min=1).sqrt()
    curves = (torch.randn(count, RIPPLES + 1, 1, device=device) * ripples).sum(1, keepdim=True)
    frames = torch.arange(times, device=device) + torch.randint(times, (count, 1), device=device)
    rotated = segments[torch.arange(count, device=device)[:, None], frames % times]
    return rotated.mul_(torch.exp(COLOUR * curves))
