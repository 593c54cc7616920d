"""Finds a pretrained speech encoder's files, and reads what it is without loading it."""

import json
import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import xxhash

from featurestore.errors import FeatureStoreError, listing
from featurestore.transforms.device import gist

FAMILIES = ("whisper", "wav2vec2", "hubert", "wavlm")
SETTINGS = ("config.json", "preprocessor_config.json")
WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
"""In order of preference. PyTorch reads the second kind as plain tensors, and runs none of it."""
EXTRA = 'kind: embedding needs an extra. In the repository, run: pip install ".[embeddings]"'
RATE, HOP = 16_000, 320


@dataclass(frozen=True)
class Pretrained:
    folder: Path
    family: str
    depth: int
    width: int
    digest: str
    """Of its weights and its settings."""


def find_pretrained(
    name: str, revision: str | None, beside: str | None, download: bool = True
) -> Pretrained | None:
    """From a folder, or else from the hub. Once downloaded, it is not asked for again."""
    folders = (Path(root, os.path.expanduser(name)) for root in (beside or "", ""))
    folder = next((each for each in folders if (each / SETTINGS[0]).is_file()), None)
    if folder and revision:
        raise FeatureStoreError(f"{name} is a folder, and so has no revision. Leave that key out.")
    folder = folder or _from_hub(name, revision, download)
    if folder is None:
        return None
    if not (weights := _weights(folder)) or not (folder / SETTINGS[1]).is_file():
        raise FeatureStoreError(
            f"{name} lacks its weights or {SETTINGS[1]}. Save both the model and its feature"
            " extractor there, with save_pretrained."
        )
    files = [*(folder / each for each in SETTINGS), *weights]
    return _read(
        name, tuple((path, path.stat().st_size, path.stat().st_mtime_ns) for path in files)
    )


def _weights(folder: Path) -> list[Path]:
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in WEIGHTS)), [])


@lru_cache(64)
def _cached(name: str, revision: str | None) -> Path:
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name, SETTINGS[0], revision=revision)
    folder = Path(config).parent if isinstance(config, str) else None
    if folder is None or not (_weights(folder) and (folder / SETTINGS[1]).is_file()):
        raise FileNotFoundError(name)
    return folder


def _from_hub(name: str, revision: str | None, download: bool) -> Path | None:
    try:
        return _cached(name, revision)
    except (ImportError, OSError, ValueError):
        if not download:
            return None
    try:
        from huggingface_hub import snapshot_download

        # The settings come first, so that an unfit model's gigabytes are never fetched.
        folder = Path(snapshot_download(name, revision=revision, allow_patterns=[*SETTINGS]))
        _architecture(name, folder)
        for pattern in WEIGHTS:
            snapshot_download(name, revision=revision, allow_patterns=[pattern, "*.index.json"])
            if _weights(folder):
                break
    except ImportError:
        raise FeatureStoreError(EXTRA) from None
    except FeatureStoreError:
        raise
    except Exception as error:
        raise FeatureStoreError(
            f'the model "{name}" is no folder here with a {SETTINGS[0]}, and cannot be downloaded'
            f" ({gist(error)})."
            " Check its name and the network, or put a copy in a folder of that name."
        ) from None
    return folder


def _architecture(name: str, folder: Path) -> tuple[str, int, int]:
    try:
        config = json.loads((folder / SETTINGS[0]).read_bytes())
        if (family := config.get("model_type")) not in FAMILIES:
            raise FeatureStoreError(
                f"{name} is a model of type {family}. Use one of these: {listing(FAMILIES)}."
            )
        if family == "whisper":
            return family, config["encoder_layers"], config["d_model"]
        if (config["conv_stride"], config["conv_kernel"]) != (
            [5, *[2] * 6],
            [10, 3, 3, 3, 3, 2, 2],
        ):
            raise FeatureStoreError(f"{name} does not give a frame every 20 ms. Use another model.")
        return family, config["num_hidden_layers"], config["hidden_size"]
    except (OSError, KeyError, json.JSONDecodeError):
        raise FeatureStoreError(f"{name} has no sound {SETTINGS[0]}. Fetch it again.") from None


@lru_cache(64)
def _read(name: str, files: tuple[tuple[Path, int, int], ...]) -> Pretrained:
    from hashlib import file_digest

    folder, digest = files[0][0].parent, xxhash.xxh3_128()
    architecture = _architecture(name, folder)
    for path, *_ in files:
        with path.open("rb") as file:
            file_digest(file, lambda: digest)
    return Pretrained(folder, *architecture, digest.hexdigest())
