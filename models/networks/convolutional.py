"""The networks that are a stack of convolution blocks and a dense head."""

from collections.abc import Sequence
from functools import partial

from torch import nn

from models.networks.blocks import Blocks, Shape
from models.networks.heads import Dense, pooling
from models.networks.inputs import one_feature


def convolutional(
    shapes: Sequence[Shape], classes: int, paper: bool, *, depth: int, extra: bool
) -> nn.Module:
    """`depth` blocks, and with `extra` one more dense layer."""
    blocks = Blocks(one_feature(shapes), depth, paper)
    pool = pooling(blocks.channels, blocks.bands, paper)
    return nn.Sequential(blocks, pool, Dense(pool.size, classes, extra=extra, paper=paper))


two_conv_fc = partial(convolutional, depth=2, extra=False)
three_conv_fc = partial(convolutional, depth=3, extra=False)
three_conv_two_fc = partial(convolutional, depth=3, extra=True)
four_conv_two_fc = partial(convolutional, depth=4, extra=True)
