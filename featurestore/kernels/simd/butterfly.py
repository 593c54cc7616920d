"""Generates the straight-line code of a small DFT, for any radix."""

import cmath
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from numba import types
from numba.core import cgutils

from featurestore.kernels.simd.lanes import (
    FUSED,
    LANES,
    POINT,
    VECTOR,
    address,
    broadcast,
    intrinsic,
    magnitude,
    read,
    write,
)
from featurestore.kernels.sizes import RADICES

FIRST_RADICES = (4, 6)
"""An FFT whose size is a multiple of 4 starts with one of these."""
PLAIN, FOLDED, BY_LANE = range(3)
"""The ways to weigh points. `PLAIN` takes as many adjacent points as the FFT has. `FOLDED` takes
any number, and those past the FFT's size fold onto its first. `BY_LANE` does the same arithmetic,
but on plain complex numbers, each in every lane and with a gain for each lane."""


@dataclass
class _Point:
    """A complex value in generated code. Arithmetic on it emits instructions."""

    builder: Any
    re: Any
    im: Any

    def __add__(self, other: "_Point") -> "_Point":
        return self._each(self.builder.fadd, other.re, other.im)

    def __sub__(self, other: "_Point") -> "_Point":
        return self._each(self.builder.fsub, other.re, other.im)

    def __mul__(self, factor: float) -> "_Point":
        return self.scaled(VECTOR([factor] * LANES))

    def scaled(self, vector: Any) -> "_Point":
        return self._each(self.builder.fmul, vector, vector)

    def quarter_turn(self) -> "_Point":
        """Times -i, which costs nothing once LLVM folds the sign into the next sum."""
        return _Point(self.builder, self.im, self.builder.fneg(self.re))

    def turned(self, turns: float) -> "_Point":
        """Times exp(-2 pi i turns)."""
        if turns >= 0.25:
            return self.quarter_turn().turned(turns - 0.25)
        angle = cmath.exp(2j * cmath.pi * turns)
        return self * angle.real + self.quarter_turn() * angle.imag if turns else self

    def times(self, re: Any, im: Any) -> "_Point":
        return self.scaled(re) - self.quarter_turn().scaled(im)

    def _each(self, emit: Any, re: Any, im: Any) -> "_Point":
        return _Point(self.builder, emit(self.re, re, flags=FUSED), emit(self.im, im, flags=FUSED))


def _dft(points: list[_Point]) -> list[_Point]:
    size = len(points)
    if size % 2:
        return _odd_dft(points)
    half = size // 2
    even = _dft(points[::2])
    if half % 2:
        # Coprime factors need no turns between them (Good and Thomas).
        odd = _dft([points[(half + 2 * j) % size] for j in range(half)])
        pairs = [(even[k % half], odd[k % half]) for k in range(size)]
        return [a - b if k % 2 else a + b for k, (a, b) in enumerate(pairs)]
    odd = [point.turned(k / size) for k, point in enumerate(_dft(points[1::2]))]
    return [even[k] + odd[k] for k in range(half)] + [even[k] - odd[k] for k in range(half)]


