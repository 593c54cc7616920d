import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featurestore.axes import END, START, Axes
from featurestore.catalog.experiment import Segment
from featurestore.errors import FeatureStoreError
from featurestore.process import WINDOWS
from featurestore.reading.segments import Segments, Track
from featurestore.splits.segments import thinned
from featurestore.transforms.stft import Stft
from models.runs.extract import Computed


def cut(arrays, frames, step=0.1, axis="frequency", normalize="none", **segment):
    axes = Axes(step / 2, step, axis, tuple(map(float, range(arrays[0].shape[1]))))
    track = Track(
        [Computed(array.astype(np.float32), axes) for array in arrays],
        axes,
        frames,
        Stft(window=step),
    )
    names = [str(n) for n in range(len(arrays))]
    ends = [len(array) * step for array in arrays]
    return Segments.cut(
        pd.DataFrame({"recording": names, "subject": names, START: 0.0, END: ends}),
        {"f": track},
        Segment(length=frames * step, **segment),
        normalize=normalize,
    )


def ramp(frames):
    return np.arange(frames)[:, None]


@given(st.lists(st.integers(0, 40), min_size=1, max_size=4), st.integers(1, 9), st.integers(1, 9))
def test_segments_are_every_window_that_fits(lengths, frames, hop):
    segments = cut([ramp(n) for n in lengths], frames, hop=hop * 0.1, start=0.2, short="drop")
    expected = [list(range(i, i + frames)) for n in lengths for i in range(2, n - frames + 1, hop)]
    assert [item["features"]["f"][:, 0].tolist() for item in segments] == expected


def test_a_short_recording_is_repeated_or_left_out_and_counted():
    padded = cut([ramp(3), ramp(0), ramp(5)], 5)
    assert padded.batch([0])["f"].ravel().tolist() == [0, 1, 2, 0, 1]
    assert padded.short == {"padded": 1, "left_out": 1}
    assert cut([ramp(3), ramp(0), ramp(5)], 5, short="drop").short == {"padded": 0, "left_out": 2}


def test_normalising_passes_over_missing_values_and_flat_segments():
    arrays = [np.array([[2, np.nan], [4, 6]]), np.ones((2, 2)), np.full((2, 2), np.nan)]
    found = cut(arrays, 2, normalize="minmax").batch(range(3))["f"]
    np.testing.assert_array_equal(found, [[[0, np.nan], [0.5, 1]], np.zeros((2, 2)), arrays[2]])
    found = cut(arrays, 2, normalize="standard").batch(range(3))["f"]
    assert (np.nanmean(found[0]), np.nanstd(found[0])) == pytest.approx((0, 1))
    np.testing.assert_array_equal(found[1:], [np.zeros((2, 2)), arrays[2]])
    untouched = cut(arrays, 2, axis="measure", normalize="minmax")
    np.testing.assert_array_equal(untouched.batch(range(3))["f"], arrays)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=4), st.integers(1, 12))
def test_a_cap_keeps_so_many_of_each_subject_evenly_spaced(lengths, most):
    segments = cut([ramp(n) for n in lengths], 1)
    kept = thinned(segments, segments.subjects, most)
    assert np.bincount(kept.owners).tolist() == [min(n, most) for n in lengths]
    gaps = np.diff(kept.starts[kept.owners == 0]).round(6)
    assert len(set(gaps)) <= 2


def test_a_segment_is_a_normalised_window_of_the_stored_recording(original):
    store = original.store()
    segments = store.segments("pups", ["spec"], length=0.5, hop=0.25, where={"take": "take1"})
    assert (len(segments), segments.classes) == (24 * 7, ["ASD", "WT"])
    row, item = segments.table.iloc[9], segments[9]
    assert row[["recording", "subject", "start", "take"]].tolist() == [
        "001-1.wav",
        "001",
        0.5,
        "take1",
    ]
    window = store.read("pups", "spec", "001-1.wav").sel(time=slice(0.505, 0.995)).to_numpy()
    np.testing.assert_allclose(item["features"]["spec"], (window - window.min()) / np.ptp(window))
    assert (item["label"], item["index"], item["features"]["spec"].dtype) == (1, 9, np.float32)
    with pytest.raises(IndexError):
        segments[len(segments)]
    with pytest.raises(FeatureStoreError, match=r"segments.length: .*greater than 0"):
        store.segments("pups", ["spec"], length=0)


def test_features_of_different_frame_rates_cover_the_same_stretch(lab):
    defined = {"wave": {"kind": "waveform"}, "slow": {"kind": "stft", "window": 0.1, "bins": 4}}
    lab.save(lab.sheet[:1])
    for path in sorted((lab.folder / "recordings").iterdir())[1:]:
        path.unlink()
    store = lab.store(defined=defined)
    store.build()
    names = ["spec", "wave", "slow"]
    segments = store.segments("pups", names, length=0.5, hop=0.37, normalize=False)
    assert segments.shapes == {"spec": (49, 16), "wave": (4000, 1), "slow": (9, 4)}
    for name in names:
        whole, step = store.read("pups", name, "000-0.wav").to_numpy(), segments.axes[name].step
        first, found = round(1.11 / step), segments[3]["features"][name]
        np.testing.assert_array_equal(found, whole[first : first + len(found)])
    waves = store.segments("pups", "wave", length=0.5, hop=0.37)
    np.testing.assert_array_equal(waves.read("wave", 3), segments.read("wave", 3))


def test_an_experiments_sides_share_no_subject_and_follow_its_settings(original):
    segment = {"length": 0.5, "hop": 0.25, "test_hop": 0.5, "per_subject": 5}
    store = original.store(segment=segment, balance=True)
    train, valid, test = (store.segments_for("e", side) for side in ("train", "valid", "test"))
    assert not set(train.table["subject"]) & {*valid.table["subject"], *test.table["subject"]}
    assert train.classes == ["WT", "ASD"]
    assert np.bincount(train.labels).tolist() == [30, 30]
    assert (len(valid), len(test)) == (3 * 5, 16 * 4)
    with pytest.raises(FeatureStoreError, match='Did you mean "valid"'):
        store.segments_for("e", "validation")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["spawn"] if WINDOWS else ["fork", "spawn"])
def test_data_loader_workers_give_the_same_segments(original, method):
    import torch

    if method not in torch.multiprocessing.get_all_start_methods():
        pytest.skip(f"this system cannot {method}")
    segments = original.store().segments_for("e", "valid")
    expected = segments.batch(range(len(segments)))["spec"]
    assert len(pickle.dumps(segments)) < expected.nbytes / 4
    loader = torch.utils.data.DataLoader(
        segments, 16, num_workers=1, multiprocessing_context=method
    )
    np.testing.assert_array_equal(torch.cat([b["features"]["spec"] for b in loader]), expected)
