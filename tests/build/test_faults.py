"""Whatever stops a build, all that can be read is right, and the next build finishes the rest."""

import errno
import itertools
import multiprocessing
import os
import shutil
import signal
import subprocess
import threading
import time
from contextlib import suppress
from unittest.mock import Mock

import numpy as np
import psutil
import pytest

from featurestore import FeatureStore
from featurestore.build import compute, run, schedule
from featurestore.errors import FeatureStoreError
from featurestore.storage.entry import Entry
from featurestore.storage.index import FeatureIndex
from tests.lab import CLIPS, wait_until

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


def entries(lab):
    return sorted((lab.folder / "store").glob("stft-*/*"))


def assert_sound_then_finished(lab, names):
    store = lab.store()
    published = []
    for feature in {path.parent.name for path in entries(lab)}:
        held = FeatureIndex(store.folder, feature).listed()
        published += held.keys()
        assert len(held.loose) + len(held.packs) == len(store.folder.children(feature))
        assert not any(pack.faults() for pack in held.packs)
        for key in held.loose:
            Entry(store.folder, f"{feature}/{key}", "an entry").verify()
    for name in names:
        with suppress(FeatureStoreError):
            np.testing.assert_array_equal(store.read("pups", "spec", name), lab.expected(name))
    total = len(names) * len(lab.features)
    assert lab.counts() == (total - len(published), len(published), 0)
    lab.assert_right(names)
    return len(published)


def pack_few(monkeypatch):
    """Eight clips then make four packs of each feature."""
    monkeypatch.setattr(run, "MANY_RECORDINGS", 8)
    monkeypatch.setattr(compute, "FEWEST_PACKED", 2)
    monkeypatch.setattr(schedule, "FEWEST_PACKED", 2)
    monkeypatch.setattr(compute, "PACK_BYTES", 1)


def build_when_warm(catalog, started):
    pack_few(pytest.MonkeyPatch())
    store = FeatureStore(catalog)
    store.build(dry_run=True)
    started.send(None)
    store.build(workers=2)


@posix
@pytest.mark.parametrize(("count", "packed"), [(6, False), (8, True)])
def test_50_builds_killed_at_random_moments(lab, count, packed):
    names = [f"{n}.wav" for n in range(count)]
    lab.record(*names, seconds=2)
    lab.features["other"] = {"kind": "stft", "window": 0.01, "bins": 10}
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.build.warm", __name__])
    random, found, most_packs = np.random.default_rng(0), [], 0

    def start():
        shutil.rmtree(lab.folder / "store", ignore_errors=True)
        receiver, sender = context.Pipe(duplex=False)
        process = context.Process(target=build_when_warm, args=(lab.save(), sender))
        process.start()
        receiver.recv()
        return process, time.perf_counter()

    for trial in range(50):
        if trial % 20 == 0:
            process, began = start()
            process.join()
            whole = time.perf_counter() - began
        process, _ = start()
        time.sleep(random.uniform(0, whole))
        process.kill()
        process.join()
        found.append(assert_sound_then_finished(lab, names))
        most_packs = max(most_packs, len(lab.packs()))
    assert bool(most_packs) == packed
    assert sum(0 < own < 2 * count for own in found) >= 5, "too few kills came in mid-build"


@pytest.mark.parametrize("room", [0, 3, 11, 20])
def test_a_full_disk_is_named_and_leaves_nothing_staged(lab, monkeypatch, room):
    names = ["a.wav", "b.wav", "c.wav"]
    lab.record(*names)
    files, write = itertools.count(), os.write

    def write_until_full(file, content):
        if next(files) >= room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(file, content)

    with monkeypatch.context() as patch:
        patch.setattr(os, "write", write_until_full)
        failed = lab.build(workers=1).failed
    assert len(failed) == 3 - room // 7
    assert all("No space left on device" in each.reason for each in failed)
    assert not list((lab.folder / "store/staging").iterdir())
    assert_sound_then_finished(lab, names)


def test_a_disk_too_full_for_the_manifest_keeps_the_old_one(lab, monkeypatch):
    lab.record("a.wav")
    lab.built()
    (lab.audio / "a.wav").rename(lab.audio / "b.wav")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
        with pytest.raises(FeatureStoreError, match="cannot write to .*store: No space left"):
            lab.build()
    assert list(lab.store().recordings("pups").recording) == ["a.wav"]
    assert_sound_then_finished(lab, ["b.wav"])


@pytest.fixture
def slow(lab):
    """A build that lasts long enough to be interrupted."""
    names = [f"{n}.wav" for n in range(12)]
    lab.record(*names, seconds=30)
    lab.features["fine"] = {"kind": "stft", "window": 0.05, "overlap": 0.98, "bins": 4}
    return names


def test_a_killed_worker_costs_nothing(lab, slow, monkeypatch):
    monkeypatch.setattr(schedule, "PROCESS_FILES", 1)
    before = set(psutil.Process().children())

    def kill_a_worker():
        wait_until(lambda: entries(lab))
        new = set(psutil.Process().children()) - before
        next(each for each in new if "LokyProcess" in " ".join(each.cmdline())).kill()
        killed_at.append(len(entries(lab)))

    killed_at, killer = [], threading.Thread(target=kill_a_worker)
    killer.start()
    assert lab.counts(workers=2) == (24, 0, 0)
    killer.join()
    assert killed_at[0] < 24
    assert_sound_then_finished(lab, slow)


@posix
def test_ctrl_c_stops_a_build_without_a_traceback(lab, slow):
    build = subprocess.Popen(
        lab.command("build", "--workers", 1),
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(lambda: entries(lab))
    build.send_signal(signal.SIGINT)
    assert "Traceback" not in build.communicate(timeout=60)[1]
    assert build.returncode == 130
    assert not list((lab.folder / "store/staging").iterdir())
    assert assert_sound_then_finished(lab, slow) < 24


def test_two_builds_at_once_both_succeed(clips, slow):
    clips.features["fine"]["bins"] = 16  # Too large to pack, in the long recordings.
    commands = [clips.command("build", "--workers", workers) for workers in (1, 2)]
    builds = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
    assert [build.wait(120) for build in builds] == [0, 0]
    assert clips.packs()
    assert clips.loose()
    assert assert_sound_then_finished(clips, {*slow, *CLIPS}) == 220
