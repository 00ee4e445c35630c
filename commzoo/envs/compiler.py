"""Compiling loops around a task's rules, with a disk cache that notices any change to them."""

import hashlib
import pickle
import sys
from collections.abc import Callable
from functools import cache
from numbers import Real
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import njit
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from commzoo.envs.task import Task


def numbers_of(task: Task) -> np.ndarray:
    """The task's numeric options and properties, as the one record that its rules get as `self`."""
    values = {name: getattr(task, name) for name in dir(task) if not name.startswith("_")}
    numbers = {name: value for name, value in values.items() if isinstance(value, Real)}
    kinds = [(name, np.asarray(value).dtype) for name, value in numbers.items()]
    return np.array([tuple(numbers.values())], _shared_dtype(tuple(kinds)))


@cache
def _shared_dtype(kinds: tuple[tuple[str, np.dtype], ...]) -> np.dtype:
    # Numba's dispatcher remembers every dtype object that it meets, for good.
    return np.dtype(list(kinds), align=True)


@cache
def rule(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let compiled loops call a task's method."""
    return register_jitable(error_model="numpy", forceinline=True)(function)


def compile_loop(loop: Any, owner: type) -> Callable[..., Any]:
    """Compile `loop`, a closure over the rules of the task class `owner`.

    Numba's cache watches only the file of `loop` itself, and its index is unsafe when two processes
    add different entries. Naming the loop after everything that it reaches solves both.
    """
    digest = hashlib.sha256()
    _digest(loop, (), digest.update, set())
    loop.__qualname__ = f"{owner.__name__}.{loop.__name__}_{digest.hexdigest()[:16]}"
    return njit(cache=True, nogil=True, error_model="numpy")(loop)


def _digest(value: Any, names: tuple[str, ...], add: Callable[[bytes], None], seen: set[int]) -> None:
    """Feed `add` the code and constants that Numba would freeze when it compiles `value`."""
    value = getattr(value, "py_func", value)
    if isinstance(value, ModuleType):
        if value.__name__.partition(".")[0] not in {"numpy", "numba", *sys.stdlib_module_names}:
            for name in names:
                if name in vars(value):
                    _digest(vars(value)[name], tuple(other for other in names if other != name), add, seen)
    elif isinstance(value, FunctionType) and id(value) not in seen:
        seen.add(id(value))
        used = _digest_code(value.__code__, add)
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        named = [value.__globals__[name] for name in used if name in value.__globals__]
        for reached in [value.__defaults__, *captured, *named]:
            _digest(reached, used, add, seen)
    elif isinstance(value, type):
        add(repr(getattr(value, "_fields", value.__name__)).encode())
    elif isinstance(value, Real | str | tuple | np.ndarray | np.generic):
        add(pickle.dumps(value))


def _digest_code(code: CodeType, add: Callable[[bytes], None]) -> tuple[str, ...]:
    add(code.co_code + repr(code.co_names).encode())
    names = code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += _digest_code(constant, add)
        else:
            add(repr(constant).encode())
    return names


@intrinsic
def borrowed(typing_context: Any, array: Any) -> Any:
    """`array` without an owner, in compiled code, while the caller keeps it alive.

    Views of it skip the atomic reference counts, which otherwise cost more than a small world's step.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, value=arguments[0])
        view.meminfo = cgutils.get_null_value(view.meminfo.type)
        view.parent = cgutils.get_null_value(view.parent.type)
        return view._getvalue()

    return array(array), generate
