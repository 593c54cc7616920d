import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from featurestore.errors import FeatureStoreError
from models.runs.cohort_sheet import CohortSheet
from models.runs.prediction import predict
from tests.runs.conftest import hum
from tests.runs.test_commands import command

HEADER = "path,mouse,genotype"


@pytest.fixture
def new(tmp_path):
    """Eight new pups, of which the even ones sound like ASD."""
    for n in range(8):
        hum(tmp_path / f"new/n{n}_a.wav", ("ASD", "WT")[n % 2], seed=100 + n)
    return tmp_path / "new"


def sheet(new, labels=("ASD", "WT") * 4, header=HEADER, row="n{0}_a.wav,n{0},{1}", more=()):
    lines = [header, *(row.format(*pair) for pair in enumerate(labels)), *more]
    (path := new.parent / "new.csv").write_text("\n".join(lines), encoding="utf-8")
    return path


def refusal(*words):
    with pytest.raises(FeatureStoreError) as raised:
        command(*words)
    return str(raised.value)


def confusion(scored):
    return scored.cohort.scores["subject"]["confusion"]


RIGHT = {"WT": {"WT": 4, "ASD": 0}, "ASD": {"WT": 0, "ASD": 4}}


def test_the_runs_own_sheet_gives_its_test_scores_and_names_those_it_trained_on(original):
    run = original.folder / "first"
    cohort = predict(run, [original.folder / "recordings"], labels=run.parent / "labels.csv").cohort
    assert cohort.scores == json.loads((run / "metrics.json").read_text())["test"]
    assert cohort.subjects["counted"].tolist() == [False] * 16 + [True] * 8
    assert "audio of 16 subjects, which the scores leave out: 000, 001" in cohort.leaks[0]


def test_outer_folds_score_every_known_subject_but_not_its_new_files(lab):
    lab.save(lab.sheet.assign(set=None))
    run, audio = lab.train(split={"outer": 3}), [lab.folder / "recordings"]
    cohort = predict(run.folder, audio, labels=lab.folder / "labels.csv").cohort
    assert (cohort.scores, cohort.leaks) == (run.metrics["test"], [])
    hum(audio[0] / "later.wav", "ASD", seed=999)
    lab.save(pd.concat([lab.sheet, lab.sheet[:1].assign(path="later.wav")]))
    cohort = predict(run.folder, audio, labels=lab.folder / "labels.csv").cohort
    assert cohort.subjects.query("not counted")["subject"].tolist() == ["000"]


def test_a_renamed_copy_is_left_out_and_a_namesake_is_scored_both_ways(original, new):
    shutil.copy(original.folder / "recordings/000-0.wav", new / "copy.wav")
    hum(new / "again.wav", seed=200)
    labels = sheet(new, more=["copy.wav,n0,ASD", "again.wav,1,WT"])
    cohort = predict(original.folder / "first", [new], labels=labels).cohort
    leaks = cohort.subjects.query("leak != ''")[["subject", "leak"]].to_numpy().tolist()
    assert sorted(leaks) == [["1", "namesake"], ["n0", "trained on"]]
    assert [each["subject"]["count"] for each in cohort.sets.values()] == [8, 7]
    assert len(cohort.leaks) == 2


@pytest.mark.parametrize(
    ("layout", "options"),
    [
        ({"header": "File,Animal,Diagnosis"}, {}),
        ({"header": "PATH;Mouse;label;Genotype", "row": "new/n{0}_a;n{0};x;{1}"}, {}),
        ({"header": "a,b,c"}, {"columns": {"subject": "b", "label": "c"}}),
        ({"header": "mouse,genotype", "row": "n{0},{1}"}, {"pattern": ["{subject}_*"]}),
        ({"labels": ("asd", "wt.") * 4}, {}),
    ],
)
def test_a_sheet_is_read_by_the_runs_columns_or_the_usual_ones(original, new, layout, options):
    labels = CohortSheet(sheet(new, **layout), **options)
    assert confusion(predict(original.folder / "first", [new], labels=labels)) == RIGHT


