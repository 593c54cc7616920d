"""How the spectrogram networks are trained, unless an experiment says otherwise."""

import math
from dataclasses import replace

from featurestore.catalog.experiment import Training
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

MOST_IN_A_BATCH = 32
FEWEST_EPOCHS, USUAL_EPOCHS, MOST_EPOCHS = 16, 20, 40
ENOUGH_UPDATES = 320
"""A small set has more than the usual epochs, to make so many updates."""
VALUES_IN_ALL = 320_000_000
"""A large set has fewer, so that a run sees about so many input values."""
FEWEST_UPDATES, MOST_UPDATES = 150, 20_000


def recipe_for(
    segments: int, values: int, training: Training, paper: bool, rate: float | None = None
) -> Recipe:
    """For so many training segments, of so many values each. `rate` is a network's own."""
    if paper:
        return replace(PAPER, **training.given())
    batch_size = training.batch_size or min(max(segments // 16 * 2, 8), MOST_IN_A_BATCH)
    epochs = training.epochs or _epochs(segments * values, math.ceil(segments / batch_size))
    usual = Recipe(
        epochs,
        batch_size,
        learning_rate=rate or 5e-3,
        weight_decay=0.05,
        patience=max(epochs // 3, 5),
        # While the rate is high, a good score on a few subjects is mostly luck.
        unjudged=epochs // 2 if training.patience is None else 0,
        average=3,
        half_precision=True,
    )
    return replace(usual, **training.given())


def _epochs(values: int, updates: int) -> int:
    """From the values and the updates in one epoch."""
    helpful = min(max(ENOUGH_UPDATES // updates, USUAL_EPOCHS), MOST_EPOCHS)
    epochs = max(min(VALUES_IN_ALL // values, helpful), FEWEST_EPOCHS)
    return min(max(epochs, math.ceil(FEWEST_UPDATES / updates)), math.ceil(MOST_UPDATES / updates))
