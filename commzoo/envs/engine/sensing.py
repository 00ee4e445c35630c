"""Compiled sensing and linking for one world.

Whether two things are in range is a coin toss to the processor, so no branch here depends on it: a filter
writes each entry whatever the outcome, and moves the end of its list by the outcome. Indices are unsigned
because Numba then skips its test for negative ones.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from commzoo.envs.cells import Cells, file_points, gap_squared, nearby
from commzoo.envs.engine.compiler import inlined, rule
from commzoo.envs.engine.jit import njit
from commzoo.envs.engine.vectors import LANES, append_places, within
from commzoo.envs.rng import integer, poisson
from commzoo.envs.task import Task, World

type Array = np.ndarray
_index = np.uint64
TOGETHER = 8  # agents that share one list of pairs, and so the cost of its unpredictable length
_POINT_BITS = 20  # enough for MAX_OBJECTS, and leaves 12 for the agent


class Pairs(NamedTuple):
    """Room for a list of agents, each paired with a point: an object, or another agent."""

    near: Array  # uint32: those in range
    codes: Array  # uint32: those of them that are sensed. Filtering in place would make loads wait for stores
    gaps: Array  # float32, squared
    close: Array  # uint64: for each group of `LANES` points, a byte of flags for each agent


@njit(cache=True, forceinline=True)
def _pair(code: int) -> tuple[Any, Any]:
    return np.int64(code) >> _POINT_BITS, np.int64(code) & (2**_POINT_BITS - 1)


@njit(forceinline=True)
def _in_range(
    agents: Array, start: int, stop: int, points: Array, cells: Cells, reach: float, pairs: Pairs
) -> int:
    """List each of agents `start` to `stop` with each filed point within `reach`, and give the count."""
    limit, count = np.float32(reach**2), 0
    if len(cells.first) > 1:
        for i in range(start, stop):
            x, y = agents[_index(i), 0], agents[_index(i), 1]
            for j in nearby(cells, x, y):
                pairs.near[_index(count)] = (i << _POINT_BITS) + j
                count += (x - points[j, 0]) ** 2 + (y - points[j, 1]) ** 2 <= limit
        return count
    groups = (len(points) + LANES - 1) // LANES
    for group in range(groups):
        close = _index(0)
        for i in range(start, stop):  # it stores nothing, so the group's points stay in registers
            flags = within(points, group * LANES, agents[_index(i), 0], agents[_index(i), 1], limit)
            close |= _index(flags) << _index(LANES * (i - start))
        pairs.close[group] = close
    for i in range(start, stop):
        for group in range(groups):
            flags = np.uint8(pairs.close[group] >> _index(LANES * (i - start)))
            count = append_places(pairs.near, count, flags, (i << _POINT_BITS) + group * LANES)
    return count


@njit
def _keep_nearest(agents: Array, objects: Array, pairs: Pairs, count: int, keep: int) -> None:
    """Move the `keep` nearest of the first `count` pairs to the front."""
    codes, gaps = pairs.codes, pairs.gaps
    for k in range(count):
        i, j = _pair(codes[k])
        gaps[k] = gap_squared(agents, i, objects, j)
    for slot in range(keep):
        best = slot
        for k in range(slot + 1, count):
            if gaps[k] < gaps[best]:
                best = k
        codes[slot], codes[best] = codes[best], codes[slot]
        gaps[slot], gaps[best] = gaps[best], gaps[slot]


def _pair_rules(kind: type[Task]) -> tuple[Any, Any]:
    """The task's `sees` and `hears`, made false for absent agents if it has any."""
    sees, hears, is_present = rule(kind, "sees"), rule(kind, "hears"), rule(kind, "is_present")
    if not kind.overrides("is_present"):
        return sees, hears

    def present_and_sees(task: Any, world: World, agent: int, obj: int) -> bool:
        return bool(is_present(task, world, agent)) and bool(sees(task, world, agent, obj))

    def present_and_hears(task: Any, world: World, sender: int, receiver: int) -> bool:
        both = bool(is_present(task, world, sender)) and bool(is_present(task, world, receiver))
        return both and bool(hears(task, world, sender, receiver))

    return inlined(present_and_sees), inlined(present_and_hears)


