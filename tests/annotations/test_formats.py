import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featurestore.annotations.collect import Recordings, read_annotations
from featurestore.audio.info import AudioInfo
from featurestore.errors import FeatureStoreError
from featurestore.folders import Stamp
from featurestore.numerals import decimal_mark, seconds

RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"
TEXTGRID = (
    'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n9\n<exists>\n1\n"IntervalTier"\n'
    '" CHI"\n0\n9\n2\n0\n1.5\n""\n1.5\n2.25\n"é"'
)
ELAN = """<ANNOTATION_DOCUMENT VERSION="3.0" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
 xsi:noNamespaceSchemaLocation="x"><HEADER><MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/a.wav"
 MIME_TYPE="audio/x-wav" TIME_ORIGIN="500"/></HEADER><TIME_ORDER>
<TIME_SLOT TIME_SLOT_ID="ts1" TIME_VALUE="1000"/><TIME_SLOT TIME_SLOT_ID="ts2"/>
<TIME_SLOT TIME_SLOT_ID="ts3" TIME_VALUE="2500"/></TIME_ORDER><TIER TIER_ID="CHI">{}</TIER>
</ANNOTATION_DOCUMENT>""".format(
    "".join(
        f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{n}" TIME_SLOT_REF1="ts{n}"'
        f' TIME_SLOT_REF2="ts{n + 1}"><ANNOTATION_VALUE>é</ANNOTATION_VALUE>'
        "</ALIGNABLE_ANNOTATION></ANNOTATION>"
        for n in (1, 2)
    )
)
ONE_MARK = {
    "a.txt": "1.5\t2.25\té\n",
    "a_labels.txt": "\r\n1,500000\t2,250000\té\r\n\\\t-1\t-1\r\n",
    "a.wav.csv": "Marks of day 8\n\nOnset;Offset;Call type\n1,5;2,25;é\n;;\n",
    "raven/a.Table.1.selections.txt": f"{RAVEN}\tNote\n1\tSpectrogram 1\t1\t1.5\t2.25\t\t\té\n",
    "a.calls.tsv": "start_ms\tduration (ms)\tlabel\n1500\t750\té\n",
    "all.csv": "File name,Start time,End time,Label\nC:\\lab\\audio\\A.WAV,0:01.5,0:00:02.25,é\n",
    "a.TextGrid": TEXTGRID,
    "visit.cha": "@Begin\n@Media:\ta, audio\n*CHI:\té \x151500_2250\x15\n@End",
}


def read(folder, files, names=("a.wav", "b.wav"), lasting=9, encoding="utf-8", rate=None, **how):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode(encoding))
    info = AudioInfo("", 1000, lasting * 1000, 1, "", Stamp(0, 0, 0), true_rate=rate)
    return read_annotations(str(folder), Recordings(dict.fromkeys(names, info), "audio"), **how)


def rows(found, *more):
    return found.table[["recording", "start", "end", *more]].to_numpy().tolist()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ONE_MARK)
def test_every_format_gives_the_same_mark_however_it_is_saved(tmp_path, name, encoding):
    found = read(tmp_path, {name: ONE_MARK[name]}, encoding=encoding)
    assert rows(found, "label") == [["a.wav", 1.5, 2.25, "é"]]
    assert list(found.table)[:7] == ["recording", "start", "end", "label", "tier", "low", "high"]
    assert found.table["low"].isna().all()


def test_elan_times_count_from_the_files_start_and_subdivisions_share_them(tmp_path):
    found = read(tmp_path, {"visit.eaf": ELAN})
    assert rows(found, "tier") == [["a.wav", 1.5, 2.25, "CHI"], ["a.wav", 2.25, 3, "CHI"]]


def test_real_files_give_their_marks(real_data, tmp_path):
    files = [*real_data.glob("annotations/*/*"), *real_data.glob("mouse_calls/*.csv")]
    if not files:
        pytest.skip("the test data has no annotations")
    for path in files:
        shutil.copyfile(path, tmp_path / path.name)
    table = read(tmp_path, {}, {f"{p.name.split('.')[0]}.wav" for p in files}, 90_000).table
    counts = table["recording"].str.removesuffix(".wav").value_counts()
    assert counts.filter(like="rec_").sum() == 103
    assert counts[["spinetail", "daylong", "eaf", "mary_longfile"]].tolist() == [18, 20, 514, 22]
    first = table.groupby("recording").first()
    assert first.loc["spinetail.wav", ["low", "high"]].tolist() == [6441.064453, 12296.577148]
    assert first.loc["Recording_1_Segment_02.wav", ["label", "Species"]].tolist() == ["EATO"] * 2
    assert first.loc["daylong.wav", ["end", "tier"]].tolist() == [12.414, "CHI"]


def test_ravens_two_views_are_one_selection_with_the_spectrograms_frequencies(tmp_path):
    lines = ["1\tWaveform 1\t1\t1\t2\t0\t500\tup", "1\tSpectrogram 1\t1\t1\t2\t100\t200\tup"]
    found = read(tmp_path, {"a.txt": "\n".join([f"{RAVEN}\tAnnotation", *lines])})
    assert rows(found, "label", "low", "high") == [["a.wav", 1, 2, "up", 100, 200]]


