"""Training `2xconv_fc` from the cache, against the same network in plain eager PyTorch.

The peer is checked to give the same logits. It uses `torch.nn` layers with their default layout
and precision, and on a GPU a DataLoader with workers and pinned memory, and cuDNN's autotuner.
Our times include holdout and augmenting the batches.
"""

import os
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from benchmarks.harness import Row, fastest
from featurestore import FeatureStore
from featurestore.catalog.experiment import Experiment, Training
from featurestore.process import own_process
from featurestore.reading.segments import Segments
from featurestore.simulate import write_cohort
from models.cnn.layers import Block
from models.cnn.learner import CnnLearner
from models.learner import ModelSpec

# The shapes are the paper's. A low sample rate only makes the simulation quicker.
RATE = 16_000
CATALOG = """
store: store
features:
  speech: {kind: stft, window: 0.03, bins: 80}
  stft_1s: {kind: stft, window: 1, bins: 500}
  stft_100ms: {kind: stft, window: 0.1, bins: 500}
datasets:
  pups:
    audio: recordings
    metadata: labels.csv
    columns: {file: path, subject: mouse, label: genotype}
    features: [%s]
"""
STEPS = [("speech", 1, 32, None), ("stft_100ms", 30, 8, None), ("stft_1s", 30, 4, "paper")]
PEER = "plain eager PyTorch"


def rows() -> Iterator[Row]:
    yield from cpu_rows()
    yield from gpu_rows()


def cpu_rows() -> Iterator[Row]:
    own_process()  # As `featurestore train` does.
    with TemporaryDirectory() as folder:
        store = _built(Path(folder), 4, 60, [feature for feature, *_ in STEPS])
        for feature, length, batch_size, preset in STEPS:
            segments = store.segments("pups", [feature], length=length)
            picks = np.linspace(0, len(segments) - 1, batch_size).astype(int)
            yield _step(segments.take(picks), preset)


def gpu_rows() -> Iterator[Row]:
    work, peer = (
        "GPU epoch of `2xconv_fc`, 969 segments of 599 by 500",
        "plain PyTorch reading `.npy` clips",
    )
    usual = Row(f"{work}: mean of a run", peer, must=2, goal=3, on="GPU")
    first = Row(f"{work}: the first, which reads the cache", peer, on="GPU")
    if not torch.cuda.is_available():
        yield from (usual, first)
        return
    with TemporaryDirectory() as folder:
        store = _built(Path(folder), 51, 300, ["stft_100ms"])
        segments = store.segments("pups", ["stft_100ms"], length=30, hop=15, normalize="level")
        ours, theirs = epochs(segments, Path(folder), "cuda")
    name = torch.cuda.get_device_name()
    yield replace(usual, ours=mean(ours), theirs=theirs, on=name)
    yield replace(first, ours=ours[0], theirs=theirs, on=name)


def epochs(segments: Segments, folder: Path, device: str) -> tuple[list[float], float]:
    """Each of our epochs in a default run, and the peer's best. Both are warmed up first."""
    _learner(segments, device, Training(batch_size=48, epochs=1)).trainer(segments).fit()
    learner = _learner(segments, device, Training(batch_size=48))
    ours = [row["seconds"] for row in learner.trainer(segments).fit().history]
    loader = DataLoader(
        Clips(segments, folder),
        batch_size=48,
        shuffle=True,
        num_workers=min(12, os.cpu_count() or 1),
        pin_memory=True,
        persistent_workers=True,
    )
    peer = Plain(learner, segments)
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        return ours, fastest(lambda: peer.train(loader), repeats=3)[0]


class Clips(Dataset):
    """Segments saved ready for use, one `.npy` file each."""

    def __init__(self, segments: Segments, folder: Path) -> None:
        self.folder, self.labels = folder, segments.labels
        for segment in segments:
            np.save(folder / f"{segment['index']}.npy", *segment["features"].values())

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        return np.load(self.folder / f"{index}.npy"), self.labels[index]


class Plain:
    """A learner's network, rebuilt from ordinary layers, and the usual training loop."""

    def __init__(self, learner: CnnLearner, segments: Segments) -> None:
        blocks, *head = deepcopy(learner.network).children()
        layers = [
            nn.Sequential(block.conv, nn.MaxPool2d(block.pool), nn.ReLU(inplace=True), block.norm)
            if isinstance(block, Block)
            else block
            for block in blocks.get_submodule("layers").children()
        ]
        self.device = learner.device
        self.network = nn.Sequential(nn.Unflatten(1, (1, -1)), *layers, *head)
        self.network.to(memory_format=torch.contiguous_format).train()
        for convolution in self.network.modules():
            if isinstance(convolution, nn.Conv2d):
                # With one input channel, only fresh strides say that a weight is not channels-last.
                convolution.weight.data = convolution.weight.data.flatten().view_as(
                    convolution.weight
                )
        self.optimiser = torch.optim.AdamW(self.network.parameters())
        (values,) = segments.batch([0, 1]).values()
        example = torch.as_tensor(values, device=self.device)
        with torch.no_grad():
            logits = self.network.eval()(example), learner.network.eval()(example)
        torch.testing.assert_close(*logits, rtol=0.01, atol=0.01)

    def train(self, batches: Iterable[tuple[Tensor, Tensor]]) -> float:
        self.network.train()
        for batch in batches:
            values, labels = (part.to(self.device, non_blocking=True) for part in batch)
            self.optimiser.zero_grad()
            loss = nn.functional.cross_entropy(self.network(values), labels)
            loss.backward()
            self.optimiser.step()
        return loss.item()


def _step(batch: Segments, preset: str | None) -> Row:
    learner = _learner(batch, "cpu", Training(batch_size=len(batch), epochs=6), preset)
    peer = Plain(learner, batch)
    (values,) = batch.batch(range(len(batch))).values()
    ready = [(torch.as_tensor(values), torch.as_tensor(batch.labels))]
    (theirs,) = fastest(lambda: peer.train(ready))
    ours = min(row["seconds"] for row in learner.trainer(batch).fit().history[1:])
    form = "`2xconv_fc`, `preset: paper`" if preset else "`2xconv_fc`"
    work = "A training step of {}: {} segments of {} by {}".format(form, *values.shape)
    return Row(work, PEER, ours, theirs, must=2)


def _learner(
    segments: Segments, device: str, training: Training, preset: str | None = None
) -> CnnLearner:
    settings = {"dataset": "pups", "features": list(segments.shapes), "segment": segments.segment}
    experiment = Experiment.model_validate(settings | {"training": training, "preset": preset})
    return CnnLearner(
        ModelSpec(experiment, segments.target, segments.shapes, segments.axes), device
    )


def _built(folder: Path, subjects: int, seconds: float, features: list[str]) -> FeatureStore:
    write_cohort(folder, subjects=subjects, seconds=seconds, sample_rate=RATE)
    (folder / "data_catalog.yaml").write_text(CATALOG % ", ".join(features))
    store = FeatureStore(folder / "data_catalog.yaml")
    store.build(workers=1, device="cpu")
    return store
