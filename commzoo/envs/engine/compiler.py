"""Compiling loops around a task's rules."""

from collections.abc import Callable
from dataclasses import fields
from functools import cache, partial
from numbers import Real
from typing import Any

import numba
import numpy as np
from numba.core import cgutils
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.extending import intrinsic

from commzoo.envs.engine.checking import with_checks
from commzoo.envs.engine.fingerprint import fingerprint
from commzoo.envs.engine.jit import njit
from commzoo.envs.engine.validation import index_mistake, is_shipped, rule_mistake
from commzoo.envs.task import FILLED_IN, Task

_INTERPRETED = numba.config.DISABLE_JIT  # for debugging: all rules run as plain Python


def numbers_of(task: Task) -> np.ndarray:
    """The task's numeric options and properties, as the one record that its rules get as `self`."""
    # Setting an option that may be None would change the record's type, and so need a new compilation.
    optional = {field.name for field in fields(task) if field.default is None and field.metadata != FILLED_IN}
    values = {name: getattr(task, name) for name in dir(task) if name[0] != "_" and name not in optional}
    numbers: dict[str, Any] = {
        name: value for name, value in values.items() if isinstance(value, Real | np.bool_)
    }
    numbers["_end"] = True  # or Numba would take a record for a shorter one that it starts with, and warn
    kinds = [(name, np.asarray(value).dtype) for name, value in numbers.items()]
    record = np.array([tuple(numbers.values())], _shared_dtype(tuple(kinds)))
    return record.view(np.recarray) if _INTERPRETED else record


@cache
def _shared_dtype(kinds: tuple[tuple[str, np.dtype], ...]) -> np.dtype:
    # Numba's dispatcher remembers every dtype object that it meets, for good.
    return np.dtype(list(kinds), align=True)


@cache
def inlined(function: Callable[..., Any]) -> Any:
    """Let compiled loops call `function`."""
    return njit(function, error_model="numpy", forceinline=True)


def rule(kind: type[Task], name: str) -> Any:
    """One of a task's rules, for compiled loops. Unless the task is shipped, every index is checked."""
    compiled = inlined(getattr(kind, name))
    return compiled if _INTERPRETED or is_shipped(kind) else with_checks(compiled)


class Loop:
    """A compiled `loop`, which is a closure over the rules of the task class `owner`."""

    def __init__(self, loop: Any, owner: type) -> None:
        self._owner = owner
        if _INTERPRETED:
            self._compiled = np.errstate(over="ignore")(loop)  # the random streams overflow by design
        else:
            # Code from the cache is linked by name, so loops over different rules must not share one.
            loop.__qualname__ = f"{owner.__name__}.{loop.__name__}_{fingerprint(loop)}"
            self._compiled = njit(loop, cache=True, nogil=True, error_model="numpy")

    def __call__(self, *arguments: Any) -> Any:
        return self._explaining(self._compiled, *arguments)

    def for_types_of(self, *arguments: Any) -> Callable[..., Any]:
        """The loop for arguments of exactly these types. It trusts them, which saves microseconds a call."""
        if _INTERPRETED:
            return self
        entry = self._explaining(self._compiled.compile, tuple(map(numba.typeof, arguments)))
        return partial(self._explaining, entry)

    def _explaining(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except (NumbaError, UnsupportedBytecodeError, KeyError, IndexError) as error:
            if _INTERPRETED:
                raise
            if isinstance(error, IndexError):
                raise index_mistake(self._owner) from error
            raise rule_mistake(self._owner, error) from error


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
