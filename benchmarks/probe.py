"""Whether pre-training learns: its loss, and a linear probe on the frozen encoders.

    python -m benchmarks.probe VOICES_FOLDER

The probe is fitted on training speakers and scored on validation speakers. No test speaker is read.
"""

import tempfile
from pathlib import Path

import numpy as np
import torch
import typer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.voices import WORK, Voices, Work, voices_store
from featurestore.catalog.experiment import Pretraining
from featurestore.progress import silent
from featurestore.target import uar
from flows.terminal import table
from models.contrastive.learner import ContrastiveLearner
from models.learner import TrainingData
from models.runs.features import build_missing
from models.runs.plan import plan
from models.training.loader import Loader, draw

ENCODERS = {
    "untrained": Pretraining(epochs=0),
    "pre-trained with labels": Pretraining(),
    "pre-trained without labels": Pretraining(labels=False),
}


def probe(learner: ContrastiveLearner, data: TrainingData) -> float:
    """Validation segment UAR of a logistic regression on the embeddings."""
    linear = make_pipeline(
        StandardScaler(), LogisticRegression(alpha=100, class_weight="balanced", max_iter=2000)
    )
    linear.fit(learner.embeddings(data.train), data.train.labels)
    return uar(data.valid.labels, linear.predict(learner.embeddings(data.valid)))


def calibrate(learner: ContrastiveLearner, data: TrainingData) -> None:
    """Give untrained encoders their input statistics, so that they lack only learned weights."""
    loader = Loader(data.train, None, learner.device, keep=False)
    batches = draw(loader.labels, 3200, 64, balance=False, rng=np.random.default_rng(0))
    encoders = learner.network.encoders.to(learner.device).train()
    with torch.no_grad():
        for batch in loader.batches(batches):
            encoders(*batch.inputs)
    encoders.eval()


def main(voices: Voices, work: Work = WORK) -> None:
    """Print a row for untrained encoders, and for each kind of pre-training."""
    store = voices_store(voices, work)
    usual = store.catalog.experiment("tfc")
    build_missing(store, usual)
    rows = []
    for name, pretraining in ENCODERS.items():
        planned = plan(store, "tfc", usual.model_copy(update={"pretraining": pretraining}), "auto")
        learner = ContrastiveLearner(planned.record.spec)
        with tempfile.TemporaryDirectory() as scratch:
            data = planned.data(1, Path(scratch), silent)
            if pretraining.epochs == 0:
                calibrate(learner, data)
                losses = ["", ""]
            else:
                learner.pretrain(data)
                last = learner.history["pretraining"][-1]
                losses = [f"{last[key]:.2f}" for key in ("train_loss", "collapsed_loss")]
        rows.append([name, *losses, f"{probe(learner, data):.3f}"])
    table(["Encoders", "Last loss", "Collapsed loss", "Probe UAR"], rows)


if __name__ == "__main__":
    typer.run(main)
