"""Two convolutional streams, of any two frame rates, joined by one attention head."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from featurestore.errors import FeatureStoreError
from models.networks.blocks import Blocks, Shape
from models.networks.heads import Dense, pooling


class TwoStream(nn.Module):
    """Each stream's embedding is a token, and attends to both."""

    def __init__(self, shapes: Sequence[Shape], classes: int, paper: bool) -> None:
        super().__init__()
        if len(shapes) != 2:
            raise FeatureStoreError(
                f"This model reads two features, and the experiment lists {len(shapes)}."
                " List two, such as a spectrogram and a scalogram."
            )
        self.streams = nn.ModuleList()
        for shape in shapes:
            blocks = Blocks(shape, 2, paper)
            pool = pooling(blocks.channels, blocks.bands, paper)
            self.streams.append(nn.Sequential(blocks, pool))
        self.attention = nn.MultiheadAttention(pool.size, num_heads=1, batch_first=True)
        self.dense = Dense(2 * pool.size, classes, extra=False, paper=paper)

    def forward(self, *features: Tensor) -> Tensor:
        pairs = zip(self.streams, features, strict=True)
        tokens = torch.stack([stream(segments) for stream, segments in pairs], dim=1)
        attended, _ = self.attention(tokens, tokens, tokens)
        return self.dense((tokens + attended).flatten(1))