def _odd_dft(points: list[_Point]) -> list[_Point]:
    size = len(points)
    pairs = range(1, size // 2 + 1)
    sums = [points[j] + points[-j] for j in pairs]
    gaps = [(points[j] - points[-j]).quarter_turn() for j in pairs]
    result = [sum(sums, points[0])] * size
    for k in pairs:
        angles = [cmath.exp(2j * cmath.pi * j * k / size) for j in pairs]
        cosines = sum((s * a.real for s, a in zip(sums, angles, strict=True)), points[0])
        sines = [gap * a.imag for gap, a in zip(gaps, angles, strict=True)]
        sine = sum(sines[1:], sines[0])
        result[k], result[-k] = cosines + sine, cosines - sine
    return result


@intrinsic
def butterflies(_typing: Any, work: Any, twiddles: Any, step: Any) -> Any:
    """One in-place pass of a decimation-in-frequency FFT.

    `step` is (radix, first point, groups, stride, first twiddle). Each group is `radix * stride`
    points, which the pass splits into `radix` transforms of `stride` points.
    """

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        radix, first, groups, stride, turn = cgutils.unpack_tuple(builder, args[2])
        number = radix.type
        start = address(context, builder, work, args[0], builder.mul(first, number(POINT)))
        table = address(context, builder, twiddles, args[1], builder.mul(turn, number(2)))
        last = builder.icmp_signed("==", stride, number(1))
        for size in _cases(builder, radix, RADICES):
            with builder.if_else(last) as branches:
                for branch, gap, turns in zip(
                    branches, (number(1), stride), (None, table), strict=True
                ):
                    with branch, cgutils.for_range(builder, groups) as group:
                        points = _moved(builder, start, builder.mul(group.index, gap), size * POINT)
                        _group(builder, size, gap, points, turns)

    return types.void(work, twiddles, types.UniTuple(types.intp, 5)), generate


@intrinsic
def first_pass(_typing: Any, source: Any, gains: Any, work: Any, twiddles: Any, step: Any) -> Any:
    """The first pass, on the points of `source` times `gains`. It saves a copy.

    `step` is (radix, stride, first twiddle, first element, elements to the next point, points,
    first gain, way). The points are a multiple of the stride, and the way is one of those above.
    """
    arrays = source, gains, work, twiddles

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        radix, stride, turn, first, gap, count, gain, way = cgutils.unpack_tuple(builder, args[4])
        number = radix.type
        starts = zip(
            arrays, args[:4], (first, gain, number(0), builder.add(turn, turn)), strict=True
        )
        values, factors, target, table = (address(context, builder, *each) for each in starts)
        legs = builder.udiv(count, stride)

        def own(k: Any, gap: Any = gap) -> _Point:
            factor = broadcast(builder, builder.load(_moved(builder, factors, k, 1)))
            return _read_point(builder, builder.gep(values, [builder.mul(k, gap)])).scaled(factor)

        def by_lane(k: Any) -> _Point:
            pair = _pair(builder, builder.gep(values, [builder.mul(k, gap)]))
            return _Point(builder, *pair).scaled(read(builder, _moved(builder, factors, k, LANES)))

        def plain(column: Any, j: int) -> _Point:
            return own(builder.add(column, builder.mul(number(j), stride)), number(POINT))

        def folded(size: int, weighed: Callable[[Any], _Point], column: Any, j: int) -> _Point:
            slots = [cgutils.alloca_once_value(builder, VECTOR([0.0] * LANES)) for _ in range(2)]
            with cgutils.for_range_slice(builder, number(j), legs, number(size)) as (leg, _):
                total = _Point(builder, *map(builder.load, slots))
                total += weighed(builder.add(column, builder.mul(leg, stride)))
                builder.store(total.re, slots[0])
                builder.store(total.im, slots[1])
            return _Point(builder, *map(builder.load, slots))

        for size in _cases(builder, radix, FIRST_RADICES):
            fetches = plain, partial(folded, size, own), partial(folded, size, by_lane)
            for index in _cases(builder, way, (PLAIN, FOLDED, BY_LANE)):
                _group(builder, size, stride, target, table, fetches[index])

    return types.void(*arrays, types.UniTuple(types.intp, 8)), generate


@intrinsic
def last_pass(_typing: Any, work: Any, radix: Any, groups: Any) -> Any:
    """The last pass, which leaves each point's magnitude as its real part."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        number = args[1].type
        start = address(context, builder, work, args[0], number(0))
        for size in _cases(builder, args[1], RADICES):
            with cgutils.for_range(builder, args[2]) as group:
                first = _moved(builder, start, group.index, size * POINT)
                places = [cgutils.gep(builder, first, j * POINT) for j in range(size)]
                points = _dft([_read_point(builder, at) for at in places])
                for point, at in zip(points, places, strict=True):
                    write(builder, at, magnitude(builder, point.re, point.im))

    return types.void(work, types.intp, types.intp), generate


def _cases(builder: Any, value: Any, cases: Iterable[int]) -> Iterator[int]:
    """The code that is generated for each case runs if `value` equals it."""
    for case in cases:
        with builder.if_then(builder.icmp_signed("==", value, value.type(case))):
            yield case


def _moved(builder: Any, pointer: Any, count: Any, elements: int) -> Any:
    return builder.gep(pointer, [builder.mul(count, count.type(elements))])


def _read_point(builder: Any, at: Any) -> _Point:
    return _Point(builder, read(builder, at), read(builder, cgutils.gep(builder, at, LANES)))


def _pair(builder: Any, at: Any) -> list[Any]:
    """One complex number's parts, each in every lane."""
    return [broadcast(builder, builder.load(cgutils.gep(builder, at, i))) for i in range(2)]


def _group(builder: Any, size: int, stride: Any, start: Any, table: Any, fetch: Any = None) -> None:
    """`fetch(column, j)` gives the points, if they are not where the results go."""
    with cgutils.for_range(builder, stride) as column:
        first = _moved(builder, start, column.index, POINT)
        places = [_moved(builder, first, stride, j * POINT) for j in range(size)]
        points = [
            fetch(column.index, j) if fetch else _read_point(builder, at)
            for j, at in enumerate(places)
        ]
        for j, (point, at) in enumerate(zip(_dft(points), places, strict=True)):
            if j and table is not None:
                row = _moved(builder, table, column.index, 2 * (size - 1))
                point = point.times(*_pair(builder, cgutils.gep(builder, row, 2 * j - 2)))
            write(builder, at, point.re)
            write(builder, cgutils.gep(builder, at, LANES), point.im)
