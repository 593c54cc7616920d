"""A convolution on the CPU that pools as it goes, and never writes the outputs that lose.

Arrays are flat and channels-last, and the input is already padded.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from featurestore.kernels.compiled import compiled
from featurestore.kernels.simd.lanes import intrinsic
from models.cnn.sparse_gradients import FUSE, pointers, splat

BLOCK, PLACES = 16, 4
"""The channels whose weights lie together, and the places in a window that are summed together."""
BLOCKS = 2 if binding.get_host_cpu_features().get("avx512f") else 1
"""Blocks summed together, so that there are eight sums in registers and no adder waits."""
FLOATS, BYTES = ir.VectorType(ir.FloatType(), BLOCK), ir.VectorType(ir.IntType(8), BLOCK)


def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    out, winners, at, source, corner, places, taps, weights, bias = pointers(
        context, builder, signature, arguments
    )
    place_count, tap_count = (
        context.make_array(signature.args[n])(context, builder, arguments[n]).nitems for n in (5, 6)
    )
    whole, blocks = at.type, range(BLOCKS)

    def vector(array: Any, kind: Any, *steps: Any) -> Any:
        for step in steps:
            array = builder.gep(array, [step])
        return builder.bitcast(array, kind.as_pointer())

    def variables(count: int, value: Any) -> list[Any]:
        return [cgutils.alloca_once_value(builder, value) for _ in range(count)]

    best, won = variables(BLOCKS, FLOATS([-np.inf] * BLOCK)), variables(BLOCKS, BYTES(None))
    with cgutils.for_range_slice(builder, whole(0), place_count, whole(PLACES)) as (first, _):
        numbers = [builder.add(first, whole(n)) for n in range(PLACES)]
        starts = [builder.add(corner, builder.load(builder.gep(places, [n]))) for n in numbers]
        patches = [builder.gep(source, [start]) for start in starts]
        sums = [variables(BLOCKS, FLOATS(None)) for _ in patches]
        with cgutils.for_range(builder, tap_count) as tap:
            offset = builder.load(builder.gep(taps, [tap.index]))
            rows = [builder.add(builder.mul(tap_count, whole(n)), tap.index) for n in blocks]
            factors = [
                builder.load(vector(weights, FLOATS, builder.mul(row, whole(BLOCK))), align=4)
                for row in rows
            ]
            for patch, totals in zip(patches, sums, strict=True):
                value = splat(builder, FLOATS, builder.load(builder.gep(patch, [offset])))
                for factor, total in zip(factors, totals, strict=True):
                    term = builder.fmul(value, factor, flags=FUSE)
                    builder.store(builder.fadd(builder.load(total), term, flags=FUSE), total)
        for number, totals in zip(numbers, sums, strict=True):
            mark = splat(builder, BYTES, builder.trunc(number, BYTES.element))
            for total, most, winner in zip(totals, best, won, strict=True):
                new, old = builder.load(total), builder.load(most)
                # As in PyTorch, a NaN wins, so that it reaches the loss.
                wins = builder.or_(
                    builder.fcmp_ordered(">", new, old), builder.fcmp_unordered("uno", new, new)
                )
                builder.store(builder.select(wins, new, old), most)
                builder.store(builder.select(wins, mark, builder.load(winner)), winner)
    for n in blocks:
        step, zero = whole(n * BLOCK), FLOATS(None)
        value = builder.fadd(
            builder.load(best[n]), builder.load(vector(bias, FLOATS, step), align=4)
        )
        value = builder.select(builder.fcmp_ordered("<", value, zero), zero, value)
        builder.store(value, vector(out, FLOATS, at, step), align=4)
        builder.store(builder.load(won[n]), vector(winners, BYTES, at, step), align=1)


@intrinsic
def _pool_window(  # type: ignore[no-untyped-def]
    _context, out, winners, at, source, corner, places, taps, weights, bias
):
    """Sets `BLOCKS` blocks of channels of one window, from `at`."""
    whole = types.int64
    return types.void(out, winners, whole, source, whole, places, taps, weights, bias), _generate


@compiled()
def pool_outputs(
    out: np.ndarray,
    winners: np.ndarray,
    padded: np.ndarray,
    corners: np.ndarray,
    places: np.ndarray,
    taps: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
) -> None:
    """Fill `out[segment, window, channel]`, and `winners` with the place that gave each value.

    A value of `padded[segment]` is read at a window's corner, plus a place, plus a tap. `places`
    is a multiple of `PLACES` long, and `weights` is [block, tap, channel in the block].
    """
    channels = out.shape[2]
    for segment in range(len(out)):
        values, won, source = out[segment], winners[segment], padded[segment]
        for block in range(0, len(weights), BLOCKS):
            own, shift = weights[block:], bias[block * BLOCK :]
            for window, corner in enumerate(corners):
                at = window * channels + block * BLOCK
                _pool_window(values, won, at, source, corner, places, taps, own, shift)
