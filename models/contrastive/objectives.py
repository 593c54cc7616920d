"""What pre-training and fine-tuning minimise on a batch."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn import functional

from models.contrastive.network import Encoders, Tfc
from models.training.loader import Batch
from models.training.machine import drawn_on

CONTRAST_WEIGHT = 0.2
"""Of the contrastive loss in fine-tuning, beside the cross-entropy."""
SPEED = 0.1
"""The most by which a chunk is sped up or slowed down, in natural log units."""
NOISE_DB = (-60.0, -20.0)
GAIN_SPREAD, GAIN_KNOTS = 0.3, 5
MOST_MASKED = 0.2
FRAME_NOISE = 0.3
"""Of each band's standard deviation in a batch."""
COMPONENTS = 0.1
"""The share of frequency components that is removed, and the share that is added to."""


@dataclass
class Objectives:
    temperature: float
    supervised: bool
    """If false, a chunk's only positive in pre-training is its own other embedding."""
    varies_speed: bool
    augments_fine_tuning: bool
    _losses: list[Tensor] = field(default_factory=list)

    def pretraining(self, encoders: Encoders, batch: Batch) -> Tensor:
        """The mean of three contrasts: within time, within frequency, and across the two."""
        plain = encoders.plain(batch.inputs[0])
        waves, magnitudes = self._augmented(encoders, plain)
        if self.varies_speed:
            plain = change_speed(plain)
        time, other_time = encoders.time(torch.cat([plain, waves])).chunk(2)
        both = torch.cat([encoders.magnitudes(plain), magnitudes])
        frequency, other_frequency = encoders.frequency(both).chunk(2)
        labels = batch.labels if self.supervised else torch.arange(len(plain), device=plain.device)
        pairs = [(time, other_time), (frequency, other_frequency), (time, other_frequency)]
        loss = torch.stack([contrast(*pair, labels, self.temperature) for pair in pairs]).mean()
        self._losses.append(loss.detach())
        return loss

    def epoch_score(self) -> float:
        """Minus the mean pre-training loss since the last call, so that the lowest is kept."""
        losses, self._losses = self._losses, []
        return -torch.stack(losses).mean().item()

    def fine_tuning(self, network: Tfc, batch: Batch) -> Tensor:
        """Cross-entropy, plus the contrast across the two views."""
        encoders = network.encoders
        waves = encoders.plain(batch.inputs[0])
        if self.augments_fine_tuning:
            waves, magnitudes = self._augmented(encoders, waves)
        else:
            magnitudes = encoders.magnitudes(waves)
        time, frequency = encoders.time(waves), encoders.frequency(magnitudes)
        logits = network.classify(torch.cat([time, frequency], dim=1))
        across = contrast(time, frequency, batch.labels, self.temperature)
        return functional.cross_entropy(logits, batch.labels) + CONTRAST_WEIGHT * across

    def _augmented(self, encoders: Encoders, waves: Tensor) -> tuple[Tensor, Tensor]:
        if encoders.of_frames:
            return augment_frames(waves), encoders.magnitudes(augment_frames(waves))
        if self.varies_speed:
            waves = change_speed(waves)
        return augment_time(waves), augment_frequency(encoders.magnitudes(waves))


def supcon(embeddings: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """The mean over anchors of the mean, over an anchor's positives, of -log softmax.

    `embeddings` is [member, dimension], of unit length. An anchor's positives are the other
    members with its label, and its softmax runs over all other members. An anchor with no
    positive is left out of the mean, and a batch with none at all has a loss of 0.
    """
    itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    similarity = embeddings @ embeddings.T / temperature
    log_share = similarity.masked_fill(itself, torch.finfo(similarity.dtype).min).log_softmax(1)
    positive = (labels[:, None] == labels) & ~itself
    counts = positive.sum(1)
    losses = -torch.where(positive, log_share, 0).sum(1) / counts.clamp(min=1)
    return losses.sum() / (counts > 0).sum().clamp(min=1)


def contrast(first: Tensor, second: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """`supcon` over two embeddings of each chunk in a batch."""
    return supcon(torch.cat([first, second]), labels.repeat(2), temperature)


def collapsed(batch_size: int) -> float:
    """What `contrast` gives when every embedding is the same point."""
    return math.log(2 * batch_size - 1)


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
    own = drawn_on(waves)
    decibels = NOISE_DB[0] + (NOISE_DB[1] - NOISE_DB[0]) * _draws(waves)
    spread = waves.square().mean(1, keepdim=True).sqrt() * 10 ** (decibels / 20)
    knots = (GAIN_SPREAD * torch.randn(chunks, 1, GAIN_KNOTS, **own)).exp()
    gain = functional.interpolate(knots, samples, mode="linear", align_corners=True)[:, 0]
    length = _draws(waves) * MOST_MASKED * samples
    into = torch.arange(samples, device=waves.device) - _draws(waves) * (samples - length)
    return (
        (waves + spread * torch.randn(waves.shape, **own)) * gain * ((into < 0) | (into >= length))
    )


def augment_frequency(magnitudes: Tensor) -> Tensor:
    """Some components removed, and others raised by up to a tenth of the mean magnitude."""
    lots = torch.rand(magnitudes.shape, **drawn_on(magnitudes))
    heights = 0.1 * magnitudes.mean(1, keepdim=True) * _draws(magnitudes)
    added = (lots - (1 - COMPONENTS)).clamp(min=0) / COMPONENTS * heights
    return magnitudes * (lots >= COMPONENTS) + added


def augment_frames(frames: Tensor) -> Tensor:
    """Each band shifted, noise added, and one stretch of time replaced by the chunk's mean."""
    count, mean = frames.shape[1], frames.mean(1, keepdim=True)
    length = _draws(frames) * MOST_MASKED * count
    into = torch.arange(count, device=frames.device) - _draws(frames) * (count - length)
    kept = torch.where(((into < 0) | (into >= length))[..., None], frames, mean)
    spread = FRAME_NOISE * frames.std((0, 1))
    shifts, noise = (torch.randn(each.shape, **drawn_on(each)) for each in (mean, frames))
    return kept + spread * (shifts + noise)


def _draws(chunks: Tensor) -> Tensor:
    """One uniform number for each chunk."""
    return torch.rand(len(chunks), 1, **drawn_on(chunks))
