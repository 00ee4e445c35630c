"""A digest of the source code that a result depends on, so that a kept result can tell when it is stale."""

import ast
import hashlib
import importlib.util
import site
import sys
import sysconfig
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parents[2]
_LIBRARIES = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
_STARTED = time.time()


def source_digest(modules: Iterable[str]) -> str | None:
    """Of commzoo, of `modules`, and of the user's own modules that those import, directly or not.

    None if that does not say what is running: a class was typed into a notebook, or a file has been saved
    since this process started, and may not have been imported again.
    """
    files: dict[str, Path] = {}
    for module in modules:
        if _file(module) is None:
            return None
        _follow(module, module.partition(".")[0], files)
    digests = _commzoo_digest(), _digest(files[name] for name in sorted(files))
    return "".join(filter(None, digests)) if all(digests) else None


@cache
def _commzoo_digest() -> str | None:
    return _digest(sorted(_PACKAGE.rglob("*.py")))


def _digest(files: Iterable[Path]) -> str | None:
    digest = hashlib.sha256()
    for file in files:
        if _STARTED < file.stat().st_mtime <= time.time():
            return None
        digest.update(file.read_bytes())
    return digest.hexdigest()


def _file(module: str) -> Path | None:
    """Where a module is, if that can be told without importing anything."""
    name, parent = getattr(sys.modules.get(module), "__file__", None), module.rpartition(".")[0]
    if module not in sys.modules and (not parent or parent in sys.modules):
        with suppress(ImportError, ValueError):  # a function may import it later
            name = getattr(importlib.util.find_spec(module), "origin", None)
    return Path(name) if isinstance(name, str) and Path(name).is_file() else None


def _follow(module: str, root: str, files: dict[str, Path]) -> None:
    """Add `module` and what it imports. Of installed libraries, only the package `root` is entered."""
    package = module.partition(".")[0]
    if module in files or package in ("", "commzoo") or (file := _file(module)) is None:
        return
    if package != root and any(map(file.is_relative_to, _LIBRARIES)):
        return
    files[module] = file
    if file.suffix == ".py":
        parent = module.rpartition(".")[0]
        for name in (parent, *_imports(file.read_bytes(), module if file.stem == "__init__" else parent)):
            _follow(name, root, files)


@cache
def _imports(source: bytes, package: str | None) -> list[str]:
    """Every name in an import statement that may be a module."""
    with suppress(SyntaxError):
        return [name for node in ast.walk(ast.parse(source)) for name in _imported(node, package)]
    return []


def _imported(node: ast.AST, package: str | None) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        with suppress(ImportError):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))
