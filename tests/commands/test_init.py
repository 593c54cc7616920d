import numpy as np
import pytest
from typer.testing import CliRunner

from featurestore import FeatureStore
from featurestore.errors import FeatureStoreError
from flows.cli import app
from tests.lab import noise


def init(lab, *words):
    arguments = ["init", *map(str, words), "--catalog", str(lab.catalog)]
    output = CliRunner().invoke(app, arguments, catch_exceptions=False).output
    store = FeatureStore(lab.catalog)
    assert not store.build().failed
    return store, output


@pytest.mark.parametrize(("folder", "count"), [("mice", 2), ("bats", 4), ("formats", 19)])
def test_the_catalog_for_real_recordings_builds_as_it_is(lab, real_data, folder, count):
    store, _ = init(lab, real_data / folder)
    assert store.open(folder, "scalogram").sizes["recording"] == count


def test_awkward_files_are_dealt_with_and_mentioned(lab):
    lab.record("a.wav", rate=8000)
    lab.record("two.wav", samples=np.stack([noise(1), noise(2)], 1))
    (lab.audio / "x: #1 [old].wav").write_text("not sound")
    lab.record("t1.wav", rate=8000)
    lab.record("t[1].wav", samples=np.full(9, np.nan), subtype="FLOAT")
    store, output = init(lab, lab.audio)
    assert list(store.recordings("recordings").recording) == ["a.wav", "t1.wav", "two.wav"]
    for phrase in ("resample to 8,000 Hz", "first channel", "Excluded x: #1 [old].wav"):
        assert phrase in output


def test_a_sheet_beside_the_recordings_is_found_and_gives_an_experiment(lab):
    lab.record("a.wav", "b.wav")
    (lab.folder / "expenses.csv").write_text("item,cost\nfeed,3\n")
    (lab.folder / "pups.csv").write_text("Study 4\nFile;Mouse ID;Strain\na;01;WT\nb;02;KO\n")
    store, output = init(lab, lab.audio, "--label", "strain")
    assert store.recordings("recordings")[["subject", "label"]].values.tolist() == [
        ["01", "WT"],
        ["02", "KO"],
    ]
    assert "featurestore train baseline" in output
    assert store.catalog.experiment("baseline")


def test_labels_can_come_from_a_pattern(lab):
    lab.record("train/m1-0.wav", "valid/m2-1.wav")
    store, _ = init(lab, lab.audio, "--pattern", "{split}/{subject}-*{label}")
    assert list(store.recordings("recordings").label) == ["0", "1"]


def test_init_never_overwrites_and_names_an_empty_folder(lab):
    with pytest.raises(FeatureStoreError, match="no recordings under"):
        init(lab, lab.audio)
    lab.record("a.wav")
    lab.catalog.write_text("mine")
    with pytest.raises(FeatureStoreError, match="exists"):
        init(lab, lab.audio)
    assert lab.catalog.read_text() == "mine"
