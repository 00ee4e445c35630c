"""Short float32 vectors for Numba kernels, held in the processor's vector registers.

Numba unrolls a short loop into scalar code, and keeps the sums of a long one in memory. A `Vector` is a
value: `+` and `-` work number by number and round as scalars do, and a number on the right stands for
itself in every place. LLVM splits it to suit any processor. No index is checked.

A kernel uses these only where that saves a tenth of a whole step or more, against plain Numba and torch:
small matrix products, the merge in a crowd, and skip-gram on the largest graphs.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

_INT = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, count: int) -> None:
        super().__init__(f"Vector({count})")
        self.count, self.ir_type = count, ir.VectorType(ir.FloatType(), count)


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, kind.ir_type)


def _primitive(plain: Callable[..., Any]) -> Callable[..., Any]:
    """A Numba intrinsic that does what `plain` does, which takes its place under NUMBA_DISABLE_JIT."""
    return (lambda _: plain) if numba.config.DISABLE_JIT else intrinsic(prefer_literal=True)


def _span(array: np.ndarray, index: tuple[int, ...], count: int) -> np.ndarray:
    return array[index[:-1]][index[-1] :][:count]


def _pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """To a number of an array at an index, which are an intrinsic's first two arguments."""
    kind, index = signature.args[:2]
    parts = zip(cgutils.unpack_tuple(builder, values[1]), index, strict=True)
    place = [context.cast(builder, part, of, types.intp) for part, of in parts]
    array = context.make_array(kind)(context, builder, values[0])
    return cgutils.get_item_pointer(context, builder, kind, array, place)


def _address(context: Any, builder: Any, signature: Any, values: Any, count: int) -> Any:
    """Of `count` numbers from `_pointer` on."""
    kind = signature.args[0]
    if kind.layout != "C" or kind.dtype != types.float32:
        raise TypeError(f"a vector needs a contiguous float32 array, not {kind}")
    return builder.bitcast(_pointer(context, builder, signature, values), Vector(count).ir_type.as_pointer())


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), values)


def _spread(builder: Any, value: Any, vector: Vector) -> Any:
    if value.type == vector.ir_type:
        return value
    first = builder.insert_element(vector.ir_type(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, vector.count)(None))


def _pointwise(emit: Callable[..., Any] | str, vector: Vector, *others: Any, result: Any = None) -> Any:
    """An intrinsic's signature and code. `emit` takes the builder and the vectors, or names a function."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        vectors = [_spread(builder, value, vector) for value in values]
        if isinstance(emit, str):
            return _call(builder, f"{emit}.v{vector.count}f32", vector.ir_type, *vectors)
        return emit(builder, *vectors)

    return (result or vector)(vector, *(each if each == vector else types.float32 for each in others)), build


def _define(symbol: Callable[..., Any], emit: Callable[..., Any]) -> None:
    apply = intrinsic(lambda _, a, b: _pointwise(emit, a, b))
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, Vector) else None)


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)


@_primitive(lambda array, index, count: _span(array, index, count).copy())
def load(_: Any, array: Any, index: Any, count: Any) -> Any:
    """A constant `count` of numbers, along the array's last axis from a tuple `index`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, count.literal_value), align=4)

    return Vector(count.literal_value)(array, index, count), build


@_primitive(lambda array, index, vector: np.copyto(_span(array, index, len(vector)), vector))
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, vector.count), align=4)

    return types.void(array, index, vector), build


@_primitive(lambda array, index: None)
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring the 64 bytes around `index` into the cache, and do not wait for them."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_pointer(context, builder, signature, values), cgutils.voidptr_t)
        _call(builder, "prefetch.p0", ir.VoidType(), address, *map(_INT, (1, 3, 1)))  # write, keep, data

    return types.void(array, index), build


@_primitive(lambda value, count: np.full(count, value, np.float32))
def filled(_: Any, value: Any, count: Any) -> Any:
    vector = Vector(count.literal_value)
    return vector(types.float32, count), lambda _, builder, __, values: _spread(builder, values[0], vector)


@_primitive(lambda array, index, count: np.full(count, array[index], np.float32))
def repeated(_: Any, array: Any, index: Any, count: Any) -> Any:
    """One number of an array of any layout, in every place."""
    vector = Vector(count.literal_value)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _spread(builder, builder.load(_pointer(context, builder, signature, values)), vector)

    return vector(array, index, count), build


@_primitive(np.maximum)
def larger(_: Any, a: Any, b: Any) -> Any:
    """A NaN in `a` stays."""
    return _pointwise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a), a, b)


@_primitive(lambda a, gate: np.where(gate > 0, a, np.float32(0)))
def where_positive(_: Any, a: Any, gate: Any) -> Any:
    """`a` where `gate` is above 0, and 0 elsewhere."""

    def emit(builder: Any, a: Any, gate: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", gate, gate.type(None)), a, a.type(None))

    return _pointwise(emit, a, gate)


@_primitive(abs)
def magnitude(_: Any, a: Any) -> Any:
    return _pointwise("fabs", a)


@_primitive(lambda a, b, c: a * b + c)
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Rounded once, where the processor can."""
    return _pointwise("fmuladd", a, b, c)


@_primitive(lambda a, b: sum(1 << k for k in np.flatnonzero(a < b).tolist()))
def below(_: Any, a: Any, b: Any) -> Any:
    """An int64 whose bit k says whether a[k] < b[k]."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(a.type.count))
        return builder.zext(bits, ir.IntType(64))

    return _pointwise(emit, a, b, result=types.int64)


def _of_bits(emit: Callable[[Any, Any], Any]) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: emit(builder, values[0])


@_primitive(lambda bits: int(bits).bit_length())
def bit_length(_: Any, bits: Any) -> Any:
    return _of_bits(lambda builder, bits: builder.sub(bits.type(64), builder.ctlz(bits, cgutils.false_bit)))


@_primitive(lambda bits: int(bits & -bits).bit_length() - 1)
def lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set. There must be one."""
    return _of_bits(lambda builder, bits: builder.cttz(bits, cgutils.true_bit))
