"""The compiled loop that runs a task's rules over many worlds, senses objects and finds links."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import njit

from commzoo.envs.cells import Cells, file_points, gap_squared, nearby
from commzoo.envs.compiler import borrowed, compile_loop, rule
from commzoo.envs.task import WIDTH, Task, World

Array = np.ndarray


@njit(cache=True)
def _keep_nearest(found: Array, gaps: Array, count: int, keep: int) -> None:
    """Move the `keep` nearest of the first `count` entries of `found` to the front."""
    for slot in range(keep):
        best = slot + np.argmin(gaps[slot:count])
        found[slot], found[best] = found[best], found[slot]
        gaps[slot], gaps[best] = gaps[best], gaps[slot]


@njit(cache=True, inline="always")
def _fill(target: Array, value: Any) -> None:
    """`target[:] = value`, as one flat loop, which is several times faster."""
    for i in range(target.size):
        target.flat[i] = value


@njit(cache=True, inline="always")
def _copy(source: Array, target: Array) -> None:
    for i in range(source.size):
        target.flat[i] = source.flat[i]


@njit(cache=True)
def _enlarged(links: Array, needed: int) -> Array:
    larger = np.empty((2, 2 * needed), links.dtype)
    larger[:, : links.shape[1]] = links
    return larger


@cache
def kernel_for(kind: type[Task]) -> Callable[..., Array]:
    """The loop for one task class. Options are data, so it is compiled once for all of their values."""
    reset, step, sees, measure, hears = map(
        rule, (kind.reset, kind.step, kind.sees, kind.measure, kind.hears)
    )

    def advance(
        start: int,
        stop: int,
        stepping: bool,
        actions: Array,
        outcome: tuple[Array, Array, Array],
        stored: tuple[Any, ...],
        outputs: tuple[Array, Array, Array, Array, Array],
    ) -> Array:
        """Step worlds `start` to `stop` or, if not `stepping`, reset those that `outcome` marks as ended.

        Writes the `outputs` of the worlds that changed. Returns the links of all of them.
        """
        numbers, bounds, radio_side = stored[0], borrowed(stored[1]), stored[2]
        agents, objects, hidden = borrowed(stored[3]), borrowed(stored[4]), borrowed(stored[5])
        grids, rngs, clock = borrowed(stored[6]), borrowed(stored[7]), borrowed(stored[8])
        first, following = borrowed(stored[9]), borrowed(stored[10])
        reward, terminated, truncated = borrowed(outcome[0]), borrowed(outcome[1]), borrowed(outcome[2])
        own, sensed, mask = borrowed(outputs[0]), borrowed(outputs[1]), borrowed(outputs[2])
        ids, state, moves = borrowed(outputs[3]), borrowed(outputs[4]), borrowed(actions)
        task = numbers[0]
        n_agents, n_objects, rows = agents.shape[1], objects.shape[1], sensed.shape[2]
        sense_squared, radio_squared = task.sense_range**2, task.radio_range**2

        scratch = (
            np.arange(n_objects).astype(np.int32),
            np.empty(n_objects, np.int32),
            np.empty(n_objects, np.float32),
            np.empty((radio_side, radio_side), np.int32),
            np.empty(n_agents, np.int32),
            np.arange(n_agents).astype(np.int32),
        )
        candidates, found, gaps = borrowed(scratch[0]), borrowed(scratch[1]), borrowed(scratch[2])
        radio = Cells(borrowed(scratch[3]), borrowed(scratch[4]), borrowed(scratch[5]), task.arena)
        links = np.empty((2, (stop - start) * n_agents * min(n_agents, 8)), np.int64)
        n_links = 0

        for w in range(start, stop):
            cells = Cells(first[w], following[w], candidates, task.arena)
            world = World(agents[w], objects[w], hidden[w], grids[w], rngs[w], cells)
            if stepping:
                ended = step(task, world, moves[w], reward[w])
                clock[w] += 1
                terminated[w] = ended
                truncated[w] = clock[w] >= task.max_cycles and not ended
            elif terminated[w] or truncated[w]:
                _fill(world.agents, 0)
                _fill(world.objects, 0)
                _fill(world.hidden, 0)
                reset(task, world)
                clock[w] = 0

            if stepping or terminated[w] or truncated[w]:
                file_points(cells, world.objects)
                _fill(sensed[w], 0)
                _fill(mask[w], False)
                _fill(ids[w], -1)
                for i in range(n_agents):
                    count = 0
                    for j in nearby(cells, world.agents[i, 0], world.agents[i, 1]):
                        found[count], gaps[count] = j, gap_squared(world.agents, i, world.objects, j)
                        count += gaps[count] <= sense_squared  # no branch: the outcome is a coin toss
                    in_range, count = count, 0
                    for k in range(in_range):
                        found[count], gaps[count] = found[k], gaps[k]
                        count += sees(task, world, i, found[k])
                    if count > rows:
                        _keep_nearest(found, gaps, count, rows)
                    for k in range(min(count, rows)):
                        j, reading = found[k], sensed[w, i, k]
                        mask[w, i, k], ids[w, i, k] = True, j
                        for c in range(WIDTH):
                            reading[c] = world.objects[j, c]
                        if task.noise > 0:
                            measure(task, world, i, j, reading)
                            for c in range(WIDTH):
                                reading[c] = min(max(reading[c], bounds[0, c]), bounds[1, c])
                _copy(world.agents, own[w])
                _copy(world.agents, state[w])
                _copy(world.objects, state[w, world.agents.size :])
                state[w, -1] = clock[w] / task.max_cycles

            file_points(radio, world.agents)
            for i in range(n_agents):
                if n_links + n_agents > links.shape[1]:
                    links = _enlarged(links, n_links + n_agents)
                for j in nearby(radio, world.agents[i, 0], world.agents[i, 1]):
                    links[0, n_links], links[1, n_links] = w * n_agents + j, w * n_agents + i
                    close = (gap_squared(world.agents, i, world.agents, j) <= radio_squared) & (i != j)
                    n_links += close and hears(task, world, j, i)

        keep_alive(scratch)
        return links[:, :n_links]

    return compile_loop(advance, kind)


@njit(cache=True)
def keep_alive(owners: tuple[Array, ...]) -> None:
    """Numba frees an array after its last use, which must come after that of any borrowed view."""
