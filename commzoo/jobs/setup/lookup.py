"""From the name of an env, as a user types it, to its maker."""

from collections.abc import Mapping, Sequence
from typing import Any

import pettingzoo

from commzoo.envs.external.follower import Geometry, OfEnv
from commzoo.envs.external.makers import external_maker, own_object, pettingzoo_spec
from commzoo.envs.makers import Maker, TaskMaker
from commzoo.envs.registry import make_task, task_ids
from commzoo.envs.task import Task
from commzoo.errors import UsageError, unknown
from commzoo.options import named_object, names_code


def find_env(
    name: str,
    options: Mapping[str, Any],
    links: str | None = None,
    places: str | None = None,
    others: Sequence[str] = (),
) -> Maker:
    """`links` and `places` are module:name of functions of the env.

    `others` are further names that the caller takes, for the message about an unknown one.
    """
    if task := _task_named(name):
        if links or places:
            raise UsageError(
                "a task brings its own links and places; --links and --places are for other envs"
            )
        return TaskMaker(make_task(task, **options))
    if maker := external_maker(name, options, geometry_named(links, places)):
        return maker
    family = name.partition("/")[0] + "/"
    listed = dict.fromkeys([*pettingzoo.parallel_registry, *pettingzoo.aec_registry])
    raise unknown("env", name, [each for each in listed if each.startswith(family)] or [*others, *task_ids()])


def geometry_named(links: str | None, places: str | None) -> Geometry:
    return Geometry(_function(links), _function(places))


def _task_named(name: str) -> str | type[Task] | None:
    if spec := pettingzoo_spec(name):
        return spec.id if spec.id in task_ids() else None
    own = own_object(name) if ":" in name else None
    return own if isinstance(own, type) and issubclass(own, Task) else None


def _function(name: str | None) -> OfEnv | None:
    if name is None:
        return None
    found = named_object(name) if names_code(name) else None
    if not callable(found):
        raise UsageError(f"{name!r} must be module:name of a function that takes the env")
    return found
