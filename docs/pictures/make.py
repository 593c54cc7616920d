"""Makes the manual's pictures again, with the product's own commands.

    python docs/pictures/make.py DATA [mice voices children real_calls three_views]

DATA is the folder that FEATURESTORE_TEST_DATA names. The tutorials' commands are read from their
pages, and what they print is what those pages quote. Pictures of pages need `chromium`.
"""

import base64
import re
import subprocess
import sys
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

PICTURES = Path(__file__).resolve().parent


def run(commands: str, folder: Path) -> None:
    for line in commands.strip().splitlines():
        print(f"$ {line.strip()}", flush=True)
        subprocess.run(line, shell=True, cwd=folder, check=True)


def follow(page: str, folder: Path) -> None:
    text = (PICTURES.parent / page).read_text("utf-8")
    run("".join(re.findall(r"^```sh\n(.*?)^```", text, re.S | re.M)), folder)
    for methods in folder.glob("*/*/methods.md"):
        print(methods.read_text("utf-8"))


def keep(name: str, image: Path | BytesIO) -> None:
    """A palette makes the file several times smaller."""
    with Image.open(image) as opened:
        small = opened.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=4)
        small.save(PICTURES / f"{name}.png", optimize=True)


def keep_first_figure(name: str, page: Path) -> None:
    encoded = page.read_text("utf-8").partition("data:image/png;base64,")[2].partition('"')[0]
    keep(name, BytesIO(base64.b64decode(encoded)))


def keep_top(name: str, page: Path, height: int) -> None:
    with TemporaryDirectory() as profile:
        shot = Path(profile, "page.png")
        options = "--headless --no-sandbox --disable-background-networking --hide-scrollbars"
        places = [f"--user-data-dir={profile}", f"--screenshot={shot}", page.as_uri()]
        command = ["chromium", *options.split(), f"--window-size=1050,{height}", *places]
        subprocess.run(command, check=True, capture_output=True)
        keep(name, shot)


def mice(folder: Path) -> None:
    follow("tutorials/mice.md", folder)
    keep("mice-plot", folder / "plots/recordings.png")
    keep_first_figure("mice-differences", folder / "comparisons/recordings-genotype/report.html")
    keep_top("mice-report", folder / "runs/baseline/report.html", 760)


def voices(folder: Path) -> None:
    follow("tutorials/voices.md", folder)
    keep("voices-plot", folder / "plots/als.png")
    keep_first_figure("voices-differences", folder / "comparisons/als-group/report.html")


def children(folder: Path) -> None:
    run("featurestore init voices --label age_group", folder)
    run("featurestore compare --by age_group --control adult --adjust gender", folder)
    keep_first_figure("children-differences", folder / "comparisons/voices-age_group/report.html")


def real_calls(folder: Path) -> None:
    run("featurestore init mouse_calls\nfeaturestore calls --page calls.html --out c.csv", folder)
    keep_top("calls-page", folder / "calls.html", 850)


def three_views(folder: Path) -> None:
    (folder / "data_catalog.yaml").write_text(
        """
        features:
          short_window: {kind: stft, window: 0.002, bins: 300}
          long_window: {kind: stft, window: 0.05, bins: 300}
          scalogram: {kind: cwt, bins: 300, sigma: 4, rate: 1000, fmin: 1000}
        datasets:
          mouse: {audio: mice, exclude: ["deer*"]}
        """
    )
    views = "-f short_window -f long_window -f scalogram --fmin 30000 --fmax 120000"
    run(f"featurestore build\nfeaturestore plot --only stretch {views} --size 8x6", folder)
    keep("three-views", folder / "plots/mouse.png")


if __name__ == "__main__":
    data, *asked = sys.argv[1:]
    for study in (mice, voices, children, real_calls, three_views):
        if study.__name__ in asked or not asked:
            with TemporaryDirectory() as work:
                for corpus in Path(data).resolve().iterdir():
                    Path(work, corpus.name).symlink_to(corpus)
                study(Path(work))
