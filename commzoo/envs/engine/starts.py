"""Checking the state from which a user wants an episode to start."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from commzoo.envs.engine.validation import first_outside
from commzoo.envs.task import Task
from commzoo.errors import UsageError, unknown


def checked_start(task: Task, n_worlds: int, start: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The parts of a `World` that `start` gives, each with one entry for every world."""
    shapes = {
        "agents": (task.n_agents, len(task.agent_bounds()[0])),
        "objects": (task.object_count, task.object_width),
        "grid": task.initial_grid().shape,
    }
    if not isinstance(start, Mapping):
        raise UsageError(f"a start is a dict with any of {', '.join(shapes)}, not a {type(start).__name__}")
    parts = {}
    for name, values in start.items():
        if name not in shapes:
            raise unknown("part of a start", name, list(shapes))
        parts[name] = _for_each_world(name, values, (n_worlds, *shapes[name]))
    for kind, bounds in ("agent", task.agent_bounds()), ("object", task.object_bounds()):
        if f"{kind}s" in parts and (mistake := first_outside(kind, parts[f"{kind}s"], bounds)):
            raise UsageError(f"the start sets {mistake}")
    if "grid" in parts and not np.isin(parts["grid"], range(256)).all():
        raise UsageError("the start's grid must hold whole numbers from 0 to 255")
    return parts


def _for_each_world(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    try:
        array = np.asarray(values, np.float32)
    except TypeError, ValueError:
        raise UsageError(f"the start's {name} must be an array of numbers") from None
    if array.shape not in (shape, shape[1:]):
        raise UsageError(f"the start's {name} must have shape {shape[1:]} or {shape}, not {array.shape}")
    return np.broadcast_to(array, shape).copy()
