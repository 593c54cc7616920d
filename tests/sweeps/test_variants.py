import pytest

from featurestore import FeatureStoreError
from featurestore.catalog.catalog import load_catalog
from models.sweeps.variants import setting, variants

CATALOG = """
features:
  a: {kind: stft, window: 0.1}
  grid: {kind: stft, window: [0.01, 0.02], bins: 10}
datasets:
  pups: {audio: recordings}
experiments:
  e: {dataset: pups, features: [a], segment: {length: 2, hop: 1}, training: {epochs: 3}, sweep: %s}
"""


@pytest.fixture
def expand(tmp_path):
    def expanded(sweep):
        (tmp_path / "data_catalog.yaml").write_text(CATALOG % sweep)
        return variants(load_catalog(tmp_path / "data_catalog.yaml"), "e")

    return expanded


def test_a_grid_gives_every_combination_and_keeps_the_other_settings(expand):
    runs, failed = expand("{training.learning_rate: [0.1, 0.2], seed: [0, 1, 2]}")
    experiments = [run.experiment for run in runs]
    assert [(e.training.learning_rate, e.seed) for e in experiments] == [
        (rate, seed) for rate in (0.1, 0.2) for seed in range(3)
    ]
    assert {(e.training.epochs, e.segment.hop, e.sweep) for e in experiments} == {(3, 1, None)}
    assert len({setting(run.changes) for run in runs}) == 2
    assert not failed


@pytest.mark.parametrize(
    "sweep",
    [
        "{segment: {length: [3, 4]}}",
        "{segment: [{length: 3}, {length: 4}]}",
        "[{segment: {length: 3}}, {segment.length: 4}, {segment.length: 4.0}]",
    ],
)
def test_nested_dotted_and_listed_forms_agree(expand, sweep):
    segments = [run.experiment.segment for run in expand(sweep)[0]]
    assert [(each.length, each.hop) for each in segments] == [(3, 1), (4, 1)]


def test_a_grid_of_features_gives_a_run_for_each_member(expand):
    runs, _ = expand("{features: [grid, [a, grid]]}")
    assert [len(run.experiment.features) for run in runs] == [1, 1, 2, 2]
    assert runs[2].title == "a+grid.window=0.01"


def test_a_wrong_value_fails_only_its_own_run(expand):
    runs, failed = expand("[{}, {model: svn}, {features: [b]}, {seed: x}, {training.epoch: 1}]")
    assert [run.title for run in runs] == ["as written"]
    reasons = ['mean "svm"', 'no feature "b"', "seed: expected", 'mean "epochs"']
    for failure, reason in zip(failed, reasons, strict=True):
        assert reason in str(failure)


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ("{}", "sweep: is empty"),
        ("{seed: []}", "seed has no values"),
        ("{split.seed: [0, 1]}", "cannot vary split.seed"),
        ("[{where: {age: P4}}]", "cannot vary where.age"),
        (str({key: list(range(100)) for key in "abcdef"}), "over 1,000 runs"),
    ],
)
def test_a_sweep_that_cannot_be_ranked_is_refused(expand, sweep, message):
    with pytest.raises(FeatureStoreError, match=message):
        expand(sweep)
