"""Convolution blocks, in the default form and in the paper's."""

from torch import Tensor, nn

from models.networks.conv_pool import Pool, conv_pool
from models.networks.norms import batch_norm

Shape = tuple[int, int]

CHANNELS = (32, 64, 128, 128)
KERNELS = (5, 3, 3, 3)
FEWEST_STEPS = 4
MANY_BANDS = 256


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
        return self.norm(conv_pool(images, weight, bias, self.pool, training=self.training))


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
        # With these strides PyTorch takes even one channel for channels-last, its faster layout.
        return self.layers(segments.unsqueeze(3).permute(0, 3, 1, 2))


def _stride(length: int, wanted: int) -> int:
    return max(1, min(wanted, length // FEWEST_STEPS))
