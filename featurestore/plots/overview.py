"""The picture that `featurestore plot` saves: a stretch of a recording, and mean spectra."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import pandas as pd
from matplotlib.figure import Figure, SubFigure

from featurestore.axes import FREQUENCY, TIME
from featurestore.errors import FeatureStoreError, listing, suggest
from featurestore.outputs import Output
from featurestore.plots.feature import USUAL_LOOK, Look, draw_frames, frequency_unit, level_units
from featurestore.plots.marks import busiest, draw_marks, read_marks
from featurestore.plots.saving import FIGURE, figure_files, saver
from featurestore.plots.spectra import draw_spectra
from featurestore.plots.style import POINTS, figure
from featurestore.reading.contents import FeatureStatus, statuses
from featurestore.reading.reader import Reader
from featurestore.reading.stretches import Choice
from featurestore.reading.view import DatasetView
from featurestore.settings import as_tuple
from featurestore.text import printable
from featurestore.transforms.calls import Calls
from featurestore.transforms.cwt import Cwt
from featurestore.transforms.embedding import Embedding
from featurestore.transforms.mel import Mel
from featurestore.transforms.spectral import Spectral

PARTS = ("stretch", "spectra")
FORMATS = (".png", ".pdf", ".svg", ".jpg")
USUAL_PANELS, MOST_PANELS = 9, 30
MARK = "Drawn by featurestore plot"
PICTURE = Output("a picture from featurestore plot", b"(?s).*?" + MARK.encode())
USUAL_SECONDS, ULTRASONIC_SECONDS = 2.0, 1.0
FEWEST_FRAMES = 10
USUAL_DPI, PRINT_DPI = 150, 300
SMALLEST_POINTS = 5
MOST_PIXELS = 100_000_000
ULTRASOUND = 96_000
"""Audio that is sampled faster is taken to hold whistles, and other audio voices."""
WHISTLE_SWEEP, VOICE_SWEEP = 4, 1
"""Such a sound moves by about this many times the recorded range of frequencies a second."""
INCHES = {"in": 1, "cm": 1 / 2.54, "mm": 1 / 25.4}


def save_overview(
    store: Reader,
    dataset: str | None = None,
    recording: str | None = None,
    *,
    features: Sequence[str] = (),
    start: float | None = None,
    length: float | None = None,
    by: str | Sequence[str] = (),
    within: Choice = None,
    outside: Choice = None,
    only: str | None = None,
    look: Look = USUAL_LOOK,
    marks: bool = True,
    size: str | None = None,
    dpi: int | None = None,
    out: Path | None = None,
    tell: Callable[[str], None] = lambda note: None,
) -> Path:
    """Save a stretch of one recording above the groups' mean spectra, and return the file."""
    if only not in (None, *PARTS):
        raise FeatureStoreError(f'There is no part "{only}" to draw. {suggest(str(only), PARTS)}')
    if length is not None and not 0 < length < math.inf:
        raise FeatureStoreError(f"length is {length:g} s. Give a positive number of seconds.")
    if start is not None and not 0 <= start < math.inf:
        raise FeatureStoreError(f"start is {start:g} s. Give a number of seconds, from 0 on.")
    view, built = _built(store, dataset)
    file, named = _file(out or store.catalog.folder / "plots", view.name)
    PICTURE.check(file)
    for each in () if named else figure_files(file.stem):
        FIGURE.check(file.parent / each)
    names, calls = _chosen(view, built, store.catalog.expanded(features))
    if not features and set(names) <= set(calls):
        tell("Only the calls are built. To draw them over a spectrogram, run `featurestore build`.")
    spectral = [name for name in names if store.catalog.feature(name).has_spectrum]
    for_spectra = {"--by": by, "--within": within, "--outside": outside}
    for_levels = {"--fmin": look.fmin, "--fmax": look.fmax, "--contrast": look.contrast}
    if only == "spectra":
        for_stretch = {"RECORDING": recording, "--cmap": look.cmap, "--contrast": look.contrast}
        _refuse(for_stretch | {"--no-marks": not marks or None}, "--only spectra draws no stretch")
        if features and calls:
            _refuse(
                {f"-f {calls[0]}": set(calls) & set(features) or None}, "calls have no spectrum"
            )
    elif only == "stretch":
        _refuse(for_spectra, "--only stretch draws no spectra")
    if not spectral and only != "spectra":
        _refuse(for_spectra | for_levels, f"{listing(names)} has no spectrum")
        if all(built[name].width == 1 for name in names):
            _refuse({"--cmap": look.cmap}, f"{listing(names)} is drawn as a line")
    if not marks:
        hidden = [name for name in calls if name in features and name not in names]
        _refuse({f"-f {name}": name for name in hidden}, "--no-marks hides calls")

    averaged = [min(spectral, key=lambda name: _blur(view, name))] if spectral else []
    if only:
        averaged = [] if only == "stretch" else names if features or not averaged else averaged
    rows, columns = grid_shape(len(names))
    heights = [0.5 + (3.3 if rows == 1 else 2.6) * rows] * (only != "spectra")
    heights += [3.4] * len(averaged)
    usual = 9 if only == "spectra" else max(9, 4.4 * columns), sum(heights)
    inches = _inches(size) if size else usual
    # Text shrinks with a small picture, as far as journals allow.
    shrunk = min(inches[0] / usual[0], inches[1] / usual[1])
    points = min(max(1.3 * shrunk * POINTS, SMALLEST_POINTS), POINTS)
    with figure(*inches, _dpi(dpi, inches, file), points) as picture:
        places = [*picture.subfigures(len(heights), squeeze=False, height_ratios=heights).ravel()]
        numbers = []
        if only != "spectra":
            recording = view.recording(recording) if recording else _typical(view)
            shown = read_marks(view, recording, calls) if marks else None
            place = places.pop(0)
            numbers += draw_stretch(place, view, recording, names, start, length, look, shown)
        limits = {"start": start or 0, "end": length and (start or 0) + length}
        limits |= {"within": within, "outside": outside}  # type: ignore[dict-item]
        for place, name in zip(places, averaged, strict=True):
            groups = list(dict.fromkeys(as_tuple(by))) or ["label"]
            drawn = draw_spectra(place.subplots(), view, name, groups, look, **limits)
            numbers.append(drawn.assign(part="spectra", feature=name))
        save_picture(picture, file)
        if not named:
            table = pd.concat(numbers).set_index(["part", "feature"]).reset_index()
            saver(file.parent, file.stem)(picture, table)
    if not features and (left := [name for name in built if name not in (*names, *calls)]):
        tell(f"Also built, and drawn if you name it with -f: {listing(left, 12)}.")
    return file


