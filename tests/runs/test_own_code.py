"""A lab's own feature and network, as the manual shows them."""

import json
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

from featurestore.errors import FeatureStoreError
from models.runs.prediction import predict

PROJECT = Path(__file__).parents[2]
FEATURE, NETWORK, CATALOG = re.findall(
    r"```\w+\n(.*?)```", (PROJECT / "docs/how-to/own-code.md").read_text("utf-8"), re.S
)
FLUX = {"flux": {"kind": "my_features:Flux", "size": 160}}
OWN = {"model": "my_models:Net", "training": {"epochs": 2}}


@pytest.fixture
def lab(lab):
    (lab.folder / "my_features.py").write_text(FEATURE)
    (lab.folder / "my_models.py").write_text(NETWORK)
    return lab


def test_the_manuals_examples_run_from_an_installed_wheel(lab, tmp_path):
    site = tmp_path / "site"
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=PROJECT, check=True, capture_output=True)
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site]
    subprocess.run([*install, *tmp_path.glob("*.whl")], check=True, capture_output=True)
    (lab.folder / "data_catalog.yaml").write_text(CATALOG)
    script = f"""
import sys
sys.path.insert(0, {str(site)!r})
import featurestore, flows.cli
assert featurestore.__file__.startswith(sys.path[0])
for name in ("own_feature", "own_network"):
    flows.cli.app(["train", name, "--workers=1"], standalone_mode=False)
    flows.cli.app(["predict", f"runs/{{name}}", "recordings/000-0.wav"], standalone_mode=False)
"""
    done = subprocess.run([sys.executable, "-Ic", script], cwd=lab.folder, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    for name in ("own_feature", "own_network"):
        metrics = json.loads((lab.folder / "runs" / name / "metrics.json").read_text())
        assert metrics["test"]["subject"]["auroc"] > 0.9


def test_a_feature_holds_its_values_and_an_edit_to_what_it_imports_computes_it_again(lab):
    (lab.folder / "json.py").write_text("raise SystemExit('not imported by the feature')")
    (lab.folder / "tools").mkdir()
    (lab.folder / "tools/scale.py").write_text("from . import unit\nFACTOR = 2 * unit.ONE")
    (lab.folder / "tools/unit.py").write_text("ONE = 1")
    (lab.folder / "peak.py").write_text(
        "import featurestore\n"
        "class Peak(featurestore.Framewise):\n"
        "    def measure(self, frames, rate):\n"
        "        import tools.scale\n"
        "        return frames.max(axis=1) * tools.scale.FACTOR"
    )
    samples, _ = soundfile.read(lab.folder / "recordings/000-0.wav")
    peaks = [samples[start : start + 100].max() for start in range(0, len(samples) - 99, 70)]
    defined = {"peak": {"kind": "peak:Peak", "size": 100, "hop": 70}}
    for one, computed in [(1, 48), (1, 0), (3, 48)]:
        (lab.folder / "tools/unit.py").write_text(f"ONE = {one}")
        store = lab.store(defined=defined)
        assert store.build().computed == computed
        values = store.read("pups", "peak", "000-0.wav").sel(measure="value")
        np.testing.assert_allclose(values, np.multiply(peaks, 2 * one), rtol=1e-6)
    assert not store.verify().damaged
    assert "tools" not in sys.modules


def test_a_worker_needs_no_copy_of_the_file(lab, tmp_path):
    feature = lab.store(defined=FLUX).catalog.feature("flux")
    shutil.rmtree(lab.folder)
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).identity())"
    told = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(feature))
    assert told.decode().strip() == str(feature.identity())


@pytest.mark.parametrize("settings", [{"features": ["flux"]}, OWN])
def test_a_run_keeps_its_code_and_runs_it_elsewhere_only_when_told(lab, tmp_path, settings):
    run = lab.train(defined=FLUX, **settings).folder
    assert not lab.train(defined=FLUX, **settings).trained
    for name in ("my_features.py", "my_models.py"):
        (lab.folder / name).write_text((lab.folder / name).read_text() + "# Edited.")
    with pytest.raises(FeatureStoreError, match="other settings or data"):
        lab.train(defined=FLUX, **settings)
    saved = pd.read_csv(run / "predictions.csv").query("recording == '020-0.wav'")
    audio, sent = [lab.folder / "recordings/020-0.wav"], shutil.copytree(run, tmp_path / "sent")
    with pytest.raises(FeatureStoreError, match=r"holds Python code \(my_.*--trust-code"):
        predict(sent, audio)
    for scored in predict(run, audio), predict(sent, audio, trust_code=True):
        np.testing.assert_allclose(scored.segments["probability"], saved["probability"], atol=1e-6)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("class Flux(", "class Flax(", 'no class "Flux". Did you mean "Flax"'),
        ("(Framewise)", "", "no feature. Derive it from featurestore.Framewise"),
        ("def measure(", "def measures_of(", "lacks a method. Add measure"),
        ('"flux", "centroid"', '"flux",', r"shape \(\d+, 2\) for \d+ frames"),
        ("import numpy", "import nampy", r"(?s)my_features.py\", line 1.*import nampy"),
        ("import numpy", "import sys; sys.path.append('lib'); import numpy", "uses sys.path"),
        ("import numpy", "impart numpy", "my_features.py is not valid Python.*line 1"),
        ("flux = np.abs", "flux = np.ab", r"(?s)own code.*py\", line 15, in measure.*np\.ab"),
    ],
)
def test_a_feature_that_does_not_fit_is_told_why(lab, old, new, message):
    (lab.folder / "my_features.py").write_text(FEATURE.replace(old, new))
    with pytest.raises(FeatureStoreError, match=message):
        lab.train(defined=FLUX, features=["flux"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("shapes, classes):", "classes):", "no network. Derive it from torch.nn.Module"),
        ("def forward", "def forwards", "no network"),
        ("(16, classes)", "(16, 1)", r"shape \(3, 1\) for 3 segments.*\(3, 2\)"),
        ("self, segments", "self, segments, more", "cannot take 1 feature"),
    ],
)
def test_so_is_a_network(lab, old, new, message):
    (lab.folder / "my_models.py").write_text(NETWORK.replace(old, new))
    with pytest.raises(FeatureStoreError, match=message):
        lab.train(**OWN)


def test_only_files_beside_the_catalog_can_be_named(lab):
    with pytest.raises(FeatureStoreError, match="there is no os.py beside the catalog"):
        lab.train(model="os:system")


def test_a_list_can_be_one_setting_and_an_infinite_value_is_missing(lab):
    (lab.folder / "edges.py").write_text(
        "import featurestore, numpy\n"
        "class Edges(featurestore.Framewise):\n"
        "    measures = ('a', 'b')\n"
        "    edges: list[float]\n"
        "    def measure(self, frames, rate):\n"
        "        return numpy.tile(self.edges, (len(frames), 1)) * [1, numpy.inf]"
    )
    store = lab.store(defined={"e": {"kind": "edges:Edges", "size": 800, "edges": [100, 200]}})
    store.build()
    np.testing.assert_array_equal(store.read("pups", "e", "000-0.wav")[0], [100, np.nan])
    (lab.folder / "edges.py").write_text(FEATURE)
    with pytest.raises(FeatureStoreError, match="has been edited. Open the FeatureStore again"):
        store.build()
