"""In a large dataset, short clips are stored many to a pack."""

import errno
import io
import json
import os
import pickle
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import featurestore
from featurestore import FeatureStore
from featurestore.audio.info import AudioInfo
from featurestore.build import compute, run, schedule
from featurestore.build.plan import CLIP_SAMPLES, Job
from featurestore.errors import AudioError
from featurestore.folders import LocalFolder, Stamp
from featurestore.parallel import Local, executor
from featurestore.storage import pack
from tests.lab import CLIPS, RATE, snapshot


def test_clips_take_a_few_files_and_one_more_computes_one(clips):
    assert clips.counts(workers=2) == (100, 0, 0)
    assert (len(clips.packs()), len(clips.loose())) == (2, 0)
    assert len(list((clips.folder / "store").rglob("*"))) < 30
    assert json.loads((clips.folder / "store/featurestore.json").read_text()) == {"format": 2}
    before = snapshot(clips.packs()[0].parent)
    clips.record("new.wav")
    assert clips.counts() == (1, 100, 0)
    assert before.items() <= snapshot(clips.folder).items()
    assert (len(clips.packs()), len(clips.loose())) == (2, 1)
    clips.assert_right([*CLIPS, "new.wav"])


def test_the_size_that_is_foretold_and_listed_is_that_of_the_packs(clips):
    clips.features["spec"]["bins"] = 80
    foretold, (listed,) = clips.build(dry_run=True).size, clips.built().contents()
    taken = sum(map(len, snapshot(clips.packs()[0].parent).values()))
    assert foretold == listed.size == pytest.approx(taken, rel=0.05)


def test_packed_clips_read_as_loose_ones_do_in_every_way(clips, monkeypatch):
    clips.features |= {
        "wave": {"kind": "waveform"},
        "long": {"kind": "stft", "window": 0.08, "bins": 4},
        "resampled": {"kind": "mel", "window": 0.025, "bins": 8, "sample_rate": 8000},
    }
    packed = clips.built()
    assert not clips.loose()
    monkeypatch.setattr(run, "MANY_RECORDINGS", 101)
    clips.extra["store"] = "loose"
    loose = clips.built()
    assert [own[:-1] for own in packed.contents()] == [own[:-1] for own in loose.contents()]
    for name in clips.features:
        xr.testing.assert_identical(*(store.open("pups", name).load() for store in (packed, loose)))
    ours, theirs = (
        pickle.loads(pickle.dumps(store.segments("pups", ["spec", "wave"], length=0.03)))
        for store in (packed, loose)
    )
    np.testing.assert_equal(ours.batch(range(len(ours))), theirs.batch(range(len(theirs))))
    for name, clip in [("spec", CLIPS[5]), ("wave", CLIPS[5]), ("long", CLIPS[0])]:
        ours, theirs = (xr.open_zarr(store.path("pups", name, clip)) for store in (packed, loose))
        for each in (ours, theirs):
            del each.attrs["created"], each.attrs["checksum"]
        xr.testing.assert_identical(ours, theirs)
    assert len(clips.loose()) == 3
    assert (packed.verify().checked, packed.verify().damaged) == (400, [])


def test_a_read_only_store_unpacks_a_clip_elsewhere(clips, monkeypatch):
    store, stage = clips.built(), LocalFolder.stage

    def refused(folder):
        if folder == store.folder:
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        return stage(folder)

    monkeypatch.setattr(LocalFolder, "stage", refused)
    with pytest.warns(UserWarning, match="store cannot be written to.*until Python exits") as seen:
        path = store.path("pups", "spec", CLIPS[3])
    assert seen[0].filename == __file__
    assert not Path(path).is_relative_to(clips.folder)
    np.testing.assert_array_equal(xr.open_zarr(path).stft, clips.expected(CLIPS[3]))


def test_long_recordings_large_entries_and_odd_rates_stay_loose(clips):
    clips.features["wave"] = {"kind": "waveform"}
    clips.record("long.wav", seconds=CLIP_SAMPLES / RATE + 1)
    clips.record("large.wav", seconds=20)
    clips.record("../other/slow.wav", rate=8000)
    clips.extra["datasets"] = {"pups": clips.dataset, "other": {"audio": "other"}}
    assert clips.counts(workers=1) == (206, 0, 0)
    assert len(clips.loose()) == 5
    clips.assert_right(["long.wav", "large.wav", CLIPS[0]])
    assert clips.store().read("other", "spec", "slow.wav").frequency.max() < 4000


@pytest.mark.parametrize(("limit", "value"), [("PACK_BYTES", 1), ("PACK_SECONDS", -1)])
def test_a_pack_is_published_once_it_is_large_or_has_taken_long(clips, monkeypatch, limit, value):
    monkeypatch.setattr(compute, limit, value)
    assert clips.counts(workers=1) == (100, 0, 0)
    assert len(clips.packs()) == 7
    clips.assert_right(CLIPS)


