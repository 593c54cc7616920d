"""A convolution's gradients on the CPU, from only the outputs that survive pooling and ReLU.

Arrays are flat and channels-last, and the input is already padded, so each row of a kernel meets
one unbroken run of it. Both gradients are then weighted sums of such runs.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from featurestore.kernels.compiled import compiled

NARROW, WIDE = 32, 96
"""Floats summed at a time. 96 fill twelve of AVX2's sixteen registers."""
TOGETHER = 40
"""Windows taken at a time. Their patches stay in the cache while every channel uses them."""
FUSE = ("contract",)


def pointers(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """In generated code: the arguments, with each array as a pointer to its first element."""
    return [
        context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Array)
        else value
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


def splat(builder: Any, vector: Any, number: Any) -> Any:
    """In generated code: one number in every lane."""
    first = builder.insert_element(vector(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))


def _summer(width: int) -> Any:
    """`out[at:][:width] += sum(factors[i] * table[base + offsets[i]:][:width])`, i in first:stop.

    Written as vector instructions, because Numba would keep the sum in memory.
    """
    vector = ir.VectorType(ir.FloatType(), NARROW)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, at, table, base, offsets, factors, first, stop = pointers(
            context, builder, signature, arguments
        )

        def run(array: Any, place: Any) -> list[Any]:
            start = builder.bitcast(builder.gep(array, [place]), vector.as_pointer())
            return [builder.gep(start, [at.type(n)]) for n in range(width // NARROW)]

        targets = run(out, at)
        totals = [cgutils.alloca_once_value(builder, builder.load(t, align=4)) for t in targets]
        with cgutils.for_range(builder, stop, start=first) as loop:
            offset = builder.load(builder.gep(offsets, [loop.index]))
            factor = splat(builder, vector, builder.load(builder.gep(factors, [loop.index])))
            for total, values in zip(totals, run(table, builder.add(base, offset)), strict=True):
                term = builder.fmul(factor, builder.load(values, align=4), flags=FUSE)
                builder.store(builder.fadd(builder.load(total), term, flags=FUSE), total)
        for total, target in zip(totals, targets, strict=True):
            builder.store(builder.load(total), target, align=4)

    def typed(  # type: ignore[no-untyped-def]
        _context, out, at, table, base, offsets, factors, first, stop
    ):
        whole = types.int64
        return types.void(out, whole, table, whole, offsets, factors, whole, whole), generate

    return intrinsic(typed)


_sum_narrow, _sum_wide = _summer(NARROW), _summer(WIDE)


@compiled()
def add_weight_gradient(
    out: np.ndarray,
    padded: np.ndarray,
    line: int,
    gradient: np.ndarray,
    winners: np.ndarray,
    corners: np.ndarray,
    places: np.ndarray,
) -> None:
    """Add to `out[channel, kernel row, run]`, whose run is a multiple of `NARROW` long.

    `padded[segment]` has `line` floats for each time, and room to read a whole run from any patch.
    `gradient` and `winners` are [segment, window, channel]. A patch begins at its window's corner
    plus its winner's place.
    """
    segments, windows, channels = gradient.shape
    _, rows, run = out.shape
    offsets = np.empty(channels * TOGETHER, np.int64)
    factors = np.empty(channels * TOGETHER, np.float32)
    stops = np.empty(channels, np.int64)
    for segment in range(segments):
        source, own, won = padded[segment], gradient[segment], winners[segment]
        for start in range(0, windows, TOGETHER):
            for channel in range(np.uint64(channels)):
                stop = np.uint64(channel * TOGETHER)
                for window in range(np.uint64(start), np.uint64(min(start + TOGETHER, windows))):
                    factor = own[window, channel]
                    offsets[stop] = corners[window] + places[won[window, channel]]
                    factors[stop] = factor
                    stop += np.uint64(factor != 0)
                stops[channel] = stop
            for row in range(rows):
                for part in range(0, run, NARROW if run % WIDE else WIDE):
                    base = row * line + part
                    for channel in range(channels):
                        at, first = (channel * rows + row) * run + part, channel * TOGETHER
                        if run % WIDE:
                            _sum_narrow(
                                out, at, source, base, offsets, factors, first, stops[channel]
                            )
                        else:
                            _sum_wide(
                                out, at, source, base, offsets, factors, first, stops[channel]
                            )


@compiled()
def add_input_gradient(
    out: np.ndarray,
    weights: np.ndarray,
    line: int,
    gradient: np.ndarray,
    winners: np.ndarray,
    corners: np.ndarray,
    places: np.ndarray,
) -> None:
    """Add to `out`, shaped as `padded` is above, given `weights[channel, kernel row, run]`.

    The run is a multiple of `WIDE` long.
    """
    segments, windows, channels = gradient.shape
    _, rows, run = weights.shape
    room = TOGETHER * len(places)
    offsets, factors = np.empty(room * channels, np.int64), np.empty(room * channels, np.float32)
    stops = np.empty(room, np.uint64)
    for segment in range(segments):
        target, own, won = out[segment], gradient[segment], winners[segment]
        for start in range(0, windows, TOGETHER):
            count = min(TOGETHER, windows - start)
            for patch in range(room):
                stops[patch] = patch * channels
            for channel in range(np.uint64(channels)):
                for window in range(np.uint64(count)):
                    at = np.uint64(start) + window
                    patch = window * np.uint64(len(places)) + won[at, channel]
                    stop, factor = stops[patch], own[at, channel]
                    offsets[stop], factors[stop] = channel * rows * run, factor
                    stops[patch] = stop + np.uint64(factor != 0)
            for row in range(rows):
                for part in range(0, run, WIDE):
                    for window in range(count):
                        for place in range(len(places)):
                            at = corners[start + window] + places[place] + row * line + part
                            patch, base = window * len(places) + place, row * run + part
                            first = patch * channels
                            _sum_wide(
                                target, at, weights, base, offsets, factors, first, stops[patch]
                            )
