import json
import time
from pathlib import Path

import jsonschema
import pytest
import yaml

from featurestore.catalog.catalog import load_catalog
from featurestore.catalog.schema import SCHEMA_FILE, json_schema
from featurestore.errors import FeatureStoreError

ROOT = Path(__file__).parents[2]
FEATURE = "features: {s: {kind: stft, window: 0.1}}\n"
EXPERIMENT = FEATURE + "datasets: {d: {audio: a}}\nexperiments:\n  e: {segment: {length: 1}, "
MANY = str(list(range(1, 101)))
BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


@pytest.fixture
def load(tmp_path):
    def loaded(text, encoding="utf-8"):
        (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
        return load_catalog(tmp_path / "c.yaml")

    return loaded


def test_lists_expand_to_a_grid_that_a_dataset_can_name(load):
    catalog = load(
        "features: {grid: {kind: stft, window: [0.01, 0.02], bins: [10, 100]}, c: {kind: cwt}}\n"
        "datasets: {d: {audio: a, features: [grid]}, all: {audio: a}}"
    )
    assert catalog.dataset("d").features == tuple(
        f"grid.window={window}.bins={bins}" for window in (0.01, 0.02) for bins in (10, 100)
    )
    assert catalog.feature("grid.window=0.02.bins=10").window == 0.02
    assert len(catalog.dataset("all").features) == 5


def test_values_are_text_as_typed(load):
    rest = "dataset: d, features: [s], positive: 1, where: {id: [0575, no, 1.10, 2027-01-02]}}"
    experiment = load(EXPERIMENT + rest).experiment("e")
    assert experiment.positive == "1"
    assert experiment.where == {"id": ("0575", "no", "1.10", "2027-01-02")}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_catalog_saved_on_windows_reads_the_same(load, tmp_path, encoding):
    text = "features:\r\n  a: &a {kind: stft, window: 1e-2}\r\n  b: {<<: *a, bins: 5}\r\n"
    catalog = load(text + "datasets: {d: {audio: sub\\é}}", encoding)
    assert (catalog.feature("b").window, catalog.feature("b").bins) == (0.01, 5)
    assert Path(catalog.dataset("d").audio) == tmp_path / "sub" / "é"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("featurs: {}", 'unknown key "featurs". Did you mean "features"'),
        ("features: {s: {kind: stft, windw: 1}}", 'features.s: unknown key "windw". Did you mean'),
        ("features: {s: {kind: sftt}}", 'unknown kind "sftt". Did you mean "stft"'),
        ("features: {s: {kind: stft}}", "features.s.window: missing"),
        ("features: {s: {kind: stft, window: 10ms}}", "window: expected a valid number, but found"),
        ("features: {s: {kind: stft, window: .nan}}", "features.s.window"),
        ("features: {s: {kind: stft, window: []}}", "the list is empty"),
        ("features:\n  s: {kind: cwt}\n  s: {kind: cwt}", 'line 3: "s" is given twice'),
        ("features:\n\ts: 1", "line 2: .* Indent with spaces"),
        (
            FEATURE + "datasets: {d: {audio: a, features: [t]}}",
            'datasets.d: there is no feature "t"',
        ),
        (FEATURE + "datasets: {d: {audio: a, metadata: l.csv}}", "which of the sheet's columns"),
        (FEATURE + "datasets: {d: {audio: a, channel: left}}", "a number from 0, or mean"),
        (FEATURE + "datasets: {d: {audio: a, pattern: '{a b}'}}", "write each field as a word"),
        (FEATURE + "datasets: {../d: {audio: a}}", "cannot be a name"),
        (EXPERIMENT + "dataset: x, features: [s]}", 'experiments.e: there is no dataset "x"'),
        (
            "store: s3://KEY:SECRET@bucket",
            "^(?!.*SECRET).*Credentials go in the usual AWS settings",
        ),
        ("", "expected keys and values, but found nothing"),
        ("a: &a [*a]", "refers to itself"),
    ],
)
def test_a_wrong_catalog_gets_one_line_with_the_cause(load, text, message):
    with pytest.raises(FeatureStoreError, match=message) as refusal:
        load(text)
    assert str(refusal.value).startswith("c.yaml")
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"features: {{g: {{kind: cwt, bins: {MANY}, fmin: {MANY}, sigma: {MANY}}}}}", "1,000"),
        ("features: {s: {kind: cwt, bins: 100000000}}", "bins"),
        ("features: {s: {kind: stft, window: 100000}}", "window"),
        ("# " + "x" * 300_000, "over 256 kB"),
        (BOMB, "aliases expand past"),
    ],
    ids=["grid", "rows", "window", "size", "aliases"],
)
def test_input_past_a_limit_is_refused_within_a_second(load, text, message):
    began = time.process_time()
    with pytest.raises(FeatureStoreError, match=message):
        load(text)
    assert time.process_time() - began < 1


@pytest.mark.parametrize(
    "path",
    [ROOT / "data_catalog.yaml", ROOT / "flows/demo.yaml", *sorted(ROOT.glob("catalogs/*.yaml"))],
    ids=lambda path: path.name,
)
def test_shipped_catalogs_load_and_satisfy_the_schema(path):
    assert load_catalog(path).experiments
    jsonschema.validate(yaml.safe_load(path.read_text()), json_schema())


def test_the_schema_catches_a_misspelt_key():
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"features": {"s": {"kind": "cwt", "bin": 5}}}, json_schema())


def test_the_shipped_schema_is_current():
    assert json.loads((ROOT / SCHEMA_FILE).read_text()) == json_schema(), "run `make schema`"
