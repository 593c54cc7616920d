"""Train any network on any loss, repeatably, and carry on after a kill."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from featurestore.catalog.experiment import Training
from featurestore.errors import FeatureStoreError
from featurestore.progress import Progress
from models.training.checkpoints import Checkpoints
from models.training.loader import Batch, Loader, draw
from models.training.machine import repeatable, reusing_memory, seeded
from models.training.recipe import Recipe

SECONDS_BETWEEN_SAVES = 2.0
# Reading the loss makes the CPU wait for a GPU, so it is not read at every update.
UPDATES_BETWEEN_LOOKS = {"cpu": 1, "cuda": 16, "mps": 16}


@dataclass
class Trainer:
    """One training. Its random numbers depend only on the seed and the epoch."""

    network: nn.Module
    loss: Callable[[Any, Batch], Tensor]
    """The mean loss of the network on a batch. It may draw from PyTorch's random numbers."""
    loader: Loader
    recipe: Recipe
    seed: int
    validate: Callable[[Any], dict[str, float]] | None = None
    """Figures for the history, with a `score` that is higher for a better network."""
    pass_size: int | None = None
    """The most segments in one pass. A larger batch is divided, and its gradients added up."""
    progress: Progress | None = None
    apart: bool = False
    """The loss draws only through `drawn_on`, so that other threads can train meanwhile."""
    optimiser: torch.optim.Optimizer = field(init=False)

    def __post_init__(self) -> None:
        self.optimiser = self.recipe.optimiser(self.network.to(self.loader.device))

    def fit(self, state: Path | None = None) -> Checkpoints:
        """Train to the end, going on from the file `state` if it is there.

        The network is left in evaluation mode with the best weights: the last, without `validate`.
        """
        outcome = Checkpoints()
        if state and state.exists():
            outcome = Checkpoints.restore(state, self.network, self.optimiser)
        saved = -math.inf
        with reusing_memory():
            while not self._finished(outcome):
                epoch = len(outcome.history) + 1
                with seeded(self.loader.device, self.seed, epoch, apart=self.apart) as rng:
                    row = self._epoch(epoch, rng)
                    if self.validate:
                        figures = self.validate(self.network.eval())
                        self._check(sum(figures.values()), epoch)
                        row |= figures
                        if epoch <= self.recipe.unjudged:
                            del row["score"]
                outcome.record(row, self.network, self.recipe.average)
                due = time.monotonic() - saved > SECONDS_BETWEEN_SAVES
                if state and (due or self._finished(outcome)):
                    outcome.save(state, self.network, self.optimiser)
                    saved = time.monotonic()
        self.network.eval().load_state_dict(next(iter(outcome.best.values())))
        return outcome

    def used(self, outcome: Checkpoints) -> dict[str, Any]:
        """Every key of `Training` as it was applied, with an epoch's size and how many were run."""
        size = self.recipe.epoch_size or len(self.loader)
        return {key: getattr(self.recipe, key) for key in Training.model_fields} | {
            "batch_size": min(self.recipe.batch_size, size),
            "epoch_size": size,
            "epochs_run": len(outcome.history),
        }

    def _finished(self, outcome: Checkpoints) -> bool:
        scores = [row["score"] for row in outcome.history if "score" in row]
        stale = len(scores) - 1 - scores.index(max(scores)) if scores else 0
        return len(outcome.history) >= self.recipe.epochs or 0 < self.recipe.patience <= stale

    def _epoch(self, epoch: int, rng: np.random.Generator) -> dict[str, float]:
        recipe, loader = self.recipe, self.loader
        count = recipe.epoch_size or len(loader)
        plan = draw(loader.labels, count, recipe.batch_size, balance=recipe.balance, rng=rng)
        updates, size = plan.shape
        passes = math.ceil(size / (self.pass_size or size))
        parts = loader.batches(part for rows in plan for part in np.array_split(rows, passes))
        before, total = (epoch - 1) * updates, recipe.epochs * updates
        started, waited = time.perf_counter(), loader.waited
        losses = torch.zeros((), device=loader.device)
        self.network.train()
        with repeatable(exact=False):
            for done in range(1, updates + 1):
                self.optimiser.param_groups[0]["lr"] = recipe.rate((before + done - 0.5) / total)
                losses += self._update(islice(parts, passes), size)
                if done % UPDATES_BETWEEN_LOOKS[loader.device.type] == 0 or done == updates:
                    loss = self._check(losses.item() / done, epoch)
                    if self.progress:
                        self.progress(before + done, total, f"epoch {epoch}, loss {loss:.3f}")
        return {
            "epoch": epoch,
            "train_loss": loss,
            "seconds": time.perf_counter() - started,
            "waited": loader.waited - waited,
        }

    def _update(self, parts: Iterator[Batch], size: int) -> Tensor:
        device = self.loader.device
        half = (
            self.recipe.half_precision
            and device.type == "cuda"
            and torch.cuda.is_bf16_supported(including_emulation=False)
        )
        self.optimiser.zero_grad()
        whole = torch.zeros((), device=device)
        for part in parts:
            with torch.autocast(device.type, torch.bfloat16, enabled=half):
                loss = self.loss(self.network, part) * (len(part.labels) / size)
            loss.backward()
            whole += loss.detach().float()
        self.optimiser.step()
        return whole

    def _check(self, loss: float, epoch: int) -> float:
        if not math.isfinite(loss):
            raise FeatureStoreError(
                f"The loss turned NaN or infinite in epoch {epoch}, at a learning rate of "
                f"{self.recipe.learning_rate:g}. Set a lower learning_rate."
            )
        return loss