def test_a_raven_table_of_a_sequence_of_files_counts_from_each_ones_start(tmp_path):
    lines = ["1\tS\t1\t1\t2\t1\t2\ta.wav\t1", "2\tS\t1\t12\t12.5\t1\t2\tb.wav\t3"]
    text = "\n".join([f"{RAVEN}\tBegin File\tFile Offset (s)", *lines])
    assert rows(read(tmp_path, {"day.txt": text})) == [["a.wav", 1, 2], ["b.wav", 3, 3.5]]
    lines = ["1\tS\t1\t1\t2\t1\t2\ta.wav", "2\tS\t1\t12\t12.5\t1\t2\tb.flac"]
    with pytest.raises(FeatureStoreError, match=r"day.txt line 3: .*File Offset"):
        read(tmp_path, {"day.txt": "\n".join([f"{RAVEN}\tBegin File", *lines])})


def test_empty_files_cover_their_recordings_and_other_files_are_no_annotations(tmp_path):
    others = {"README.txt": "1\t2\tx", "notes.txt": "Day 8: 3, 4", "old.csv": "file,age\na.wav,8"}
    found = read(tmp_path, {"a.txt": "", "b.Table.1.selections.txt": RAVEN} | others)
    assert (rows(found), sorted(found.files)) == ([], ["a.wav", "b.wav"])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": "1\t2\tx\n8\t9.5\ty"}, "a.txt line 2: it ends at 9.5 s, past the end of a.wav"),
        ({"a.TextGrid": TEXTGRID.replace("2.25", "22")}, "a.TextGrid line 17: it ends at 22 s"),
        ({"a.cha": "@Begin\n*CHI:\tno . \x151_9900\x15"}, "a.cha line 2: it ends at 9.9 s"),
        ({"t.csv": "file,start,end\na,1,2\nc,1,2"}, 't.csv line 3: "c" fits no recording'),
        ({"a.5.txt": "1\t2\tx"}, 'a.5.txt line 1: "a.5" fits no recording'),
        ({"a.csv": "start,end\n3,2"}, "a.csv line 2: it runs from 3 to 2 s"),
        ({"a.csv": "start,end\n1,soon"}, 'a.csv line 2: end is "soon"'),
        ({"a.csv": "t0,t1\n1,2"}, 'a.csv has no columns "start" and "end"'),
        ({"a.txt": "1\t2\tx\noops"}, "a.txt line 2: expected a start"),
        ({"a.TextGrid": "ooBinaryFile"}, "a.TextGrid does not open as a TextGrid"),
        ({"a.eaf": "<ANNOTATION"}, "a.eaf does not open as an ELAN file"),
        ({"a.txt": "1\t2", "old/a.txt": "1\t3"}, "a.txt and old/a.txt both fit a.wav"),
        ({"notes.txt": "none"}, "there are no annotations in"),
    ],
)
def test_a_fault_names_its_file_and_line(tmp_path, files, message):
    with pytest.raises(FeatureStoreError, match=message):
        read(tmp_path, files)


def test_folders_tell_recordings_of_one_name_apart(tmp_path):
    names = ["day8/a.wav", "day9/a.wav"]
    assert rows(read(tmp_path, {"day9/labels/a.txt": "1\t2"}, names)) == [["day9/a.wav", 1, 2]]
    with pytest.raises(FeatureStoreError, match='"day7/a" fits no recording'):
        read(tmp_path, {"day7/a.txt": "1\t2"}, names)


def test_marks_drawn_on_time_expanded_audio_are_brought_to_real_time(tmp_path):
    files = {"a.txt": "4\t5\tx\n\\\t100\t200", "b.csv": "start,end\n0.4,0.5"}
    found = read(tmp_path, files, rate=10_000)
    assert rows(found) == [["a.wav", 0.4, 0.5], ["b.wav", 0.4, 0.5]]
    assert found.table["high"][0] == 2000
    with pytest.raises(FeatureStoreError, match="time-expanded.*annotation_time"):
        read(tmp_path, {"a.txt": "0.4\t0.5\tx"}, rate=10_000)
    assert rows(read(tmp_path, {}, rate=10_000, clock="real"))[0] == ["a.wav", 0.4, 0.5]


@given(st.lists(st.integers(0, 10**8), min_size=1), st.sampled_from([",.", ".,", " ,"]))
def test_numbers_read_alike_in_any_locale(values, marks):
    typed = [f"{value / 100:,.2f}".translate(str.maketrans(",.", marks)) for value in values]
    mark = decimal_mark(typed)
    np.testing.assert_allclose([seconds(each, mark) for each in typed], np.array(values) / 100)


def test_a_dataset_reads_annotations_beside_its_audio_and_editing_them_computes_nothing(lab):
    lab.record("a.wav", "b.wav", "pilot/c.wav")
    columns = {"file": "file", "start": "start", "end": "end"}
    lab.sheet("file,start,end\na.wav,0,0.4\nb.wav,,", "recordings/labels.csv", columns=columns)
    lab.dataset |= {"annotations": "recordings", "exclude": "pilot"}
    (lab.audio / "all.csv").write_text("file,start,end,coder\na,0.1,0.2,A\npilot/c.wav,0,9,B")
    store = lab.built()
    assert store.annotations("pups")[["recording", "coder"]].values.tolist() == [["a.wav", "A"]]
    pd.DataFrame({"file": ["b"], "start": 0.2, "end": 0.3}).to_csv(lab.audio / "all.csv")
    assert store.annotations("pups")["recording"].tolist() == ["b.wav"]
    assert lab.counts() == (0, 2, 0)
