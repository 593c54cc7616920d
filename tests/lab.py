"""A lab's folder for tests: recordings, a sheet and a catalog, and the ways to run on them."""

import shutil
import socket
import subprocess
import sysconfig
import time
import zlib

import numpy as np
import soundfile
import yaml
from typer.testing import CliRunner

import featurestore
from featurestore import parallel
from featurestore.parallel import Task
from flows.cli import app

RATE = 16_000
SPECTROGRAM = {"window": 0.01, "bins": 20}
COLUMNS = {"file": "path", "subject": "mouse", "label": "genotype"}
CLIPS = [f"{number:02}.wav" for number in range(100)]
"""Just enough recordings to be packed."""


def noise(name, seconds=0.5, rate=RATE):
    """16-bit samples that depend on the name alone."""
    random = np.random.default_rng(zlib.crc32(str(name).encode()))
    return random.integers(-8000, 8000, round(seconds * rate), dtype=np.int16)


def program(name):
    return shutil.which(name, path=sysconfig.get_path("scripts"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return found


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def in_threads(monkeypatch):
    """Keep work that asks for processes in this one, where stand-ins reach it."""
    monkeypatch.setattr(parallel, "Task", lambda name, work, **_: Task(name, work))


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class Lab:
    def __init__(self, folder):
        self.folder = folder
        self.audio = folder / "recordings"
        self.audio.mkdir(parents=True, exist_ok=True)
        self.catalog = folder / "data_catalog.yaml"
        self.features = {"spec": {"kind": "stft", **SPECTROGRAM}}
        self.dataset = {"audio": "recordings"}
        self.extra = {}

    def record(self, *names, seconds=0.5, rate=RATE, samples=None, **encoding):
        for name in names:
            path = self.audio / name
            path.parent.mkdir(parents=True, exist_ok=True)
            sound = noise(name, seconds, rate) if samples is None else samples
            soundfile.write(path, sound, rate, **encoding)
        return path

    def record_clips(self):
        for number, name in enumerate(CLIPS):
            self.record(name, seconds=0.05 + number % 7 / 100)

    def packs(self):
        return sorted((self.folder / "store").glob("*-*/pack-*"))

    def loose(self):
        return sorted((self.folder / "store").glob("*-*/[0-9a-f]*"))

    def sheet(self, text, name="labels.csv", encoding="utf-8", columns=COLUMNS):
        (self.folder / name).write_bytes(text.encode(encoding))
        self.dataset |= {"metadata": name, "columns": dict(columns)}

    def save(self):
        content = {"features": self.features, "datasets": {"pups": self.dataset}} | self.extra
        self.catalog.write_text(yaml.safe_dump(content, sort_keys=False), encoding="utf-8")
        return self.catalog

    def store(self):
        return featurestore.FeatureStore(self.save())

    def build(self, **options):
        return self.store().build(progress=lambda *_: None, **options)

    def counts(self, **options):
        summary = self.build(**options)
        return summary.computed, summary.cached, len(summary.failed)

    def built(self):
        assert not self.build().failed
        return self.store()

    def labels(self, *columns):
        table = self.built().recordings("pups").fillna("").set_index("recording")
        return {name: tuple(row) for name, row in table[[*columns]].iterrows()}

    def invoke(self, *words, typed=None):
        """A command, in this process."""
        arguments = [*map(str, words), "--catalog", str(self.save())]
        return CliRunner().invoke(app, arguments, input=typed, catch_exceptions=False)

    def command(self, *words):
        return [program("featurestore"), *map(str, words), "--catalog", str(self.save())]

    def run(self, *words):
        """A command, as a user runs it."""
        return subprocess.run(self.command(*words), capture_output=True, text=True, timeout=300)

    def expected(self, name):
        return featurestore.stft(*soundfile.read(self.audio / name), **SPECTROGRAM).values

    def assert_right(self, names):
        store = self.store()
        for name in names:
            np.testing.assert_array_equal(store.read("pups", "spec", name), self.expected(name))
