"""The store and the audio on a real S3 server, which runs on loopback."""

import json
import multiprocessing
import os
import re
import subprocess
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import s3fs
import xarray as xr

from featurestore.errors import DamagedEntryError, FeatureStoreError
from featurestore.maintenance import clean
from featurestore.simulate import write_cohort
from featurestore.storage.index import built_keys
from tests.lab import CLIPS, free_port, listening, program, snapshot, wait_until

KEY, SECRET = "TESTACCESSKEY7", "test-secret-never-to-be-written"


@pytest.fixture(scope="module")
def server():
    port = free_port()
    command = [program("moto_server"), "-H", "127.0.0.1", "-p", str(port)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        patch.setenv("AWS_ACCESS_KEY_ID", KEY)
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        s3fs.S3FileSystem.clear_instance_cache()
        try:
            wait_until(lambda: listening(port))
            yield s3fs.S3FileSystem(use_listings_cache=False)
        finally:
            s3fs.S3FileSystem.clear_instance_cache()
            process.kill()
            process.wait()


@pytest.fixture
def bucket(server, lab):
    name = f"lab-{os.urandom(4).hex()}"
    server.mkdir(name)
    lab.extra["store"], lab.dataset["audio"] = f"s3://{name}/store", f"s3://{name}/audio/"
    return name


def upload(server, lab, bucket):
    for path in snapshot(lab.audio):
        server.pipe_file(
            f"{bucket}/audio/{path.relative_to(lab.audio).as_posix()}", path.read_bytes()
        )


def test_build_read_repair_and_clean(server, lab, bucket, monkeypatch):
    names = ["a.wav", "day 8/é [1].flac"]
    lab.record(*names, "._a.wav")
    upload(server, lab, bucket)
    # Past the first page of a listing, which holds 1,000 keys.
    server.pipe({f"{bucket}/audio/b{n}.txt": b"" for n in range(1010)})
    assert lab.counts() == (2, 0, 0)
    assert lab.counts() == (0, 2, 0)
    lab.assert_right(names)
    store = lab.store()
    path = store.path("pups", "spec", "a.wav")
    np.testing.assert_array_equal(xr.open_zarr(path).stft, lab.expected("a.wav"))
    np.testing.assert_array_equal(store.open("pups", "spec")[0], lab.expected("a.wav"))

    server.rm(f"{path}/stft/c.0.0")
    with pytest.raises(DamagedEntryError, match=r"a\.wav is damaged"):
        store.path("pups", "spec", "a.wav")
    assert len(store.verify(repair=True).repaired) == 1

    lab.record("a.wav", seconds=1)
    upload(server, lab, bucket)
    assert lab.counts() == (1, 1, 0)
    monkeypatch.setattr(clean, "DAY", -5)
    assert "Removed 1 item" in lab.invoke("clean", "--yes", "--irreplaceable").output
    assert not server.exists(path)
    lab.assert_right(names)


def test_packs_are_built_read_repaired_and_cleaned(server, clips, bucket, monkeypatch):
    clips.dataset["audio"], call = "recordings", s3fs.S3FileSystem._call_s3

    async def without_the_last(self, method, *given, **options):
        if method == "put_object" and re.search(r"/pack-\w+/zarr.json", options["Key"]):
            raise PermissionError
        return await call(self, method, *given, **options)

    with monkeypatch.context() as patch:
        patch.setattr(s3fs.S3FileSystem, "_call_s3", without_the_last)
        with pytest.raises(FeatureStoreError, match="cannot use s3://"):
            clips.build(workers=1)
    (unfinished,) = server.glob(f"{bucket}/store/*/pack-*")
    assert clips.counts(workers=1) == (100, 0, 0)
    assert clips.counts() == (0, 100, 0)
    reader = clips.store()
    path = reader.path("pups", "spec", CLIPS[0])
    np.testing.assert_array_equal(xr.open_zarr(path).stft, clips.expected(CLIPS[0]))
    assert len(server.find(f"{bucket}/store")) < 25

    (chunk,) = set(server.glob(f"{bucket}/store/*/pack-*/stft/c.0.0")) - {
        f"{unfinished}/stft/c.0.0"
    }
    server.pipe_file(chunk, server.cat_file(chunk)[: -clips.expected(CLIPS[-1]).nbytes - 9])
    with pytest.raises(DamagedEntryError, match=f"{CLIPS[-1]} is damaged"):
        reader.read("pups", "spec", CLIPS[-1])
    assert len(reader.verify(repair=True).repaired) == 2

    clips.dataset["exclude"] = CLIPS[3:-3]
    clips.build()
    monkeypatch.setattr(clean, "DAY", -5)
    clips.invoke("clean", "--yes")
    (key,) = (name for name in reader.folder.children() if name.startswith("stft"))
    assert len(built_keys(reader.folder, key)) == 6
    for name in CLIPS[:3] + CLIPS[-3:]:
        np.testing.assert_array_equal(reader.read("pups", "spec", name), clips.expected(name))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif(os.name != "posix", reason="needs fork")
def test_a_forked_worker_reads_from_s3(server, lab, bucket):
    lab.record("a.wav")
    upload(server, lab, bucket)
    entry = lab.built().dataset("pups").entry("spec", "a.wav")
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as worker:
        np.testing.assert_array_equal(worker.submit(entry.read).result(60), entry.read())


def test_a_killed_build_leaves_only_whole_entries(server, lab, bucket):
    names = [f"{n}.wav" for n in range(16)]
    lab.record(*names)
    upload(server, lab, bucket)
    for objects in (10, 31, 52):
        build = subprocess.Popen(lab.command("build"), env=os.environ | {"TMPDIR": str(lab.folder)})
        wait_until(lambda: len(server.find(f"{bucket}/store")) >= objects)  # noqa: B023
        build.kill()
        build.wait()
    store = lab.store()
    (key,) = (name for name in store.folder.children() if name.startswith("stft"))
    published = len(built_keys(store.folder, key))
    assert 0 < published < 16
    summary = lab.build()
    assert (summary.computed + summary.cached, summary.failed) == (16, [])
    assert summary.cached >= published
    assert not store.verify().damaged
    lab.assert_right(names)


def test_training_from_s3_writes_no_credentials_anywhere(server, lab, bucket):
    write_cohort(lab.folder, subjects=12, seconds=1, sample_rate=16_000)
    upload(server, lab, bucket)
    lab.sheet((lab.folder / "labels.csv").read_text())
    experiment = {"dataset": "pups", "features": "spec", "segment": {"length": 0.5}}
    lab.extra["experiments"] = {"run": experiment | {"training": {"epochs": 1}}}
    result = lab.run("train", "run")
    assert result.returncode == 0, result.stderr
    metrics = json.loads((lab.folder / "runs/run/metrics.json").read_text())
    assert 0 <= metrics["test"]["segment"]["uar"] <= 1
    written = [result.stdout.encode(), result.stderr.encode(), *snapshot(lab.folder).values()]
    written += server.cat(server.find(f"{bucket}/store")).values()
    assert not any(word.encode() in content for content in written for word in (KEY, SECRET))


def test_a_refused_delete_is_an_error(server, lab, bucket, monkeypatch):
    lab.record("a.wav")
    upload(server, lab, bucket)
    path = lab.built().path("pups", "spec", "a.wav")
    call = s3fs.S3FileSystem._call_s3

    async def refusing(self, method, *given, **options):
        if method == "delete_objects":
            return {
                "Errors": [key | {"Code": "AccessDenied"} for key in options["Delete"]["Objects"]]
            }
        return await call(self, method, *given, **options)

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", refusing)
    monkeypatch.setattr(clean, "DAY", -5)
    lab.features["spec"]["bins"] = 10
    assert lab.counts() == (1, 0, 0)
    refs = lab.store().refs
    (claim,) = server.find(f"{bucket}/store/refs/builds")
    server.rm_file(claim)
    with pytest.raises(FeatureStoreError, match="S3 refused to delete"):
        clean.remove(refs, clean.find_unused(refs))
    assert server.exists(path)


def test_a_missing_bucket_is_named(server, lab):
    lab.record("a.wav")
    lab.extra["store"] = "s3://no-such-bucket/store"
    with pytest.raises(FeatureStoreError, match="s3://no-such-bucket/store: no such bucket"):
        lab.build()