def test_a_clip_that_cannot_be_decoded_fails_alone(clips):
    clips.record(CLIPS[5], samples=np.full(RATE // 5, np.nan), subtype="FLOAT")
    assert [each.recording for each in clips.build(workers=1).failed] == [CLIPS[5]]
    clips.assert_right(CLIPS[:5] + CLIPS[6:])


@pytest.mark.parametrize(("nth", "failed"), [(0, 1), (30, 31), (100, 100)])
def test_a_failed_write_costs_only_the_clips_of_its_pack(clips, monkeypatch, nth, failed):
    write = Mock(side_effect=[*[None] * nth, OSError(errno.ENOSPC, "No space"), *[None] * 101])

    class Failing(io.FileIO):
        def write(self, content):
            super().write(content[:1])
            write()
            return super().write(content[1:])

    with monkeypatch.context() as patch:
        patch.setattr(pack, "open", lambda path, *_: Failing(path, "x"), raising=False)
        faults = clips.build(workers=1).failed
    assert [each.recording for each in faults] == CLIPS[:failed]
    assert "No space" in faults[0].reason
    assert not list((clips.folder / "store/staging").iterdir())
    assert clips.counts() == (failed, 100 - failed, 0)
    clips.assert_right(CLIPS)


def test_clips_are_transformed_together_and_one_that_fails_costs_no_other(clips, monkeypatch):
    clips.features["scalogram"] = {"kind": "cwt", "bins": 20}
    blocks, together = compute.AudioFile.blocks, Mock(wraps=compute.stream_clips)

    def failing(file, *given):
        if file.name == CLIPS[3]:
            raise AudioError("it is cut short")
        return blocks(file, *given)

    def break_a_clip(kind, title, work):
        if kind == "compute":
            monkeypatch.setattr(compute.AudioFile, "blocks", failing)
        return work()

    monkeypatch.setattr(compute, "stream_clips", together)
    monkeypatch.setattr(compute, "GROUP_BYTES", 2**17)
    (fault,) = clips.build(workers=1, observe=break_a_clip).failed
    assert (fault.recording, together.call_count > 1) == (CLIPS[3], True)
    monkeypatch.undo()
    assert clips.counts() == (2, 198, 0)
    store = clips.store()
    for name in CLIPS[::3]:
        alone = featurestore.cwt(*soundfile.read(clips.audio / name), bins=20)
        np.testing.assert_array_equal(store.read("pups", "scalogram", name), alone)


def test_two_builds_at_once_leave_one_copy(clips):
    def another_first(kind, title, work):
        if kind == "compute":
            assert clips.counts(workers=1) == (100, 0, 0)
        return work()

    assert clips.counts(workers=1, observe=another_first) == (100, 0, 0)
    assert len(clips.packs()) == 1
    assert not list((clips.folder / "store/staging").iterdir())
    clips.assert_right(CLIPS)


def test_a_store_of_format_1_gains_packs_beside_its_entries(clips):
    old = Path(__file__).parents[1] / "storage/format1"
    shutil.copytree(old, clips.folder, dirs_exist_ok=True)
    with clips.catalog.open("a") as catalog:
        catalog.write("    archived: true\n")
    store = FeatureStore(clips.catalog)
    kept = store.read("pups", "stft", "a.wav")
    assert snapshot(clips.folder / "store").keys() == {
        clips.folder / path.relative_to(old) for path in snapshot(old / "store")
    }
    summary = store.build(features="stft")
    assert (summary.computed, summary.cached) == (100, 2)
    assert clips.packs()
    assert json.loads((clips.folder / "store/featurestore.json").read_text()) == {"format": 2}
    xr.testing.assert_identical(store.read("pups", "stft", "a.wav"), kept)
    assert store.open("pups", "stft").max("time").notnull().all()


@given(st.lists(st.integers(1, CLIP_SAMPLES + 9), max_size=200), st.integers(1, 64))
def test_batches_hold_every_job_once(lengths, workers):
    infos = (AudioInfo(str(n), RATE, own, 1, "", Stamp(0, 0, 0)) for n, own in enumerate(lengths))
    jobs = [Job(info.digest, "", info, []) for info in infos]
    batches = schedule._batches(jobs, True, workers)
    assert all(batches)
    if sum(job.is_clip for job in jobs) >= compute.FEWEST_PACKED:
        assert all(len(own) >= compute.FEWEST_PACKED for own in batches if own[0].is_clip)
    assert sorted(job for batch in batches for job in batch) == sorted(jobs)


def test_a_clip_that_kills_its_worker_is_found_in_a_few_tries(monkeypatch):
    tried, results = [], []

    def run_unless_fatal(pool, tasks, done, apart=False):
        for place, task in enumerate(tasks):
            tried.append(items := task.work())
            done(place, None if 7 in items else items)

    monkeypatch.setattr(Local, "_run", run_unless_fatal)
    with executor(1) as pool:
        pool.map("copy", list, [list(range(512))], lambda _, own: results.extend(own))
    assert "died twice" in results.pop(7).reason
    assert results == [*range(7), *range(8, 512)]
    assert len(tried) < 20
