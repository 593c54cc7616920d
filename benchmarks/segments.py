"""Random segments from the store, against the same windows through zarr-python.

Both verify checksums and min-max normalise. The peer's arrays are opened beforehand.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import zarr

from benchmarks.commands import THREE, write_catalog, write_clips
from benchmarks.harness import Row, fastest
from featurestore import FeatureStore
from featurestore.axes import FREQUENCY
from featurestore.simulate import write_cohort

CATALOG = """
store: store
features:
  published: {kind: stft, window: 0.1, bins: 500}
  large: {kind: stft, window: 0.02, bins: 500}
  speech: {kind: stft, window: 0.03, bins: 80, sample_rate: 16000}
  wave: {kind: waveform, sample_rate: 16000}
datasets:
  pups: {audio: recordings}
"""
LENGTHS = {"published": 30, "large": 30, "speech": 1, "wave": 0.5}
READS = 100


def rows() -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        write_cohort(folder, subjects=2, seconds=120)
        catalog = Path(folder) / "data_catalog.yaml"
        catalog.write_text(CATALOG)
        store = FeatureStore(catalog)
        store.build(workers=1, device="cpu")
        for feature, length in LENGTHS.items():
            yield _compared(store, feature, length)
    with TemporaryDirectory() as folder:
        write_clips(Path(folder), 200)
        write_catalog(Path(folder), THREE)
        store = FeatureStore(Path(folder) / "data_catalog.yaml")
        store.build(workers=1, device="cpu")
        yield _compared(store, "stft_0.03", 0.5, " from packed clips")


def _compared(store: FeatureStore, feature: str, length: float, source: str = "") -> Row:
    segments = store.segments("pups", [feature], length=length, hop=length / 10)
    (frames, width), axes = segments.shapes[feature], segments.axes[feature]
    # These segments keep to the packs, although `path` goes on to unpack each clip for the peer.
    arrays = [
        array
        for recording in segments.recordings["recording"]
        for _, array in zarr.open_group(store.path("pups", feature, recording), mode="r").arrays()
        if array.ndim == 2
    ]

    def through_zarr(index: int) -> np.ndarray:
        first = round(segments.starts[index] / axes.step)
        values = np.asarray(arrays[segments.owners[index]][first : first + frames])
        if axes.name == FREQUENCY:
            values -= values.min()
            values /= values.max()
        return values

    picks = np.random.default_rng(0).integers(len(segments), size=READS).tolist()
    np.testing.assert_array_equal(segments[picks[0]]["features"][feature], through_zarr(picks[0]))
    ours, theirs = fastest(
        lambda: [segments[index]["label"] for index in picks],
        lambda: [through_zarr(index).shape for index in picks],
    )
    work = f"A random segment of {frames:,} by {width}{source}, checksums on"
    return Row(work, "zarr-python", ours / READS, theirs / READS, must=2)
