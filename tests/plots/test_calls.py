"""Calls and annotations over a feature, and on a page that plays them."""

import os
import re
import shutil
import subprocess
from base64 import b64decode
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
import soundfile

from featurestore import FeatureStoreError
from featurestore.plots import call_page
from featurestore.plots.marks import read_marks
from featurestore.plots.overview import draw_stretch
from featurestore.plots.style import figure
from featurestore.simulate import whistles
from tests.lab import Lab

RATE = 250_000
PITCH = {"a": 50_000, "b": 80_000}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("calls"))
    for name, pitch in PITCH.items():
        samples, _ = whistles(1.5, call_rate=160, pitch=pitch, types=["flat"], sample_rate=RATE)
        lab.record(f"{name}.wav", samples=samples, rate=RATE)
    lab.sheet("path,mouse,genotype,sex\na,a,<b>KO,F\nb,b,WT,M")
    lab.features = {"spec": {"kind": "stft", "window": 0.002, "bins": 100}}
    lab.features |= {"blurred": {"kind": "stft", "window": 0.1}, "calls": {"kind": "calls"}}
    lab.built()
    return lab


@pytest.fixture
def pups(original, tmp_path):
    lab = Lab(shutil.copytree(original.folder, tmp_path / "lab"))
    lab.features, lab.dataset = original.features, dict(original.dataset)
    return lab


def page_of(lab, calls=None):
    store = lab.store()
    calls = store.calls("pups") if calls is None else calls
    call_page.write_call_page(store.dataset("pups"), "calls", calls, lab.folder / "calls.html")
    return (lab.folder / "calls.html").read_text(encoding="utf-8")


def heard(page):
    """The length and the loudest frequency of each sound."""
    for source in re.findall(r'<audio [^>]*base64,(.*?)"', page):
        samples, rate = soundfile.read(BytesIO(b64decode(source)))
        yield len(samples) / rate, np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)


def test_calls_are_boxed_and_annotations_named_where_they_lie(pups):
    (pups.folder / "marks.csv").write_text("file,start,end,label\na.wav,0.2,0.6,$hand$")
    pups.dataset["annotations"] = "marks.csv"
    pups.features = pups.features | {"calls": {"kind": "calls", "annotations": "ignore"}}
    store = pups.store()
    view, calls = store.dataset("pups"), store.calls("pups").query("recording == 'a.wav'")
    with figure(9, 3) as picture:
        marks = read_marks(view, "a.wav", ["calls"])
        draw_stretch(picture, view, "a.wav", ["spec"], 0, 1.5, marks=marks)
    panel = picture.axes[0]
    bars, boxes = ([path.get_extents() for path in own.get_paths()] for own in panel.collections)
    assert [(bar.x0, bar.x1) for bar in bars] == [(0.2, 0.6)]
    for box, call in zip(boxes, calls.itertuples(), strict=True):
        assert (box.x0, box.x1) == (call.start, call.end)
        assert box.y0 < call.mean_frequency / (RATE / 2) < box.y1 < box.y0 + 0.1
    assert {text.get_text() for text in panel.texts} == {"$hand$", *calls["type"]}


def test_by_default_a_thin_whistle_is_drawn_thin(pups):
    assert "name it with -f: blurred" in pups.invoke("plot", "--only", "stretch").stderr
    drawn = pd.read_csv(pups.folder / "plots/figures/pups.csv", low_memory=False).query(
        "part == 'stretch'"
    )
    loudest = drawn[drawn["time"] == drawn["time"][drawn["value"].idxmax()]]
    bright = loudest["frequency"][loudest["value"] > loudest["value"].max() - 15]
    assert bright.max() - bright.min() <= 2500


@pytest.mark.filterwarnings("ignore:pups. there is no audio")
@pytest.mark.parametrize("audio", ["copied", "archived", "changed"])
def test_each_call_is_heard_twenty_times_slower_and_lower(pups, audio):
    if audio == "archived":
        shutil.rmtree(pups.audio)
    elif audio == "changed":
        pups.record("a.wav", "b.wav", seconds=1.5, rate=RATE)
    calls = pups.store().calls("pups")
    page = page_of(pups)
    assert page.count("Rebuilt, not recorded") == (0 if audio == "copied" else 8)
    lengths, pitches = np.transpose([*heard(page)])
    assert np.sort(lengths) == pytest.approx(np.sort(calls["duration"] + 0.03) * 20, abs=0.01)
    assert np.sort(pitches) == pytest.approx(np.sort(calls["mean_frequency"]) / 20, rel=0.02)
    assert page.index("<h2>WT</h2>") < page.index("<h2>&lt;b&gt;KO</h2>")


def test_the_doubtful_come_first_and_many_calls_make_no_larger_page(pups, monkeypatch):
    monkeypatch.setattr(call_page, "MOST_DOUBTFUL", 3)
    monkeypatch.setattr(call_page, "MOST_SAMPLED", 4)
    calls = pd.concat([pups.store().calls("pups")] * 125)
    page = page_of(pups, calls.assign(doubt=np.arange(1000) // 10 / 100, type="flat"))
    doubts = re.findall(r"doubt&nbsp;([\d.]+)", page)
    assert (doubts[:3], len(doubts)) == (["0.99"] * 3, 3 + 4)
    assert "No call was found" in page_of(pups, calls[:0])


def test_the_calls_command_writes_the_page_by_any_columns(pups, monkeypatch):
    monkeypatch.chdir(pups.folder)
    pups.invoke("calls", "--page", "page.html", "--by", "label", "--by", "sex", "--workers", 1)
    assert "<h2>WT, M</h2>" in (pups.folder / "page.html").read_text(encoding="utf-8")
    with pytest.raises(FeatureStoreError, match="Give --page"):
        pups.invoke("calls", "--by", "sex")


def test_the_page_replaces_no_other_file(pups):
    (pups.folder / "calls.html").write_text("<!doctype html>mine")
    with pytest.raises(FeatureStoreError, match="is not a page of calls"):
        page_of(pups)


def test_a_browser_decodes_every_sound(pups):
    browser = shutil.which("chromium") or pytest.skip("chromium is not on the PATH")
    page_of(pups)
    # The page forbids scripts, so a frame around it loads the sounds, under the page's own policy.
    (pups.folder / "frame.html").write_text(
        """<iframe src="calls.html" onload="
            Promise.all([...contentDocument.querySelectorAll('audio')].map(sound =>
                new Promise(done => {
                    sound.oncanplaythrough = sound.onerror = () => done(sound.duration > 1);
                    sound.preload = 'auto';
                    sound.load();
                })
            )).then(all => { console.log(all.filter(Boolean).length + ' decoded'); window.close() })
        "></iframe>"""
    )
    flags = ["--headless", "--disable-background-networking", "--allow-file-access-from-files"]
    flags += ["--no-sandbox"] * (os.name == "posix" and os.geteuid() == 0)
    flags += [f"--user-data-dir={pups.folder / 'profile'}", "--enable-logging=stderr"]
    address = (pups.folder / "frame.html").as_uri()
    shown = subprocess.run([browser, *flags, address], capture_output=True, text=True, timeout=120)
    assert '"8 decoded"' in shown.stderr
