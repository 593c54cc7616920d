import os
import time
from pathlib import Path

import pytest

from featurestore.maintenance.clean import DAY, find_unused, remove
from tests.lab import Lab, snapshot


def age(folder, days=2):
    then = time.time() - days * DAY
    for path in folder.rglob("*"):
        os.utime(path, (then, then))


@pytest.fixture
def unused(lab):
    """The entry of a setting that the catalog has since changed."""
    lab.record("a.wav")
    entry = lab.built().dataset("pups").entry("spec", "a.wav")
    lab.features["spec"]["bins"] = 10
    lab.built()
    assert not find_unused(lab.store().refs), "anything under a day old is spared"
    age(lab.folder / "store")
    return entry


def test_clean_shows_what_would_go_and_asks_first(lab, unused):
    before = snapshot(lab.folder)
    for result in lab.invoke("clean", typed="n\n"), lab.invoke("clean", "--dry-run"):
        assert "bins: 20" in result.output
        assert "Nothing was removed" in result.output
    assert lab.invoke("clean", typed="").exit_code == 1
    assert snapshot(lab.folder) == before
    assert "Removed 1 item" in lab.invoke("clean", typed="y\n").output
    assert not unused.store.exists(unused.name)
    assert lab.counts() == (0, 1, 0)


def test_clean_spares_what_a_trained_run_uses(lab, unused):
    lab.store().pin(lab.folder / "runs/one", [unused])
    assert not find_unused(lab.store().refs)


def test_clean_spares_what_another_catalog_starts_to_use_while_it_asks(lab, unused, tmp_path):
    agreed = find_unused(lab.store().refs)
    other = Lab(tmp_path / "other")
    other.record("a.wav")
    other.extra["store"] = str(lab.folder / "store")
    assert other.counts() == (0, 1, 0)
    assert len(agreed) == 1
    assert remove(lab.store().refs, agreed) == []
    other.assert_right(["a.wav"])


def test_clean_spares_what_a_running_build_relies_on(lab, unused):
    lab.features["spec"]["bins"] = 20
    lab.record("b.wav")
    seen = []

    def clean_meanwhile(kind, title, work):
        if kind == "compute":
            seen.append(find_unused(lab.store().refs))
        return work()

    assert lab.counts(observe=clean_meanwhile) == (1, 1, 0)
    assert seen == [[]]


def test_a_removed_dataset_is_cleaned_but_a_renamed_one_is_not(lab, unused):
    lab.extra["datasets"] = {"renamed": lab.dataset}
    assert [item.name for item in find_unused(lab.store().refs)] == [unused.name]
    lab.extra["datasets"] = {}
    lab.invoke("clean", "--yes")
    assert list(snapshot(lab.folder / "store")) == [lab.folder / "store/featurestore.json"]


def test_clean_touches_nothing_that_is_not_ours_or_is_outside_the_store(lab, unused):
    store, outside = lab.folder / "store", lab.folder / "outside" / ("0" * 32)
    for folder in (
        outside,
        store / "thesis",
        store / "staging/photos",
        store / "staging" / ("a" * 24),
    ):
        folder.mkdir(parents=True)
        (folder / "file").write_text("content")
    (store / "stft-0123456789abcdef").symlink_to(outside.parent)
    (Path(unused.path()).parent / outside.name).symlink_to(outside)
    age(lab.folder)
    assert "Removed 2 items" in lab.invoke("clean", "--yes").output
    assert all(
        (each / "file").exists() for each in (outside, store / "thesis", store / "staging/photos")
    )


@pytest.mark.parametrize("loss", ["deleted", "overwritten", "dataset removed"])
def test_what_cannot_be_computed_again_goes_only_by_its_own_flag(lab, loss):
    path = lab.record("a.wav", "b.wav")
    entry = Path(lab.built().path("pups", "spec", "b.wav"))
    lab.record("b.wav", seconds=1) if loss == "overwritten" else path.unlink()
    if loss == "dataset removed":
        lab.extra["datasets"] = {}
    else:
        lab.built()
    age(lab.folder / "store")
    assert "Only --irreplaceable removes" in lab.invoke("clean", "--yes").output
    assert entry.exists()
    lab.invoke("clean", "--yes", "--irreplaceable")
    assert not entry.exists()


def test_audio_that_goes_while_clean_asks_keeps_its_entries(lab, unused):
    os.utime(lab.audio / "a.wav")
    agreed = find_unused(lab.store().refs)
    (lab.audio / "a.wav").unlink()
    assert len(agreed) == 1
    assert remove(lab.store().refs, agreed) == []


def test_clean_sees_a_kind_with_a_digit_in_its_name(lab, unused):
    folder = Path(unused.path()).parent
    folder.rename(folder.with_name(folder.name.replace("stft", "f0")))
    assert [item.section[:3] for item in find_unused(lab.store().refs)] == ["f0-"]
