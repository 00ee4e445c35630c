"""Finding a mistake in a task's declarations, rules or values, and saying it in one line."""

import dis
import re
from annotationlib import Format, get_annotations
from dataclasses import fields
from inspect import signature
from pathlib import Path
from typing import Any, get_type_hints

import numba
import numpy as np

from commzoo.envs import flat_actions
from commzoo.envs.engine.jit import njit
from commzoo.envs.task import RULES, FalseAlarms, Task
from commzoo.errors import UsageError
from commzoo.options import checked

_LIMITS = get_type_hints(Task, include_extras=True)
_LIBRARIES = (Path(__file__).parents[2], Path(numba.__file__).parent, Path(np.__file__).parent)


def is_shipped(thing: Any) -> bool:
    """Whether a class or function is the package's own, which its tests check in place of every run."""
    return thing.__module__.startswith("commzoo.")


def check_declarations(task: Task) -> None:
    """Refuse a task that the compiled loop, which trusts all of this, could not run safely."""
    try:
        _check_options(task)
        _check_rules(type(task))
        _check_columns(task)
        _check_actions(task)
        _check_figures(task)
        _check_false_alarms(task)
    except UsageError as error:
        raise UsageError(f"{type(task).__name__}: {error}") from None


def _check_options(task: Task) -> None:
    kind, names = type(task), [field.name for field in fields(task)]
    hints = get_annotations(kind, format=Format.STRING)
    declared = [name for name, hint in hints.items() if "ClassVar" not in hint]
    if declared and "__dataclass_fields__" not in vars(kind):
        raise UsageError("a class with options needs @dataclass(frozen=True, kw_only=True)")
    for name in names:
        if name in vars(kind) and name not in declared:  # a dataclass would silently keep the old default
            raise UsageError(f"the new default of {name} needs a type, as in `{name}: int = 4`")
        if name in _LIMITS:  # a subclass may have declared it again, without its range
            checked(name, getattr(task, name), _LIMITS[name])


def _check_rules(kind: type[Task]) -> None:
    for name in RULES:
        function, expected = getattr(kind, name), signature(getattr(Task, name)).parameters
        if len(signature(function, annotation_format=Format.STRING).parameters) != len(expected):
            raise UsageError(f"{name} must take ({', '.join(expected)})")
        for instruction in dis.get_instructions(function):
            if instruction.opname == "STORE_ATTR":  # all worlds and threads share one `self`
                raise UsageError(f"{name} assigns to .{instruction.argval}; keep state in world's arrays")


def _width(name: str, bounds: Any) -> int:
    try:
        low, high = np.array(bounds, np.float64)
        width = len(low)
    except TypeError, ValueError:
        raise UsageError(f"{name}() must give two lists of numbers, of one length") from None
    for column in np.flatnonzero(~(np.isfinite(low) & np.isfinite(high) & (low <= high))):
        raise UsageError(
            f"{name}() gives column {column} the range {low[column]:g} to {high[column]:g}, "
            "which must be finite and rising"
        )
    return width


def _check_columns(task: Task) -> None:
    own_width = _width("agent_bounds", task.agent_bounds())
    width = _width("object_bounds", task.object_bounds())
    if min(own_width, width) < 2:
        raise UsageError("an object and `self` each need at least 2 columns, with position first")
    if reading := task.reading:
        reading.check()
        ends = (width, own_width) if reading.in_self else (width,)
        if min(ends) - (1 if task.has_camera else reading.size) < 2:
            raise UsageError(
                f"a {'look' if task.has_camera else reading} must come after a position's 2 columns"
            )
    for name in ("object_noise", "object_drift"):
        if np.shape(getattr(task, name)()) != (width,):
            raise UsageError(f"{name}() must give {width} numbers, one for each column of an object")
    if not all(column in range(width) and own in range(own_width) for column, own in task.frame.items()):
        raise UsageError(f"frame must map object columns below {width} to `self` columns below {own_width}")


