"""The contrastive model against a CNN and six classical models, on one split of real voices.

    python -m benchmarks.voices VOICES_FOLDER

It rewrites the table in docs/accuracy.md. Finished runs in the work folder are used again.
"""

import re
from pathlib import Path
from statistics import mean
from typing import Annotated, Any

import typer
import yaml

from featurestore import FeatureStore
from flows.terminal import note, say
from models.runs.training import train

PROJECT = Path(__file__).parents[1]
WORK = PROJECT / "runs" / "voices"
PAGE = PROJECT / "docs" / "accuracy.md"
TABLE = re.compile(r"(?<=<!-- voices -->\n).*?(?=<!-- /voices -->)", re.S)
SEEDED = ("tfc", "tfc_without_pretraining", "2xconv_fc", "random_forest", "decision_tree")
SEEDS = (0, 1)

Voices = Annotated[Path, typer.Argument(help="Holds WAVE/ and labels.csv.", exists=True)]
Work = Annotated[Path, typer.Option(help="For the store and the runs.")]


def voices_store(voices: Path, work: Path) -> FeatureStore:
    """The ready catalog, moved to the work folder and pointed at the recordings."""
    catalog = yaml.safe_load((PROJECT / "catalogs" / "voices.yaml").read_text("utf-8"))
    folder = voices.resolve()
    catalog["datasets"]["voices"] |= {"audio": str(folder), "metadata": str(folder / "labels.csv")}
    work.mkdir(parents=True, exist_ok=True)
    (work / "data_catalog.yaml").write_text(yaml.safe_dump(catalog, sort_keys=False), "utf-8")
    return FeatureStore(work / "data_catalog.yaml")


def table(scores: dict[str, list[dict[str, Any]]]) -> str:
    """Markdown, from each experiment's `test` metrics for each of its seeds."""
    columns = [("segment", "uar"), ("subject", "uar"), ("subject", "auroc")]
    lines = [
        "| Experiment | Segment UAR | Subject UAR | Subject AUROC | Each seed: segment / subject |",
        "|---|---|---|---|---|",
    ]
    for name, runs in scores.items():
        cells = [_cell([run[level] for run in runs], metric) for level, metric in columns]
        each = ", ".join(f"{r['segment']['uar']:.3f} / {r['subject']['uar']:.3f}" for r in runs)
        lines.append(f"| `{name}` | {' | '.join(cells)} | {each if len(runs) > 1 else ''} |")
    return "\n".join(lines) + "\n"


def _cell(runs: list[dict[str, Any]], metric: str) -> str:
    low, high = map(mean, zip(*(run["intervals"][metric] for run in runs), strict=True))
    return f"{mean(run[metric] for run in runs):.3f} ({low:.2f} to {high:.2f})"


def main(voices: Voices, work: Work = WORK, page: Path = PAGE, overwrite: bool = False) -> None:
    """Train whatever is missing, and write the table. --overwrite trains everything again."""
    store = voices_store(voices, work)
    scores: dict[str, list[dict[str, Any]]] = {}
    for name, experiment in store.catalog.experiments.items():
        if experiment.task != "classification":
            continue
        for seed in SEEDS if name in SEEDED else SEEDS[:1]:
            note(f"{name}, seed {seed}")
            seeded = experiment.model_copy(update={"seed": seed})
            out = work / f"{name}-{seed}"
            run = train(
                store, name, seeded, out=out, overwrite=overwrite, findings=[], report=False
            )
            scores.setdefault(name, []).append(run.metrics["test"])
    text = table(scores)
    page.write_text(TABLE.sub(lambda _: text, page.read_text("utf-8")), "utf-8")
    say(text)


if __name__ == "__main__":
    typer.run(main)
