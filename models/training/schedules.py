"""How the spectrogram networks are trained, unless an experiment says otherwise."""

import math
from dataclasses import replace

from featurestore.catalog.training import Training
from models.training.recipe import Recipe

PAPER = Recipe(
    epochs=4000,
    batch_size=48,
    learning_rate=2e-5,
    weight_decay=1e-6,
    average=3,
    augment=False,
    warm_up=None,
    decoupled_decay=False,
)

EPOCHS = 24
FEWEST_UPDATES, MOST_UPDATES = 150, 20_000


def recipe_for(segments: int, training: Training, paper: bool) -> Recipe:
    """A small set gets small batches and more epochs, and a very large one fewer epochs."""
    if paper:
        return replace(PAPER, **training.given())
    batch_size = training.batch_size or min(max(segments // 16 * 2, 8), 32)
    updates = math.ceil(segments / batch_size)
    epochs = training.epochs or min(
        max(EPOCHS, math.ceil(FEWEST_UPDATES / updates)), math.ceil(MOST_UPDATES / updates)
    )
    usual = Recipe(
        epochs,
        batch_size,
        learning_rate=4e-3,
        weight_decay=0.1,
        patience=max(epochs // 3, 5),
        # While the rate is high, a good score on a few subjects is mostly luck.
        unjudged=epochs // 2 if training.patience is None else 0,
        average=3,
        half_precision=True,
    )
    return replace(usual, **training.given())
