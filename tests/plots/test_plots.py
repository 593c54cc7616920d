from itertools import product

import numpy as np
import pandas as pd
import pytest
import soundfile
from matplotlib.image import imread
from typer.testing import CliRunner

from featurestore import FeatureStore, FeatureStoreError
from featurestore.axes import Axes
from featurestore.comparisons.question import Question, Study
from featurestore.plots.feature import Look, draw_feature
from featurestore.plots.overview import FORMATS, draw_stretch, save_overview
from featurestore.plots.spectra import draw_spectra, subject_spectra
from featurestore.plots.style import COLOURS, figure, png
from featurestore.storage.entry import Entry
from flows.cli import app

CATALOG = """
features:
  fine: {kind: stft, window: 0.02, bins: 40}
  slow: {kind: stft, window: 4, bins: 10, scale: db, power: 2}
  wave: {kind: waveform}
  spare: {kind: stft, window: 0.5}
datasets:
  tones: {audio: audio, pattern: "{label}-{subject}-*", features: [fine, slow, wave]}
"""


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Group A is one loud subject with three files, and one 20 dB quieter with one."""
    folder = tmp_path_factory.mktemp("plots")
    (folder / "audio").mkdir()
    tone = np.sin(2 * np.pi * 1050 * np.arange(8000 * 3) / 8000)
    levels = {"A-a-1": 0.5, "A-a-2": 0.5, "A-a-3": 0.5, "A-b-1": 0.05, "_$x^$-c-1": 0.5}
    for name, level in levels.items():
        soundfile.write(folder / "audio" / f"{name}.wav", level * tone, 8000)
    (folder / "data_catalog.yaml").write_text(CATALOG)
    store = FeatureStore(folder / "data_catalog.yaml")
    store.build(workers=1, device="cpu")
    return store


def test_subjects_weigh_the_same_however_many_files_they_have(store):
    spectra = subject_spectra(store.dataset("tones"), "fine")
    assert set(spectra.idxmax(axis=1)) == {1050}
    means = spectra.groupby("group").mean()[1050]
    assert means["_$x^$"] - means["A"] == pytest.approx(10, abs=0.01)


def test_a_stretch_reads_only_its_own_frames_and_labels_its_axes(store, monkeypatch):
    asked, read = [], Entry.read
    monkeypatch.setattr(Entry, "read", lambda own, a, b: asked.append(b - a) or read(own, a, b))
    with figure(9, 3) as picture:
        draw_stretch(picture, store.dataset("tones"), "A-a-1.wav", ["fine", "wave"], 1, 0.5)
    assert asked == [pytest.approx(50, abs=2), pytest.approx(4000, abs=2)]
    fine, wave = picture.axes[:2]
    assert (fine.get_xlabel(), fine.get_ylabel()) == ("Time (s)", "Frequency (kHz)")
    assert fine.get_xlim() == wave.get_xlim() == (1, 1.5)
    assert fine.get_ylim() == (0, 4)


def test_a_single_loud_frame_shows_at_its_time_in_a_long_stretch():
    values = np.zeros((100_001, 2), np.float32)
    values[70_000, 1] = 1
    with figure(24, 3) as picture:
        panel = picture.subplots()
        draw_feature(panel, values, Axes(0.005, 0.01, "frequency", (50.0, 150.0), "Hz"), first=100)
        picture.draw_without_rendering()
    (image,) = panel.images
    left, right, _, _ = image.get_extent()
    row = image.get_array()[-1]
    assert len(row) <= panel.bbox.width
    assert left + (row.argmax() + 0.5) / len(row) * (right - left) == pytest.approx(701, abs=0.3)


def test_measures_with_gaps_are_drawn_by_name():
    values = np.array([[100, np.nan], [200, np.nan], [np.nan, np.nan]], np.float32)
    with figure(4, 3) as picture:
        panel = picture.subplots()
        draw_feature(panel, values, Axes(0, 0.01, "measure", ("pitch", "jitter")))
        assert png(picture).startswith(b"\x89PNG")
    assert [tick.get_text() for tick in panel.get_yticklabels()] == ["pitch", "jitter"]


def test_plot_needs_no_arguments(store):
    result = CliRunner().invoke(app, ["plot", "--catalog", str(store.catalog.path)])
    file = store.catalog.folder / "plots" / "tones.png"
    assert result.stdout.strip() == str(file)
    assert file.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("suffix", FORMATS)
def test_plot_replaces_its_own_picture_and_no_other(store, tmp_path, suffix):
    file = tmp_path / f"figure{suffix}"
    first = save_overview(store, only="spectra", out=file).read_bytes()
    assert save_overview(store, only="stretch", features=["fine"], out=file).read_bytes() != first
    with figure(1, 1) as mine:
        mine.savefig(file)
    before = file.read_bytes()
    with pytest.raises(FeatureStoreError, match="is not a picture from featurestore plot"):
        save_overview(store, out=file)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_the_range_contrast_and_colours_are_those_asked_for_and_levels_are_in_db(store):
    view, look = store.dataset("tones"), Look(500, 2500, contrast=30, cmap="gray_r")
    with figure(9, 3) as picture:
        (drawn,) = draw_stretch(picture, view, "A-a-1.wav", ["fine"], look=look)
    (image,) = picture.axes[0].images
    level = subject_spectra(view, "fine").loc[("A", "a"), 1050]
    assert image.get_clim() == pytest.approx((level - 30, level), abs=0.1)
    assert (picture.axes[0].get_ylim(), image.cmap.name) == ((0.5, 2.5), "gray_r")
    assert (drawn["frequency"].min(), drawn["frequency"].max()) == (550, 2450)
    assert picture.axes[1].get_ylabel().startswith("Level (dB")


def test_size_and_dpi_give_the_pixels(store, tmp_path):
    file = save_overview(
        store, only="spectra", size="12.7 x 10.16 cm", dpi=50, out=tmp_path / "a.png"
    )
    assert imread(file).shape[:2] == (200, 250)


def test_spectra_cover_only_the_time_asked_for_and_group_by_two_columns(lab):
    rising = np.sin(2 * np.pi * np.repeat([1000, 3000], 8000) * np.arange(16_000) / 16_000) / 2
    lab.record("a.wav", "b.wav", "c.wav", samples=rising)
    lab.sheet("path,mouse,genotype,sex\na,a,WT,F\nb,b,WT,M\nc,c,KO,")
    lab.built()
    for start, peak in ((0, 1000), (0.55, 3000)):
        words = f"plot --only spectra --by label --by sex --start {start} --length 0.4"
        lab.invoke(*words.split())
        drawn = pd.read_csv(lab.folder / "plots/figures/pups.csv")
        levels = drawn.pivot(index="frequency", columns="group", values="value")
        assert list(levels) == ["KO, no sex", "WT, F", "WT, M"]
        assert (levels.loc[peak] > levels.loc[4000 - peak] + 30).all()


@pytest.mark.parametrize(
    ("by", "order"), [("label", ["WT", "HET", "KO"]), ("age", ["P4", "P8", "P12"])]
)
def test_groups_have_the_order_and_colours_that_they_have_in_a_comparison(lab, by, order):
    pups = list(enumerate(product(["KO", "WT", "HET"], ["P12", "P4", "P8"])))
    lab.record(*(f"m{number}.wav" for number, _ in pups))
    rows = (f"m{number},m{number},{genotype},{age}" for number, (genotype, age) in pups)
    lab.sheet("\n".join(["path,mouse,genotype,age", *rows]))
    view = lab.built().dataset("pups")
    with figure(6, 3) as picture:
        draw_spectra(panel := picture.subplots(), view, "spec", [by])
    assert [text.get_text().split()[0] for text in panel.get_legend().get_texts()] == order
    assert [line.get_color() for line in panel.lines] == list(COLOURS[:3])
    factors = Study(view, Question(dataset="pups", by=by)).design.factors
    assert list(factors[panel.get_legend().get_title().get_text()].cat.categories) == order


def test_voices_get_their_spectrogram_and_no_mfccs_by_default(lab):
    lab.record("a.wav")
    lab.sheet("path,mouse,genotype\na,a,WT")
    lab.features = {
        "scalogram": {"kind": "cwt", "bins": 80, "fmin": 100},
        "spectrogram": {"kind": "stft", "window": 0.03, "bins": 80},
        "mfcc": {"kind": "mel", "window": 0.025, "mfccs": 20},
    }
    save_overview(lab.built(), only="stretch", tell=(notes := []).append)
    assert notes == ["Also built, and drawn if you name it with -f: scalogram, mfcc."]


def test_names_stay_text(store, tmp_path):
    picture = save_overview(store, only="spectra", out=tmp_path / "groups.svg").read_text()
    assert "_$x^$ (1 subject)" in picture


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"recording": "A-a-1"}, 'Did you mean "A-a-1.wav"'),
        ({"features": ["fien"]}, 'Did you mean "fine"'),
        ({"features": ["spare"]}, "spare is not built for tones"),
        ({"start": 5}, "lasts 3 s"),
        ({"length": float("nan")}, "positive number of seconds"),
        ({"by": "lable"}, 'Did you mean "label"'),
        ({"only": "stretch", "by": ["label"]}, "--by would do nothing"),
        ({"only": "spectra", "recording": "A-a-1.wav"}, "RECORDING would do nothing"),
        ({"only": "spectra", "look": Look(contrast=30)}, "--contrast would do nothing"),
        ({"only": "spectra", "features": ["fine", "wave"]}, "wave has no spectrum"),
        ({"only": "spectra", "start": 5}, "No recording has a frame of fine"),
        ({"features": ["wave"], "look": Look(fmin=0)}, "--fmin would do nothing"),
        ({"look": Look(fmin=1, fmax=3)}, "Give both in Hz"),
        ({"size": "1200x800"}, "Write 7x4 for inches"),
        ({"dpi": 100_000}, "At this size, use 30 to"),
        ({"only": "spectrum"}, 'Did you mean "spectra"'),
        ({"only": "spectra", "features": ["wave"]}, "wave has no spectrum"),
    ],
)
def test_a_wrong_choice_is_named_and_writes_nothing(store, tmp_path, choices, message):
    with pytest.raises(FeatureStoreError, match=message):
        save_overview(store, out=tmp_path, **choices)
    assert not list(tmp_path.iterdir())
