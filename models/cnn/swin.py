"""A small Swin transformer, whose feature map goes through a convolution."""

from collections.abc import Sequence

from torch import Tensor, nn

from featurestore.errors import FeatureStoreError
from models.cnn.layers import MANY_BANDS, Block, Dense, Shape, one_feature, paper_block, pooling

WIDTH = 32
WINDOW = 4
CHANNELS = 64


class Swin(nn.Module):
    """Two stages, from [segment, time, width] to a map of [segment, channel, time, `bands`]."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        try:
            from transformers import SwinConfig, SwinModel
        except ModuleNotFoundError as error:
            raise FeatureStoreError(
                'swin_conv needs the transformers package. Run pip install ".[swin]".'
            ) from error
        patch = (4, 8 if shape[1] >= MANY_BANDS else 4 if shape[1] >= 32 else 2)
        config = SwinConfig(
            image_size=shape,
            patch_size=patch,
            num_channels=1,
            embed_dim=WIDTH,
            depths=[2, 2],
            num_heads=[2, 4],
            window_size=WINDOW,
            mlp_ratio=2.0,
            drop_path_rate=0.0,
        )
        self.model = SwinModel(config, add_pooling_layer=False)
        # Swin starts this bias at zero, and layer norm then makes silence as loud as a call.
        self.model.embeddings.patch_embeddings.projection.reset_parameters()
        self.times, self.bands = (
            -(-size // (2 * step)) for size, step in zip(shape, patch, strict=True)
        )

    def forward(self, segments: Tensor) -> Tensor:
        # Without this, a map narrower than the window shrinks the window but not its weights.
        tokens, size = self.model.embeddings(segments.unsqueeze(1))
        tokens = self.model.encoder(tokens, size, always_partition=True).last_hidden_state
        maps = self.model.layernorm(tokens).unflatten(1, (self.times, self.bands))
        maps = maps.permute(0, 3, 1, 2)
        return maps.contiguous() if maps.is_mps else maps


class SwinConv(nn.Sequential):
    learning_rate = 1e-3
    """At the rate that suits convolutions, a transformer often learns nothing."""


def swin_conv(shapes: Sequence[Shape], classes: int, paper: bool) -> nn.Module:
    swin = Swin(one_feature(shapes))
    block = paper_block(2 * WIDTH, CHANNELS, 3) if paper else Block(2 * WIDTH, CHANNELS, 3, (1, 1))
    pool = pooling(CHANNELS, swin.bands, paper)
    return SwinConv(swin, block, pool, Dense(pool.size, classes, extra=False, paper=paper))
