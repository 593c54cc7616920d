"""Runs the manual's examples, and checks its links."""

import contextlib
import re
import shlex
import subprocess
import sys
import types
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

from featurestore.catalog.catalog import load_catalog
from featurestore.catalog.patterns import fields
from featurestore.transforms import KINDS
from flows.cli import app
from tests.lab import noise

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.S | re.M)
    return [(language, code) for language, code in found if language in languages]


def run(language, code, names):
    if language == "python":
        exec(code, names)
        plt.close("all")
        return
    for program, *words in (shlex.split(line, comments=True) for line in code.splitlines()):
        if program == "python":
            exec(words[1], {})
        else:
            result = CliRunner().invoke(app, words, catch_exceptions=False)
            assert result.exit_code == 0, result.output


def test_the_tutorial_and_the_python_page_run_as_written(tmp_path):
    names = {}
    with contextlib.chdir(tmp_path):
        for page in ("docs/tutorials/mice.md", "docs/reference/python.md"):
            for language, code in blocks(page, "sh", "python"):
                run(language, code, names)
    assert (tmp_path / "runs/baseline/report.html").exists()
    assert set(names["females"].sex.values) == {"F"}


def test_the_example_of_segments_runs_as_written(lab):
    pups = [f"m{number}" for number in range(12)]
    lab.record(*(f"{pup}.wav" for pup in pups), seconds=45, rate=10_000)
    rows = (f"{pup},{pup},{'WT' if number % 2 else 'ASD'}" for number, pup in enumerate(pups))
    lab.sheet("\n".join(["path,mouse,genotype", *rows]))
    lab.features = {"stft_100ms": {"kind": "stft", "window": 0.1}}
    lab.extra = yaml.safe_load(blocks("docs/how-to/train.md", "yaml")[0][1])
    lab.built()
    names = {}
    with contextlib.chdir(lab.folder):
        run(*blocks("docs/reference/experiments.md", "python")[0], names)
    assert next(iter(names["loader"]))["features"]["stft_100ms"].shape[1:] == (599, 500)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_a_page_has_valid_catalogs_commands_and_links(page, tmp_path):
    for name, code in re.findall(
        r"Save this as `(.*?)`:\s+```python(.*?)```", page.read_text(), re.S
    ):
        (tmp_path / name).write_text(code)
    for _, code in blocks(page, "yaml"):
        given = yaml.safe_load(code)
        # An example may leave out the features and datasets that it refers to.
        features, datasets = given.setdefault("features", {}), given.setdefault("datasets", {})
        for experiment in given.get("experiments", {}).values():
            for name in np.atleast_1d(experiment["features"]).tolist():
                features.setdefault(name, {"kind": "waveform"})
            for name in np.atleast_1d(experiment["dataset"]).tolist():
                datasets.setdefault(name, {"audio": "recordings"})
        (tmp_path / "example.yaml").write_text(yaml.safe_dump(given))
        assert load_catalog(tmp_path / "example.yaml").features
    for _, code in blocks(page, "sh", "console"):
        for line in re.findall(r"^(?:\$ )?featurestore ([^&\n]*)", code, re.M):
            result = CliRunner().invoke(app, [*shlex.split(line, comments=True), "--help"])
            assert result.exit_code == 0, line
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_site_builds_and_fetches_nothing_from_elsewhere(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)
    assert "littermates" in (tmp_path / "search/search_index.json").read_text("utf-8")
    for page in tmp_path.rglob("*.html"):
        assert not re.findall(r'<(?:script|link|img)[^>]*="(?:https?:)?//', page.read_text("utf-8"))


def test_the_table_of_patterns_is_true():
    table = (ROOT / "docs/how-to/labels.md").read_text("utf-8").partition("## Patterns")[2]
    rows = re.findall(r"^\| `(.*)` \| `(.*)` \| (.*) \|", table, re.M)
    assert len(rows) == 3
    for pattern, recording, gives in rows:
        assert fields([pattern], recording) == dict(re.findall(r"(\w+) `(.*?)`", gives))


def test_a_new_feature_kind_and_a_new_network_take_one_file_and_one_line(lab, monkeypatch):
    from models.cnn import NETWORKS
    from models.registry import LEARNERS

    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    for language, code in blocks("CONTRIBUTING.md", "python"):
        run(language, code, vars(module))
    monkeypatch.setitem(KINDS, "level", module.Level)
    monkeypatch.setitem(NETWORKS, "linear", "example:MeanSpectrum")
    monkeypatch.setitem(LEARNERS, "linear", LEARNERS["2xconv_fc"])

    lab.record(*(f"m{number}-{number % 2}.wav" for number in range(12)))
    lab.dataset["pattern"] = "{subject}-{label}"
    lab.features["level"] = {"kind": "level"}
    experiment = {"dataset": "pups", "features": "spec", "segment": {"length": 0.25}}
    lab.extra["experiments"] = {"new": experiment | {"model": "linear", "training": {"epochs": 1}}}
    level = lab.built().read("pups", "level", "m0-0.wav").sel(measure="rms")
    expected = np.sqrt(np.mean((noise("m0-0.wav") / 32768).reshape(-1, 160) ** 2, axis=1))
    np.testing.assert_allclose(level, expected, rtol=1e-5)
    assert lab.invoke("train", "new").exit_code == 0


def test_the_audit_needs_no_import_of_its_own():
    subprocess.run([sys.executable, "-c", "import featurestore as f; f.audit.audit"], check=True)
