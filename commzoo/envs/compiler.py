"""Compiling loops around a task's rules, with a disk cache that notices any change to them."""

from collections.abc import Callable
from dataclasses import fields
from functools import cache
from numbers import Real
from typing import Any

import numba
import numpy as np
from numba import njit
from numba.core import cgutils
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.extending import intrinsic

from commzoo.envs.fingerprint import fingerprint
from commzoo.envs.mistakes import index_mistake, is_shipped, rule_mistake
from commzoo.envs.task import Task

_INTERPRETED = numba.config.DISABLE_JIT  # for debugging: all rules run as plain Python


def numbers_of(task: Task) -> np.ndarray:
    """The task's numeric options and properties, as the one record that its rules get as `self`."""
    # Setting an option that may be None would change the record's type, and so need a new compilation.
    optional = {field.name for field in fields(task) if field.default is None}
    values = {name: getattr(task, name) for name in dir(task) if name[0] != "_" and name not in optional}
    numbers = {name: value for name, value in values.items() if isinstance(value, Real | np.bool_)}
    kinds = [(name, np.asarray(value).dtype) for name, value in numbers.items()]
    record = np.array([tuple(numbers.values())], _shared_dtype(tuple(kinds)))
    return record.view(np.recarray) if _INTERPRETED else record


@cache
def _shared_dtype(kinds: tuple[tuple[str, np.dtype], ...]) -> np.dtype:
    # Numba's dispatcher remembers every dtype object that it meets, for good.
    return np.dtype(list(kinds), align=True)


class _Rule:
    """A compiled function that pickles as a constant.

    Numba keys its cache by the pickle of a loop's closure, and its own functions pickle differently in
    every process. The loop's name already tells rules apart.
    """

    def __init__(self, compiled: Any) -> None:
        self._compiled = compiled  # Numba's type holds it only weakly
        self._numba_type_ = numba.typeof(compiled)
        self.py_func, self.targetoptions = compiled.py_func, compiled.targetoptions

    def __reduce__(self) -> tuple[type, tuple]:
        return object, ()


@cache
def rule(function: Callable[..., Any]) -> Any:
    """Let compiled loops call `function`. In code from outside the package, every index is checked."""
    compiled = njit(error_model="numpy", forceinline=True, boundscheck=not is_shipped(function))(function)
    return compiled if _INTERPRETED else _Rule(compiled)


def compile_loop(loop: Any, owner: type) -> Callable[..., Any]:
    """Compile `loop`, a closure over the rules of the task class `owner`.

    Numba's cache watches only the file of `loop` itself, and its index is unsafe when two processes
    add different entries. Naming the loop after everything that it reaches solves both.
    """
    if _INTERPRETED:
        return np.errstate(over="ignore")(loop)  # the random streams overflow by design
    loop.__qualname__ = f"{owner.__name__}.{loop.__name__}_{fingerprint(loop)}"
    compiled = njit(cache=True, nogil=True, error_model="numpy")(loop)

    def run(*arguments: Any) -> Any:
        try:
            return compiled(*arguments)
        except (NumbaError, UnsupportedBytecodeError, KeyError) as error:
            raise rule_mistake(owner, error) from error
        except IndexError as error:
            raise index_mistake(owner) from error

    return run


@intrinsic
def _borrowed(typing_context: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, value=arguments[0])
        view.meminfo = cgutils.get_null_value(view.meminfo.type)
        view.parent = cgutils.get_null_value(view.parent.type)
        return view._getvalue()

    return array(array), generate


borrowed: Any = np.asarray if _INTERPRETED else _borrowed
"""An array without an owner, in compiled code, while the caller keeps it alive.

Views of it skip the atomic reference counts, which otherwise cost more than a small world's step.
"""
