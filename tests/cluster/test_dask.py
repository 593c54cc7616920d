import json
import os
import subprocess

import pytest
from distributed import Client

from tests.lab import free_port, listening, program, wait_until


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