def _check_actions(task: Task) -> None:
    space = task.action_space()
    if not flat_actions.row_size(space):
        raise UsageError(f"action_space() gives {space}, which holds no number")
    if task.overrides("mask_actions") and not flat_actions.mask_size(space):
        raise UsageError(f"mask_actions needs a discrete choice to mask, and {space} has none")


def _check_figures(task: Task) -> None:
    names = task.figure_names
    named = isinstance(names, tuple | list) and all(isinstance(name, str) for name in names)
    if not named or len(set(names)) < len(names):
        raise UsageError(f'figure_names must be a tuple of distinct names, as in ("success",), not {names!r}')
    if bool(names) != task.overrides("episode_figures"):
        raise UsageError("figure_names and episode_figures go together: define both")


def _check_false_alarms(task: Task) -> None:
    if task.overrides("false_alarm"):
        checked("false_alarms", getattr(task, "false_alarms", None), FalseAlarms)


class ValueCheck:
    """Refuses a state or reward that the task's own declarations rule out."""

    def __init__(self, task: Task) -> None:
        self.name = type(task).__name__
        self.bounds = [np.array(bounds, np.float32) for bounds in (task.agent_bounds(), task.object_bounds())]

    def __call__(self, agents: np.ndarray, objects: np.ndarray, reward: np.ndarray) -> None:
        for kind, values, bounds in zip(("agent", "object"), (agents, objects), self.bounds, strict=True):
            if mistake := first_outside(kind, values, bounds):
                raise UsageError(f"the rules of {self.name} set {mistake}")
        if not np.isfinite(reward).all():
            raise UsageError(f"{self.name}.step gave a reward of {reward[~np.isfinite(reward)][0]}")


def first_outside(kind: str, values: np.ndarray, bounds: Any) -> str | None:
    """Describe the first of the agents' or objects' `values` [worlds, rows, columns] outside `bounds`."""
    bounds = np.asarray(bounds, np.float32)
    if (place := _first_outside(values, bounds)) < 0:
        return None
    world, row, column = np.unravel_index(place, values.shape)
    return (
        f"column {column} of {kind} {row} to {values[world, row, column]!s}, "
        f"but {kind}_bounds() allows {bounds[0, column]!s} to {bounds[1, column]!s}"
    )


@njit(cache=True, nogil=True)
def _first_outside(values: np.ndarray, bounds: np.ndarray) -> int:
    rows = values.reshape(-1, values.shape[2])
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            if not bounds[0, column] <= rows[row, column] <= bounds[1, column]:
                return row * rows.shape[1] + column
    return -1


def rule_mistake(kind: type, error: Exception) -> UsageError:
    """Numba's pages about a rule that it cannot compile, cut to the cause and the user's line."""
    if isinstance(error, KeyError):  # how Numba reports a missing field of a record
        return UsageError(
            f"a rule of {kind.__name__} uses self.{error.args[0]}, but in a rule `self` has only numeric "
            "options and properties: no methods, and no option that defaults to None"
        )
    text = re.sub(r"\x1b\[\d+m", "", str(error))
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.startswith("Failed in")]
    cause = " ".join([*lines[:1], *(line[4:] for line in lines[1:2] if line.startswith(">>> "))])
    cause = re.sub(r"Record\(.*?;True\)|Record\(\[.*\], \d+, True\)", "self", cause)  # lists every option
    if cause.startswith("Untyped global name"):
        cause += " (a rule may call only functions under @numba.njit, and read only constants)"
    places = re.findall(r'File "(.+?)", line (\d+)', text)
    theirs = [p for p in places if not any(Path(p[0]).resolve().is_relative_to(f) for f in _LIBRARIES)]
    where = f" at {theirs[0][0]}:{theirs[0][1]}" if theirs else ""
    return UsageError(f"Numba cannot compile the rules of {kind.__name__}{where}: {cause}")


def index_mistake(kind: type) -> UsageError:
    return UsageError(
        f"a rule of {kind.__name__} used an index outside its array; "
        "run again with NUMBA_DISABLE_JIT=1 for a traceback to the line"
    )
