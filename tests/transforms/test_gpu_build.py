"""Scalograms on a real GPU: several recordings at once, and when its memory runs out."""

import numpy as np
import pytest

from featurestore import FeatureStore, FeatureStoreError, cwt
from featurestore.simulate import pup, write_cohort
from featurestore.transforms.device import resolve_device
from tests import reference

CATALOG = """
store: {}
features:
  scalogram: {{kind: cwt, scale: linear}}
datasets:
  pups: {{audio: recordings, features: [scalogram]}}
"""


@pytest.fixture(autouse=True)
def _gpu():
    if resolve_device("auto") == "cpu":
        pytest.skip("no GPU")


def test_a_build_on_the_gpu_stores_what_one_on_the_processor_does(tmp_path):
    write_cohort(tmp_path, subjects=4, seconds=12)
    stores = {}
    for device in ("cpu", "cuda"):
        catalog = tmp_path / f"{device}.yaml"
        catalog.write_text(CATALOG.format(device))
        stores[device] = FeatureStore(catalog)
        assert stores[device].build(device=device, workers=4).computed == 4
    for number in range(1, 5):
        cpu, cuda = (
            store.read("pups", "scalogram", f"m0{number}.wav") for store in stores.values()
        )
        assert reference.error_db(cuda, cpu)[1] < 0.01


def test_a_gpu_that_is_really_full_leaves_a_scalogram_to_the_processor():
    import cupy

    samples = np.tile(pup(10, group="WT", subject=0, seed=0), 4)
    expected = cwt(samples, 300_000, scale="linear", device="cpu")
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + 2**24)
    try:
        assert reference.error_db(cwt(samples, 300_000, scale="linear"), expected)[1] < 0.01
        with pytest.raises(FeatureStoreError, match="the GPU failed"):
            cwt(samples, 300_000, device="cuda")
    finally:
        pool.set_limit(0)