def _refuse(options: Mapping[str, object], reason: str) -> None:
    if given := [name for name, value in options.items() if value not in (None, (), [])]:
        raise FeatureStoreError(f"{listing(given)} would do nothing, since {reason}. Leave it out.")


def _built(store: Reader, dataset: str | None) -> tuple[DatasetView, dict[str, FeatureStatus]]:
    """The dataset, or else the first that is built, and the features that it has."""
    for name in [dataset] if dataset else store.catalog.datasets:
        if built := {each.feature: each for each in statuses(store.refs, name) if each.cached}:
            return store.dataset(name), built
    raise FeatureStoreError("Nothing is built yet. Run `featurestore build` first.")


def _chosen(
    view: DatasetView, built: Mapping[str, FeatureStatus], asked: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The features that get a panel, and the one whose calls are drawn over them."""
    if len(asked) > MOST_PANELS:
        raise FeatureStoreError(f"{len(asked)} features are too many. Choose up to {MOST_PANELS}.")
    if unbuilt := [name for name in asked if name not in built]:
        raise FeatureStoreError(
            f"{unbuilt[0]} is not built for {view.name}. List it in the dataset's features, and "
            "run `featurestore build`."
        )
    whole = [name for name, own in built.items() if own.cached == own.recordings] or [*built]

    def of_kind(kind: type | tuple[type, ...], names: Sequence[str]) -> list[str]:
        return [name for name in names if isinstance(view.catalog.feature(name), kind)]

    calls = of_kind(Calls, asked) or of_kind(Calls, whole)[:1]
    if len(calls) > 1:
        raise FeatureStoreError(f"The calls of {listing(calls)} would cover each other. Name one.")
    if names := [name for name in asked if name not in calls]:
        return names, calls
    spectral = sorted(
        [own for own in whole if view.catalog.feature(own).has_spectrum],
        key=lambda name: _blur(view, name),
    )
    # MFCCs and embeddings are for models. The eye can read nothing from them.
    unreadable = of_kind((Mel, Embedding), whole) if spectral else []
    others = [
        name for name in whole if name not in (*spectral, *unreadable, *of_kind(Calls, whole))
    ]
    return [*spectral[:1], *others][:USUAL_PANELS] or calls, calls


def _blur(view: DatasetView, name: str) -> float:
    """About how thick a feature draws a thin whistle, as a share of its frequency axis."""
    shortest = min(view.audio.values(), key=lambda info: info.duration)
    settings: Any = view.catalog.feature(name)
    rate = settings.sample_rate or shortest.sample_rate
    axes, top = settings.axes(shortest.sample_rate), settings.top(rate)
    if isinstance(settings, Cwt):
        # The width at half height of the wavelet in the middle of the range.
        seconds, hertz = axes.step, 0.375 * (settings.fmin + top) / 2 / settings.sigma
    else:
        seconds = getattr(settings, "window", axes.step)
        hertz = 1 / seconds
    span = top - settings.fmin
    sweep = WHISTLE_SWEEP if shortest.sample_rate > ULTRASOUND else VOICE_SWEEP
    blur = math.hypot(hertz, span / len(axes.ticks), sweep * rate / 2 * seconds) / span
    return blur + isinstance(settings, Mel) + 1000 * (shortest.duration < 2 * axes.step)


def _typical(view: DatasetView) -> str:
    """The first recording that is not among the shortest."""
    usual = median(info.duration for info in view.audio.values())
    return min(name for name, info in view.audio.items() if info.duration >= usual / 2)


def _file(out: Path, dataset: str) -> tuple[Path, bool]:
    """The picture's path, and whether the user named it rather than its folder."""
    if out.is_dir() or not out.suffix:
        return out / f"{dataset}.png", False
    if out.suffix.lower() not in FORMATS:
        raise FeatureStoreError(f"Cannot save a picture as {out.name}. Use {', '.join(FORMATS)}.")
    return out, True


def _inches(size: str) -> tuple[float, float]:
    number = r"\s*(\d+\.?\d*)\s*"
    if found := re.fullmatch(rf"{number}[x,\u00d7]{number}(in|cm|mm)?\s*", size.lower()):
        width, height = (float(each) * INCHES[found[3] or "in"] for each in found.group(1, 2))
        if min(width, height) >= 1.5 and max(width, height) <= 100:
            return width, height
    raise FeatureStoreError(
        f'--size: expected a width and a height of 1.5 to 100 inches, not "{size}". Write 7x4 for'
        " inches, or 18x10cm."
    )


def _dpi(dpi: int | None, inches: tuple[float, float], file: Path) -> int:
    most = int(math.sqrt(MOST_PIXELS / math.prod(inches)))
    if dpi is None:
        return min(PRINT_DPI if file.suffix.lower() in (".pdf", ".svg") else USUAL_DPI, most)
    if not 30 <= dpi <= most:
        raise FeatureStoreError(f"--dpi is {dpi}. At this size, use 30 to {most:,}.")
    return dpi


def save_picture(picture: Figure, path: Path) -> None:
    # Matplotlib writes no metadata into a JPEG, but Pillow writes a comment.
    jpeg = path.suffix.lower() == ".jpg"
    mark: Any = {"pil_kwargs": {"comment": MARK}} if jpeg else {"metadata": {"Creator": MARK}}
    with PICTURE.writing(path) as staged:
        picture.savefig(staged, **mark)


def grid_shape(panels: int) -> tuple[int, int]:
    """Rows and columns. A few panels each take the whole width, which a call's shape needs."""
    columns = 1 if panels <= 3 else 2 if panels <= 8 else 3
    return -(-panels // columns), columns


def draw_stretch(
    place: SubFigure,
    view: DatasetView,
    recording: str,
    features: Sequence[str],
    start: float | None = None,
    length: float | None = None,
    look: Look = USUAL_LOOK,
    marks: pd.DataFrame | None = None,
) -> list[pd.DataFrame]:
    """Only the frames in the stretch are read. By default it suits the coarsest feature."""
    entries = {name: view.entry(name, recording) for name in features}
    duration = view.audio[recording].duration
    if length is None:
        usual = (
            ULTRASONIC_SECONDS if view.audio[recording].sample_rate > ULTRASOUND else USUAL_SECONDS
        )
        length = max(usual, *(FEWEST_FRAMES * each.axes.step for each in entries.values()))
        if start is None and marks is not None:
            start = min(busiest(marks, length), max(round(duration - length, 2), 0))
    start = start or 0.0
    if start >= duration:
        raise FeatureStoreError(
            f"start is {start:g} s, but {recording} lasts {duration:.6g} s. Start within it."
        )
    end = min(start + length, duration)
    if marks is not None:
        marks = marks[(marks["end"] >= start) & (marks["start"] <= end)]

    numbers = []
    panels = place.subplots(*grid_shape(len(entries)), squeeze=False).ravel()
    for panel, (name, entry) in zip(panels, entries.items(), strict=False):
        axes, settings = entry.axes, view.feature(name).settings
        first = max(math.floor((start - axes.start) / axes.step), 0)
        stop = min(math.ceil((end - axes.start) / axes.step) + 1, entry.frames)
        levels = settings if isinstance(settings, Spectral) else None
        units = level_units(settings)
        drawn = draw_frames(panel, entry.read, axes, first, stop - first, units, look, levels)
        numbers.append(drawn.assign(part="stretch", feature=name))
        panel.set(title=name, xlim=(start, end))
        if marks is not None and len(marks) and len(drawn):
            in_khz = panel.get_ylabel() == frequency_unit(math.inf)[1]
            draw_marks(panel, marks, (1000 if in_khz else 1) if axes.name == FREQUENCY else None)
    for panel in panels[len(entries) :]:
        panel.remove()
    if marks is not None and len(marks):
        if (legend := panels[0].get_legend_handles_labels())[0]:
            place.legend(*legend, loc="outside lower right", ncols=2)
        rows = marks.rename(columns={"source": "feature", "start": TIME})
        numbers.append(rows.assign(part="marks").dropna(axis=1, how="all"))
    place.suptitle(printable(f"{view.name}: {recording}, {start:g} to {end:.6g} s"))
    return numbers
