"""Time and memory of whole commands, at the challenge's size and at ten times the usual one.

`python -m benchmarks.scale [corpus] [calls] [growth] [interfaces] [study]` prints tables.
It needs 30 GB of disk.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import soundfile
import yaml

from benchmarks import commands
from benchmarks.commands import FIVE, SHIPPED, THREE, Cost, write_catalog, write_clips
from benchmarks.harness import duration
from featurestore.simulate import write_cohort
from featurestore.text import byte_size

EIGHT = FIVE | {name: SHIPPED[name] for name in ("audible", "ultrasonic", "scalogram")}
OPEN = "import featurestore as f; f.FeatureStore().open('pups', {!r})[-1, :100].load()"
Line = tuple[str, Cost] | tuple[str, Cost, str]


def run(folder: Path, *words: object) -> Cost:
    return commands.featurestore(folder, *words, watch_memory=True)


def python(folder: Path, code: str) -> Cost:
    return commands.measured(folder, sys.executable, "-c", code, watch_memory=True)


def flow(folder: Path, module: str, call: str) -> tuple[Cost, str]:
    cost = python(
        folder,
        "import os; os.environ |= {'PREFECT_HOME': 'prefect', 'PREFECT_LOGGING_LEVEL': 'ERROR'}\n"
        "import time; from flows.server import prefect_server\n"
        "with prefect_server():\n"
        f"    import flows.{module} as own\n"
        f"    began = time.perf_counter(); own.{call}\n"
        "    open('seconds', 'w').write(str(time.perf_counter() - began))",
    )
    return cost, f"the flow itself: {duration(float((folder / 'seconds').read_text()))}"


def corpus(folder: Path) -> Iterator[Line]:
    write_cohort(folder, subjects=84, seconds=300)
    winner = {"dataset": "pups", "features": "stft_100ms", "segment": {"length": 30, "hop": 15}}
    winner |= {"positive": "ASD", "training": {"epochs": 1}}
    write_catalog(folder, EIGHT, experiments={"winner": winner})
    cost = run(folder, "build")
    sizes = (byte_size(commands.disk_use(folder / each)) for each in ("recordings", "store"))
    yield "`build`: 84 recordings of 5 minutes, 8 features", cost, "{} in, {} out".format(*sizes)
    yield "`build` again", run(folder, "build")
    yield "`verify`", run(folder, "verify")
    yield "`plot`", run(folder, "plot")
    yield "`audit`", run(folder, "audit", "winner")
    cost = run(folder, "train", "winner")
    epoch = _first_epoch(json.loads((folder / "runs/winner/history.json").read_text()))
    share = f"{epoch['waited'] / epoch['seconds']:.1%} of its {epoch['seconds']:.0f} s waiting"
    yield "`train`: one epoch of 500 x 599 segments, and the report", cost, f"{share} for data"
    yield "`predict`: 5 minutes", run(folder, "predict", "runs/winner", "recordings/m01.wav")


def calls(folder: Path) -> Iterator[Line]:
    write_cohort(folder, subjects=84, seconds=300)
    write_catalog(folder, {"calls": {"kind": "calls"}})
    cost = run(folder, "calls", "--workers", 2, "--out", "calls.csv")
    rows = (folder / "calls.csv").read_bytes().count(b"\n") - 1
    yield "`calls`: 84 recordings of 5 minutes, from audio", cost, f"{rows:,} calls"
    yield "`calls --per subject`, once built", run(folder, "calls", "--per", "subject")
    spectrogram = {"kind": "stft", "window": 0.005, "bins": 100}
    write_catalog(folder, {"calls": {"kind": "calls"}, "spectrogram": spectrogram})
    run(folder, "build")
    yield "`compare`, once built", run(folder, "compare")
    yield "`compare` again", run(folder, "compare")


def _first_epoch(history: object) -> dict:
    if isinstance(history, dict) and "waited" in history:
        return history
    parts = history.values() if isinstance(history, dict) else history
    nested = (each for each in parts if isinstance(each, dict | list))
    return next(filter(None, map(_first_epoch, nested)), {})


def growth(scratch: Path) -> Iterator[Line]:
    for minutes in (5, 50):
        folder = scratch / f"minutes{minutes}"
        write_cohort(folder, subjects=1, seconds=60 * minutes)
        write_catalog(folder, EIGHT)
        yield f"`build`: one recording of {minutes} minutes, 8 features", run(folder, "build")
        yield "`plot` of it", run(folder, "plot")
    for count in (7000, 70_000):
        folder = scratch / f"clips{count}"
        write_clips(folder, count)
        write_catalog(folder, THREE)
        cost = run(folder, "build")
        taken = f"{commands.inodes(folder / 'store'):,} inodes"
        yield f"`build`: {count:,} clips of 1 s, 3 features", cost, taken
        yield "`build` again", run(folder, "build")
        yield "`ls`", run(folder, "ls")
        yield "Python: import, `open`, read one", python(folder, OPEN.format("stft_0.03"))


def interfaces(folder: Path) -> Iterator[Line]:
    write_cohort(folder, subjects=2, seconds=300)
    yield "`--help`", min(commands.featurestore(folder, "--help") for _ in range(5))
    write_catalog(folder, FIVE, store="wav")
    yield "`build`: two recordings of 5 minutes, 5 features", run(folder, "build")
    write_catalog(folder, FIVE, store="flow")
    yield (
        "The same as a flow, with a new Prefect server",
        *flow(folder, "build", "build_features()"),
    )
    resampled = {name: given | {"sample_rate": 250_000} for name, given in FIVE.items()}
    write_catalog(folder, resampled, store="resampled")
    yield "The same, resampled to 250 kHz", run(folder, "build")
    (folder / "labels.csv").unlink()
    for path in list(folder.glob("recordings/*.wav")):
        soundfile.write(path.with_suffix(".flac"), *soundfile.read(path, dtype="int16"))
        path.unlink()
    write_catalog(folder, FIVE, store="flac")
    yield "The same, from FLAC", run(folder, "build")


def study(scratch: Path) -> Iterator[Line]:
    """Each step of a study, with the usual number of pups and with ten times as many."""
    store = "import featurestore as f; store = f.FeatureStore(); "
    for count in (32, 320):
        folder, pups = scratch / str(count), f"{count} pups of 4 s"
        write_cohort(folder, subjects=count, seconds=4, sample_rate=250_000, split=False)
        yield f"`init`: {pups}", run(folder, "init", "recordings", "--labels", "labels.csv")
        catalog = yaml.safe_load((folder / "data_catalog.yaml").read_text())
        catalog["datasets"]["recordings"]["annotations"] = "marks"
        quick = {"features": ["calls", "spectrogram"], "model": "logistic_regression"}
        catalog["experiments"]["baseline"] |= quick
        yield "`build`", run(folder, "build")
        yield (
            "`calls`, as Raven tables",
            run(folder, "calls", "--format", "raven", "--out", "marks"),
        )
        (folder / "data_catalog.yaml").write_text(yaml.safe_dump(catalog))
        yield "`calls`, with its page", run(folder, "calls", "--out", "c.csv", "--page", "c.html")
        yield "Python: `calls`", python(folder, store + "store.calls('recordings')")
        yield "Python: `annotations`", python(folder, store + "store.annotations('recordings')")
        yield "`compare`", run(folder, "compare")
        yield "`compare --within`", run(folder, "compare", "--within", "annotations", "--out", "w")
        yield "Python: `compare`", python(folder, store + "store.compare('recordings')")
        yield "The flow `compare-groups`", *flow(folder, "compare", "compare_groups()")
        yield "`plot`", run(folder, "plot")
        yield "`export`", run(folder, "export", "recordings", "spectrogram", "--out", "s.nc")
        yield "`train`: logistic regression", run(folder, "train", "baseline")
        yield "`predict`", run(folder, "predict", "runs/baseline", "recordings")


def main() -> None:
    parts = {part.__name__: part for part in (corpus, calls, growth, interfaces, study)}
    print("| Command | Time | Peak memory | Cores busy | |\n|---|--:|--:|--:|---|")
    for name in sys.argv[1:] or parts:
        with TemporaryDirectory() as scratch:
            for title, cost, *remark in parts[name](Path(scratch)):
                memory = byte_size(cost.memory) if cost.memory else ""
                cells = [
                    title,
                    duration(cost.seconds),
                    memory,
                    f"{cost.cores:.1f}",
                    "".join(remark),
                ]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
