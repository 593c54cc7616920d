"""`verify` and `clean` treat each clip of a pack as they would an entry of its own."""

import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import xarray as xr

from featurestore.errors import DamagedEntryError
from featurestore.maintenance.clean import find_unused, remove
from featurestore.storage import pack as packing
from featurestore.storage.index import built_keys
from tests.lab import CLIPS, snapshot
from tests.maintenance.test_clean import age

VALUES = "stft/c.0.0"


@pytest.fixture
def pack(clips):
    """The one pack of a dataset that keeps whatever is deleted."""
    clips.dataset["archived"] = True
    clips.build(workers=1)
    (only,) = clips.packs()
    return only


def flip(path, offset=9):
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)


def values(lab):
    return lab.store().open("pups", "spec").values


def held(lab):
    store = lab.store()
    return len(built_keys(store.folder, store.dataset("pups").feature("spec").key))


def test_a_flipped_bit_costs_one_clip_which_is_computed_again(clips, pack):
    reader = clips.store()
    reader.read("pups", "spec", CLIPS[1])
    flip(pack / VALUES)
    for use in (reader.read, reader.path):
        with pytest.raises(DamagedEntryError, match=f"spec of {CLIPS[0]} is damaged: its values"):
            use("pups", "spec", CLIPS[0])
    assert "Checked 100 arrays: 1 damaged." in clips.invoke("verify").output
    assert "0 damaged, 1 repaired" in clips.invoke("verify", "--repair").output
    assert not pack.exists()
    for name in CLIPS:
        np.testing.assert_array_equal(reader.read("pups", "spec", name), clips.expected(name))


@pytest.mark.parametrize("loss", ["values", "metadata", "all"])
def test_a_lost_pack_is_computed_again(clips, pack, loss):
    lost = {"values": [VALUES], "metadata": ["zarr.json", "stft/spare.json"], "all": []}[loss]
    for file in lost:
        (pack / file).unlink()
    if not lost:
        shutil.rmtree(pack)
    with pytest.raises(DamagedEntryError, match=f"spec of {CLIPS[7]} is"):
        clips.store().read("pups", "spec", CLIPS[7])
    assert "0 damaged, 100 repaired" in clips.invoke("verify", "--repair").output
    clips.assert_right(CLIPS)


@pytest.mark.parametrize("file", ["zarr.json", "stft/spare.json", "frequency/c.0", VALUES])
def test_all_but_the_values_is_repaired_without_the_audio(clips, pack, file):
    before = values(clips)
    flip(pack / file, -2)
    shutil.rmtree(clips.audio)
    np.testing.assert_array_equal(values(clips), before)
    assert "0 damaged, 100 repaired" in clips.invoke("verify", "--repair").output
    assert not clips.store().verify().damaged
    np.testing.assert_array_equal(values(clips), before)


def test_repair_keeps_what_is_left_of_a_clip_whose_audio_is_gone(clips, pack):
    first, second = (clips.expected(name) for name in CLIPS[:2])
    flip(pack / VALUES)
    for name in CLIPS[:2]:
        (clips.audio / name).unlink()
    before = snapshot(pack)
    assert "cannot be rebuilt without its audio" in clips.invoke("verify", "--repair").output
    assert snapshot(pack) == before
    (pack / VALUES).write_bytes(before[pack / VALUES][:-100])
    assert "1 damaged, 1 repaired" in clips.invoke("verify", "--repair").output
    (successor,) = clips.packs()
    assert (successor / VALUES).read_bytes().startswith(before[pack / VALUES][: first.nbytes])
    with pytest.raises(ValueError, match="checksum"):
        xr.open_zarr(successor).load()
    np.testing.assert_array_equal(clips.store().read("pups", "spec", CLIPS[1]), second)
    assert [each.recording for each in clips.store().verify().damaged] == CLIPS[:1]


@pytest.mark.parametrize("damaged", ["loose", "packed"])
def test_an_unpacked_clip_is_repaired_from_its_other_copy(clips, pack, damaged):
    expected, path = clips.expected(CLIPS[0]), Path(clips.store().path("pups", "spec", CLIPS[0]))
    (clips.audio / CLIPS[0]).unlink()
    flip((path if damaged == "loose" else pack) / VALUES)
    assert "Checked 100 arrays: 0 damaged, 1 repaired" in clips.invoke("verify", "--repair").output
    assert not clips.store().verify().damaged
    np.testing.assert_array_equal(xr.open_zarr(path).stft, expected)