def sensing_for(kind: type[Task], width: int, false_alarms: bool) -> Callable[..., None]:
    """An object's `width` is a constant here, so that the compiler unrolls the loops over its columns."""
    (sees, _), measure = _pair_rules(kind), rule(kind, "measure")

    def sense(
        task: Any, world: World, pairs: Pairs, bounds: Array, sensed: Array, mask: Array, ids: Array
    ) -> None:
        """Write what each agent senses into the first of its rows, which arrive blank."""
        agents, objects, rows = world.agents, world.objects, mask.shape[1]
        near, codes = pairs.near, pairs.codes
        crowded = len(objects) > rows  # then each agent needs its own list, to cut to the nearest
        file_points(world.cells, objects)
        stop = 0
        while stop < len(agents):
            start, stop = stop, min(stop + (1 if crowded else TOGETHER), len(agents))
            count = 0
            for k in range(_in_range(agents, start, stop, objects, world.cells, task.object_range, pairs)):
                i, j = _pair(near[k])
                codes[_index(count)] = near[k]
                count += bool(sees(task, world, i, j))
            if crowded and count > rows:
                _keep_nearest(agents, objects, pairs, count, rows)
                count = rows
            slot, previous = 0, -1
            for k in range(count):
                i, j = _pair(codes[k])
                slot, previous = (slot + 1) * (i == previous), i
                row = _index(slot)
                mask[i, row], ids[i, row], seen = True, j, sensed[i, row]
                for c in range(width):
                    seen[c] = objects[j, c]
                if task.noise > 0:
                    measure(task, world, i, j, seen)
                    for c in range(width):
                        seen[c] = min(max(seen[c], bounds[0, c]), bounds[1, c])

    return inlined(_with_false_alarms(kind, inlined(sense)) if false_alarms else sense)


def _with_false_alarms(kind: type[Task], sense: Callable[..., None]) -> Callable[..., None]:
    false_alarm, is_present = rule(kind, "false_alarm"), rule(kind, "is_present")

    def sense_and_err(
        task: Any, world: World, pairs: Pairs, bounds: Array, sensed: Array, mask: Array, ids: Array
    ) -> None:
        sense(task, world, pairs, bounds, sensed, mask, ids)
        for i in range(len(mask)):
            count = mask[i].sum()
            for _ in range(poisson(world.rng, task.false_alarms) if is_present(task, world, i) else 0):
                if count == mask.shape[1]:
                    break
                if false_alarm(task, world, i, sensed[i, count]):
                    mask[i, count] = True
                    count += 1
                else:
                    sensed[i, count] = 0
            _clip_and_shuffle(sensed[i, :count], ids[i], bounds, world.rng)

    return sense_and_err


@njit(cache=True)
def _clip_and_shuffle(sensed: Array, ids: Array, bounds: Array, rng: Array) -> None:
    """An object's row must not tell whether it is true."""
    for k in range(len(sensed)):
        other = integer(rng, k + 1)
        ids[k], ids[other] = ids[other], ids[k]
        for c in range(sensed.shape[1]):
            value = min(max(sensed[k, c], bounds[0, c]), bounds[1, c])
            sensed[k, c] = sensed[other, c]
            sensed[other, c] = value


def linking_for(kind: type[Task]) -> Callable[..., tuple[int, int]]:
    _, hears = _pair_rules(kind)

    def link(
        task: Any, world: World, radio: Cells, pairs: Pairs, start: int, offset: int, links: Array, count: int
    ) -> tuple[int, int]:
        """Append to the `count` `links` those that reach agents from `start` on, while there is room.

        Returns the first agent not yet served, and the new count. `offset` is the number of agent 0.
        """
        agents = world.agents
        file_points(radio, agents)
        while start < len(agents):
            stop = min(start + TOGETHER, len(agents))
            found = _in_range(agents, start, stop, agents, radio, task.radio_range, pairs)
            if count + found > links.shape[1]:
                break
            for k in range(found):
                i, j = _pair(pairs.near[k])
                links[0, _index(count)], links[1, _index(count)] = offset + j, offset + i
                count += i != j and bool(hears(task, world, j, i))
            start = stop
        return start, count

    return inlined(link)
