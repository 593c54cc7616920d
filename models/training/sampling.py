"""Which segments go into each batch of an epoch."""

import numpy as np


def draw(
    labels: np.ndarray, count: int, batch_size: int, *, balance: bool, rng: np.random.Generator
) -> np.ndarray:
    """Row numbers as [batch, place], in equal batches that hold at least `count` in all.

    With `balance` the classes take turns, so any stretch of a batch holds them equally.
    No segment comes again before the rest of its class has come.
    """
    batch_size = min(batch_size, count)
    total = -(-count // batch_size) * batch_size
    if balance:
        pools = [np.flatnonzero(labels == label) for label in rng.permutation(np.unique(labels))]
    else:
        pools = [np.arange(len(labels))]
    each = -(-total // len(pools))
    turns = np.stack([_shuffled(pool, each, rng) for pool in pools], axis=1)
    return turns.ravel()[:total].reshape(-1, batch_size)


def _shuffled(pool: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    rounds = -(-count // len(pool))
    return rng.permuted(np.tile(pool, (rounds, 1)), axis=1).ravel()[:count]
