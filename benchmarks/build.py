"""The whole `featurestore build` command, from start to exit, beside its peers on two cores."""

import json
import sys
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from benchmarks.commands import (
    FIVE,
    SHIPPED,
    THREE,
    featurestore,
    inodes,
    measured,
    write_catalog,
    write_clips,
)
from benchmarks.harness import Row
from featurestore.simulate import write_cohort

# Every run writes to a new folder, because ext4 is slow to create files just after deleting many.
FRESH = (f"out{number}" for number in count())


def rows() -> Iterator[Row]:
    yield from long_rows()
    yield from clip_rows()


def long_rows() -> Iterator[Row]:
    with TemporaryDirectory() as scratch:
        long = Path(scratch)
        write_cohort(long, subjects=8, seconds=300)
        two, one = (min(_first(long, FIVE, workers) for _ in range(3)) for workers in (2, 1))
        work = "`featurestore build`: eight 5-minute recordings, five settings"
        yield Row(work, "the published SciPy recipe", two, _peer(long, "published", FIVE), 9, 13)
        yield Row("The same build, two workers", "one worker", two, one, 1.7, 1.9)

        two, one = (_first(long, FIVE | {"scalogram": SHIPPED["scalogram"]}, n) for n in (2, 1))
        yield Row("The same with the scalogram too, two workers", "one worker", two, one, 1.7, 1.9)


def clip_rows() -> Iterator[Row]:
    with TemporaryDirectory() as scratch:
        short = Path(scratch)
        write_clips(short, 7000)
        # They take turns, to share the disk's slow spells.
        turns = [(_first(short, THREE, 2), _peer(short, "lhotse", THREE)) for _ in range(3)]
        first, peer = map(min, zip(*turns, strict=True))
        work = "`featurestore build`: 7,000 clips of about 1 s, three settings"
        yield Row(work, "lhotse, a pass for each setting", first, peer, 5, 7)
        store = short / yaml.safe_load((short / "data_catalog.yaml").read_text())["store"]
        print(f"Their store takes {inodes(store):,} inodes: must 5,000, goal 1,000", flush=True)
        again = min(featurestore(short, "build", "--workers", 2).seconds for _ in range(5))
        yield Row("A repeat build of those clips", "the first build", again, first, 8, 20)


def _first(folder: Path, features: dict, workers: int) -> float:
    write_catalog(folder, features, store=next(FRESH))
    return featurestore(folder, "build", "--workers", workers, "--device", "cpu").seconds


def _peer(folder: Path, name: str, features: dict) -> float:
    script, settings = Path(__file__).with_name("recipes.py"), json.dumps([*features.values()])
    return measured(folder, sys.executable, "-P", script, name, next(FRESH), settings).seconds
