"""A name for everything that Numba freezes into a compiled function, so that no edit meets a stale cache."""

import hashlib
import re
import sys
from collections.abc import Iterator, Mapping
from enum import Enum, EnumMeta
from functools import partial
from numbers import Number
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.core import imputils
from numba.core.typing import templates
from numba.extending import is_jitted

_LIBRARIES = {"numpy", "numba", "llvmlite", *sys.stdlib_module_names}  # their versions stand for their code
_PACKAGE = __name__.partition(".")[0]
# Where Numba's decorators keep the function and its declared types: intrinsic, vectorize, guvectorize, cfunc.
_DECORATED = ("_defn", "_dispatcher", "gufunc_builder", "py_func", "_pyfunc", "_sig", "signature")

type Names = tuple[str, ...]


def fingerprint(value: Any) -> str:
    """A digest of `value` and of all the code, constants and types that it reaches, in any file."""
    digest = _Digest()
    digest.add(value)
    digest.add_extensions()
    return digest.hash.hexdigest()[:16]


def in_library(thing: Any) -> bool:
    """Whether a module, class or function belongs to Python, NumPy or Numba."""
    return _package_of(thing) in _LIBRARIES


def _package_of(thing: Any) -> str:
    module = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", None)
    return str(module).partition(".")[0]


def _extensions() -> Iterator[tuple[Any, Any, Any]]:
    """What `@overload` and its kin have taught Numba: the function or attribute name, its code, options."""
    for template in (*templates.builtin_registry.functions, *templates.builtin_registry.attributes):
        if (code := getattr(template, "_overload_func", None)) and not in_library(code):
            yield getattr(template, "_attr", template.key), code, getattr(template, "_jit_options", None)
    for code, target, signature in imputils.builtin_registry.functions:
        if not in_library(code):
            yield target, code, signature


