"""The transforms' worst error against their float64 definition, in every row of whole clips."""

import argparse
from pathlib import Path

import numpy as np
import soundfile

import featurestore
from benchmarks.transforms import PUBLISHED
from tests import reference


def errors(path: Path, device: str) -> tuple[np.ndarray, tuple[float, float]]:
    """The (99th percentile, worst) error in dB of the spectrograms and of the scalogram."""
    samples, rate = soundfile.read(path)
    spectrograms = []
    for settings in PUBLISHED:
        if settings["window"] * rate / 2 >= settings["bins"] and settings["window"] * rate <= len(
            samples
        ):
            ours = featurestore.stft(samples, rate, scale="linear", **settings)
            spectrograms.append(
                reference.error_db(ours, reference.stft(samples, rate, **settings)[2])
            )
    ours = featurestore.cwt(samples, rate, scale="linear", device=device)
    return np.max(spectrograms, axis=0), reference.error_db(ours, reference.cwt(samples, rate)[2])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="folders of mono WAV files")
    parser.add_argument("--most", type=int, default=6, help="clips to take from each folder")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    for folder in arguments.folders:
        paths = sorted(folder.rglob("*.[wW][aA][vV]"))
        paths = paths[:: -(-len(paths) // arguments.most)]
        stft, cwt = np.max([errors(path, arguments.device) for path in paths], axis=0)
        print(f"{folder.name}, {len(paths)} clips: stft {stft[0]:.1g} / {stft[1]:.1g} dB, ", end="")
        print(f"cwt {cwt[0]:.2g} / {cwt[1]:.2g} dB (99th percentile / worst)")
