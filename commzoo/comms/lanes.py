"""Short float32 vectors for Numba kernels, held in the processor's vector registers.

Numba unrolls a short loop into scalar code, and keeps the sums of a long one in memory.
`Lanes` are values: `+` and `-` work lane by lane and round as scalars do, and a float32 on
the right stands for itself in every lane. LLVM splits them to suit any processor. No index is checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

_INT = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, count: int) -> None:
        super().__init__(f"Lanes({count})")
        self.count, self.vector = count, ir.VectorType(ir.FloatType(), count)


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, kind.vector)


def _holds_lanes(array: Any) -> bool:
    return array.layout == "C" and array.dtype == types.float32


def _address(context: Any, builder: Any, signature: Any, values: Any, count: int) -> Any:
    """Of `count` numbers of an array from an index on, which are an intrinsic's first two arguments."""
    kind, index = signature.args[:2]
    parts = zip(cgutils.unpack_tuple(builder, values[1]), index, strict=True)
    place = [context.cast(builder, part, of, types.intp) for part, of in parts]
    array = context.make_array(kind)(context, builder, values[0])
    first = cgutils.get_item_pointer(context, builder, kind, array, place)
    return builder.bitcast(first, ir.VectorType(ir.FloatType(), count).as_pointer())


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, count: Any) -> Any:
    """A constant `count` of numbers of a float32 array, along its last axis from a tuple `index`."""
    lanes = Lanes(count.literal_value)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, lanes.count), align=4)

    return (lanes(array, index, count), build) if _holds_lanes(array) else None


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, lanes.count), align=4)

    return (types.void(array, index, lanes), build) if _holds_lanes(array) else None


def _spread(builder: Any, value: Any, lanes: Lanes) -> Any:
    if value.type == lanes.vector:
        return value
    first = builder.insert_element(lanes.vector(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, lanes.count)(None))


@intrinsic(prefer_literal=True)
def filled(_: Any, value: Any, count: Any) -> Any:
    """`value` in each of a constant `count` of lanes."""
    lanes = Lanes(count.literal_value)
    return lanes(types.float32, count), lambda _, builder, __, values: _spread(builder, values[0], lanes)


def _lanewise(emit: Callable[..., Any], lanes: Lanes, *others: Any, result: Any = None) -> Any:
    """An intrinsic's signature and code, where `emit(builder, *vectors)` gives the result."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return emit(builder, *(_spread(builder, value, lanes) for value in values))

    return (result or lanes)(lanes, *(each if each == lanes else types.float32 for each in others)), build


def _call(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *vectors: Any) -> Any:
        kind = ir.FunctionType(vectors[0].type, [each.type for each in vectors])
        full_name = f"llvm.{name}.v{vectors[0].type.count}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, full_name), vectors)

    return emit


def _define(symbol: Callable[..., Any], emit: Callable[..., Any]) -> None:
    apply = intrinsic(lambda _, a, b: _lanewise(emit, a, b))
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, Lanes) else None)


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)


@intrinsic
def magnitude(_: Any, a: Any) -> Any:
    return _lanewise(_call("fabs"), a)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once where the processor can."""
    return _lanewise(_call("fmuladd"), a, b, c)


@intrinsic
def below(_: Any, a: Any, b: Any) -> Any:
    """An int64 whose bit k says whether a < b in lane k."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(a.type.count))
        return builder.zext(bits, ir.IntType(64))

    return _lanewise(emit, a, b, result=types.int64)


@intrinsic
def ones(_: Any, bits: Any) -> Any:
    """How many bits of an int64 are set."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])