class _Digest:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.seen: dict[int, tuple[int, Any]] = {}  # holds each object, so that its id is not used again
        self.names: set[str] = set()
        self.modules: set[str] = set()

    def write(self, *parts: Any) -> None:
        self.hash.update(repr(parts).encode())

    def add(self, value: Any, names: Names = ()) -> None:
        """`names` are those that the calling code uses: only they matter in a module that it holds."""
        if isinstance(value, Enum):
            self.add((type(value), value.name))
        elif isinstance(value, np.ndarray | np.generic):
            self.write(value.dtype, value.shape, value.flags.c_contiguous)
            self.hash.update(value.tobytes())
        elif isinstance(value, Number | str | bytes | range | slice | np.dtype | None):
            self.write(value)
        elif isinstance(value, tuple):
            self.write(len(value), getattr(value, "_fields", None))
            for member in value:
                self.add(member, names)
        elif isinstance(value, types.Type):
            self._add_type(value)
        elif isinstance(value, ModuleType):
            self._add_module(value, names)
        elif id(value) in self.seen:
            self.write("again", self.seen[id(value)][0])
        else:
            self.seen[id(value)] = len(self.seen), value
            self.add(self._parts_of(value), names)

    def add_extensions(self) -> None:
        """No name leads from a call to its `@overload`, so look among all that are registered."""
        waiting = list(_extensions()) if self.modules else []
        while used := [extension for extension in waiting if self._may_use(*extension[:2])]:
            waiting = [extension for extension in waiting if not any(extension is u for u in used)]
            for _, code, options in sorted(used, key=lambda extension: str(extension[1].__module__)):
                self.add((code, options))

    def _may_use(self, target: Any, code: Any) -> bool:
        if isinstance(target, str):
            return target in self.names
        if not in_library(target):
            return id(target) in self.seen
        # An operator, or a function such as `len`, taught a new type. The package teaches only its own.
        if _package_of(code) == _PACKAGE:
            return code.__module__ in self.modules
        return any(module.partition(".")[0] != _PACKAGE for module in self.modules)

    def _add_module(self, module: ModuleType, names: Names) -> None:
        self.write(module.__name__)
        if not in_library(module):
            for name in dict.fromkeys(names):
                if name in vars(module):
                    self.add(vars(module)[name], tuple(other for other in names if other != name))

    def _add_type(self, kind: Any) -> None:
        """The name of one of Numba's types leaves out a named tuple's fields, and may hold an address."""
        if isinstance(kind, types.ClassInstanceType):
            self.add(kind.class_type)
        elif isinstance(kind, types.ClassType):
            self.add(
                (kind.class_name, kind.struct, kind.jit_methods, kind.jit_props, kind.jit_static_methods)
            )
        elif isinstance(kind, types.Dispatcher):
            self.add(kind.dispatcher)
        else:
            members = tuple(kind) if isinstance(kind, types.BaseTuple) else ()
            self.add((str(kind), getattr(kind, "instance_class", None), members))

    def _parts_of(self, value: Any) -> Any:
        if is_jitted(value):
            declared = () if value._can_compile else tuple(value.nopython_signatures)
            parts = value.py_func, sorted(value.targetoptions.items()), value.locals, declared
            compiler = value._compiler.pipeline_class
            return parts if in_library(compiler) else (parts, compiler)
        if isinstance(value, FunctionType) and not in_library(value):
            return self._add_function(value)
        if isinstance(value, type):
            return _parts_of_class(value)
        if isinstance(value, Mapping):
            return tuple(value.items())
        if isinstance(value, list):
            return tuple(value)
        if isinstance(value, set | frozenset):
            return tuple(sorted(value, key=repr))
        return _parts_of_object(value)

    def _add_function(self, function: FunctionType) -> None:
        self.modules.add(str(function.__module__))
        self.write(function.__module__, function.__qualname__)
        names = self._add_code(function.__code__)
        captured = tuple(cell.cell_contents for cell in function.__closure__ or ())
        named = tuple((name, function.__globals__[name]) for name in names if name in function.__globals__)
        self.add((function.__defaults__, function.__kwdefaults__, captured, named), names)

    def _add_code(self, code: CodeType) -> Names:
        """Gives the names that `code` uses, with those of the functions inside it."""
        self.write(code.co_code, code.co_exceptiontable, code.co_names, code.co_varnames, code.co_argcount)
        names = code.co_names
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                names += self._add_code(constant)
            else:
                self.add(constant)
        self.names.update(names)
        return names


def _parts_of_class(kind: type) -> Any:
    if isinstance(getattr(kind, "class_type", None), types.ClassType):  # a jitclass
        return kind.class_type  # type: ignore[attr-defined]
    if in_library(kind):
        return kind.__module__, kind.__qualname__
    if isinstance(kind, EnumMeta):
        return kind.__name__, repr(kind.__members__)
    if issubclass(kind, tuple):
        return kind.__name__, getattr(kind, "_fields", None), getattr(kind, "_field_defaults", None)
    members = {name: each for name, each in vars(kind).items() if name[0] != "_" or name == "__init__"}
    return kind.__name__, kind.__bases__, members


def _parts_of_object(value: Any) -> Any:
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, property):
        return value.fget
    if isinstance(value, templates.Signature):
        return value.return_type, value.args
    if _package_of(type(value)) == "numba":
        declared = value.types if getattr(value, "_frozen", False) else None
        return type(value), declared, *(getattr(value, name, None) for name in _DECORATED)
    if not in_library(type(value)):  # such as the settings that an `@overload` reads
        slots = {name: getattr(value, name, None) for name in getattr(value, "__slots__", ())}
        return type(value), getattr(value, "__dict__", slots)
    if hasattr(value, "__name__"):  # such as `sin`, imported by name
        return _package_of(value), value.__name__, getattr(value, "__wrapped__", None)
    return re.sub(r" at 0x\w+", "", repr(value))
