"""The mouse paper's table of settings, on simulated pups.

Run it with `python -m benchmarks.resolution FOLDER`. Options of `featurestore train` may follow.
"""

import argparse
import shutil
from pathlib import Path

from featurestore.simulate import write_cohort
from flows.cli import app

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the recordings, the store and the runs")
    given, options = parser.parse_known_args()
    catalog = given.folder / "resolution.yaml"
    if not catalog.exists():
        if given.folder.is_dir() and any(given.folder.iterdir()):
            parser.error(f"{given.folder} holds other files. Name a new or empty folder.")
        write_cohort(given.folder, subjects=40, seconds=4.6)
        shutil.copy(Path(__file__).with_suffix(".yaml"), catalog)
    app(["train", "resolution", "--catalog", str(catalog), *options])
