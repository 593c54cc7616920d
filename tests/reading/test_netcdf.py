import shutil
import subprocess
import tracemalloc

import numpy as np
import pytest
import xarray as xr

from featurestore import FeatureStoreError
from featurestore.reading import netcdf
from tests.lab import RATE
from tests.test_manual import blocks, run


@pytest.fixture
def pups(lab):
    for name, hertz, seconds in (("a", 1000, 0.5), ("b", 3000, 0.3), ("é", 3000, 1)):
        times = np.arange(round(seconds * RATE)) / RATE
        lab.record(f"{name}.wav", samples=0.3 * np.sin(2 * np.pi * hertz * times))
    lab.sheet("path,mouse,genotype,time,weight (g/day)\na,007,WT,9h,1\nb,8,KO,,2\né,9,KO,,3")
    lab.features = {"spectrogram": lab.features["spec"]}
    lab.built()
    return lab


def test_an_export_holds_the_stored_values_and_the_sheet(pups):
    pups.invoke("export", "pups", "spectrogram", "--out", pups.folder / "pups.nc")
    exported, stored = (
        xr.load_dataset(pups.folder / "pups.nc"),
        pups.store().open("pups", "spectrogram"),
    )
    np.testing.assert_array_equal(exported["spectrogram"], stored)
    for name in ("recording", "time", "frequency", "subject", "label"):
        assert exported["spectrogram"][name].values.tolist() == stored[name].values.tolist()
    assert exported["frames"].values.tolist() == [99, 59, 199]
    assert exported["sheet_time"].values.tolist() == ["9h", "", ""]
    assert exported["weight_g_day_"].attrs["long_name"] == "weight (g/day)"


def test_export_filters_and_replaces_only_its_own_file(pups):
    words, file = ["export", "pups", "spectrogram", "--out"], pups.folder / "pups.nc"
    pups.invoke(*words, file)
    pups.invoke(*words, file, "--where", "label=KO")
    assert xr.load_dataset(file)["subject"].values.tolist() == ["8", "9"]
    xr.load_dataset(file).assign(mine=1).to_netcdf(file)
    with pytest.raises(FeatureStoreError, match="is not a file from featurestore export"):
        pups.invoke(*words, file)
    with pytest.raises(FeatureStoreError, match="name that ends in .nc"):
        pups.invoke(*words, pups.folder / "pups.csv")


def test_a_long_recording_is_exported_in_pieces(lab, monkeypatch):
    lab.record("long.wav", seconds=120)
    lab.features = {"wave": {"kind": "waveform"}}
    view = lab.built().dataset("pups")
    monkeypatch.setattr(netcdf, "CHUNK_VALUES", 2**12)
    tracemalloc.start()
    netcdf.export_netcdf(view, "wave", lab.folder / "wave.nc")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 120 * RATE * 4 / 3
    exported = xr.load_dataset(lab.folder / "wave.nc")["wave"][0]
    np.testing.assert_array_equal(exported, view.entry("wave", "long.wav").read())


def test_the_manuals_example_runs_in_r(pups, monkeypatch):
    rscript = shutil.which("Rscript") or pytest.skip("R is not on the PATH")
    if subprocess.run([rscript, "-e", "library(ncdf4)"], capture_output=True).returncode:
        pytest.skip("R lacks ncdf4")
    monkeypatch.chdir(pups.folder)
    run(*blocks("docs/how-to/paper.md", "sh")[0], {})
    (pups.folder / "example.R").write_text(blocks("docs/how-to/paper.md", "r")[0][1])
    shown = subprocess.run([rscript, "example.R"], capture_output=True, text=True, check=True)
    assert shown.stdout.split() == ["label", "peak", "1", "KO", "3000", "2", "WT", "1000"]
