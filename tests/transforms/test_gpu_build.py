"""A build on the GPU, with several recordings at once."""

import pytest

from featurestore import FeatureStore
from featurestore.simulate import write_cohort
from featurestore.transforms.device import resolve_device
from tests import reference

CATALOG = """
store: {}
features:
  scalogram: {{kind: cwt, scale: linear}}
datasets:
  pups: {{audio: recordings, features: [scalogram]}}
"""


def test_a_build_on_the_gpu_stores_what_one_on_the_processor_does(tmp_path):
    if resolve_device("auto") == "cpu":
        pytest.skip("no GPU")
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
