"""From the name of an env to a commzoo task, or to a maker of someone else's ParallelEnv."""

import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pettingzoo
from pettingzoo.env_registry.exceptions import FailedToImport

from commzoo.envs.registry import listed_id, make_task, task_ids
from commzoo.envs.task import Task
from commzoo.errors import UsageError, unknown


def find_env(
    name: str, options: Mapping[str, Any], others: Sequence[str] = ()
) -> Task | Callable[[], pettingzoo.ParallelEnv]:
    """`others` are further names that the caller takes, for the message about an unknown one."""
    if name.startswith("mpe/"):  # mpe2 adds its envs to the registry only when it is imported
        try:
            importlib.import_module("mpe2")
        except ImportError:
            raise UsageError(f"{name} needs the package mpe2: pip install mpe2") from None
    name = listed_id(name)
    if name in task_ids():
        return make_task(name, **options)
    if name in pettingzoo.parallel_registry:
        maker = pettingzoo.parallel_registry[name].make
    elif ":" in name:
        try:
            maker = pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise UsageError(f"cannot import {name!r}: {error}") from error
        if isinstance(maker, type) and issubclass(maker, Task):
            return make_task(maker, **options)
    else:
        family = name.partition("/")[0] + "/"
        raise unknown(
            "env",
            name,
            [i for i in pettingzoo.parallel_registry if i.startswith(family)] or [*others, *task_ids()],
        )

    def make() -> pettingzoo.ParallelEnv:
        try:
            return maker(**options)
        except (TypeError, ValueError, AssertionError, ImportError, FailedToImport) as error:
            raise UsageError(f"cannot make {name!r}: {error}") from error

    return make
