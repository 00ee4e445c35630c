"""Compiling a function so that every index is checked, in it and in all that it calls.

Numba's `boundscheck` covers one function. A helper may be shared with code that needs its speed, or be
compiled already, so each one that is called from checked code gets a checked copy.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numba
from numba import types
from numba.core.compiler import Compiler
from numba.core.dispatcher import Dispatcher
from numba.extending import typeof_impl

from commzoo.envs.fingerprint import fingerprint, in_library
from commzoo.envs.jit import njit

_checking = ContextVar("checking", default=False)
_copies: dict[tuple[Callable[..., Any], str], Dispatcher] = {}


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
                return super().compile_extra(function)
        finally:
            numba.config.BOUNDSCHECK = before


@typeof_impl.register(Dispatcher)
def _type_of_function(compiled: Dispatcher, context: Any) -> types.Dispatcher:
    """Numba calls whichever function this type names."""
    copied = _checking.get() and not in_library(compiled.py_func)
    return types.Dispatcher(with_checks(compiled) if copied else compiled)
