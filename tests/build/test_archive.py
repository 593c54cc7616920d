"""A recording whose audio is gone keeps its own row, its own arrays and its place."""

import os
import shutil

import numpy as np
import pytest

from featurestore.errors import FeatureStoreError
from featurestore.upkeep.clean import find_unused
from tests.lab import noise
from tests.upkeep.test_clean import age

SHEET = "path,mouse,genotype\na,1,WT\nb,2,ASD\n"
LABELS = {"a.wav": ("1",), "day8/b.wav": ("2",)}


@pytest.fixture
def archived(lab):
    lab.record(*LABELS)
    lab.sheet(SHEET)
    lab.built()
    (lab.audio / "day8/b.wav").unlink()
    assert lab.labels("subject") == LABELS
    return lab


def test_its_row_does_not_pass_to_another_file_of_the_same_name(archived):
    archived.record("cohort2/b.wav")
    with pytest.raises(FeatureStoreError, match='row 3: "b" fits cohort2/b.wav, day8/b.wav'):
        archived.build()
    archived.record("cohort2/b.wav", samples=noise("day8/b.wav"))
    assert archived.labels("subject") == {"a.wav": ("1",), "cohort2/b.wav": ("2",)}


def test_it_returns_after_being_excluded_or_losing_its_row(archived):
    archived.dataset["exclude"] = ["day8"]
    archived.sheet(SHEET.replace("b,2,ASD\n", ""))
    assert list(archived.labels("subject")) == ["a.wav"]
    del archived.dataset["exclude"]
    archived.sheet(SHEET)
    assert archived.labels("subject") == LABELS


def test_a_link_to_archived_audio_counts_as_gone(archived):
    (archived.audio / "day8/b.wav").symlink_to("offline.wav")
    assert archived.labels("subject") == LABELS


def test_it_follows_its_folder_to_a_new_place(archived):
    shutil.copytree(archived.audio, archived.folder / "copy")
    archived.dataset["audio"] = "copy"
    assert archived.labels("subject") == LABELS


def test_it_does_not_join_another_folder_of_the_same_names(archived):
    archived.audio = archived.folder / "other"
    archived.record("a.wav", samples=noise("another mouse"))
    archived.dataset["audio"] = "other"
    with pytest.raises(FeatureStoreError, match="pups is not built"):
        archived.store().recordings("pups")
    with pytest.raises(FeatureStoreError, match='row 3: no audio file "b"'):
        archived.build()


def test_it_follows_a_catalog_that_moves_away_from_its_store(archived, tmp_path):
    archived.extra["store"] = str(shutil.move(archived.folder / "store", tmp_path / "shared"))
    assert archived.labels("subject") == LABELS
    archived.folder = shutil.move(archived.folder, tmp_path / "moved")
    archived.catalog = archived.folder / archived.catalog.name
    assert archived.labels("subject") == LABELS


def test_clean_spares_its_entries_of_any_setting(archived):
    old = archived.store().dataset("pups").entry("spec", "a.wav")
    archived.features["spec"]["bins"] = 10
    assert archived.counts() == (1, 0, 1)
    age(archived.folder / "store")
    assert [item.name for item in find_unused(archived.store().refs)] == [old.name]


def test_a_sheet_of_subjects_keeps_it_too_and_names_rows_without_recordings(lab):
    lab.record("m1_a.wav", "m1_b.wav")
    lab.sheet("mouse,genotype\nm1,WT\nm2,ASD\n", columns={"subject": "mouse", "label": "genotype"})
    lab.dataset["pattern"] = "{subject}_*"
    assert lab.build().notes == ["pups: 1 subject in the sheet with no recording: m2 (row 3)"]
    os.rename(lab.audio / "m1_a.wav", lab.audio / "m1_c.wav")
    os.remove(lab.audio / "m1_b.wav")
    assert list(lab.labels("label")) == ["m1_b.wav", "m1_c.wav"]


def test_rows_of_excluded_or_unreadable_files_need_no_folder_to_be_read(lab):
    lab.record("a.wav", "pilot/b.wav")
    (lab.audio / "c.wav").write_text("not sound")
    lab.sheet(SHEET + "c,3,WT\n")
    lab.dataset["exclude"] = ["pilot/*"]
    lab.build()
    expected = lab.expected("a.wav")
    shutil.rmtree(lab.audio)
    np.testing.assert_array_equal(lab.store().open("pups", "spec"), [expected])


def test_a_dataset_that_was_never_built_does_not_borrow_its_siblings_recordings(archived):
    archived.extra["datasets"] = {"pups": archived.dataset, "all": {"audio": "recordings"}}
    with pytest.raises(FeatureStoreError, match="all is not built"):
        archived.store().recordings("all")
