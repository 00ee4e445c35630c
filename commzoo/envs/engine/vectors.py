"""Tests of eight things at once, in the processor's vector registers, which Numba does not find by itself.

LLVM splits them to suit any processor. Each has a plain version, which runs under NUMBA_DISABLE_JIT.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

type Array = np.ndarray
LANES = 8
_INT = ir.IntType(32)


def _or_plain(plain: Callable[..., Any]) -> Callable[..., Any]:
    return (lambda _: plain) if numba.config.DISABLE_JIT else intrinsic


def _vector_at(context: Any, builder: Any, kind: Any, value: Any, first: Any) -> Any:
    """The address of `LANES` entries of a contiguous array, from the flat index `first`."""
    array = context.make_array(kind)(context, builder, value)
    if context.enable_boundscheck:
        for index in (first, builder.add(first, first.type(LANES - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    vector = ir.VectorType(context.get_data_type(kind.dtype), LANES)
    return builder.bitcast(builder.gep(array.data, [first]), vector.as_pointer())


def _spread(builder: Any, value: Any, count: int = LANES) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, count)(None))


def _plain_bits(flags: Array) -> int:
    return sum(int(flag) << k for k, flag in enumerate(flags.flat))


def _plain_within(points: Array, first: int, x: float, y: float, limit: float) -> int:
    group = points[first : first + LANES]
    return _plain_bits((x - group[:, 0]) ** 2 + (y - group[:, 1]) ** 2 <= limit)


@_or_plain(_plain_within)
def within(_: Any, points: Any, first: Any, x: Any, y: Any, limit: Any) -> Any:
    """Bit k says whether `points` has a row `first` + k, within a squared distance `limit` of (x, y)."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, start = context.make_array(points)(context, builder, values[0]), values[1]
        count, squares = builder.extract_value(array.shape, 0), []
        rows = [builder.add(start, start.type(k)) for k in range(LANES)]
        for axis in range(2):
            # One by one: a wide load of numbers that were just stored singly waits for all earlier stores.
            places = ir.VectorType(ir.FloatType(), LANES)(None)
            for k, row in enumerate(rows):
                index = builder.select(builder.icmp_signed("<", row, count), row, start), start.type(axis)
                address = cgutils.get_item_pointer(
                    context, builder, points, array, index, boundscheck=context.enable_boundscheck
                )
                places = builder.insert_element(places, builder.load(address), _INT(k))
            offsets = builder.fsub(_spread(builder, values[2 + axis]), places)
            squares.append(builder.fmul(offsets, offsets))
        close = builder.fcmp_ordered("<=", builder.fadd(*squares), _spread(builder, values[4]))
        left = _spread(builder, builder.trunc(builder.sub(count, start), _INT))
        exists = builder.icmp_signed("<", left.type(list(range(LANES))), left)
        return builder.zext(builder.bitcast(builder.and_(close, exists), ir.IntType(LANES)), start.type)

    return types.intp(points, types.intp, types.float32, types.float32, types.float32), generate


def _plain_window(grid: Array, row: int, column: int, wanted: int) -> np.uint64:
    return np.uint64(_plain_bits(grid[row : row + LANES, column : column + LANES] == wanted))


@_or_plain(_plain_window)
def window(_: Any, grid: Any, row: Any, column: Any, wanted: Any) -> Any:
    """Bit 8 i + j says whether `grid[row + i, column + j]` is `wanted`. All those cells must exist."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        columns = builder.extract_value(context.make_array(grid)(context, builder, values[0]).shape, 1)
        corner, word = builder.add(builder.mul(values[1], columns), values[2]), ir.IntType(LANES**2)
        rows = ir.VectorType(word, LANES)(None)
        for i in range(LANES):
            first = builder.add(corner, builder.mul(columns, columns.type(i)))
            cells = builder.load(_vector_at(context, builder, grid, values[0], first), align=1)
            rows = builder.insert_element(rows, builder.bitcast(cells, word), _INT(i))
        cells = builder.bitcast(rows, ir.VectorType(values[3].type, LANES**2))
        return builder.bitcast(
            builder.icmp_unsigned("==", cells, _spread(builder, values[3], LANES**2)), word
        )

    return types.uint64(types.uint8[:, ::1], types.intp, types.intp, types.uint8), generate


# For each byte, the places of its set bits come first.
_PLACES = np.argsort([[not bits >> k & 1 for k in range(LANES)] for bits in range(2**LANES)], kind="stable")


def _plain_append_places(target: Array, count: int, bits: int, offset: int) -> int:
    target[count:][:LANES] = offset + _PLACES[bits]
    return count + int(bits).bit_count()


@_or_plain(_plain_append_places)
def append_places(_: Any, target: Any, count: Any, bits: Any, offset: Any) -> Any:
    """Append `offset` + k for each set bit k to `count` numbers in `target`, and give the new count.

    It may overwrite all `LANES` entries from `count` on.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = types.uint8[:, ::1]
        table = context.make_constant_array(builder, kind, _PLACES.astype(np.uint8))
        row = builder.mul(values[2], values[2].type(LANES))
        places = builder.load(_vector_at(context, builder, kind, table, row), align=1)
        numbers = builder.add(builder.zext(places, ir.VectorType(_INT, LANES)), _spread(builder, values[3]))
        builder.store(numbers, _vector_at(context, builder, target, values[0], values[1]), align=4)
        return builder.add(values[1], builder.ctpop(values[2]))

    return types.intp(types.uint32[::1], types.intp, types.intp, types.uint32), generate
