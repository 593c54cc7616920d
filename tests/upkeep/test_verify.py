import shutil
from pathlib import Path

import pytest

from featurestore.errors import FeatureStoreError
from tests.lab import snapshot

NAMES = ["a.wav", "b.wav", "c.wav"]


@pytest.fixture
def paths(lab):
    lab.record(*NAMES)
    lab.sheet("path,mouse,genotype\na.wav,a,WT\nb.wav,b,WT\nc.wav,c,WT\n")
    store = lab.built()
    return [Path(store.path("pups", "spec", name)) for name in NAMES]


def test_verify_names_what_is_damaged_and_repair_rebuilds_it(lab, paths):
    assert lab.invoke("verify").output == "Checked 3 arrays: 0 damaged.\n"
    (paths[0] / "time/c.0").write_bytes(b"junk")
    shutil.rmtree(paths[1])
    found = lab.invoke("verify")
    assert found.exit_code == 1
    assert "spec of a.wav is damaged" in found.output
    assert "spec of b.wav is not in the store" in found.output
    repaired = lab.invoke("verify", "--repair")
    assert repaired.exit_code == 0
    assert "0 damaged, 2 repaired" in repaired.output
    lab.assert_right(NAMES)


def test_repair_leaves_an_entry_whose_audio_is_gone(lab, paths):
    (paths[0] / "time/c.0").unlink()
    (lab.audio / "a.wav").unlink()
    before = snapshot(paths[0])
    result = lab.invoke("verify", "--repair")
    assert result.exit_code == 1
    assert "cannot be rebuilt without its audio" in result.output
    assert snapshot(paths[0]) == before


def test_a_changed_manifest_is_refused_and_rebuilt(lab, paths):
    (manifest,) = (lab.folder / "store/refs/datasets").iterdir()
    manifest.write_text(manifest.read_text().replace(paths[0].name, paths[1].name))
    with pytest.raises(FeatureStoreError, match=r"fails its checksum.*verify --repair"):
        lab.store().read("pups", "spec", "a.wav")
    assert lab.invoke("verify", "--repair").exit_code == 0
    lab.assert_right(NAMES)