def test_a_sheet_of_subjects_is_read_by_the_runs_pattern(lab, new):
    lab.save(lab.sheet.drop(columns=["path", "take"]).drop_duplicates())
    columns = {"subject": "mouse", "label": "genotype", "split": "set"}
    pups = {"audio": "recordings", "metadata": "labels.csv", "columns": columns}
    run = lab.train(datasets={"pups": pups | {"pattern": ["{subject}-*", "{subject}_*"]}}).folder
    labels = sheet(new, header="mouse,genotype", row="n{0},{1}")
    assert confusion(predict(run, [new], labels=labels)) == RIGHT


def test_a_run_of_format_1_scores_a_cohort_by_the_usual_columns(new):
    scored = predict(Path(__file__).parent / "format1", [new], labels=sheet(new), device="cpu")
    assert scored.cohort.scores["subject"]["count"] == 8
    assert "subjects that it was trained on are not found" in scored.notes[1]


def test_some_files_of_a_sheet_can_be_scored_and_unlabelled_ones_are_named(original, new):
    labels = sheet(new, ["ASD", "WT", "", "unknown", "ASD", "WT"])
    files = [new / f"n{n}_a.wav" for n in (0, 1, 2, 3, 7)]
    scored = predict(original.folder / "first", files, labels=labels)
    assert (len(scored.recordings), len(scored.cohort.subjects)) == (5, 2)
    assert f"want of a label: {files[2]}, {files[3]}, {files[4]}." in scored.notes[1]


def test_a_label_that_the_run_never_met_counts_only_against_a_merged_class(lab, new):
    labels = sheet(new, ("ASD", "WT") * 3 + ("ASD", "HET"))
    scored = predict(lab.folder / "first", [new], labels=labels)
    assert confusion(scored) == RIGHT | {"WT": {"WT": 3, "ASD": 0}}
    assert scored.cohort.subjects["counted"].tolist() == [True] * 7 + [False]
    assert "never met the labels HET, so the scores leave them out" in scored.notes[1]
    lab.save(
        lab.sheet.assign(genotype=lab.sheet["genotype"].mask(lambda g: g.index // 2 == 1, "x"))
    )
    run = lab.train().folder
    scored = predict(run, [new], labels=labels)
    assert confusion(scored)["not ASD"] == {"not ASD": 4, "ASD": 0}
    assert 'HET, so they count as "not ASD"' in scored.notes[1]
    with pytest.raises(FeatureStoreError, match="never met the labels KO"):
        predict(run, [new], labels=sheet(new, ("KO", "WT") * 4))


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"labels": ("KO", "C") * 4}, r"never met the labels C, KO. Use its own \(ASD, WT\)"),
        ({"labels": ("ASD", "asd")}, "differ only in letter case"),
        ({"labels": ("", "")}, "labels none of these recordings"),
        ({"header": "path,mouse,kind"}, "no column of labels. Name the one .* --label"),
        ({"header": "a,b,c", "row": "x{0},y,{1}"}, "No column of new.csv names these recordings"),
        ({"more": ["n9_a.wav,n9,WT"]}, 'row 10: no audio file "n9_a.wav"'),
    ],
)
def test_a_sheet_that_cannot_be_trusted_is_refused(original, new, layout, message):
    with pytest.raises(FeatureStoreError, match=message):
        predict(original.folder / "first", [new], labels=sheet(new, **layout))


