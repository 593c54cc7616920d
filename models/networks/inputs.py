"""Checks that a network is given as many features as it has streams."""

from collections.abc import Sequence

from featurestore.errors import FeatureStoreError
from models.networks.blocks import Shape


def one_feature(shapes: Sequence[Shape]) -> Shape:
    if len(shapes) != 1:
        raise FeatureStoreError(
            f"This model reads one feature, and the experiment lists {len(shapes)}."
            " Keep one, or use model: 2x2xconv_att for two."
        )
    return shapes[0]
