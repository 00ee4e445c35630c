"""A name for everything that Numba freezes into a compiled function, so that no edit meets a stale cache."""

import hashlib
import pickle
import sys
from collections.abc import Callable
from enum import Enum, EnumMeta
from numbers import Number
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_FIXED = {"numpy", "numba", *sys.stdlib_module_names}


def fingerprint(function: Callable[..., Any]) -> str:
    """A digest of the code and constants of `function` and of all that it reaches, in any file."""
    digest = hashlib.sha256()
    _digest(function, (), digest.update, set())
    return digest.hexdigest()[:16]


def _digest(value: Any, names: tuple[str, ...], add: Callable[[bytes], None], seen: set[int]) -> None:
    """`names` are those that the calling code uses: only they matter in a module that it holds."""
    if hasattr(value, "py_func"):
        add(repr(sorted(value.targetoptions.items())).encode())
        value = value.py_func
    value = getattr(getattr(value, "_dispatcher", None), "py_func", value)  # from numba.vectorize
    if isinstance(value, ModuleType):
        if value.__name__.partition(".")[0] not in _FIXED:
            for name in names:
                if name in vars(value):
                    _digest(vars(value)[name], tuple(other for other in names if other != name), add, seen)
    elif isinstance(value, FunctionType):
        if id(value) not in seen and value.__module__.partition(".")[0] not in _FIXED:
            seen.add(id(value))
            used = _digest_code(value.__code__, add)
            captured = [cell.cell_contents for cell in value.__closure__ or ()]
            named = [value.__globals__[name] for name in used if name in value.__globals__]
            _digest((value.__defaults__, *captured, *named), used, add, seen)
        add(value.__qualname__.encode())
    elif isinstance(value, EnumMeta):
        add(repr(value.__members__).encode())
    elif isinstance(value, type):
        add(repr(getattr(value, "_fields", value.__name__)).encode())
    elif isinstance(value, tuple):
        add(repr((len(value), getattr(value, "_fields", None))).encode())
        for member in value:
            _digest(member, names, add, seen)
    elif isinstance(value, Enum | Number | str | bytes | None):
        add(repr(value).encode())
    elif isinstance(value, np.ndarray | np.generic):
        add(pickle.dumps(value))
    elif callable(value):  # such as `sin`, imported by name
        add(getattr(value, "__name__", "").encode())


def _digest_code(code: CodeType, add: Callable[[bytes], None]) -> tuple[str, ...]:
    add(code.co_code + repr(code.co_names).encode())
    names = code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += _digest_code(constant, add)
        else:
            add(repr(constant).encode())
    return names
