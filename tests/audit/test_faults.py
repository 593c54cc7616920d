import numpy as np
import pytest

from tests.audit.cohorts import DIFFERENCES, FAULTS, Cohort, column, copy_into, hum, in_one_group


def alarms(findings):
    return [finding for finding in findings if finding.kind != "quality"]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_found(fault, tmp_path):
    kind, check, plant = FAULTS[fault]
    cohort = Cohort.clean(seed=1000)
    plant(cohort)
    findings = cohort.findings(tmp_path)
    (found,) = [each for each in findings if (each.kind, each.check) == (kind, check)][:1]
    assert found.message == f"{found.found} {found.evidence} {found.advice}"
    if kind == "quality":
        assert "1 of 24 recordings" in found.found
        assert "r04.wav" in found.evidence
    if check in ("identical audio", "altered copy"):
        assert "r02.wav (subject m02" in found.evidence
        assert [each.check for each in findings if each.kind == "leak"] == [check]
    if kind == "confound":
        assert "by permuting subjects" in found.evidence
        assert not [each for each in findings if each.kind == "leak"]


@pytest.mark.parametrize("difference", DIFFERENCES)
def test_groups_that_differ_only_in_their_calls_are_clean(difference, tmp_path):
    findings = Cohort.clean(1000, difference).findings(tmp_path)
    assert [finding.check for finding in findings] == ["few subjects"]


def test_a_faint_ultrasonic_hum_is_located(tmp_path):
    cohort = Cohort.clean(rate=300_000)
    hum(25_000)(cohort)
    (found,) = alarms(cohort.findings(tmp_path))
    assert found.check == "quiet frames"
    hertz = float(found.evidence.partition("most at ")[2].split()[0].replace(",", ""))
    assert hertz == pytest.approx(25_000, rel=0.015)
    assert "ASD is" in found.evidence


def test_a_hum_in_half_of_each_group_is_no_confound(tmp_path):
    cohort = Cohort.clean()
    hum(3000)(Cohort([each for each in cohort.recordings[:12] for _ in range(2)]))
    assert alarms(cohort.findings(tmp_path)) == []


def test_many_recordings_of_few_subjects_count_as_few(tmp_path):
    cohort = Cohort.clean(seconds=1)
    column("mouse", lambda n: f"m{n % 4}")(cohort)
    column("set", lambda n: "train")(cohort)
    in_one_group(lambda each: {"samples": each.samples * 2})(cohort)
    assert alarms(cohort.findings(tmp_path)) == []


def test_a_label_that_varies_within_subjects_is_judged_within_them(tmp_path):
    cohort = Cohort.clean(seconds=1, subjects=30)
    column("mouse", lambda n: f"m{n // 2}")(cohort)
    column("room", lambda n: "AB"[n % 2])(cohort)
    (found,) = alarms(cohort.findings(tmp_path))
    assert 'column "room"' in found.found
    assert "15 subjects" in found.evidence


def test_a_confound_is_found_among_three_classes_and_many_columns(tmp_path):
    cohort = Cohort.clean(seconds=1)
    column("genotype", lambda n: "ABC"[n % 3])(cohort)
    column("rig", lambda n: ["7", "3", "5"][n % 3])(cohort)
    for extra in range(20):
        column(f"note{extra}", lambda n, extra=extra: n * 7 // (extra + 5) % 2)(cohort)
    assert 'The label can be told from the column "rig".' in [
        each.found for each in cohort.findings(tmp_path)
    ]


def test_a_copy_within_one_subject_and_side_is_no_leak(tmp_path):
    cohort = Cohort.clean(seconds=2)
    copy_into(4)(cohort)
    cohort.recordings[4].row["mouse"] = "m02"
    assert alarms(cohort.findings(tmp_path)) == []


def test_a_stated_group_of_any_name_must_stay_on_one_side(tmp_path):
    cohort = Cohort.clean(seconds=1)
    column("nest", lambda n: n // 6)(cohort)
    cohort.experiment = {"split": {"group": "nest"}}
    (found,) = alarms(cohort.findings(tmp_path))
    assert '"2" is in test and' in found.evidence
    assert "Training stops" in found.advice


def test_litters_that_the_split_keeps_whole_are_no_leak(tmp_path):
    cohort = Cohort.clean(seconds=1)
    column("litter", lambda n: n // 4)(cohort)
    cohort.experiment = {"split": {"group": "litter", "folds": 2}}
    assert alarms(cohort.findings(tmp_path)) == []


@pytest.mark.parametrize(
    ("duty", "harmonics", "amplitude", "jitter"),
    [(0.4, 15, 0.2, 0), (0.6, 15, 0.2, 1), (0.4, 1, 0.002, 1)],
    ids=["in step", "in regular trains", "faint"],
)
def test_stereotyped_calls_are_no_copy_and_no_background(
    duty, harmonics, amplitude, jitter, tmp_path
):
    cohort, rng = Cohort.clean(seconds=0), np.random.default_rng(0)
    time = np.arange(4 * 16000) / 16000
    for number, each in enumerate(cohort.recordings):
        cycle = (4 * time + jitter * rng.random()) % 1
        pitch = 300 * (1 + 0.2 * (number % 2)) * (1 + 0.1 * cycle) * rng.normal(1, 0.02 * jitter)
        phase = 2 * np.pi * np.cumsum(pitch) / 16000
        voice = sum(np.sin(k * phase) / k for k in range(1, harmonics + 1))
        envelope = amplitude * np.sin(np.pi * np.minimum(cycle / duty, 1)) ** 2
        each.samples = envelope * voice + rng.normal(0, 0.002, len(time))
    assert alarms(cohort.findings(tmp_path)) == []
