"""Trains a classical model on the mean and spread of each measure in a segment."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler

from featurestore.axes import STATISTIC
from featurestore.errors import FeatureStoreError
from featurestore.reading.segments import Segments
from featurestore.splits.segments import thinned
from featurestore.transforms.device import GPUS, check_device
from models.classical.methods import BY_TASK, Arrays
from models.learner import Learner, ModelSpec, TrainingData

WEIGHTS = "weights.safetensors"
ROWS_AT_ONCE = 1024


class ClassicalLearner(Learner):
    """Any of the methods, after imputation and scaling that are fitted on training subjects."""

    reads_calls = True

    def __init__(self, spec: ModelSpec, device: str = "auto") -> None:
        super().__init__(spec, device)
        model, task = spec.experiment.model, spec.experiment.task
        if model not in BY_TASK[task]:
            raise FeatureStoreError(
                f"model: {model} cannot do {task}. Use {', '.join(BY_TASK[task])} or a CNN,"
                " or change task."
            )
        for name, (_, width) in spec.shapes.items():
            if spec.axes[name].name == "channel" and width == 1:
                raise FeatureStoreError(
                    f"model: {model} cannot learn from the raw samples in {name}."
                    " Give it a feature of kind: biomarkers."
                )
        check_device(device)
        if device in GPUS:
            self.notes.append(f"{model} always runs on the processor, whatever --device says.")
        self._method = BY_TASK[task][model]
        self._regression = task == "regression"
        self._arrays: Arrays = {}

    def fit(self, data: TrainingData) -> None:
        method, experiment = self._method, self.spec.experiment
        most = max(1, method.most_segments // self.spec.target.outputs)
        classes = np.zeros(len(data.train), int) if self._regression else data.train.labels
        train = thinned(data.train, classes, most)
        if len(train) < len(data.train):
            self.notes.append(
                f"{experiment.model} was fitted on evenly spaced training segments, at most"
                f" {method.most_segments:,}."
            )
        if experiment.training.given():
            self.notes.append(f"The training: block has no effect on {experiment.model}.")
        summaries = summarise(train)
        imputer = SimpleImputer(strategy="median", keep_empty_features=True)
        scaler = StandardScaler().fit(imputer.fit_transform(summaries))
        self._arrays = {"fill": imputer.statistics_, "centre": scaler.mean_, "scale": scaler.scale_}
        x, valid = self._scaled(summaries), self._scaled(summarise(data.valid))
        taught = train.labels
        if self._regression:
            units = StandardScaler().fit(taught[:, None])
            self._arrays |= {"target_centre": units.mean_, "target_scale": units.scale_}
            taught = units.transform(taught[:, None])[:, 0]

        best, labels = (-np.inf, 0.0), data.valid.labels
        for done, choice in enumerate(method.choices):
            data.progress(done, len(method.choices), f"{method.setting} {choice:g}")
            arrays = method.fit(x, taught, choice, experiment.seed)
            answers = self._apply(arrays, valid)
            doubt = 0.0 if self._regression else log_loss(labels, answers)
            score = self.spec.target.merit(answers, labels), -doubt
            if score > best:
                best, chosen = score, choice
                self._arrays |= arrays
        data.progress(len(method.choices), len(method.choices), "fitted")
        self.used = {method.setting: chosen, "segments": len(train)}

    def probabilities(self, segments: Segments) -> np.ndarray:
        if not len(segments):
            return np.empty((0, self.spec.target.outputs))
        return self._apply(self._arrays, self._scaled(summarise(segments)))

    def save(self, folder: Path) -> None:
        arrays = {name: np.ascontiguousarray(array) for name, array in self._arrays.items()}
        (folder / WEIGHTS).write_bytes(save(arrays, {"model": self.spec.experiment.model}))

    def load(self, folder: Path) -> None:
        path, model = folder / WEIGHTS, self.spec.experiment.model
        with suppress(OSError, SafetensorError), safe_open(path, "np") as file:
            if file.metadata() == {"model": model}:
                self._arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                return
        raise FeatureStoreError(
            f"{path} does not hold this run's {model}. Restore the run, or train it again."
        )

    def _scaled(self, summaries: np.ndarray) -> np.ndarray:
        filled = np.where(np.isnan(summaries), self._arrays["fill"], summaries)
        return (filled - self._arrays["centre"]) / self._arrays["scale"]

    def _apply(self, arrays: Arrays, x: np.ndarray) -> np.ndarray:
        blocks = np.split(x, range(ROWS_AT_ONCE, len(x), ROWS_AT_ONCE))
        answers = np.concatenate([self._method.probabilities(arrays, block) for block in blocks])
        if self._regression:
            return answers * self._arrays["target_scale"] + self._arrays["target_centre"]
        return answers


def summarise(segments: Segments) -> np.ndarray:
    """float64[segment, statistic], of one feature after another."""
    return np.hstack(
        [
            segments.summarised(name, _as_given if axes.name == STATISTIC else _statistics)
            for name, axes in segments.axes.items()
        ]
    )


def _as_given(values: np.ndarray) -> np.ndarray:
    return values[0].astype(float)


def _statistics(values: np.ndarray) -> np.ndarray:
    """Each column's mean and deviation, and the share missing.

    Missing values are skipped, and a column that has only those gives NaN.
    """
    present = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        mean = values.sum(axis=0, dtype=float, where=present) / present.sum(axis=0)
        variance = ((values - mean) ** 2).sum(axis=0, where=present) / present.sum(axis=0)
    return np.concatenate([mean, np.sqrt(variance), [np.isnan(values).mean()]])
