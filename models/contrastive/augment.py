"""Random changes to each view that leave a chunk's label as it is."""

import torch
from torch import Tensor
from torch.nn import functional

SPEED = 0.1
"""The most by which a chunk is sped up or slowed down, in natural log units."""
NOISE_DB = (-60.0, -20.0)
GAIN_SPREAD, GAIN_KNOTS = 0.3, 5
MOST_MASKED = 0.2
COMPONENTS = 0.1
"""The share of frequency components that is removed, and the share that is added to."""


def change_speed(waves: Tensor) -> Tensor:
    """Another voice of about the same size: pitch and formants move together."""
    last = waves.shape[1] - 1
    places = torch.arange(last + 1, device=waves.device) - last / 2
    places = places * (SPEED * (2 * _draws(waves) - 1)).exp() + last / 2
    places = last - (last - places.abs()).abs()  # Mirrored at both ends.
    before = places.long().clamp(max=last - 1)
    return torch.lerp(waves.gather(1, before), waves.gather(1, before + 1), places - before)


def augment_time(waves: Tensor) -> Tensor:
    """Jitter (added noise), scaling (a gain that drifts) and one masked stretch."""
    chunks, samples = waves.shape
    decibels = NOISE_DB[0] + (NOISE_DB[1] - NOISE_DB[0]) * _draws(waves)
    spread = waves.square().mean(1, keepdim=True).sqrt() * 10 ** (decibels / 20)
    knots = (GAIN_SPREAD * torch.randn(chunks, 1, GAIN_KNOTS, device=waves.device)).exp()
    gain = functional.interpolate(knots, samples, mode="linear", align_corners=True)[:, 0]
    length = _draws(waves) * MOST_MASKED * samples
    into = torch.arange(samples, device=waves.device) - _draws(waves) * (samples - length)
    return (waves + spread * torch.randn_like(waves)) * gain * ((into < 0) | (into >= length))


def augment_frequency(magnitudes: Tensor) -> Tensor:
    """Some components removed, and others raised by up to a tenth of the mean magnitude."""
    lots = torch.rand_like(magnitudes)
    heights = 0.1 * magnitudes.mean(1, keepdim=True) * _draws(magnitudes)
    added = (lots - (1 - COMPONENTS)).clamp(min=0) / COMPONENTS * heights
    return magnitudes * (lots >= COMPONENTS) + added


def _draws(chunks: Tensor) -> Tensor:
    """One uniform number for each chunk."""
    return torch.rand(len(chunks), 1, device=chunks.device)
