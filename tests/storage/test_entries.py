import json
import pickle
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st

from featurestore.axes import Axes
from featurestore.errors import DamagedEntryError, FeatureStoreError
from featurestore.folders import folder_at
from featurestore.storage import form, writer
from featurestore.storage.entry import Entry
from featurestore.storage.keys import StoredFeature
from featurestore.transforms import KINDS

TICKS = st.sampled_from([(0.0,), (1.5, 2.5, 4.0), ("pitch", "é")])


def written(folder, values, axes, expected, pieces=3):
    store = folder_at(folder)
    entry = writer.EntryWriter(store, form.EntryForm("data", axes, {"units": "u"}), expected)
    for piece in np.array_split(values, pieces):
        entry.append(piece)
    entry.publish({"feature_key": "f", "audio_key": "a"})
    return Entry(store, "f/a", "data of a.wav")


@given(st.integers(0, 90), st.integers(-5, 5), TICKS, st.integers(1, 7), st.slices(100))
def test_zarr_python_and_our_reader_give_what_was_written(
    tmp_path_factory, frames, misjudged, ticks, pieces, part
):
    values = np.random.default_rng(frames).normal(size=(frames, len(ticks))).astype(np.float32)
    axes = Axes(0.25, 0.1, "across", ticks, "Hz")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(form, "CHUNK_BYTES", 100)
        patch.setattr(form, "TIME_ROWS", 40)
        folder = tmp_path_factory.mktemp("store")
        entry = written(folder, values, axes, max(frames + misjudged, 0), pieces)
    entry = pickle.loads(pickle.dumps(entry))
    entry.verify()
    assert (entry.frames, entry.axes) == (frames, axes)
    np.testing.assert_array_equal(entry.read(part.start, part.stop), values[part.start : part.stop])
    for consolidated in (None, False):
        with warnings.catch_warnings(action="error"):
            plain = xr.open_zarr(entry.path(), consolidated=consolidated, chunks=None).load()
        np.testing.assert_array_equal(plain["data"], values)
        np.testing.assert_array_equal(plain["time"], axes.times(0, frames))
        assert tuple(plain["across"].values) == ticks


def test_any_flipped_cut_or_missing_file_is_noticed(tmp_path):
    values = np.ones((10, 3), np.float32)
    entry = written(tmp_path, values, Axes(0, 1, "frequency", (1.0, 2.0, 3.0)), 10)
    random = np.random.default_rng(0)
    files = [path for path in Path(entry.path()).rglob("*") if path.is_file()]
    assert len(files) == 7
    for path in files:
        sound = path.read_bytes()
        flipped = [bytearray(sound) for _ in range(40)]
        for content in flipped:
            content[random.integers(len(sound))] ^= 1 << random.integers(8)
        for content in [*flipped, sound[:-1], b"", bytes(len(sound)), None]:
            path.unlink() if content is None else path.write_bytes(content)
            with pytest.raises(DamagedEntryError, match=r"data of a\.wav is damaged"):
                entry.verify()
        path.write_bytes(sound)
    entry.verify()


def test_an_entry_copied_over_another_is_noticed(lab):
    lab.record("a.wav", "b.wav")
    store = lab.built()
    one, other = (store.path("pups", "spec", name) for name in ("a.wav", "b.wav"))
    shutil.copytree(one, other, dirs_exist_ok=True)
    with pytest.raises(DamagedEntryError, match=r"b\.wav is damaged: it holds another entry's"):
        store.read("pups", "spec", "b.wav")


@pytest.mark.parametrize("array", ["stft", "time", "frequency"])
@pytest.mark.parametrize("seconds", [0.5, 8])
def test_an_entry_edited_by_a_zarr_writer_is_noticed_and_repaired(lab, array, seconds):
    lab.record("a.wav", seconds=seconds)
    path = lab.built().path("pups", "spec", "a.wav")
    zarr.open_array(f"{path}/{array}", mode="r+")[-1] = 7
    with pytest.raises(DamagedEntryError, match=f"{array}/c.* has been edited"):
        lab.store().read("pups", "spec", "a.wav")
    assert len(lab.store().verify(repair=True).repaired) == 1
    lab.assert_right(["a.wav"])


def test_losing_a_race_to_an_equal_entry_is_success(tmp_path):
    for _ in range(2):
        entry = written(tmp_path, np.ones((2, 1), np.float32), Axes(0, 1, "channel", (0.0,)), 2)
    entry.verify()
    assert not list((tmp_path / "staging").iterdir())


def test_keys_follow_values_and_not_spelling():
    def key(**settings):
        return StoredFeature.current(KINDS["stft"](**settings)).key

    assert key(window=1) == key(window="1.0", overlap=0.5, bins=500, scale="log1p")
    changes = [{"overlap": 0}, {"bins": 9}, {"fmin": 1}, {"fmax": 900}, {"power": 2}]
    changes += [{"scale": "db"}, {"sample_rate": 8000}, {"window": 2}, {}]
    assert len({key(**({"window": 1} | change)) for change in changes}) == len(changes)


def test_an_entry_records_where_it_came_from(lab):
    lab.record("a.wav")
    attributes = xr.open_zarr(lab.built().path("pups", "spec", "a.wav")).attrs
    assert json.loads(attributes["settings"])["window"] == 0.01
    assert (attributes["source"], attributes["sample_rate"]) == ("a.wav", 16000)
    assert attributes["transform_version"] == KINDS["stft"].version
    assert attributes["software"].startswith("featurestore ")


def test_a_store_of_a_newer_format_is_refused(lab):
    lab.record("a.wav")
    store = lab.built()
    (lab.folder / "store/featurestore.json").write_text('{"format": 3}')
    for use in (lab.store, store.build):
        with pytest.raises(FeatureStoreError, match=r"format 3, which is newer.*Upgrade"):
            use()
