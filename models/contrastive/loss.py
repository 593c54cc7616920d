"""The supervised contrastive loss (Khosla et al. 2020)."""

import math

import torch
from torch import Tensor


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
