"""The settings of pre-training and fine-tuning: our defaults or the paper's, under a user's."""

import math
from dataclasses import replace

from featurestore.catalog.experiment import Experiment
from models.training.recipe import Recipe

PRETRAINING = Recipe(epochs=10, batch_size=64, learning_rate=2e-3, weight_decay=0.05)
FINE_TUNING = Recipe(epochs=6, batch_size=64, learning_rate=1e-3, weight_decay=0.05, average=3)
PRETRAINING_CHUNKS, FINE_TUNING_CHUNKS = 32_000, 19_200
"""Chunks drawn in all when `epochs` is left out, so that time does not grow with the corpus."""
DRAWS_A_CHUNK, FEWEST_DRAWS = 40, 4_800
"""A small corpus is drawn less, but enough for the network to learn."""

PAPER_PRETRAINING = Recipe(epochs=25, batch_size=256, learning_rate=3e-4, warm_up=None)
PAPER_FINE_TUNING = Recipe(epochs=25, batch_size=256, learning_rate=1e-3, warm_up=None)


def pretraining(experiment: Experiment, chunks: int) -> Recipe:
    """How to pre-train on this many chunks. There may be 0 epochs."""
    keys = {"epochs", "batch_size", "learning_rate"}
    given = experiment.pretraining.model_dump(include=keys, exclude_none=True)
    given |= experiment.training.model_dump(include={"balance"}, exclude_none=True)
    if experiment.preset == "paper":
        return replace(PAPER_PRETRAINING, **given)
    return _budgeted(PRETRAINING, given, chunks, PRETRAINING_CHUNKS)


def fine_tuning(experiment: Experiment, chunks: int) -> Recipe:
    """How to fine-tune on this many chunks."""
    given = experiment.training.given()
    if experiment.preset == "paper":
        return replace(PAPER_FINE_TUNING, **given)
    return _budgeted(FINE_TUNING, given, chunks, FINE_TUNING_CHUNKS)


def _budgeted(default: Recipe, given: dict, chunks: int, budget: int) -> Recipe:
    recipe = replace(default, **given)
    if "epochs" in given:
        return recipe
    draws = min(budget, max(DRAWS_A_CHUNK * chunks, FEWEST_DRAWS))
    return replace(recipe, epoch_size=math.ceil(draws / recipe.epochs))
