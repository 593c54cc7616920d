"""Chooses between the processor and a GPU: NVIDIA's (`cuda`) or Apple's (`mps`)."""

import platform
import re
from functools import cache

import numpy as np

from featurestore.errors import FeatureStoreError, suggest

GPUS = ("cuda", "mps")
DEVICES = ("auto", "cpu", *GPUS)
WORTH_A_GPU = 2**23
"""In samples. Shorter recordings take the processor less time than CUDA takes to start."""
GPU_FAULTS = (MemoryError, RuntimeError)
"""A full GPU raises either, as cuFFT, cuBLAS and cuDNN each report it in their own way."""
FAULTS = {"cuda": GPU_FAULTS, "mps": (*GPU_FAULTS, TypeError)}
"""Apple's GPU refuses float64 with a TypeError."""
NO_APPLE_GPU = "it is Apple's GPU. Use a Mac with Apple silicon and macOS 14 or later"


def check_device(device: str) -> None:
    if device not in DEVICES:
        raise FeatureStoreError(f'unknown device "{device}". {suggest(str(device), DEVICES)}')


def resolve_device(device: str) -> str:
    """`cpu` or `cuda`, for a scalogram. `auto` takes an NVIDIA GPU if there is one that works."""
    check_device(device)
    if device == "mps" and (platform.system(), platform.machine()) != ("Darwin", "arm64"):
        raise unavailable(device, NO_APPLE_GPU)
    if device in ("cpu", "mps"):
        return "cpu"
    obstacle = _gpu_obstacle()
    if obstacle and device == "cuda":
        raise unavailable(device, obstacle)
    return "cpu" if obstacle else "cuda"


def unavailable(device: str, obstacle: str) -> FeatureStoreError:
    return FeatureStoreError(
        f'device "{device}" is not available: {obstacle}, or use device "cpu".'
    )


@cache
def _gpu_obstacle() -> str | None:
    try:
        import cupy

        # Runs a kernel, since a driver alone does not show that CUDA's compiler is there.
        cupy.arange(2).get()
    except ModuleNotFoundError:
        return 'CuPy is not installed. Run pip install ".[gpu]"'
    except Exception as error:
        return f"CuPy found no working NVIDIA GPU ({gist(error)}). Check nvidia-smi"
    return None


def gist(error: Exception) -> str:
    """The first sentence of a library's message."""
    return re.split(r"\.\s|\.$|\n", str(error).strip())[0] or type(error).__name__


def check_agreement(found: np.ndarray, expected: np.ndarray, tolerance: float) -> None:
    """A GPU is at fault if its values are further than this share from the processor's."""
    if not np.linalg.norm(found - expected) <= tolerance * np.linalg.norm(expected):
        raise RuntimeError("its results differ from the processor's")


def refuse_if_demanded(device: str, error: Exception) -> None:
    """After a GPU's fault, only `auto` may go on with the processor."""
    if device in GPUS:
        raise FeatureStoreError(
            f'the GPU failed ({gist(error)}). Free its memory, or use device "auto" or "cpu".'
        ) from error
