"""The transforms on inputs that they were not tuned to. `python -m benchmarks.untuned`."""

from functools import partial

import numpy as np

import featurestore
from benchmarks.harness import duration
from benchmarks.transforms import PEER_BLOCK, beside_fcwt, fastest, scipy_bands

# The sample rate, the seconds, and the settings.
SPECTROGRAMS = [
    (16_000, 0.2, {"window": 0.03, "bins": 80}),
    (16_000, 3600, {"window": 0.03, "bins": 80}),
    (44_100, 60, {"window": 0.025, "bins": 100}),
    (250_000, 20, {"window": 0.004, "bins": 50}),
    (500_000, 10, {"window": 0.1, "bins": 2000}),
    (300_000, 10, {"window": 3001 / 300_000, "bins": 100}),
]
SCALOGRAMS = [
    (16_000, 0.2, {}),
    (16_000, 3600, {}),
    (16_000, 3, {}),
    (250_000, 0.2, {}),
    (44_100, 60, {}),
    (22_050, 60, {"bins": 20, "fmin": 100}),
    (250_000, 10, {"bins": 50}),
    (500_000, 5, {"bins": 2000}),
    (300_000, 10, {"fmin": 60_000, "fmax": 70_000}),
]


def main() -> None:
    print("| Transform | Audio | Settings | Ours | Speed-up |\n|---|---|---|--:|--:|")
    random = np.random.default_rng(0)
    for kind, cases in [("stft", SPECTROGRAMS), ("cwt", SCALOGRAMS)]:
        for rate, seconds, settings in cases:
            samples = random.standard_normal(round(rate * seconds), np.float32) / 10
            ours = partial(getattr(featurestore, kind), samples, rate, device="cpu", **settings)
            repeats = 1 if seconds > 100 else 5
            if kind == "stft":
                peer = partial(scipy_bands, samples, rate, **settings)
                own, theirs = fastest(ours, peer, repeats=repeats)
            else:
                blocks = np.resize(samples, (4, PEER_BLOCK))
                how = {"rate": rate, "repeats": repeats} | settings
                own, theirs = beside_fcwt(ours, len(samples), blocks, **how)
            given = ", ".join(f"{key} {value:g}" for key, value in settings.items()) or "defaults"
            audio = f"{seconds:,g} s at {rate / 1000:g} kHz"
            ratio = theirs / own
            print(f"| `{kind}` | {audio} | {given} | {duration(own)} | {ratio:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
