"""Runs whole commands as a user would, on simulated corpora, and measures them."""

import os
import shutil
import subprocess
import sysconfig
import time
from pathlib import Path
from typing import NamedTuple

import psutil
import soundfile
import yaml

from featurestore.simulate import pup

ROOT = Path(__file__).parents[1]
SHIPPED = yaml.safe_load((ROOT / "data_catalog.yaml").read_text())["features"]
FIVE = {
    name: SHIPPED[name]
    for name in ("stft_1s", "stft_100ms", "stft_20ms", "stft_10ms", "stft_10ms_10bands")
}
THREE = {
    f"stft_{window}": {"kind": "stft", "window": window, "bins": bins}
    for window, bins in [(0.01, 40), (0.03, 80), (0.1, 80)]
}
COLUMNS = {"file": "path", "subject": "mouse", "label": "genotype", "split": "set"}


class Cost(NamedTuple):
    seconds: float
    memory: int
    """The most bytes resident at once, over the command and its workers."""
    cores: float
    """Processor time over elapsed time."""


def program(name: str) -> str:
    return shutil.which(name, path=sysconfig.get_path("scripts")) or name


def measured(folder: Path, *command: object, watch_memory: bool = False) -> Cost:
    """What an earlier command wrote is flushed first, so that this one does not pay for it."""
    getattr(os, "sync", lambda: None)()
    before, memory = os.times(), 0
    began = time.perf_counter()
    process = psutil.Popen(list(map(str, command)), cwd=folder, stdout=subprocess.DEVNULL)
    while watch_memory and process.poll() is None:
        try:
            family = [process, *process.children(recursive=True)]
            memory = max(memory, sum(each.memory_info().rss for each in family))
        except psutil.NoSuchProcess:
            pass
        time.sleep(0.05)
    if process.wait():
        raise SystemExit(f"failed: {command}")
    seconds = time.perf_counter() - began
    return Cost(seconds, memory, (sum(os.times()[2:4]) - sum(before[2:4])) / seconds)


def featurestore(folder: Path, *words: object, watch_memory: bool = False) -> Cost:
    return measured(folder, program("featurestore"), *words, watch_memory=watch_memory)


def write_catalog(folder: Path, features: dict, store: str = "store", **more: object) -> None:
    dataset: dict[str, object] = {"audio": "recordings"}
    if (folder / "labels.csv").exists():
        dataset |= {"metadata": "labels.csv", "columns": COLUMNS}
    content = {"store": store, "features": features, "datasets": {"pups": dataset}} | more
    (folder / "data_catalog.yaml").write_text(yaml.safe_dump(content, sort_keys=False))


def write_clips(folder: Path, count: int, rate: int = 16_000, samples: int = 0) -> None:
    """Different simulated clips of so many `samples`, or 0.5 to 1.5 s, with a label sheet."""
    (folder / "recordings").mkdir(parents=True)
    source = pup(60, group="WT", subject=0, seed=0, sample_rate=rate)
    rows = ["path,mouse,genotype,set"]
    for number in range(count):
        start, length = number * 131 % (58 * rate), samples or rate // 2 + number * 7919 % rate
        soundfile.write(folder / f"recordings/{number}.wav", source[start : start + length], rate)
        rows.append(f"{number}.wav,m{number % 8},{'WT' if number % 2 else 'ASD'},train")
    (folder / "labels.csv").write_text("\n".join(rows))


def disk_use(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def inodes(folder: Path) -> int:
    """Files and folders, itself included. On S3, only the files count."""
    return 1 + sum(1 for _ in folder.rglob("*"))
