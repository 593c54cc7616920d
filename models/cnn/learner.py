"""The learner behind every network that reads spectrograms."""

import math
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from featurestore.errors import FeatureStoreError
from featurestore.reading.segments import Segments
from models.cnn import APART, NETWORKS
from models.cnn.own import own_network
from models.cnn.recipes import MOST_IN_A_BATCH, recipe_for
from models.cnn.regression import Regressor
from models.learner import ModelSpec, Shared, TrainingData
from models.training.batch_norm import FEWEST_FOR_BATCH_NORM
from models.training.checkpoints import read_weights, write_weights
from models.training.ensemble import mean_probabilities, outputs, validation
from models.training.learner import SMALL_BATCH, NetworkLearner, on_device
from models.training.loader import Batch, Loader
from models.training.loop import Trainer
from models.training.machine import drawn_on, reusing_memory, seeded, segments_a_pass

WEIGHTS = "weights.safetensors"
LABEL_SMOOTHING = 0.1
VALUES_A_BATCH = {"cpu": 1 << 18, "cuda": 1 << 23, "mps": 1 << 21}
RIPPLES = 6
COLOUR = 0.15


class CnnLearner(NetworkLearner):
    """Its probabilities are the mean over the checkpoints that did best on validation."""

    published_normalize = "minmax"

    def __init__(self, spec: ModelSpec, device: str = "auto") -> None:
        super().__init__(spec, device)
        self.regression = spec.experiment.task == "regression"
        if self.regression and spec.experiment.training.balance:
            raise FeatureStoreError("A number has no classes to balance. Remove training.balance.")
        self.paper = spec.experiment.preset == "paper"
        self.shapes = list(spec.shapes.values())
        self.values = sum(times * width for times, width in self.shapes)
        self._build()

    @property
    def side_by_side(self) -> bool:
        experiment = self.spec.experiment
        batch = self.values * (experiment.training.batch_size or MOST_IN_A_BATCH)
        small = batch <= SMALL_BATCH and not self.paper
        return small and self.device == "cpu" and experiment.model in APART

    def _build(self) -> None:
        spec = self.spec
        with seeded("cpu", spec.experiment.seed):
            if spec.code:
                self.network = own_network(spec.code, self.shapes, spec.target.outputs, self.paper)
            else:
                build = resolve_name(NETWORKS[spec.experiment.model])
                self.network = build(self.shapes, spec.target.outputs, self.paper)
                self.network.to("cpu", memory_format=torch.channels_last)
        if self.regression:
            self.network = Regressor(self.network)

    def trainer(self, train: Segments, shared: Shared | None = None) -> Trainer:
        """This network's training on these segments, as yet without validation."""
        experiment = self.spec.experiment
        rate = getattr(self.network, "learning_rate", None)
        recipe = recipe_for(len(train), self.values, experiment.training, self.paper, rate)
        smoothing = 0.0 if self.paper else LABEL_SMOOTHING
        if isinstance(self.network, Regressor):
            self.network.take_units(train.labels)
            recipe = replace(recipe, balance=False)

        def loss(network: nn.Module, batch: Batch) -> Tensor:
            inputs = map(altered, batch.inputs) if recipe.augment else batch.inputs
            answers = network(*inputs)
            if isinstance(network, Regressor):
                return network.loss(answers, batch.labels)
            return functional.cross_entropy(answers, batch.labels, label_smoothing=smoothing)

        loader = Loader(train, train.labels, self.device, shared=shared)
        size = segments_a_pass(self.network.to(self.device), self.shapes, loader.device)
        apart = experiment.model in APART
        return Trainer(
            self.network, loss, loader, recipe, experiment.seed, pass_size=size, apart=apart
        )

    @on_device
    def fit(self, data: TrainingData) -> None:
        sample = np.linspace(0, len(data.train) - 1, 8).astype(int)
        for name, values in data.train.batch(sample).items():
            if np.isnan(values).any():
                raise FeatureStoreError(
                    f"{name} has missing values, which a CNN cannot read. Give it a spectrogram,"
                    " or use a classical model such as svm."
                )
        valid = Loader(data.valid, data.valid.labels, self.device, shared=data.shared)

        def validate(network: nn.Module) -> dict[str, float]:
            if isinstance(network, Regressor):
                return network.validation(valid, self._scored_at_once, self.spec.target)
            return validation(network, valid, self._scored_at_once, self.spec.target)

        trainer = self.trainer(data.train, data.shared)
        trainer.validate, trainer.progress = validate, data.progress
        if data.trial:
            trainer.recipe = trainer.recipe.trial(len(data.train))
        outcome = trainer.fit(data.scratch / "training.safetensors")
        self._adopt({f"epoch-{epoch}": weights for epoch, weights in outcome.best.items()})
        self.history = {"training": outcome.history}
        self.used = {"training": trainer.used(outcome)}
        fewest = min(FEWEST_FOR_BATCH_NORM, trainer.recipe.batch_size)
        if trainer.pass_size and trainer.pass_size < fewest:
            self.notes.append(
                f"Segments this large were trained {trainer.pass_size} at a time, which is few"
                " for batch normalisation. Shorter segments or fewer bands may learn better."
            )

    @on_device
    def probabilities(self, segments: Segments) -> np.ndarray:
        if not len(segments):
            return np.empty((0, self.spec.target.outputs))
        loader = Loader(segments, None, self.device, keep=False)
        with reusing_memory():
            return outputs(self._probabilities, loader, self._scored_at_once).numpy()

    @on_device
    def saliency(self, segments: Segments) -> dict[str, np.ndarray]:
        """Gradient times input, for the class or the number that each segment is given."""
        maps = {name: [np.empty((0, *own), np.float32)] for name, own in self.spec.shapes.items()}
        for batch in Loader(segments, None, self.device, keep=False).in_order(self._scored_at_once):
            chosen = self._probabilities(batch).argmax(1, keepdim=True)
            inputs = [values.requires_grad_() for values in batch.inputs]
            for member in self.members:
                answers = member(*map(torch.clone, inputs))  # A network may alter them.
                against = 0 if self.regression else answers.mean(1, keepdim=True)
                (answers.gather(1, chosen.to(answers.device)) - against).sum().backward()
            for found, values in zip(maps.values(), inputs, strict=True):
                assert values.grad is not None
                above_floor = values.detach() - values.detach().amin((1, 2), keepdim=True)
                found.append((above_floor * values.grad).abs().cpu().numpy())
        return {name: np.concatenate(parts) for name, parts in maps.items()}

    def save(self, folder: Path) -> None:
        write_weights(folder / WEIGHTS, self.checkpoints, {"best": list(self.checkpoints)})

    def load(self, folder: Path) -> None:
        groups, notes = read_weights(folder / WEIGHTS)
        try:
            self._adopt({name: groups[name] for name in notes["best"]})
        except (KeyError, RuntimeError) as error:
            raise FeatureStoreError(
                f"{folder / WEIGHTS} does not hold the weights of this run's"
                f" {self.spec.experiment.model}. Restore the run, or train it again."
            ) from error

    def _probabilities(self, batch: Batch) -> Tensor:
        if self.regression:
            return torch.stack([member(*batch.inputs) for member in self.members]).mean(0)
        return mean_probabilities(self.members, batch.inputs)

    @property
    def _scored_at_once(self) -> int:
        return max(1, VALUES_A_BATCH[self.device] // self.values)


def altered(segments: Tensor) -> Tensor:
    """Each of float32[segment, time, width], rotated in time and tilted by a smooth gain curve."""
    count, times, width = segments.shape
    device, drawn = segments.device, drawn_on(segments)
    order = torch.arange(RIPPLES + 1, device=device)[:, None]
    place = (torch.arange(width, device=device) + 0.5) / width
    ripples = torch.cos(math.pi * order * place) / order.clamp(min=1).sqrt()
    curves = (torch.randn(count, RIPPLES + 1, 1, **drawn) * ripples).sum(1, keepdim=True)
    frames = torch.arange(times, device=device) + torch.randint(times, (count, 1), **drawn)
    rotated = segments[torch.arange(count, device=device)[:, None], frames % times]
    return rotated.mul_(torch.exp(COLOUR * curves))