def test_the_command_writes_a_report_and_replaces_only_its_own(original, new, monkeypatch):
    monkeypatch.chdir(new.parent)
    run, labels = original.folder / "first", sheet(new, row="n{0}_a.wav,<i>n{0},{1}")
    words = ["predict", run, new, "--labels", labels]
    assert "Test UAR: 1.000 per segment, 1.000 per subject" in command(*words).stdout
    (folder,) = new.parent.glob("predictions/first-new-??????")
    found = json.loads(command(*words, "--json").stdout)
    assert found["scores"] == json.loads((folder / "scores.json").read_text())["scores"]
    assert found["scores"]["subject"]["p"] < 0.05
    assert len(found["subjects"]) == len(pd.read_csv(folder / "subjects.csv")) == 8
    assert "&lt;i&gt;n7" in (folder / "report.html").read_text(encoding="utf-8")
    for name in ("report.html", "subjects.csv", "scores.json"):
        (mine := new.parent / name.replace(".", "_")).mkdir()
        (mine / name).write_text("subject,mine")
        assert "is not overwritten" in refusal(*words, "--report", mine)
        assert [path.read_text() for path in mine.iterdir()] == ["subject,mine"]
    assert "part of a trained run" in refusal(*words, "--report", run)
    assert "Give --labels" in refusal(*words[:3], "--report", "x")


def test_a_regression_run_predicts_and_scores_numbers(lab, new, tmp_path):
    lab.save(lab.sheet.assign(age=lab.sheet["genotype"].map({"ASD": "4", "WT": "12"})))
    run = lab.train(model="svm", positive=None, target="age", task="regression").folder
    words = ["predict", run, new, "--out", tmp_path / "rows.csv", "--report", tmp_path / "report"]
    labels = sheet(new, ("4", "12", "4.0", "12") * 2, "path,mouse,Age")
    assert "Test MAE" in command(*words, "--labels", labels).stdout
    found = json.loads(command(*words, "--labels", labels, "--json").stdout)
    estimates = pd.Series([each["predicted"] for each in found["recordings"]])
    assert found["scores"]["subject"]["mae"] == pytest.approx(
        (estimates - [4, 12] * 4).abs().mean()
    )
    assert found["scores"]["subject"]["r"] > 0.9
    assert 'no column "age"' in refusal(*words, "--labels", sheet(new))
    assert "two classes" in refusal(*words[:3], "--submission", tmp_path / "line")


@pytest.mark.parametrize("whole", [True, False])
def test_a_row_never_labels_another_folders_recording_of_the_same_name(original, tmp_path, whole):
    folders, rows = {"a/day1": "WT", "a/day10": "ASD", "b/day1": "ASD"}, [HEADER]
    for seed, (folder, label) in enumerate(folders.items()):
        path = hum(tmp_path / folder / "p.wav", label, seed=200 + seed)
        rows.append(f"{path if whole else f'{folder}/p.wav'},{folder},{label}")
    (labels := tmp_path / "all.csv").write_text("\n".join(rows))
    for folder in folders:
        cohort = predict(original.folder / "first", [tmp_path / folder], labels=labels).cohort
        assert cohort.subjects["subject"].tolist() == [folder]
    labels.write_text("\n".join(rows[:2]))
    with pytest.raises(FeatureStoreError, match="labels none of these recordings. Check its paths"):
        predict(original.folder / "first", [tmp_path / "b/day1"], labels=labels)


def test_a_catalogs_sheet_and_marks_may_name_a_copy_but_no_other_recording(lab, tmp_path):
    shutil.copytree(lab.folder / "recordings", old := tmp_path / "old")
    plain = lab.sheet
    (lab.folder / "marks.csv").write_text(f"file,start,end\n{old}/000-0.wav,0,1")
    lab.save(plain.assign(path=[f"{old}/{name}" for name in plain["path"]]))
    pups = lab.store().catalog.dataset("pups").model_dump(mode="json", exclude_unset=True)
    marked = {"pups": pups | {"annotations": "marks.csv"}}
    assert len(lab.store().recordings("pups")) == 48
    assert len(lab.store(marked).annotations("pups")) == 1
    hum(old / "000-0.wav", seed=999)
    with pytest.raises(FeatureStoreError, match="labels.csv row 2: .* not the same as 000-0.wav"):
        lab.store().recordings("pups")
    lab.save(plain)
    with pytest.raises(FeatureStoreError, match="marks.csv line 2: .* not the same as 000-0.wav"):
        lab.store(marked).annotations("pups")
