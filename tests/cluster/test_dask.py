import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Client, LocalCluster

from featurestore.errors import FeatureStoreError
from tests.lab import CLIPS, free_port, listening, program, wait_until


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two worker processes on loopback. The first says that it has a GPU."""
    port = free_port()
    address, dask = f"tcp://127.0.0.1:{port}", program("dask")
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    quiet = {"stderr": subprocess.DEVNULL, "cwd": tmp_path, "env": os.environ}
    processes = [subprocess.Popen([dask, "scheduler", f"--port={port}", *loopback], **quiet)]
    try:
        for name, extra in [("gpu", ["--resources", "GPU=1"]), ("plain", [])]:
            worker = [dask, "worker", address, "--no-nanny", "--nthreads=1", f"--name={name}"]
            processes.append(subprocess.Popen([*worker, *loopback, *extra], **quiet))
        wait_until(lambda: listening(port))
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield address, client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_builds_on_its_gpu_workers_and_outlives_a_killed_one(lab, cluster):
    address, client, workers = cluster
    lab.record("a.wav", "b.wav", "c.wav")
    lab.built()
    lab.features["wave"] = {"kind": "waveform"}
    assert lab.counts(scheduler=address) == (3, 3, 0)
    del lab.features["wave"]
    used = client.run(lambda dask_worker: (dask_worker.name, dask_worker.state.executed_count))
    assert dict(used.values())["plain"] == 0

    names = [f"{n}.wav" for n in range(16)]
    lab.record(*names, seconds=30)
    lab.features["fine"] = {"kind": "stft", "window": 0.05, "overlap": 0.99, "bins": 4}
    command = lab.command("build", "--scheduler", address, "--device", "cpu", "--json")
    build = subprocess.Popen(command, stdout=subprocess.PIPE)

    def done():
        return len(list((lab.folder / "store").glob("stft-*/*")))

    wait_until(lambda: done() > 6)
    workers[0].kill()
    assert done() < 38
    assert json.loads(build.communicate(timeout=120)[0]) == {
        "computed": 35,
        "cached": 3,
        "failed": [],
    }
    assert not lab.store().verify().damaged
    lab.assert_right(names)


def test_a_cluster_that_would_store_wrong_values_or_none_is_an_error(lab, cluster):
    address, client, _ = cluster
    lab.record("a.wav")
    slips = {
        "cannot see the store": "from featurestore.folders import LocalFolder as own;"
        "name, value = 'exists', lambda *_: False",
        "another version of a transform": "from featurestore.transforms.stft import Stft as own;"
        "name, value = 'version', 99",
        "another release": "import featurestore as own; name, value = 'source_hash', lambda: '0'",
    }
    for message, slip in slips.items():
        client.run(exec, f"{slip}; own.before = getattr(own, name); setattr(own, name, value)", {})
        with pytest.raises(FeatureStoreError, match=message):
            lab.build(scheduler=address)
        client.run(exec, f"{slip}; setattr(own, name, own.before)", {})
    client.run_on_scheduler(exec, "import sys; sys.modules['featurestore'] = None", {})
    with pytest.raises(FeatureStoreError, match="scheduler at .* runs without featurestore"):
        lab.build(scheduler=address)
    assert not list((lab.folder / "store").glob("stft-*"))


def test_a_cluster_without_workers_says_that_it_is_waiting(lab, caplog):
    lab.record("a.wav")
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with (
        LocalCluster(n_workers=0, processes=False, **options) as empty,
        ThreadPoolExecutor(1) as beside,
    ):
        build = beside.submit(lab.counts, scheduler=empty.scheduler_address)
        try:
            wait_until(lambda: "Waiting for workers" in caplog.text, 30)
        finally:
            empty.scale(1)
        assert build.result(120) == (1, 0, 0)


def test_an_active_client_runs_named_tasks_unless_workers_are_given(lab):
    lab.record("a.wav")
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with Client(processes=False, n_workers=1, **options) as client:
        seen = client.cluster.scheduler.transition_log
        assert lab.counts(workers=1) == (1, 0, 0)
        assert not seen
        lab.record_clips()
        assert lab.counts() == (100, 1, 0)
        assert any(re.match(r"compute-0: 00\.wav and \d+ more", each.key) for each in seen)
    assert lab.packs()
    lab.assert_right(["a.wav", *CLIPS])
