"""The compiled loop that runs a task's rules over many worlds, and fills in what a step returns."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from commzoo.envs.cells import Cells
from commzoo.envs.engine.compiler import borrowed, compile_loop, rule
from commzoo.envs.engine.jit import njit
from commzoo.envs.engine.sensing import TOGETHER, Pairs, linking_for, sensing_for
from commzoo.envs.task import Task, World

type Array = np.ndarray
_BLOCK = 16  # worlds whose outputs are blanked together: long fills are fast, and these still fit the cache
STEP, RESET, SENSE = range(3)  # what the loop does to a world before it writes that world's outputs


class Stored(NamedTuple):
    """What a batch keeps between steps. Compiled loops take a plain tuple of it, which is quicker to pass."""

    numbers: Array  # the one record that rules get as `self`
    object_bounds: Array
    radio_side: int  # cells along a side of the arena, for finding links
    # The rest have one entry for each world.
    agents: Array
    objects: Array
    hidden: Array
    grids: Array
    rngs: Array
    clock: Array
    first: Array  # with `following`, each world's `Cells`
    following: Array


type Outputs = tuple[Array, ...]  # those of a `View`: `self`, objects, mask, ids and state


@njit(inline="always")
def borrowed_from(arrays: tuple[Any, ...]) -> Stored:
    owned = Stored(*arrays)
    return Stored(
        owned.numbers,
        borrowed(owned.object_bounds),
        owned.radio_side,
        borrowed(owned.agents),
        borrowed(owned.objects),
        borrowed(owned.hidden),
        borrowed(owned.grids),
        borrowed(owned.rngs),
        borrowed(owned.clock),
        borrowed(owned.first),
        borrowed(owned.following),
    )


@njit(inline="always")
def world_in(stored: Stored, w: int, candidates: Array, arena: float) -> World:
    cells = Cells(stored.first[w], stored.following[w], candidates, arena)
    return World(
        stored.agents[w], stored.objects[w], stored.hidden[w], stored.grids[w], stored.rngs[w], cells
    )


@njit(cache=True, forceinline=True)
def _fill(target: Array, value: Any) -> None:
    """`target[:] = value`, as one flat loop, which is several times faster."""
    for i in range(target.size):
        target.flat[i] = value


@njit(cache=True, forceinline=True)
def _copy(source: Array, target: Array) -> None:
    for i in range(source.size):
        target.flat[i] = source.flat[i]


@njit(cache=True)
def _enlarged(links: Array) -> Array:
    larger = np.empty((2, 2 * links.shape[1]), links.dtype)
    _copy(links[0], larger[0])
    _copy(links[1], larger[1])
    return larger


@njit(cache=True)
def _scratch(n_agents: int, n_objects: int, radio_side: int) -> tuple[Array, ...]:
    pairs = min(n_agents, TOGETHER) * max(n_objects, n_agents)
    return (
        np.arange(n_objects).astype(np.uint32),
        np.empty(pairs, np.uint32),
        np.empty(pairs, np.uint32),
        np.empty(pairs, np.float32),
        np.empty((radio_side, radio_side), np.int32),
        np.empty(n_agents, np.int32),
        np.arange(n_agents).astype(np.uint32),
    )


@njit(cache=True)
def _keep_alive(owners: tuple[Array, ...]) -> None:
    """Numba frees an array after its last use, which must come after that of any borrowed view."""


@cache
def kernel_for(kind: type[Task], object_width: int, false_alarms: bool) -> Callable[..., Array]:
    """The loop for one task class. Options are data, so it is compiled once for all of their values.

    Only false alarms get a loop of their own, because their code slows one that never runs it.
    """
    reset, step = rule(kind, "reset"), rule(kind, "step")
    sense, link = sensing_for(kind, object_width, false_alarms), linking_for(kind)

    def advance(
        start: int,
        stop: int,
        mode: int,
        actions: Array,
        outcome: tuple[Array, Array, Array],
        arrays: tuple[Any, ...],
        outputs: Outputs,
        most_links: int,
    ) -> Array:
        """Step worlds `start` to `stop` or, in another `mode`, treat those that `outcome` marks as ended.

        Writes the `outputs` of the worlds that changed, and returns their links, ordered by receiver.
        """
        stored, stepping = borrowed_from(arrays), mode == STEP
        reward, terminated, truncated = borrowed(outcome[0]), borrowed(outcome[1]), borrowed(outcome[2])
        own, sensed, mask = borrowed(outputs[0]), borrowed(outputs[1]), borrowed(outputs[2])
        ids, state, moves = borrowed(outputs[3]), borrowed(outputs[4]), borrowed(actions)
        task, n_agents, clock = stored.numbers[0], stored.agents.shape[1], stored.clock

        scratch = _scratch(n_agents, stored.objects.shape[1], stored.radio_side)
        candidates = borrowed(scratch[0])
        pairs = Pairs(borrowed(scratch[1]), borrowed(scratch[2]), borrowed(scratch[3]))
        radio = Cells(borrowed(scratch[4]), borrowed(scratch[5]), borrowed(scratch[6]), task.arena)
        links, n_links = np.empty((2, (stop - start) * n_agents * min(n_agents, 8)), np.int64), 0
        room, blanked = borrowed(links), start

        for w in range(max(start, 0), stop):  # knowing that w >= 0, the compiler indexes with it directly
            world = world_in(stored, w, candidates, task.arena)
            if stepping:
                ended = bool(step(task, world, moves[w], reward[w]))
                clock[w] += 1
                terminated[w] = ended
                truncated[w] = clock[w] >= task.max_cycles and not ended
            elif not (terminated[w] or truncated[w]):
                continue
            elif mode == RESET:
                _fill(world.agents, 0)
                _fill(world.objects, 0)
                _fill(world.hidden, 0)
                _fill(world.cells.first, -1)
                reset(task, world)
                clock[w] = 0

            if w >= blanked:
                blanked = min(w + (_BLOCK if stepping else 1), stop)
                _fill(sensed[w:blanked], 0)
                _fill(mask[w:blanked], False)
                _fill(ids[w:blanked], -1)
            sense(task, world, pairs, stored.object_bounds, sensed[w], mask[w], ids[w])
            _copy(world.agents, own[w])
            _copy(world.agents, state[w])
            _copy(world.objects, state[w, world.agents.size :])
            state[w, -1] = clock[w] / task.max_cycles

            served = 0
            while True:
                served, n_links = link(task, world, radio, pairs, served, w * n_agents, room, n_links)
                if served == n_agents:
                    break
                if n_links > most_links * (stop - start):
                    raise MemoryError
                links = _enlarged(links)
                room = borrowed(links)

        _keep_alive(scratch)
        return links[:, :n_links]

    return compile_loop(advance, kind)
