"""Runs the manual's examples, and checks its links."""

import contextlib
import re
import shlex
import subprocess
import sys
import types
from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import soundfile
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
    """Gives what the commands printed."""
    if language == "python":
        exec(code, names)
        plt.close("all")
        return ""
    printed = ""
    for program, *words in (shlex.split(line, comments=True) for line in code.splitlines()):
        if program == "python":
            exec(words[1], {})
            continue
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        printed += result.output
        if words[0] == "init":
            # The tutorials' networks would take a minute to train in full.
            catalog, model = Path("data_catalog.yaml"), "\n    model: 2xconv_fc\n"
            brief = model + "    training: {epochs: 1, average: 1}\n"
            catalog.write_text(catalog.read_text("utf-8").replace(model, brief), "utf-8")
    return printed


def test_the_mouse_tutorial_and_the_python_page_run_as_written(tmp_path):
    page, names = "docs/tutorials/mice.md", {}
    with contextlib.chdir(tmp_path):
        printed = "".join(run(*block, names) for block in blocks(page, "sh"))
        for block in blocks("docs/reference/python.md", "python"):
            run(*block, names)
    printed += (tmp_path / "labels.csv").read_text("utf-8")
    *quoted, score = (text for _, text in blocks(page, "text"))
    for line in [
        *"".join(quoted).splitlines(),
        blocks("README.md", "console")[0][1].splitlines()[-1],
    ]:
        assert line in printed
    assert re.search(re.sub(r"[\d.()]+", ".+", score), printed)
    for file in re.findall(r"`([\w/-]+\.(?:html|png|csv))`", (ROOT / page).read_text("utf-8")):
        assert (tmp_path / file).exists()
    assert set(names["females"].sex.values) == {"F"}


def test_the_voice_tutorial_runs_as_written_on_simulated_vowels(tmp_path):
    pytest.importorskip("parselmouth")
    page, random = "docs/tutorials/voices.md", np.random.default_rng(0)
    rows = blocks(page, "text")[0][1].splitlines()[:1]
    (tmp_path / "als").mkdir()
    for person, vowel in product(range(8), "ai"):
        cycles = random.uniform(110, 220) * np.arange(24_000) / 24_000
        sound = 0.2 * (cycles % 1 - 0.5) + random.normal(0, 0.003, len(cycles))
        soundfile.write(tmp_path / f"als/{person}_{vowel}.wav", sound, 22_050)
        group, sex = ("HC", "ALS")[person % 2], "MF"[person // 4]
        rows.append(f"{person}_{vowel}.wav,s{person},{group},{vowel},{sex},{50 + person * 5 % 7}")
    (tmp_path / "als/labels.csv").write_text("\n".join(rows))
    with contextlib.chdir(tmp_path):
        printed = "".join(run(*block, {}) for block in blocks(page, "sh"))
    for said in ("Allowing for sex, age as a number, vowel.", "Jitter", "Test UAR"):
        assert said in printed
    for file in re.findall(r"`([\w/-]+\.(?:html|png))`", (ROOT / page).read_text("utf-8")):
        assert (tmp_path / file).exists()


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
        run("python", blocks("docs/reference/python.md", "py")[-1][1], names)
    assert next(iter(names["loader"]))["features"]["stft_100ms"].shape[1:] == (599, 500)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_a_page_has_valid_catalogs_commands_and_links(page, tmp_path):
    for name, code in re.findall(
        r"Save this as `(.*?)`:\s+```python(.*?)```", page.read_text("utf-8"), re.S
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


@pytest.mark.parametrize("term", ["UAR", "fold", "segment", "subject", "checkpoint", "scalogram"])
def test_a_page_that_uses_a_term_links_its_definition(term):
    for page in set(ROOT.glob("docs/**/*.md")) - {ROOT / "docs/glossary.md"}:
        text = page.read_text("utf-8")
        prose = re.sub(r"(?s:```.*?```)|`.*?`|\[.*?\]\(.*?\)|(?m:^[#|].*)", "", text)
        if re.search(rf"(?<![\w-])(?<!vocal ){term}s?\b", prose):
            assert f"glossary.md#{term.lower()})" in text, page


def test_the_site_builds_and_fetches_nothing_from_elsewhere(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)
    assert "littermates" in (tmp_path / "search/search_index.json").read_text("utf-8")
    for page in tmp_path.rglob("*.html"):
        assert not re.findall(r'<(?:script|link|img)[^>]*="(?:https?:)?//', page.read_text("utf-8"))


def test_the_table_of_patterns_is_true():
    table = (ROOT / "docs/how-to/labels.md").read_text("utf-8").partition("| Pattern |")[2]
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
