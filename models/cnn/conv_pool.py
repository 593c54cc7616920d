"""Convolution, max pooling and ReLU as one step, in the form that is fastest on each device."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

Pool = tuple[int, int]


def conv_pool(images: Tensor, weight: Tensor, bias: Tensor, pool: Pool) -> Tensor:
    """`relu(max_pool(conv(images) + bias))`, with the convolution zero-padded to keep the size."""
    depth, size = weight.shape[1:3]
    if images.is_cuda and depth == 1:
        return by_matrix_product(images, weight, bias, pool)
    # The kernels take channels in 32s, and the one for the input's gradient rows of 3.
    fits = len(weight) % 32 == 0 and (not images.requires_grad or (size == 3 and depth % 32 == 0))
    if fits and images.is_cpu and images.dtype == torch.float32:
        return _Sparse.apply(images, weight, bias, pool)
    full = functional.conv2d(images, weight, padding=size // 2)
    return _activated(functional.max_pool2d(full, pool), bias)


def by_matrix_product(images: Tensor, weight: Tensor, bias: Tensor, pool: Pool) -> Tensor:
    """`conv_pool` of one channel, in a form that a GPU's tensor cores can take.

    The patch under each pooling window meets a shifted copy of the kernel for each place in it.
    """
    size = weight.shape[3]
    tall, wide = pool[0] + size - 1, pool[1] + size - 1
    padded = functional.pad(images[:, 0], [size // 2] * 4)
    patches = padded.unfold(1, tall, pool[0]).unfold(2, wide, pool[1]).flatten(3)
    loose = functional.pad(weight[:, 0], [pool[1] - 1] * 2 + [pool[0] - 1] * 2)
    shifted = loose.unfold(1, tall, 1).unfold(2, wide, 1).movedim(0, 2).reshape(-1, tall * wide)
    full = functional.linear(patches, shifted).unflatten(3, (-1, len(weight)))
    return _activated(full.max(3).values.permute(0, 3, 1, 2), bias)


def _activated(pooled: Tensor, bias: Tensor) -> Tensor:
    # A bias does not change which value is largest, so it is added to the smaller array.
    return pooled.add_(bias.to(pooled.dtype)[:, None, None]).relu_()


def _last(tensor: Tensor) -> Tensor:
    return tensor.detach().permute(0, 2, 3, 1).contiguous()


def _windows(padded: Tensor, windows: Pool, pool: Pool) -> tuple[np.ndarray, np.ndarray]:
    """Where in a segment each pooling window begins, and each place from its window's beginning.

    Places are repeated to fill the groups in which they are summed.
    """
    from models.cnn.pooled_outputs import PLACES

    line, step = padded.stride()[1:3]
    places = np.resize(_grid(pool, (line, step)), -(-pool[0] * pool[1] // PLACES) * PLACES)
    return _grid(windows, (pool[0] * line, pool[1] * step)), places


def _grid(counts: Pool, steps: Pool) -> np.ndarray:
    return np.add.outer(np.arange(counts[0]) * steps[0], np.arange(counts[1]) * steps[1]).ravel()


def _shared_out(work: Callable[[slice], Any], count: int) -> list[Any]:
    """The work on so many segments, divided among as many threads as PyTorch has."""
    each = -(-count // torch.get_num_threads())
    first, *others = (slice(start, start + each) for start in range(0, count, each))
    with ThreadPoolExecutor(len(others) or 1) as threads:
        shares = threads.map(work, others)
        return [work(first), *shares]


class _Sparse(torch.autograd.Function):
    """Pooling and ReLU keep about one output in six. The rest are neither stored nor revisited."""

    @staticmethod
    def forward(context: Any, images: Tensor, weight: Tensor, bias: Tensor, pool: Pool) -> Tensor:
        from models.cnn.pooled_outputs import BLOCK, pool_outputs

        count, depth, times, width = images.shape
        channels, size, windows = len(weight), weight.shape[3], (times // pool[0], width // pool[1])
        padded = functional.pad(_last(images), [0, 0] + [size // 2] * 4)
        corners, places = _windows(padded, windows, pool)
        taps = _grid((size, size * depth), (padded.stride(1), 1))
        blocks = _last(weight).view(-1, BLOCK, len(taps)).transpose(1, 2).contiguous()
        pooled = torch.empty(count, len(corners), channels)
        winners = torch.empty_like(pooled, dtype=torch.uint8)

        def work(part: slice) -> None:
            own = (each[part].numpy() for each in (pooled, winners, padded.flatten(1)))
            pool_outputs(*own, corners, places, taps, blocks.numpy(), bias.detach().numpy())

        _shared_out(work, count)
        outputs = pooled.unflatten(1, windows).permute(0, 3, 1, 2)
        context.save_for_backward(padded, weight, outputs, winners)
        context.pool = pool
        return outputs

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor, None]:
        from models.cnn import sparse_gradients as kernels

        padded, weight, pooled, winners = context.saved_tensors
        weight, windows = _last(weight), pooled.shape[2:]
        gradient = torch.ops.aten.threshold_backward(_last(gradient), _last(pooled), 0).flatten(
            1, 2
        )
        channels, size, _, depth = weight.shape
        # Runs of a few channels are too short to be worth a vector. With the kernel's rows laid
        # out as channels, the whole patch is one run, read together with some padding.
        folded = depth % kernels.NARROW != 0
        rows, run = (1, size * size * depth) if folded else (size, size * depth)
        slack = -run % kernels.NARROW
        if folded:
            padded = functional.pad(padded, (0, 0, 0, -(-slack // size))).unfold(1, size, 1)
            padded = padded.contiguous()
        layout, line = _windows(padded, windows, context.pool), padded.stride(1)
        by_input = torch.zeros_like(padded) if context.needs_input_grad[0] else None

        def work(part: slice) -> Tensor:
            sparse = line, gradient[part].numpy(), winners[part].numpy(), *layout
            by_weight = torch.zeros(channels, rows, run + slack)
            if context.needs_input_grad[1]:
                source = padded[part].flatten(1).numpy()
                kernels.add_weight_gradient(by_weight.numpy(), source, *sparse)
            if by_input is not None:
                target = by_input[part].flatten(1).numpy()
                kernels.add_input_gradient(target, weight.flatten(2).numpy(), *sparse)
            return by_weight[..., :run]

        by_weight = torch.stack(_shared_out(work, len(padded))).sum(0)
        if folded:
            by_weight = by_weight.reshape(channels, size, depth, size).permute(0, 3, 1, 2)
        return (
            None if by_input is None else by_input[:, 1:-1, 1:-1].contiguous().permute(0, 3, 1, 2),
            by_weight.reshape(weight.shape).permute(0, 3, 1, 2),
            gradient.sum((0, 1)),
            None,
        )
