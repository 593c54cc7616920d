import warnings
from contextlib import closing
from pathlib import Path

import numpy as np
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from featurestore.axes import Axes
from featurestore.folders import folder_at
from featurestore.storage.entry import Entry
from featurestore.storage.form import EntryForm
from featurestore.storage.index import FeatureIndex
from featurestore.storage.pack import PackWriter
from tests.storage.test_entries import TICKS


def packed(folder, clips, axes):
    store = folder_at(folder)
    with closing(PackWriter(store, EntryForm("data", axes, {"units": "u"}))) as writer:
        for number, values in enumerate(clips):
            writer.add(np.array_split(values, 2), {"audio_key": str(number)})
        writer.publish({"feature_key": "data-f"})
    (pack,) = FeatureIndex(store, "data-f").listed().packs
    return pack


@given(st.lists(st.integers(0, 9), min_size=1, max_size=6), TICKS, st.slices(10))
def test_zarr_python_and_our_reader_give_what_was_packed(tmp_path_factory, lengths, ticks, part):
    random, axes = np.random.default_rng(0), Axes(0.25, 0.1, "across", ticks, "Hz")
    clips = [random.normal(size=(frames, len(ticks))).astype(np.float32) for frames in lengths]
    pack = packed(tmp_path_factory.mktemp("store"), clips, axes)
    assert not pack.faults()
    for number, values in enumerate(clips):
        entry = Entry(pack.store, f"data-f/{number}", "a clip")
        assert (entry.frames, entry.axes) == (len(values), axes)
        found = entry.read(part.start, part.stop)
        np.testing.assert_array_equal(found, values[part.start : part.stop])
    with warnings.catch_warnings(action="error"):
        plain = xr.open_zarr(pack.store.address(pack.name), consolidated=False, chunks=None).load()
    np.testing.assert_array_equal(plain["data"], np.concatenate(clips))
    assert (plain.attrs["clips"]["frames"], tuple(plain["across"].values)) == (lengths, ticks)


def test_any_flipped_cut_or_missing_file_is_noticed(tmp_path):
    clips = np.ones((3, 4, 2), np.float32)
    pack = packed(tmp_path, clips, Axes(0, 1, "frequency", (1.0, 2.0)))
    random = np.random.default_rng(0)
    files = [path for path in Path(tmp_path, pack.name).rglob("*") if path.is_file()]
    assert len(files) == 6
    for path in files:
        sound = path.read_bytes()
        flipped = [bytearray(sound) for _ in range(40)]
        for content in flipped:
            content[random.integers(len(sound))] ^= 1 << random.integers(8)
        for content in [*flipped, sound[:-1], sound + b"0", b"", bytes(len(sound)), None]:
            path.unlink() if content is None else path.write_bytes(content)
            assert pack.faults()
            assert all(own is None or (own == 1).all() for own in map(pack.values, range(3)))
        path.write_bytes(sound)
    assert not pack.faults()
