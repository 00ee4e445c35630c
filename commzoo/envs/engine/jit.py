"""Numba's `njit`, with a disk cache that is never stale. All compiled code in the package uses it.

Numba's own cache watches only a function's own file, and its index can name the wrong code when two
processes write at once. Here there is no index: a file is named after everything that went into it.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.codegen import RuntimeLinker
from numba.core.sigutils import normalize_signature
from numba.extending import is_jitted

from commzoo.envs.engine.fingerprint import fingerprint

KEPT_VERSIONS = 64  # of one function for one signature; the step loop has one for each task class
_RECURSIVE_CALL = RuntimeLinker.PREFIX.encode()


def njit(function: Callable[..., Any] | None = None, /, *, cache: bool = False, **options: Any) -> Any:
    """Compile `function` on its first call. With `cache`, later processes load the result from disk."""
    if function is None:
        return partial(njit, cache=cache, **options)
    compiled = numba.njit(**options)(function)  # noqa: TID251
    if cache and is_jitted(compiled):  # it is not under NUMBA_DISABLE_JIT
        compiled._cache = _Cache(compiled)
    return compiled


class _Cache(FunctionCache):
    """One file for each version of a function, in the folder that Numba would choose."""

    def __init__(self, compiled: Any) -> None:
        super().__init__(compiled.py_func)
        self._compiled = compiled
        self._names: dict[Any, str] = {}

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        self._names[signature] = name = self._name_for(signature, context)
        try:
            if _RECURSIVE_CALL in Path(self.cache_path, name).read_bytes():
                return None  # Numba links such a call only as it compiles, so the stored code would crash
            return self._impl.rebuild(context, self._cache_file._load_data(name))
        except Exception:  # missing or damaged, so it is compiled and written again
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if not self._impl.check_cachable(result):
            return
        name = self._names[signature]
        with suppress(OSError):  # a full disk costs only the next start's time
            self._impl.locator.ensure_cache_path()
            self._cache_file._save_data(name, self._impl.reduce(result))
            versions = Path(self.cache_path).glob(f"{name.rpartition('-')[0]}-*.nbc")
            for old in sorted(versions, key=lambda file: file.stat().st_mtime)[:-KEPT_VERSIONS]:
                old.unlink()

    def _name_for(self, signature: Any, context: Any) -> str:
        function = self._compiled.py_func
        title = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        tools = (sys.version, numba.__version__, np.__version__, context.codegen().magic_tuple())
        use = fingerprint((normalize_signature(signature), tools, numba.config.BOUNDSCHECK))
        return f"{title}-{use}-{fingerprint(self._compiled)}.nbc"
