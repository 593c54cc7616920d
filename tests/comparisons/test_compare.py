"""`featurestore compare`, from recordings to the page."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

from featurestore import FeatureStoreError
from featurestore.comparisons import screening, sources
from featurestore.comparisons.comparison import compare
from featurestore.comparisons.leading import leading_differences
from featurestore.comparisons.question import Question, Study
from featurestore.comparisons.sources import Building
from tests.comparisons.pups import write_litters
from tests.lab import RATE, Lab

PLANTED = {"call_rate": -80, "pitch": 9000}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("litters"))
    sheet = write_litters(
        lab, ["WWKK"] * 3 + ["WWKS"], seconds=2, ages=("P4", "P12"), planted=PLANTED
    )
    lab.built()
    return lab, sheet


@pytest.fixture
def litters(built):
    """The built lab, with its first sheet and no experiments."""
    lab, sheet = built
    lab.sheet(sheet.to_csv(index=False))
    lab.extra = {}
    return lab


def edit(lab, **columns):
    sheet = pd.read_csv(lab.folder / "labels.csv", dtype=str)
    lab.sheet(sheet.assign(**columns).to_csv(index=False))


def study(lab, **asked):
    return Study(lab.store().dataset("pups"), Question(dataset="pups", **asked))


def unaudited(lab, **asked):
    return compare(lab.store(), Question(dataset="pups", **asked), Building(brief=True))


def hum(pitch, seconds=0.5):
    times = np.arange(round(seconds * RATE)) / RATE
    return sum(0.2 / n * np.sin(2 * np.pi * n * pitch * times) for n in range(1, 12))


def interviews(lab):
    """The ASD children speak 60 Hz higher. Their interviewer, who speaks longer, 60 Hz lower."""
    rows, marks = ["path,mouse,genotype"], ["file,start,end,tier"]
    for child in range(8):
        step, name = 60 * (child % 2), f"c{child}.wav"
        samples = np.concatenate([hum(250 + step + 3 * child), hum(180 - step + child, 0.8)])
        lab.record(
            name, samples=samples + np.random.default_rng(child).normal(0, 1e-3, len(samples))
        )
        rows.append(f"{name},c{child},{'ASD' if step else 'TD'}")
        marks += [f"{name},0,0.5,CHI", f"{name},0.5,1.3,INV"]
    lab.sheet("\n".join(rows))
    (lab.folder / "marks.csv").write_text("\n".join(marks))
    lab.dataset["annotations"] = "marks.csv"


def test_the_command_says_what_differs_and_writes_all_that_a_paper_needs(litters, tmp_path):
    edit(litters, genotype=lambda sheet: sheet["genotype"].replace("KO", "=<b>KO"))
    result = litters.invoke("compare", "--by", "genotype", "--out", tmp_path, "--json")
    answer = json.loads(result.stdout)
    rows = {row["measure"]: row for row in answer["measures"]}
    for name, truth in {"call_rate": -80, "mean_frequency": 9000}.items():
        low, high = rows[name]["interval"]
        assert low < truth < high
        assert rows[name]["p"] <= rows[name]["p_adjusted"] < 0.05
        assert (rows[name]["condition"], rows[name]["control"]) == ("=<b>KO", "WT")
    assert rows["call_rate"]["condition_subjects"] == 8
    assert rows["mean_frequency"]["condition_subjects"] == 7
    assert answer["group"] == ["litter"]

    page = (tmp_path / "report.html").read_text("utf-8")
    assert re.search(
        r"Mean frequency is [\d.]+ kHz \(\d+%\) higher in =&lt;b&gt;KO than in WT", page
    )
    assert "Call duration, =&lt;b&gt;KO minus WT, could be anywhere from" in page
    assert page.index("Findings") < page.index("Audit") < page.index("<img")
    assert "<b>KO" not in page
    assert ",'=<b>KO," in (tmp_path / "differences.csv").read_text()
    points = pd.read_csv(tmp_path / "figures/main.csv")
    assert len(points) == 16 and points["group"][0] == "WT"
    assert "Call rate</text>" in (tmp_path / "figures/main.svg").read_text("utf-8")
    methods = (tmp_path / "methods.md").read_text("utf-8")
    for words in (
        "32 recordings",
        "16 subjects",
        "intercepts for litter",
        "Kenward MG",
        "no calls (1)",
    ):
        assert words in methods


def test_the_values_are_those_of_the_table_of_calls(litters):
    ours = unaudited(litters).subjects.set_index("subject")
    theirs = litters.store().calls("pups", per="subject").set_index("subject").loc[ours.index]
    names = ["call_rate", "duration", "mean_frequency", "share_flat"]
    pd.testing.assert_frame_equal(ours[names], theirs[names])
    assert ours.loc["m16", "call_rate"] == 0
    assert ours.loc["m16"].filter(regex="frequency|spectrum").isna().all()


def test_two_factors_give_each_overall_at_each_age_and_their_interaction(litters, tmp_path):
    found = unaudited(litters, by=["genotype", "age"], control="P12")
    pitch = found.table.query("measure == 'mean_frequency'").set_index("condition")["difference"]
    assert list(pitch.index) == [
        "KO",
        "KO at age P12",
        "KO at age P4",
        "P4",
        "KO minus WT at age P4",
    ]
    assert pitch.iloc[0] == pytest.approx(pitch.iloc[1:3].mean())
    assert pitch.iloc[4] == pytest.approx(pitch.iloc[2] - pitch.iloc[1])
    assert sum(each.startswith("Mean frequency") for each in found.findings) == 1


def test_with_nothing_found_it_gives_bounds_and_claims_no_sameness(litters):
    found = unaudited(litters, by="age")
    assert not found.findings
    assert "Mean frequency, P12 minus P4, could be anywhere from -" in str(found)
    assert not re.search("same|equal|no difference|not differ", str(found))


def test_fewer_calls_do_not_look_like_quieter_calls(lab):
    write_litters(lab, ["WWKK"] * 4, seconds=4, kinship=0, planted={"call_rate": -90})
    lab.built()
    table = unaudited(lab).table
    bands = table[table["family"] == "spectrum"]
    assert table["p_adjusted"][0] < 0.05 < bands["p_adjusted"].min()
    assert abs(bands["difference"].mean()) < 0.3


def test_sessions_are_pooled_unless_a_column_of_the_design_tells_them_apart(litters):
    assert len(study(litters).design.subjects) == 16
    assert len(study(litters, adjust="age").design.subjects) == 32
    assert len(study(litters, where={"age": "P4"}).stretches) == 16


def test_relatives_are_found_unless_others_are_named(litters):
    edit(litters, Dam=lambda sheet: sheet["litter"].replace({"L2": "L1", "L4": "L3"}))
    assert list(study(litters).design.relatives) == ["Dam", "litter"]
    assert list(study(litters, adjust="dam").design.relatives) == ["litter"]
    alone = study(litters, group="mouse")
    assert not alone.design.relatives
    assert "Dam, litter is not allowed for" in alone.notes[0]


def test_gaps_in_the_sheet_are_named(litters):
    weights = np.repeat(
        ["n/a", "5", *(f"{5 + n / 10:.1f}".replace(".", ",") for n in range(14))], 2
    )
    edit(
        litters, weight=weights, litter=lambda sheet: sheet["litter"].mask(sheet["mouse"] == "m05")
    )
    found = study(litters, by=["genotype"], adjust=["weight", "age"])
    assert found.design.covariates["weight"].between(5, 6.4).all()
    assert found.design.relatives["litter"].nunique() == 5
    assert found.notes == [
        "Left out, since they have no weight: m01.",
        "No litter is given for m05, so they count as unrelated.",
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--by genotpe", 'no column "genotpe". Did you mean "genotype"'),
        ("--control wt", 'no subject has genotype "wt". Did you mean "WT"'),
        ("--control WT --control KO", "one value for each column"),
        ("--by mouse", "Each mouse is one subject"),
        ("--by genotype,age --by sex", "one or two columns"),
        ("--adjust genotype", "genotype is named twice"),
        ("--adjust room", "genotype cannot be told from room"),
        ("--adjust weight", 'is "heavy" for m01_P4.wav'),
        ("--where genotype=KO", r"genotype has 1 value \(KO\)"),
        ("--where mouse=m01,m02,m03", 'The group "KO" has only one subject'),
        ("--where age=P5", 'Did you mean "P4"|Choose from'),
        ("--where P4", "expected COLUMN=VALUE"),
        ("--start 9", "leave nothing"),
        ("--outside calls", "would leave no calls"),
        ("--within tier=CHI", "has no annotations"),
    ],
)
def test_a_question_that_cannot_be_answered_gets_a_message(litters, words, message):
    weights = ["heavy", *map(str, range(31))]
    edit(litters, room=lambda sheet: sheet["genotype"].str[0], weight=weights)
    with pytest.raises(FeatureStoreError, match=message):
        litters.invoke("compare", *words.split())
    assert not (litters.folder / "comparisons").exists()


def test_a_file_of_the_users_is_not_replaced(litters, tmp_path):
    (tmp_path / "subjects.csv").write_text("subject,genotype\n")
    with pytest.raises(FeatureStoreError, match="subjects.csv is already there"):
        litters.invoke("compare", "--out", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["subjects.csv"]


def test_the_audit_names_a_confound_until_it_is_allowed_for(litters, monkeypatch):
    monkeypatch.setattr(screening, "MOST_SAMPLES", 1)
    monkeypatch.setattr(screening, "SHORTEST", 1)
    edit(litters, room=lambda sheet: sheet["genotype"].str[0].mask(sheet["mouse"] == "m01", "K"))
    found = litters.store().compare()
    assert any('from the column "room"' in each.message for each in found.audit)
    assert "The audit heard only the first 1 s of each recording." in found.notes
    assert not any("room" in each.found for each in litters.store().compare(adjust="room").audit)


def test_within_leaves_out_the_interviewers_pitch(lab):
    interviews(lab)
    store = lab.store()
    choices = [{}, {"within": {"tier": "CHI"}}, {"outside": {"tier": "INV"}}, {"end": 0.5}]
    whole, *child = (store.compare(**each) for each in choices)
    assert whole.table.set_index("measure")["difference"]["pitch"] < -50
    for each in child:
        assert each.table.set_index("measure")["difference"]["pitch"] == pytest.approx(63, abs=1)
    assert "The catalog has no biomarkers feature" in whole.notes[0]
    assert list(store.catalog.features) == ["spec"]

    speakers = store.compare(by="annotation.tier").table.set_index("measure").loc["pitch"]
    assert (speakers["condition"], speakers["df"]) == ("INV", pytest.approx(7))
    shutil.rmtree(lab.audio)
    pd.testing.assert_frame_equal(lab.store().compare().table, whole.table)


def test_without_praat_the_spectrum_is_compared_and_the_rest_is_said_to_be_missing(
    lab, monkeypatch
):
    interviews(lab)
    monkeypatch.setattr(sources, "_has_praat", lambda: False)
    found = lab.store().compare()
    assert set(found.table["family"]) == {"spectrum"}
    assert "they need Praat" in found.notes[0]
    assert found.save() == found.save() == lab.folder / "comparisons/pups-genotype/report.html"


def test_a_feature_that_would_not_be_read_is_refused(lab):
    interviews(lab)
    lab.features |= {"raw": {"kind": "waveform"}, "slow": {"kind": "stft", "window": 0.5}}
    for name, message in {"raw": "would not be used", "slow": "do not fit inside"}.items():
        with pytest.raises(FeatureStoreError, match=message):
            lab.store().compare(features=name)


def test_a_report_gets_the_leading_differences_or_the_reason_for_none(litters):
    experiment = {"dataset": "pups", "features": "spec", "segment": {"length": 1}}
    litters.extra["experiments"] = {
        "all": experiment | {"positive": "WT"},
        "few": experiment | {"where": {"mouse": ["m01", "m02", "m03"]}},
    }
    store = litters.store()
    head, *rest = leading_differences(store, store.catalog.experiment("all"), most=2)
    assert "KO (8), WT (8)" in head
    assert len(rest) == 2 and any("lower in WT than in KO" in each for each in rest)
    (why,) = leading_differences(store, store.catalog.experiment("few"))
    assert "only one subject" in why


def test_real_children_have_a_higher_pitch_than_adults_allowing_for_sex(real_data, lab):
    sheet = pd.read_csv(real_data / "voices/labels.csv", dtype=str).drop_duplicates("speaker")
    sheet = sheet.groupby(["age_group", "gender"]).head(12)
    for path in sheet["path"]:
        (lab.audio / path).parent.mkdir(parents=True)
        shutil.copy(real_data / "voices" / path, lab.audio / path)
    lab.sheet(sheet.to_csv(index=False), columns={"file": "path", "subject": "speaker"})
    lab.features = {"voice": {"kind": "biomarkers", "step": 0.05}}
    pitch = lab.store().compare(by="age_group", adjust="gender").table.iloc[0]
    assert (pitch["measure"], pitch["condition"]) == ("pitch", "child")
    assert pitch["low"] > 0 and pitch["p_adjusted"] < 0.05


def test_a_condition_that_is_pooled_over_is_named(litters):
    pooled = [note for note in study(litters).notes if "pooled over" in note]
    assert len(pooled) == 1 and "age" in pooled[0] and "--by age" in pooled[0]
    for asked in ({"by": ["label", "age"]}, {"where": {"age": "P4"}}):
        assert "pooled over" not in " ".join(study(litters, **asked).notes)
