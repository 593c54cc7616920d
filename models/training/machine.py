"""What training asks of the machine: memory, repeatable arithmetic and its own random numbers."""

import ctypes
import platform
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from featurestore import process
from featurestore.transforms.device import GPUS, NO_APPLE_GPU, check_device, gist, unavailable

GIB = 1 << 30

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4  # from glibc's malloc.h
# Any mallopt stops glibc from raising its two thresholds, so these are where it would take them.
USUAL_MALLOC = {M_TRIM_THRESHOLD: 64 << 20, M_MMAP_THRESHOLD: 32 << 20, M_MMAP_MAX: 65536}

_thread, _drawing = threading.local(), threading.RLock()
_reusing: list[None] = []
"""An item for each block of `reusing_memory`, in any thread, that has not ended."""


def torch_device(device: str) -> str:
    """`cpu`, `cuda` or `mps`. `auto` takes the GPU if PyTorch can use one."""
    check_device(device)
    if device == "cpu":
        return device
    gpu = device if device in GPUS else present_gpu() or "cuda"
    obstacle = gpu_obstacle(gpu)
    if obstacle and device in GPUS:
        raise unavailable(device, obstacle)
    return "cpu" if obstacle else gpu


def present_gpu() -> str | None:
    """The kind that PyTorch sees, whether or not it works."""
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else None


def gpu_obstacle(gpu: str) -> str | None:
    """Why PyTorch cannot use a GPU, with the remedy."""
    pytorch = f"PyTorch {torch.__version__}"
    if gpu == "mps" and not torch.backends.mps.is_available():
        return NO_APPLE_GPU
    if gpu == "cuda" and not torch.cuda.is_available():
        return f"{pytorch} finds no NVIDIA GPU. Install a CUDA build of PyTorch"
    try:
        # Runs a kernel, since a card that is too old, or full, still counts as available.
        torch.ones(1, device=gpu).item()
    except Exception as error:
        return (
            f"{pytorch} cannot run on this GPU ({gist(error)}). Free its memory if it is full,"
            " or install a build of PyTorch that supports the card"
        )
    return None


def memory_for_segments(device: torch.device) -> int:
    """Bytes that one set of segments may take up. Apple's GPU shares the processor's."""
    return torch.cuda.mem_get_info(device)[0] // 4 if device.type == "cuda" else GIB // 2


def segments_a_pass(
    network: nn.Module, shapes: Sequence[tuple[int, ...]], device: torch.device
) -> int:
    """How many segments one forward and backward pass may hold.

    It goes by what a trial pass saves for the backward one, and never by what happens to be
    free, so a repeated run divides its batches in the same way.
    """
    weights = {parameter.untyped_storage().data_ptr() for parameter in network.parameters()}
    saved: dict[int, Tensor] = {}

    def note(tensor: Tensor) -> None:
        saved[tensor.untyped_storage().data_ptr()] = tensor

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note, torch.as_tensor):
        # With its input's gradient a first block saves more, which leaves room for the gradients.
        inputs = (torch.zeros(1, *shape, device=device, requires_grad=True) for shape in shapes)
        network.eval()(*map(torch.clone, inputs))
    each = sum(t.untyped_storage().nbytes() for at, t in saved.items() if at not in weights)
    saved.clear()
    if device.type == "cuda":
        return max(1, torch.cuda.get_device_properties(device).total_memory // 4 // max(each, 1))
    return max(1, 5 * GIB // 2 // max(each, 1))


@contextmanager
def seeded(
    device: torch.device | str, *key: int, apart: bool = False
) -> Iterator[np.random.Generator]:
    """Random numbers, PyTorch's too, that depend only on `key` and leave the caller's alone.

    PyTorch's belong to the whole process, so threads take turns. Work that is `apart` draws only
    through `drawn_on`, and waits for none.
    """
    rng = np.random.default_rng([part % 2**64 for part in key])
    device, seed = torch.device(device), int(rng.integers(2**63))
    if apart and device.type == "cpu":
        _thread.generator = torch.Generator().manual_seed(seed)
        try:
            yield rng
        finally:
            _thread.generator = None
        return
    gpus = [device] if device.type in GPUS else []
    with _drawing, torch.random.fork_rng(gpus, device_type=device.type if gpus else "cuda"):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.get_device_module(device).manual_seed(seed)
        yield rng


def drawn_on(values: Tensor) -> dict[str, Any]:
    """Keywords for `torch.rand` and the like: these values' device, and the thread's draws."""
    return {"device": values.device, "generator": getattr(_thread, "generator", None)}


def repeatable(*, exact: bool) -> AbstractContextManager[None]:
    """Convolutions on a GPU give the same bits each time; `exact` keeps them in full float32."""
    return torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=not exact)


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Keep freed buffers for the next step.

    glibc maps each large buffer afresh, and faulting its pages in takes as long as the arithmetic.
    No setting can be wholly undone, so this is only for processes of our own.
    """
    if not process.ours or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    _reusing.append(None)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, -1)
    try:
        yield
    finally:
        _reusing.pop()
        if not _reusing:
            for option, value in USUAL_MALLOC.items():
                libc.mallopt(option, value)
            libc.malloc_trim(0)
