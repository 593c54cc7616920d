"""Subject UAR of the baseline, and of logistic regression on each feature, for every real task.

    python -m benchmarks.tasks DATA [ROW...] [--task NAME]

DATA holds `als` and `voices`. The eGeMAPS row needs `pip install opensmile`.
"""

from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer
import yaml

from featurestore import FeatureStore
from featurestore.catalog.experiment import Experiment
from featurestore.scaffold import write_starter
from featurestore.splits.split import partition_subjects
from featurestore.target import uar
from models.classical.methods import METHODS
from models.runs.training import train

SEEDS, LOGISTIC = range(3), "logistic_regression"
ROLES = {
    "als": {"label": "group"},
    "voices": {"subject": "speaker", "label": "age_group", "split": "official_split"},
}
EVERYONE = {"holdout": 0, "outer": 5}
TASKS: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
    "ALS": ("als", {}, {}),
    "Vowel": ("als", {"target": "vowel", "control": None}, {}),
    "Age group": ("voices", {}, EVERYONE),
    "Gender": ("voices", {"target": "gender"}, EVERYONE),
    "Age group, test speakers": ("voices", {}, {}),
}
EMBEDDINGS = {
    "whisper": {"kind": "embedding", "model": "openai/whisper-tiny", "level": True},
    "wav2vec2": {"kind": "embedding", "model": "facebook/wav2vec2-base-960h"},
}
ROWS = {"baseline": None, "spectrogram": ["spectrogram"], "mel": ["mel"], "eGeMAPS": None}
ROWS |= {"mel and mfcc": ["mel", "mfcc"]} | {name: [name] for name in EMBEDDINGS}


def started(folder: Path, audio: Path) -> FeatureStore:
    """The catalog that `featurestore init` writes, with the embeddings too."""
    path = folder / audio.name / "data_catalog.yaml"
    write_starter(path, str(audio), audio / "labels.csv", ROLES[audio.name], [])
    catalog = yaml.safe_load(path.read_text("utf-8"))
    catalog["features"] |= EMBEDDINGS
    path.write_text(yaml.safe_dump(catalog), "utf-8")
    store = FeatureStore(path)
    store.build(features=["mel"])
    return store


def egemaps(store: FeatureStore) -> pd.DataFrame:
    """openSMILE's 88 measures of each whole recording."""
    import opensmile

    smile = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02, opensmile.FeatureLevel.Functionals)
    ((name, dataset),) = store.catalog.datasets.items()
    recordings = store.recordings(name)["recording"]
    found = [smile.process_file(f"{dataset.audio}/{each}") for each in recordings]
    return pd.concat(found).set_axis(recordings).fillna(0)


def peer_score(store: FeatureStore, experiment: Experiment, measures: pd.DataFrame) -> float:
    """The same sides, method and choice of its setting. A subject gets its mean probability."""
    method, answers = METHODS[LOGISTIC], []
    for part in partition_subjects(store, experiment).parts:
        x, y = measures.loc[part.table["recording"]], part.target.encoded(part.table["target"])
        learned, valid, test = (part.rows(side).to_numpy() for side in ("train", "valid", "test"))
        x = ((x - x[learned].mean()) / (x[learned].std() + 1e-9)).to_numpy(float)
        fits = (method.fit(x[learned], y[learned], choice, 0) for choice in method.choices)
        each = [method.probabilities(arrays, x) for arrays in fits]
        best = max(each, key=lambda own: part.target.merit(own[valid], y[valid]))
        answers.append(part.table[["subject"]].assign(truth=y, answer=best[:, 1])[test])
    cases = pd.concat(answers).groupby(["subject", "truth"], as_index=False)["answer"].mean()
    return uar(cases["truth"].to_numpy(), np.asarray(cases["answer"] >= 0.5, int))


def main(
    data: Path,
    rows: Annotated[list[str] | None, typer.Argument()] = None,
    task: list[str] | None = None,
) -> None:
    tasks = {name: TASKS[name] for name in task or TASKS}
    print(f"| Features | {' | '.join(tasks)} |\n|---|{'--:|' * len(tasks)}")
    with TemporaryDirectory() as made:
        stores = {name: started(Path(made), data.resolve() / name) for name in ROLES}
        for row in rows or ROWS:
            peer = {name: egemaps(own) for name, own in stores.items() if row == "eGeMAPS"}
            cells = []
            for title, (dataset, changes, split) in tasks.items():
                store, scores = stores[dataset], []
                given = store.catalog.experiment("baseline").model_dump(exclude_unset=True)
                given |= changes | ({"features": ROWS[row], "model": LOGISTIC} if ROWS[row] else {})
                for seed in SEEDS:
                    own = Experiment.model_validate(given | {"split": split | {"seed": seed}})
                    if peer:
                        scores.append(peer_score(store, own, peer[dataset]))
                        continue
                    out = Path(made, f"{row}-{title}-{seed}")
                    run = train(store, row, own, out=out, findings=[], report=False)
                    scores.append(run.metrics["test"]["subject"]["uar"])
                cells.append(f"{mean(scores):.3f}")
            print(f"| {row} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
