"""The convolution blocks and dense heads, in the default form and in the paper's."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from featurestore.errors import FeatureStoreError
from models.cnn.conv_pool import Pool, conv_pool
from models.training.batch_norm import batch_norm
from models.training.machine import drawn_on

Shape = tuple[int, int]

CHANNELS = (32, 64, 128, 128)
KERNELS = (5, 3, 3, 3)
FEWEST_STEPS = 4
MANY_BANDS = 256
MOST_BANDS = 20
HIDDEN = 128


class Block(nn.Module):
    """Convolution, max pooling, ReLU and batch norm. Pooling first leaves the rest less to do."""

    def __init__(self, inputs: int, outputs: int, kernel: int, pool: Pool) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, padding="same")
        self.pool = pool
        self.norm = batch_norm(outputs)

    def forward(self, images: Tensor) -> Tensor:
        assert self.conv.bias is not None
        weight, bias = self.conv.weight, self.conv.bias
        return self.norm(conv_pool(images, weight, bias, self.pool))


def paper_block(inputs: int, outputs: int, kernel: int) -> nn.Module:
    """The challenge baseline's block, which pools without shrinking."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, padding="same"),
        nn.ReLU(inplace=True),
        batch_norm(outputs),
        nn.MaxPool2d(kernel, stride=1, padding=kernel // 2),
    )


class Blocks(nn.Module):
    """From [segment, time, width] to a map of [segment, `channels`, time, `bands`]."""

    def __init__(self, shape: Shape, depth: int, paper: bool) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        self.channels = 1
        times, self.bands = shape
        for outputs, kernel in zip(CHANNELS[:depth], KERNELS[:depth], strict=True):
            if paper:
                self.layers.append(paper_block(self.channels, outputs, kernel))
            else:
                first = not self.layers
                pool = (
                    _stride(times, 4 if first else 2),
                    _stride(self.bands, 4 if self.bands >= MANY_BANDS else 2),
                )
                self.layers.append(Block(self.channels, outputs, kernel, pool))
                times, self.bands = times // pool[0], self.bands // pool[1]
            self.channels = outputs

    def forward(self, segments: Tensor) -> Tensor:
        if segments.is_mps:
            return self.layers(segments.unsqueeze(1))
        # With these strides PyTorch takes even one channel for channels-last, its faster layout.
        return self.layers(segments.unsqueeze(3).permute(0, 3, 1, 2))


def _stride(length: int, wanted: int) -> int:
    return max(1, min(wanted, length // FEWEST_STEPS))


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


class Dropout(nn.Dropout):
    """PyTorch's own cannot draw from a thread's generator."""

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or (generator := drawn_on(values)["generator"]) is None:
            return super().forward(values)
        kept = torch.empty_like(values).bernoulli_(1 - self.p, generator=generator)
        return values * kept.div_(1 - self.p)


class Dense(nn.Module):
    """Dense layers. Two classes share one output, which makes the loss binary cross-entropy."""

    def __init__(self, size: int, classes: int, *, extra: bool, paper: bool) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for width in [64] * extra + [32] * paper:
            self.layers.extend([nn.Linear(size, width), nn.ReLU()])
            size = width
        self.binary = classes == 2
        outputs = 1 if self.binary else classes
        self.layers.extend([Dropout(0.5 if paper else 0.3), nn.Linear(size, outputs)])

    def forward(self, vectors: Tensor) -> Tensor:
        logits = self.layers(vectors).float()
        return functional.pad(logits, (1, 0)) if self.binary else logits


def one_feature(shapes: Sequence[Shape]) -> Shape:
    if len(shapes) != 1:
        raise FeatureStoreError(
            f"This model reads one feature, and the experiment lists {len(shapes)}."
            " Keep one, or use model: 2x2xconv_att for two."
        )
    return shapes[0]
