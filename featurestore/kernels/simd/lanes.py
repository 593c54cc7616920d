"""A Numba type for the float32 values in one vector register, and memory to hold them.

Kernels combine such values with `+`, `-` and `*`, with each other or with a number on the right.
LLVM maps them to whatever vectors the processor has. Positions in an
array are counted in float32 elements, and are not checked.
"""

import operator
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import codegen, config
from numba.core.cgutils import get_or_insert_function
from numba.extending import lower_builtin, models, register_model, type_callable

from featurestore.kernels.compiled import compiled

_GIVEN = getattr(config, "CPU_FEATURES", None)
_FEATURES = codegen.get_host_cpu_features() if _GIVEN is None else _GIVEN
LANES = 16 if "+avx512f" in _FEATURES else 8
"""Numba keys its cache by the same features, so unlike machines can share an installation."""
POINT = 2 * LANES
"""The elements of one complex point: a vector of real parts, then one of imaginary parts."""

VECTOR = ir.VectorType(ir.FloatType(), LANES)
FUSED = ("contract",)
MOST_KEPT = 2**24

# Untyped, since Numba's annotations describe code generators and not the calls that they serve.
intrinsic: Any = extending.intrinsic
# They allocate nothing, so they can do without Numba's atomic counting of references.
kernel = compiled(error_model="numpy", _nrt=False)
helper: Any = extending.register_jitable(error_model="numpy", _nrt=False)

_kept = threading.local()


def scratch(role: str, size: int) -> np.ndarray:
    """Uninitialised float32 memory, aligned to a cache line.

    Each thread reuses its memory for a role, since faulting in new pages costs as much as an FFT.
    """
    memory = getattr(_kept, role, None)
    if memory is None or len(memory) < size:
        memory = np.empty(size + POINT, np.float32)
        memory = memory[-memory.ctypes.data // 4 % POINT :]
        if size <= MOST_KEPT:
            setattr(_kept, role, memory)
    return memory[:size]


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


lanes = Lanes()


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, VECTOR)


def address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    """In generated code: a pointer to an element of a contiguous array."""
    return builder.gep(context.make_array(kind)(context, builder, array).data, [at])


def read(builder: Any, pointer: Any) -> Any:
    """In generated code: the vector at a pointer."""
    return builder.load(builder.bitcast(pointer, VECTOR.as_pointer()), align=4)


def write(builder: Any, pointer: Any, vector: Any) -> None:
    """In generated code: stores a vector at a pointer."""
    builder.store(vector, builder.bitcast(pointer, VECTOR.as_pointer()), align=4)


def broadcast(builder: Any, number: Any) -> Any:
    """In generated code: one float32 in every lane."""
    first = builder.insert_element(VECTOR(ir.Undefined), number, ir.IntType(32)(0))
    return _shuffle(builder, first, first, [0] * LANES)


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), LANES)(picks))


def _vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == lanes:
        return value
    return broadcast(builder, context.cast(builder, value, kind, types.float32))


def _arithmetic(operation: Callable, instruction: str) -> None:
    @type_callable(operation)
    def result(_context: Any) -> Callable:
        return lambda left, right: lanes if left == lanes else None

    @lower_builtin(operation, Lanes, Lanes)
    @lower_builtin(operation, Lanes, types.Number)
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        right = _vector(context, builder, values[1], signature.args[1])
        return getattr(builder, instruction)(values[0], right, flags=FUSED)


for _name in ("add", "sub", "mul"):
    _arithmetic(getattr(operator, _name), f"f{_name}")
    _arithmetic(getattr(operator, f"i{_name}"), f"f{_name}")


@intrinsic
def filled(_typing: Any, number: Any) -> Any:
    """One number in every lane."""
    return lanes(number), lambda context, builder, _, args: _vector(
        context, builder, args[0], number
    )


@intrinsic
def lane(_typing: Any, vector: Any, index: Any) -> Any:
    """The value in one lane."""

    def generate(_context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return types.float32(lanes, types.intp), generate


@intrinsic
def load(_typing: Any, array: Any, at: Any) -> Any:
    """A vector of consecutive elements."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return read(builder, address(context, builder, array, *args))

    return lanes(array, types.intp), generate


@intrinsic
def repeated(_typing: Any, array: Any, at: Any) -> Any:
    """One element in every lane."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return broadcast(builder, builder.load(address(context, builder, array, *args)))

    return lanes(array, types.intp), generate


@intrinsic
def store(_typing: Any, array: Any, at: Any, vector: Any) -> Any:
    """Sets a vector of consecutive elements."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        write(builder, address(context, builder, array, *args[:2]), args[2])

    return types.void(array, types.intp, lanes), generate


@intrinsic
def root(_typing: Any, vector: Any) -> Any:
    """The square root of each lane."""

    def generate(_context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _called(builder, f"llvm.sqrt.v{LANES}f32", *args)

    return lanes(lanes), generate


def magnitude(builder: Any, re: Any, im: Any) -> Any:
    """In generated code: the length of complex numbers, within 0.0005 dB."""

    def fused(*terms: Any) -> Any:
        return _called(builder, f"llvm.fmuladd.v{LANES}f32", *terms)

    if LANES != 16:
        return _called(builder, f"llvm.sqrt.v{LANES}f32", fused(re, re, builder.fmul(im, im)))
    # AVX-512 has a quick reciprocal root. It is exact for powers of 4, so silence stays zero.
    squared = fused(re, re, fused(im, im, VECTOR([4.0**-50] * LANES)))
    every_lane = ir.IntType(LANES)(-1)
    inverse = _called(builder, "llvm.x86.avx512.rsqrt14.ps.512", squared, squared, every_lane)
    return fused(squared, inverse, VECTOR([-(2.0**-50)] * LANES))


def _called(builder: Any, name: str, *args: Any) -> Any:
    kind = ir.FunctionType(VECTOR, [each.type for each in args])
    return builder.call(get_or_insert_function(builder.module, kind, name), args)


@intrinsic
def transpose(_typing: Any, source: Any, at: Any, step: Any, target: Any, to: Any, gap: Any) -> Any:
    """Sets `target[to + j * gap + i]` to `source[at + i * step + j]`, for lanes `i` and `j`."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        def places(kind: Any, array: Any, first: Any, apart: Any) -> list[Any]:
            start = address(context, builder, kind, array, first)
            return [builder.gep(start, [builder.mul(apart, apart.type(i))]) for i in range(LANES)]

        rows = [read(builder, place) for place in places(source, *args[:3])]
        for bit in (LANES >> shift for shift in range(1, LANES.bit_length())):
            low = [j - bit + LANES if j & bit else j for j in range(LANES)]
            high = [pick + bit for pick in low]
            rows = [
                _shuffle(builder, rows[i & ~bit], rows[i | bit], high if i & bit else low)
                for i in range(LANES)
            ]
        for place, row in zip(places(target, *args[3:]), rows, strict=True):
            write(builder, place, row)

    return types.void(source, types.intp, types.intp, target, types.intp, types.intp), generate
