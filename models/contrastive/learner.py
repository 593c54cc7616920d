"""The learner behind `model: tfc`: contrastive pre-training, then fine-tuning."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import Tensor
from torch.utils.data import ConcatDataset

from featurestore.catalog.experiment import Normalize
from featurestore.errors import FeatureStoreError
from featurestore.progress import prefixed
from featurestore.reading.segments import Segments
from featurestore.splits.exposure import Exposure
from featurestore.splits.segments import thinned
from models.contrastive import recipes
from models.contrastive.design import Design
from models.contrastive.network import EMBEDDING, Tfc
from models.contrastive.objectives import Objectives, collapsed
from models.contrastive.saved import Saved, inherit
from models.learner import ModelSpec, TrainingData
from models.training.checkpoints import Weights, weights_of
from models.training.ensemble import mean_probabilities, outputs, validation
from models.training.learner import SMALL_BATCH, NetworkLearner, on_device
from models.training.loader import Batch, Loader
from models.training.loop import Trainer
from models.training.machine import reusing_memory, seeded

SAMPLES_SCORED_AT_ONCE = {"cpu": 1 << 19, "cuda": 1 << 24, "mps": 1 << 22}
MOST_VALIDATED_A_CLASS = 5_000
LEAST_GAIN = 0.05
"""A pre-training loss that ends nearer than this to the collapsed one has learned nothing."""


class ContrastiveLearner(NetworkLearner):
    """Probabilities are the mean over the best checkpoints, and embeddings the very best's."""

    normalize: Normalize = "none"
    """The network takes out a waveform's level itself."""
    needs_labels = False
    network: Tfc

    def __init__(self, spec: ModelSpec, device: str = "auto") -> None:
        super().__init__(spec, device)
        self.design = Design.of(spec)
        if self.design.width:
            self.normalize = spec.experiment.segment.normalize or "level"
        self._values = self.design.samples * max(self.design.width, 1)
        self._heard = Exposure({})
        self._build()

    @property
    def side_by_side(self) -> bool:
        experiment = self.spec.experiment
        batch = max(
            stage(experiment, 1).batch_size for stage in (recipes.pretraining, recipes.fine_tuning)
        )
        return self.device == "cpu" and batch * self._values <= SMALL_BATCH

    def _build(self) -> None:
        spec, experiment = self.spec, self.spec.experiment
        with seeded("cpu", experiment.seed):
            self.network = Tfc(
                self.design.samples, self.design.rate, spec.target.outputs, self.design.width
            )
        self.network.eval()
        self._objectives = Objectives(
            experiment.pretraining.temperature,
            supervised=experiment.pretraining.labels and bool(spec.target),
            varies_speed=experiment.preset != "paper" and not self.design.width,
            augments_fine_tuning=experiment.training.augment is not False,
        )
        self._at_once = max(1, SAMPLES_SCORED_AT_ONCE[self.device] // self._values)

    @on_device
    def fit(self, data: TrainingData) -> None:
        settings = self.spec.experiment.pretraining
        self._heard = data.seen | data.validating
        if data.start:
            earlier, notes = inherit(str(settings.start_from), data.start, data, self.design)
            self.network.encoders.load_state_dict(earlier.encoders)
            self._heard |= earlier.heard
            self.notes += notes
        if settings.epochs != 0:
            self.pretrain(data)
        best = self._fine_tune(data) if self.spec.target else [weights_of(self.network)]
        self._adopt(_ranked(best))

    def pretrain(self, data: TrainingData) -> None:
        """Train the encoders alone, and keep the epoch with the lowest loss."""
        experiment, objectives = self.spec.experiment, self._objectives
        parts: list = [data.train] if objectives.supervised else [data.train, data.unlabelled]
        pool: ConcatDataset = ConcatDataset(parts)
        if len(pool) < 2:
            raise FeatureStoreError(
                f"Pre-training contrasts chunks with each other, and has {len(pool)}."
                " Add recordings, or shorten segment.length or segment.hop."
            )
        if objectives.supervised and len(data.unlabelled):
            self.notes.append(
                f"{len(data.unlabelled):,} unlabelled chunks were not used. To pre-train on"
                " them too, set pretraining: {labels: false}."
            )
        loader = Loader(pool, data.train.labels if objectives.supervised else None, self.device)
        recipe = recipes.pretraining(experiment, len(loader))
        recipe = replace(recipe, batch_size=min(recipe.batch_size, len(loader)))
        recipe = recipe.trial(len(loader)) if data.trial else recipe
        trainer = Trainer(
            self.network.encoders,
            objectives.pretraining,
            loader,
            recipe,
            experiment.seed,
            validate=lambda _: {"score": objectives.epoch_score()},
            progress=prefixed("pre-training, ", data.progress),
            apart=True,
        )
        outcome = trainer.fit(data.scratch / "pretraining.safetensors")
        self.used["pretraining"] = trainer.used(outcome)
        flat = collapsed(recipe.batch_size)
        self.history["pretraining"] = [row | {"collapsed_loss": flat} for row in outcome.history]
        if min(row["train_loss"] for row in outcome.history) > flat - LEAST_GAIN:
            self.notes.append(
                f"Pre-training learned little: its loss stayed near the {flat:.2f} that collapsed"
                " embeddings give. Try more pretraining.epochs."
            )

    def _fine_tune(self, data: TrainingData) -> list[Weights]:
        experiment = self.spec.experiment
        settings = experiment.pretraining
        if settings.freeze:
            trained = settings.epochs != 0 or settings.start_from is not None
            self.network.encoders.freeze(statistics=trained)
        recipe = recipes.fine_tuning(experiment, len(data.train))
        judged = thinned(data.valid, data.valid.labels, MOST_VALIDATED_A_CLASS)
        valid = Loader(judged, judged.labels, self.device, shared=data.shared)
        trainer = Trainer(
            self.network,
            self._objectives.fine_tuning,
            Loader(data.train, data.train.labels, self.device, shared=data.shared),
            recipe.trial(len(data.train)) if data.trial else recipe,
            experiment.seed + 2**32,  # Draws other batches than pre-training does, for any seed.
            validate=lambda network: validation(network, valid, self._at_once, self.spec.target),
            progress=prefixed("fine-tuning, ", data.progress),
            apart=True,
        )
        outcome = trainer.fit(data.scratch / "training.safetensors")
        self.used["training"] = trainer.used(outcome)
        self.history["training"] = outcome.history
        return list(outcome.best.values())

    @on_device
    def probabilities(self, segments: Segments) -> np.ndarray:
        if not len(segments):
            return np.empty((0, self.spec.target.outputs))
        return self._each(segments, lambda batch: mean_probabilities(self.members, batch.inputs))

    @on_device
    def embeddings(self, segments: Segments) -> np.ndarray:
        if not len(segments):
            return np.empty((0, 2 * EMBEDDING), np.float32)
        return self._each(segments, lambda batch: self.network.encoders(*batch.inputs))

    def save(self, folder: Path) -> None:
        Saved(self.design, list(self.checkpoints.values()), self._heard).write(folder)

    def load(self, folder: Path) -> None:
        saved = Saved.read(folder, self.design)
        self._heard = saved.heard
        self._adopt(_ranked(saved.checkpoints))

    def _adopt(self, checkpoints: dict[str, Weights]) -> None:
        self.network.eval().load_state_dict(next(iter(checkpoints.values())))
        super()._adopt(checkpoints)

    def _each(self, segments: Segments, compute: Callable[[Batch], Tensor]) -> np.ndarray:
        loader = Loader(segments, None, self.device, keep=False)
        with reusing_memory():
            return outputs(compute, loader, self._at_once).numpy()


def _ranked(checkpoints: list[Weights]) -> dict[str, Weights]:
    return {str(rank): weights for rank, weights in enumerate(checkpoints)}
