"""The peers of a whole build, as scripts on two processes: `recipes.py NAME OUT SETTINGS`."""

import json
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path


def published(out: Path, settings: list[dict]) -> None:
    """SciPy on 30 s clips every 15 s, averaged into bands and saved as .npy."""
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(partial(_clips, out, settings), Path("recordings").iterdir()))


def _clips(out: Path, settings: list[dict], path: Path) -> None:
    import numpy as np
    from scipy import signal
    from scipy.io import wavfile

    rate, samples = wavfile.read(path)
    for start in range(0, len(samples) - 30 * rate + 1, 15 * rate):
        clip = samples[start : start + 30 * rate].astype(np.float32)
        for number, setting in enumerate(settings):
            size, bins = round(setting["window"] * rate), setting["bins"]
            spectrum = signal.spectrogram(
                clip, rate, nperseg=size, noverlap=size // 2, mode="magnitude"
            )[2]
            bands = spectrum[:-1].T.reshape(spectrum.shape[1], bins, -1).mean(axis=2)
            np.save(out / f"{path.stem}-{start}-{number}.npy", np.log10(1 + bands))


def lhotse(out: Path, settings: list[dict]) -> None:
    """A pass for each setting, with one pool kept for all and its fastest writer.

    Each pass saves its manifest, without which lhotse cannot find the features again.
    """
    import torch
    from lhotse import CutSet, Fbank, FbankConfig, NumpyFilesWriter, RecordingSet
    from lhotse.audio import set_current_audio_backend

    torch.set_num_threads(1)
    set_current_audio_backend("LibsndfileBackend")
    cuts = CutSet.from_manifests(RecordingSet.from_dir("recordings", "*.wav", num_jobs=2))
    with ProcessPoolExecutor(2) as pool:
        for number, setting in enumerate(settings):
            window, bins = setting["window"], setting["bins"]
            config = FbankConfig(frame_length=window, frame_shift=window / 2, num_filters=bins)
            cuts.compute_and_store_features(
                Fbank(config),
                out / str(number),
                num_jobs=2,
                executor=pool,
                storage_type=NumpyFilesWriter,
                progress_bar=False,
            ).to_file(out / f"{number}.jsonl")


if __name__ == "__main__":
    # Forked workers start at once, and keep the peer's settings. Other starts slow lhotse tenfold.
    multiprocessing.set_start_method("fork" if sys.platform == "linux" else "spawn")
    Path(sys.argv[2]).mkdir()
    {"published": published, "lhotse": lhotse}[sys.argv[1]](
        Path(sys.argv[2]), json.loads(sys.argv[3])
    )
