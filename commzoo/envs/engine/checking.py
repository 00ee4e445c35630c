"""Compiling a function so that every index is checked, in it and in all that it calls.

Numba's `boundscheck` covers one function. A helper may be shared with code that needs its speed, or be
compiled already, so each one that is called from checked code gets a checked copy.
"""

import operator
import random
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.compiler import Compiler
from numba.core.dispatcher import Dispatcher
from numba.core.errors import TypingError
from numba.experimental.jitclass.base import JitClassType
from numba.extending import lower_builtin, typeof_impl
from numba.np import arrayobj

from commzoo.envs.engine.fingerprint import fingerprint, in_library
from commzoo.envs.engine.jit import njit

_checking = ContextVar("checking", default=False)
_copies: dict[tuple[Callable[..., Any], str], Dispatcher] = {}
_checked_classes: set[type] = set()


def with_checks(compiled: Dispatcher) -> Dispatcher:
    """A copy of a function under `njit` that raises IndexError at an index outside an array."""
    if compiled in _copies.values():
        return compiled
    key = compiled.py_func, fingerprint(compiled)  # in a notebook, its constants may have changed since
    if key not in _copies:
        options = compiled.targetoptions | {"boundscheck": True, "locals": compiled.locals}
        options.pop("nopython", None)
        _copies[key] = copy = njit(compiled.py_func, pipeline_class=_CheckingCompiler, **options)
        if not compiled._can_compile:  # its signatures were declared
            for signature in compiled.nopython_signatures:
                copy.compile(signature)
            copy.disable_compile()
    return _copies[key]


class _CheckingCompiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        # The setting reaches `@overload` and `@jitclass` code. Numba compiles in one thread at a time.
        before, numba.config.BOUNDSCHECK = numba.config.BOUNDSCHECK, 1
        try:
            with _checking.set(True):
                result = super().compile_extra(function)
        finally:
            numba.config.BOUNDSCHECK = before
        _refuse_unseeded(function, result.type_annotation.typemap.values())
        return result


def _refuse_unseeded(function: Callable[..., Any], used: Iterable[types.Type]) -> None:
    """In compiled code, `np.random` and `random` draw from a generator that no seed of ours reaches."""
    for callee in (kind.typing_key for kind in used if isinstance(kind, types.Function)):
        if isinstance(getattr(callee, "__self__", None), np.random.RandomState | random.Random):
            raise TypingError(
                f"{function.__name__} calls random.{callee.__name__}, which would ignore the seed; "
                "draw from world.rng with commzoo.envs.rng"
            )


@typeof_impl.register(Dispatcher)
def _type_of_function(compiled: Dispatcher, context: Any) -> types.Dispatcher:
    """Numba calls whichever function this type names."""
    copied = _checking.get() and not in_library(compiled.py_func)
    return types.Dispatcher(with_checks(compiled) if copied else compiled)


@typeof_impl.register(JitClassType)
def _type_of_class(kind: Any, context: Any) -> types.ClassType:
    """A copy of a `@jitclass` would be another type, so methods that exist already are compiled again."""
    members = kind.class_type
    if _checking.get() and kind not in _checked_classes:
        _checked_classes.add(kind)
        accessors = [accessor for pair in members.jit_props.values() for accessor in pair.values()]
        for method in (*members.jit_methods.values(), *members.jit_static_methods.values(), *accessors):
            method.recompile()
    return members


def _check_flat(access: Callable[..., Any]) -> Callable[..., Any]:
    """Numba never checks `array.flat[index]`, nor counts a negative index there from the end."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if context.enable_boundscheck:
            size = context.get_function(len, types.intp(signature.args[0]))(builder, values[:1])
            index = context.cast(builder, values[1], signature.args[1], types.intp)
            cgutils.do_boundscheck(context, builder, index, size)
        return access(context, builder, signature, values)

    return generate


# Numba prefers these to its own, which are registered for integers in general.
_get_flat = _check_flat(arrayobj.iternext_numpy_getitem)
_set_flat = _check_flat(arrayobj.iternext_numpy_getitem_any)
for _integer in sorted(types.integer_domain, key=str):
    lower_builtin(operator.getitem, types.NumpyFlatType, _integer)(_get_flat)
    lower_builtin(operator.setitem, types.NumpyFlatType, _integer, types.Any)(_set_flat)
