"""From a map of channels over time and frequency to one vector, and from that to logits."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.networks.norms import batch_norm

MOST_BANDS = 20
HIDDEN = 128


class OverTime(nn.Module):
    """A dense layer across frequency at each moment, then its mean and its peak over time."""

    def __init__(self, channels: int, bands: int) -> None:
        super().__init__()
        self.merged = -(-bands // MOST_BANDS)
        self.across = nn.Linear(channels * -(-bands // self.merged), HIDDEN)
        self.norm = batch_norm(HIDDEN, nn.BatchNorm1d)
        self.size = 2 * HIDDEN

    def forward(self, maps: Tensor) -> Tensor:
        if self.merged > 1:
            maps = functional.avg_pool2d(maps, (1, self.merged), ceil_mode=True)
        moments = self.across(maps.permute(0, 2, 3, 1).flatten(2))
        moments = self.norm(moments.flatten(0, 1)).view(moments.shape).relu()
        return torch.cat([moments.mean(1), moments.amax(1)], dim=1)


class OverAll(nn.Module):
    """The paper's pooling: each channel's mean over time and frequency."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.size = channels

    def forward(self, maps: Tensor) -> Tensor:
        return maps.permute(0, 2, 3, 1).mean((1, 2))


def pooling(channels: int, bands: int, paper: bool) -> OverTime | OverAll:
    """A module that gives `size` numbers for each segment."""
    return OverAll(channels) if paper else OverTime(channels, bands)


class Dense(nn.Module):
    """Dense layers. Two classes share one output, which makes the loss binary cross-entropy."""

    def __init__(self, size: int, classes: int, *, extra: bool, paper: bool) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for width in [64] * extra + [32] * paper:
            self.layers.extend([nn.Linear(size, width), nn.ReLU()])
            size = width
        outputs = 1 if classes == 2 else classes
        self.layers.extend([nn.Dropout(0.5 if paper else 0.3), nn.Linear(size, outputs)])

    def forward(self, vectors: Tensor) -> Tensor:
        logits = self.layers(vectors).float()
        return functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits
