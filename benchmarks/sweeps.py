"""A sweep of 12 networks by 5 outer folds on the ALS vowels, with and without dropping early.

    python -m benchmarks.sweeps time ALS_FOLDER
    python -m benchmarks.sweeps loss ALS_FOLDER [--seeds 10]

`time` runs both as whole commands. `loss` compares their test scores over seeds of the split and
of training, on coarser spectrograms so that it ends within the hour.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer

from benchmarks.commands import featurestore
from benchmarks.folds import spectrogram, write_study
from benchmarks.harness import Row, record
from featurestore import FeatureStore
from models.sweeps import run_sweep

RATES = [0.00005, 0.0005, 0.005, 0.05]
USUAL = {
    "fine": spectrogram(0.03, 80),
    "long": spectrogram(0.06, 160),
    "few": spectrogram(0.03, 40),
}
COARSE = {"fine": spectrogram(0.06, 32), "long": spectrogram(0.2, 32), "few": spectrogram(0.1, 8)}
app = typer.Typer()


def _study(folder: Path, als: Path, features: dict, **more: object) -> Path:
    sweep = {"features": [*features], "training.learning_rate": RATES}
    return write_study(folder, als.resolve(), features, sweep=sweep, **more)


@app.command()
def time(als: Path) -> None:
    seconds = []
    with TemporaryDirectory() as made:
        for drops in (True, False):
            folder = _study(Path(made), als, USUAL, drop_early=drops).parent
            featurestore(folder, "build")
            seconds.append(featurestore(folder, "train", "cnn", "--out", drops).seconds)
    work = "`featurestore train`: a sweep of 12 networks by 5 folds, dropping early"
    row = Row(work, "training every one to the end", *seconds, 2, 4)
    print(row.line())
    record([row])


@app.command()
def loss(als: Path, seeds: int = 10, workers: int | None = None) -> None:
    scores = []
    print("| Seed | Dropping: segment | Subject | To the end: segment | Subject |")
    with TemporaryDirectory() as made:
        for seed in range(seeds):
            scores.append([])
            for drops in (True, False):
                more = {"drop_early": drops, "seed": seed, "split": {"seed": seed}}
                store = FeatureStore(_study(Path(made), als, COARSE, **more))
                test = run_sweep(store, "cnn", out=Path(made, str(seed)), workers=workers).test
                scores[-1] += [each.value for each in test.values()]
            print(f"| {seed} |", *(f"{each:.3f} |" for each in scores[-1]), flush=True)
    lost = np.array(scores)[:, 2:] - np.array(scores)[:, :2]
    print("| Mean |", *(f"{each:.3f} |" for each in np.mean(scores, axis=0)))
    error = lost.std(axis=0, ddof=1) / seeds**0.5
    print(f"Lost: {lost.mean(axis=0).round(3)}, with standard errors of {error.round(3)}")


if __name__ == "__main__":
    app()