def test_clean_takes_from_a_pack_only_what_is_unused_and_can_be_computed_again(clips, pack):
    clips.store().pin(clips.folder / "run", [clips.store().dataset("pups").entry("spec", CLIPS[0])])
    gone = clips.expected(CLIPS[1]).tobytes()
    for name in (CLIPS[1], CLIPS[50]):
        (clips.audio / name).unlink()
    clips.dataset["exclude"] = CLIPS[:10]
    clips.build()
    assert not find_unused(clips.store().refs), "anything under a day old is spared"
    age(clips.folder / "store")
    before = values(clips)
    assert "Removed 8 items" in clips.invoke("clean", "--yes").output
    assert held(clips) == 92
    assert gone in (clips.packs()[0] / VALUES).read_bytes()
    assert "Removed 1 item" in clips.invoke("clean", "--yes", "--irreplaceable").output
    assert held(clips) == 91
    assert not any(gone in content for content in snapshot(clips.folder / "store").values())
    np.testing.assert_array_equal(values(clips), before)
    assert not clips.store().verify().damaged


def test_clean_removes_a_pack_that_nothing_uses_with_its_unpacked_clips(clips, pack):
    clips.store().path("pups", "spec", CLIPS[0])
    clips.features["spec"]["bins"] = 10
    clips.build()
    age(clips.folder / "store")
    assert "bins: 20" in clips.invoke("clean", "--yes").output
    assert not list(pack.parent.iterdir())


@pytest.mark.parametrize("sound", [True, False])
def test_clean_drops_a_second_copy_only_where_the_first_is_sound(clips, pack, sound):
    first = shutil.copytree(pack, pack.with_name(f"pack-{'0' * 32}"))
    if not sound:
        flip(first / VALUES)
    shutil.rmtree(clips.audio)
    age(clips.folder / "store")
    assert f"Removed {99 + sound} items" in clips.invoke("clean", "--yes").output
    assert len(clips.packs()) == 2 - sound
    verdict = clips.store().verify(repair=True)
    assert (verdict.checked, verdict.damaged) == (100, [])


def test_clean_spares_a_pack_with_no_list_while_it_may_hold_something_in_use(clips, pack):
    flip(pack / "zarr.json")
    flip(pack / "stft/spare.json")
    age(clips.folder / "store")
    assert not find_unused(clips.store().refs, irreplaceable=True)
    assert clips.counts(workers=1) == (100, 0, 0)
    assert not find_unused(clips.store().refs)
    clips.invoke("clean", "--yes", "--irreplaceable")
    assert not pack.exists()
    clips.assert_right(CLIPS)


@pytest.fixture
def unwanted(clips, pack):
    """What `clean` offers to remove: the first ten clips."""
    clips.dataset["exclude"] = CLIPS[:10]
    clips.build()
    age(clips.folder / "store")
    return find_unused(clips.store().refs)


def test_clean_spares_the_clips_that_a_build_takes_up_while_it_asks(clips, unwanted):
    clips.dataset["exclude"] = CLIPS[:4]
    assert clips.counts() == (0, 96, 0)
    assert len(remove(clips.store().refs, unwanted)) == 4
    clips.assert_right(CLIPS[4:])


def test_on_a_full_disk_clean_removes_what_it_can_and_loses_nothing(clips, unwanted, monkeypatch):
    clips.features["wave"] = {"kind": "waveform"}
    clips.build(workers=1)
    del clips.features["wave"]
    clips.build()
    age(clips.folder / "store")
    monkeypatch.setattr(os, "fsync", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
    with pytest.raises(OSError, match="No space left"):
        remove(clips.store().refs, find_unused(clips.store().refs))
    assert (len(clips.packs()), held(clips)) == (1, 100)
    assert not list((clips.folder / "store/staging").iterdir())


def test_a_clean_that_is_stopped_before_it_deletes_loses_nothing(clips, unwanted, monkeypatch):
    def stopped(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(packing, "withdraw", stopped)
        remove(clips.store().refs, unwanted)
    assert len(clips.packs()) == 2
    for _ in range(2):
        age(clips.folder / "store")
        clips.invoke("clean", "--yes")
    assert (len(clips.packs()), held(clips)) == (1, 90)
    clips.assert_right(CLIPS[10:])


def test_readers_and_builds_are_not_disturbed_by_two_cleans(clips, unwanted):
    store, before = clips.store(), values(clips)
    opened = store.open("pups", "spec")

    def clean(items):
        for item in items:
            remove(store.refs, [item._replace(pack=now.pack) for now in find_unused(store.refs)])

    with ThreadPoolExecutor(2) as pool:
        cleans = [pool.submit(clean, unwanted[half::2]) for half in range(2)]
        while True:
            finished = all(each.done() for each in cleans)
            np.testing.assert_array_equal(opened.values, before)
            assert store.build().computed == 0
            assert not store.verify().damaged
            if finished:
                break
    assert [each.result() for each in cleans] == [None, None]
    assert not (clips.folder / "store" / unwanted[0].pack).exists()
