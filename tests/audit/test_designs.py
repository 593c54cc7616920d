"""The audit under outer folds, other targets, and recordings with no pauses."""

import numpy as np
import pandas as pd
import pytest

from featurestore import FeatureStore
from featurestore.audit import audit
from featurestore.audit.columns import kinship_columns
from featurestore.audit.measure import measure_samples
from featurestore.audit.pauses import sustained
from featurestore.scaffold import write_starter
from featurestore.target import VALUE
from tests.audit.cohorts import Cohort, column, louder, on_the_test_side, varied, vowel


def checks(findings):
    return [finding.check for finding in findings]


def alarms(store, **settings):
    return [
        each.found for each in audit(store, varied(store, **settings)) if each.kind != "quality"
    ]


def test_an_unlabelled_test_side_of_shorter_clips_is_judged_by_its_rig_alone(tmp_path):
    cohort = Cohort.clean(seconds=3)
    on_the_test_side(
        lambda each: {"samples": each.samples[:32000], "row": each.row | {"genotype": ""}}
    )(cohort)
    assert alarms(cohort.store(tmp_path / "same")) == []
    on_the_test_side(louder)(cohort)
    (found,) = alarms(cohort.store(tmp_path / "other"))
    assert "another rig" in found


def test_outer_folds_have_another_rig_only_if_a_filter_keeps_it_from_training(tmp_path):
    cohort = Cohort.clean(seconds=2)
    on_the_test_side(louder)(cohort)
    column("rig", lambda n: "AB"[n >= 16])(cohort)
    column("set", lambda n: "")(cohort)
    store = cohort.store(tmp_path)
    assert audit(store, "trial") == []
    (found,) = alarms(store, split={"train": {"rig": "A"}})
    assert "another rig" in found


def test_outer_folds_are_advised_only_where_they_would_test_more(tmp_path):
    cohort = Cohort.clean(seconds=1, subjects=12)
    column("set", lambda n: "")(cohort)
    column("litter", lambda n: n // 4)(cohort)
    store = cohort.store(tmp_path)
    leak, few = audit(store, "trial")
    assert "test fold 1" in leak.evidence
    assert (few.advice, '6 of class "WT"' in few.evidence) == ("Add subjects.", True)
    assert "in outer folds" in audit(store, varied(store, split={"holdout": 0.3}))[-1].advice


@pytest.fixture(scope="module")
def aged(tmp_path_factory):
    """The label is old or young, and the older half was recorded with more gain."""
    cohort = Cohort.clean(seconds=1)
    column("set", lambda n: "")(cohort)
    column("age", lambda n: f"{n},5")(cohort)
    column("years", lambda n: f"{n}.5")(cohort)
    column("genotype", lambda n: "old" if n >= 12 else "young")(cohort)
    column("family", lambda n: "AB"[n % 2])(cohort)
    column("diet", lambda n: "lean" if n in range(1, 13) else "fat")(cohort)
    for each in cohort.recordings[12:]:
        each.samples = each.samples * 1.4
    return cohort.store(tmp_path_factory.mktemp("aged"))


def test_a_number_is_not_told_by_itself_or_by_the_label_that_bands_it(aged):
    found = alarms(aged, target="age", task="regression")
    start = 'Whether the target "age" is high or low can be told from the '
    assert [each for each in found if "divides" not in each] == [
        start + "level of the background noise.",
        start + 'column "diet".',
    ]


def test_another_target_is_not_told_by_itself_but_may_be_by_the_label(aged):
    assert alarms(aged, target="Family") == []
    found = alarms(aged, target="diet")
    assert 'The target "diet" can be told from the column "genotype".' in found
    assert not [each for each in found if 'column "diet"' in each]
    assert not [each for each in alarms(aged, target="genotype") if 'column "genotype"' in each]


def test_few_subjects_for_a_number_are_named(aged):
    experiment = varied(aged, target="age", task="regression", split={"holdout": 0.25})
    assert "With 6 subjects, an r under 0.81" in audit(aged, experiment)[-1].evidence


def test_sustained_voices_are_neither_silence_nor_background(tmp_path):
    cohort, rng = Cohort.clean(seconds=3), np.random.default_rng(0)
    for number, each in enumerate(cohort.recordings):
        each.samples = vowel(rng, 103.7 + 4.7 * number, tilt=1 + 0.15 * (number % 2))
    cohort.recordings[4].samples = rng.normal(0, 0.02, 48000)
    silence, *rest = cohort.findings(tmp_path)
    assert silence.evidence == "See r04.wav (no sound above its background)."
    assert checks(rest) == ["no pauses", "few subjects"]


def test_a_drone_that_hides_one_groups_pauses_is_a_confound(tmp_path):
    cohort, rng = Cohort.clean(seconds=3), np.random.default_rng(0)
    for each in cohort.affected:
        each.samples = each.samples + vowel(rng, 137)
    assert "pauses" in checks(cohort.findings(tmp_path))


@pytest.mark.parametrize("hertz", [0, 50, 60, 100, 120])
@pytest.mark.parametrize("seconds", [0.1, 0.4, 3])
def test_noise_and_the_buzz_of_the_mains_are_no_voice(hertz, seconds):
    time = np.arange(round(seconds * 16000)) / 16000
    buzz = sum(np.sin(2 * np.pi * hertz * k * time) / k for k in range(1, 20))
    samples = 0.02 * buzz + np.random.default_rng(0).normal(0, 0.002, len(time))
    assert not sustained(measure_samples([samples.astype(np.float32)], 16000))


def test_real_vowels_have_no_pauses_and_their_healthy_speakers_are_the_control(real_data, tmp_path):
    catalog = tmp_path / "data_catalog.yaml"
    write_starter(catalog, str(real_data / "als"), real_data / "als" / "labels.csv", {}, [])
    store = FeatureStore(catalog)
    store.build(features=["spectrogram"], workers=1, device="cpu")
    assert store.segments_for("baseline", "test").target.positive == "ALS"
    found = set(checks(audit(store, "baseline")))
    assert "no pauses" in found
    assert not found & {"silence", "quiet frames", "level"}


@pytest.mark.parametrize(
    "name", ["Litter#", "Litter #", "Litter No.", "Litter (ID)", "birth_litter", "ID dam", "FamID"]
)
def test_a_litter_is_known_under_its_usual_headings(name):
    table = pd.DataFrame({name: ["a", "b"], "litter size": ["4", "6"], VALUE: ["x", "y"]})
    assert kinship_columns(table) == [name]
