"""A folder of simulated recordings with its label sheet."""

import csv
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from featurestore.errors import FeatureStoreError
from featurestore.simulate.calls import GROUPS
from featurestore.simulate.recording import pup_blocks


def write_cohort(
    folder: str | Path,
    *,
    subjects: int = 24,
    seconds: float = 6.0,
    seed: int = 0,
    sample_rate: int = 300_000,
    ages: Sequence[str] = ("P8",),
    split: bool = True,
    progress: Callable[[int, int], object] | None = None,
) -> Path:
    """Write 16-bit `recordings/*.wav` and `labels.csv` under `folder`, and return the sheet's path.

    The sheet has the columns path, mouse, genotype (WT or ASD), sex, litter, age and set. Genotype
    is balanced within each sex, litter and set. Whole litters go to train, valid and test, about
    3:1:1. With `split=False` there is no column set, so training tests every pup. Each pup has one
    recording for each of `ages`: `m01.wav`, or `m01_P4.wav` if there are several. `progress` is
    given the number of recordings written and their total.
    """
    if subjects < 1 or not ages:
        raise FeatureStoreError("A simulated cohort needs at least one subject and one age.")
    recordings = Path(folder) / "recordings"
    recordings.mkdir(parents=True, exist_ok=True)
    rows = _sheet(subjects, ages)
    for done, row in enumerate(rows, 1):
        blocks = pup_blocks(
            seconds,
            group=row["genotype"],
            subject=row["mouse"],
            seed=seed,
            sample_rate=sample_rate,
            take=ages.index(row["age"]),
        )
        _write_wav(recordings / row["path"], blocks, sample_rate)
        if progress:
            progress(done, len(rows))
    sheet = Path(folder) / "labels.csv"
    with sheet.open("w", newline="", encoding="utf-8") as file:
        columns = [name for name in rows[0] if split or name != "set"]
        writer = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    return sheet


def _sheet(subjects: int, ages: Sequence[str]) -> list[dict[str, str]]:
    litter_size = 4 if subjects >= 20 else 2
    litters = -(-subjects // litter_size)
    held_out = round(litters / 5)
    sets = ["train"] * (litters - 2 * held_out) + ["valid"] * held_out + ["test"] * held_out
    rows = []
    for number in range(subjects):
        mouse = f"m{number + 1:0{max(2, len(str(subjects)))}}"
        rows += [
            {
                "path": f"{mouse}_{age}.wav" if len(ages) > 1 else f"{mouse}.wav",
                "mouse": mouse,
                "genotype": GROUPS[number % 2],
                "sex": "MFM"[number // 2 % 3],
                "litter": f"L{number // litter_size + 1:02}",
                "age": age,
                "set": sets[number // litter_size],
            }
            for age in ages
        ]
    return rows


def _write_wav(path: Path, blocks: Iterable[np.ndarray], sample_rate: int) -> None:
    import soundfile

    with soundfile.SoundFile(path, "w", sample_rate, 1, "PCM_16") as file:
        for block in blocks:
            file.write(np.rint(block * 32767).astype(np.int16))
