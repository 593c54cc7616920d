"""The default CNN on the ALS vowels: five outer folds, against one split in release 0.1.0.

    python -m benchmarks.folds ALS_FOLDER

It needs a git checkout, from which it takes that release. Both run as whole commands, with the
audit and the report, on features that are already built.
"""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import typer
import yaml

from benchmarks.commands import ROOT, measured
from benchmarks.harness import Row, record

RELEASE = "a418817"
REPEATS = 2


def write_study(folder: Path, als: Path, features: dict, **experiment: object) -> Path:
    dataset = {"audio": str(als), "metadata": str(als / "labels.csv")}
    dataset["columns"] = {"file": "file", "subject": "subject", "label": "group"}
    usual = {"dataset": "als", "features": [*features][:1], "segment": {"length": 1, "hop": 0.5}}
    catalog = {"features": features, "datasets": {"als": dataset}}
    folder.mkdir(exist_ok=True)
    path = folder / "data_catalog.yaml"
    path.write_text(yaml.safe_dump(catalog | {"experiments": {"cnn": usual | experiment}}))
    return path


def spectrogram(window: float, bins: int) -> dict:
    return {"kind": "stft", "window": window, "bins": bins, "sample_rate": 44_100}


def main(als: Path) -> None:
    with TemporaryDirectory() as made:
        folder = Path(made)
        subprocess.run(["git", "archive", "-o", folder / "old.tar", RELEASE], cwd=ROOT, check=True)
        shutil.unpack_archive(folder / "old.tar", folder / "old")

        def run(source: Path, *words: str) -> float:
            start = f"import sys; sys.path[0] = {str(source)!r}; import flows.cli as c; c.main()"
            study = folder / f"study-{source.name}"
            write_study(study, als.resolve(), {"spectrogram": spectrogram(0.03, 80)})
            return measured(study, sys.executable, "-c", start, *words).seconds

        # The first round also builds the features and compiles the kernels, and does not count.
        rounds = [
            [run(source, "train", "cnn", "--overwrite") for source in (ROOT, folder / "old")]
            for _ in range(REPEATS + 1)
        ]
    ours, theirs = map(min, zip(*rounds[1:], strict=True))
    work = "`featurestore train`: the default CNN on 64 people's vowels, in five folds"
    row = Row(work, "one split of them in release 0.1.0", ours, theirs, 0.5, 1)
    print(row.line())
    record([row])


if __name__ == "__main__":
    typer.run(main)
