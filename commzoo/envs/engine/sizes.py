"""Telling the compiler a world's sizes, so that it unrolls the short loops and works out the indices."""

from typing import Any, NamedTuple

import numba
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array


class Sizes(NamedTuple):
    """The lengths of a world's arrays that a loop is compiled for. It reads those at 0 as it runs."""

    own_width: int
    object_width: int
    action_width: int = 0
    agents: int = 0
    objects: int = 0
    rows: int = 0  # of an observation
    hidden: int = 0
    grid_rows: int = 0
    grid_columns: int = 0
    sense_cells: int = 0  # along a side of the arena
    radio_cells: int = 0
    options: tuple[tuple[str, int], ...] = ()
    """The task's whole-number options and properties that the loop is compiled for."""


@intrinsic
def _sized(typing_context: Any, array: Any, lengths: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, value=arguments[0])
        shape, given = cgutils.unpack_tuple(builder, view.shape), cgutils.unpack_tuple(builder, arguments[1])
        for axis, length in enumerate(given, array.ndim - len(given)):
            shape[axis] = builder.select(cgutils.is_null(builder, length), shape[axis], length)
        item = cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(array.dtype)))
        strides = [item]
        for length in shape[:0:-1]:
            strides.insert(0, builder.mul(strides[0], length))
        result = context.make_array(array)(context, builder)
        populate_array(result, view.data, shape, strides, item, meminfo=None)
        return result._getvalue()

    return (array(array, types.UniTuple(types.intp, len(lengths))), generate) if array.layout == "C" else None


sized: Any = (lambda array, lengths: array) if numba.config.DISABLE_JIT else _sized
"""A `borrowed` array whose last axes are known to have these `lengths`, except where those are 0."""


def private_copy(options: tuple[tuple[str, int], ...]) -> Any:
    """Gives a function that copies a task's record to the stack, with `options` as constants.

    No store to an array can reach that copy, so the compiler need not read an option again after each.
    """

    def copy(typing_context: Any, record: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            own = cgutils.alloca_once(builder, context.get_data_type(record))
            own.align = 8
            cgutils.raw_memcpy(builder, own, arguments[0], cgutils.intp_t(record.size), 1)
            for name, value in options:
                kind, offset = record.typeof(name), record.offset(name)
                field = cgutils.get_record_member(builder, own, offset, context.get_data_type(kind))
                context.pack_value(builder, kind, context.get_constant(kind, value), field)
            return own

        return record(record), generate

    return (lambda record: record) if numba.config.DISABLE_JIT else intrinsic(copy)
