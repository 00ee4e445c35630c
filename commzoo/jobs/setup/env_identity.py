"""Which env a name and its options stand for, however they were spelt."""

import inspect
import math
import pkgutil
from collections.abc import Mapping
from typing import Any

from commzoo.envs.external.makers import own_object, pettingzoo_spec
from commzoo.envs.registry import task_ids
from commzoo.errors import UsageError


def env_code(name: str) -> str | None:
    """module:Name of the class or function that makes the env. It is not imported."""
    spec = pettingzoo_spec(name)
    if spec is None:
        return name if ":" in name else None
    name = spec.id
    maker = spec.kwargs["env_id"] if name in task_ids() else spec.entry_point
    return maker if isinstance(maker, str) else f"{maker.__module__}:{getattr(maker, '__qualname__', '')}"


def env_name(name: str) -> str:
    """A task's id if it has one, so that its id and its module:Name are one env."""
    if spec := pettingzoo_spec(name):
        return spec.id
    return next((each for each in task_ids() if env_code(each) == name), name)


def env_parameters(name: str) -> Mapping[str, inspect.Parameter]:
    """The options that a task or a user's own env declares. It imports the env."""
    spec = pettingzoo_spec(name)
    if spec and spec.id in task_ids():
        maker = spec.kwargs["env_id"]
    elif spec or ":" not in name or (maker := own_object(name)) is None:
        return {}  # a registered id has a version, which fixes its defaults
    try:
        maker = pkgutil.resolve_name(maker) if isinstance(maker, str) else maker
        return inspect.signature(maker, follow_wrapped=False).parameters
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise UsageError(f"cannot import {name!r}: {error}") from error


def env_defaults(name: str) -> dict[str, Any]:
    """The defaults of the env's options as its code now has them, of those that JSON gives back unchanged."""
    return {
        option: each.default
        for option, each in env_parameters(name).items()
        if each.kind is not each.POSITIONAL_ONLY and _is_plain(each.default)
    }


def _is_plain(value: Any) -> bool:
    return value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value))


def changed_options(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `options` that are not at their defaults, with 2 and 2.0 written alike."""
    defaults = env_defaults(name)
    changed = {option: _number(value) for option, value in options.items()}
    return {k: v for k, v in changed.items() if k not in defaults or v != defaults[k]}


def _number(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _number(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_number(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
