"""The compiled loop that runs a task's rules over many worlds, and fills in what a step returns."""

import math
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np

from commzoo.envs.cells import Cells
from commzoo.envs.engine.compiler import Loop, borrowed, rule
from commzoo.envs.engine.jit import njit
from commzoo.envs.engine.sensing import TOGETHER, Pairs, linking_for, sensing_for
from commzoo.envs.engine.sizes import Sizes, private_copy, sized
from commzoo.envs.engine.vectors import LANES
from commzoo.envs.rng import next_episode
from commzoo.envs.task import Task, World

type Array = np.ndarray
_BLOCK = 16  # worlds that step, and then sense: their stores are done by then, and they still fit the cache
# A loop for a batch's own sizes takes seconds to compile. Fewer worlds, or checked ones, do not repay that.
MANY_WORLDS = math.inf if numba.config.BOUNDSCHECK else 1000
_SMALL_TEAM = 16  # beyond it, loops are too long to gain from a known length
STEP, RESET, SENSE = range(3)  # what the loop does to a world before it writes that world's outputs


class Stored(NamedTuple):
    """What a batch keeps between steps. Compiled loops take a plain tuple of it, which is quicker to pass."""

    numbers: Array  # the one record that rules get as `self`
    object_bounds: Array
    radio_side: int  # cells along a side of the arena, for finding links
    initial_grid: Array
    # The rest have one entry for each world.
    agents: Array
    objects: Array
    hidden: Array
    grids: Array
    rngs: Array
    next_rngs: Array
    clock: Array
    first: Array  # with `following`, each world's `Cells`
    following: Array


type Outputs = tuple[Array, ...]  # those of a `View`: `self`, objects, mask, ids and state


@njit(inline="always")
def borrowed_from(arrays: tuple[Any, ...], size: Sizes) -> Stored:
    owned = Stored(*arrays)
    return Stored(
        owned.numbers,
        sized(owned.object_bounds, (size.object_width,)),
        owned.radio_side,
        borrowed(owned.initial_grid),
        sized(owned.agents, (size.agents, size.own_width)),
        sized(owned.objects, (size.objects, size.object_width)),
        sized(owned.hidden, (size.hidden,)),
        sized(owned.grids, (size.grid_rows, size.grid_columns)),
        sized(owned.rngs, (1,)),
        borrowed(owned.next_rngs),
        borrowed(owned.clock),
        sized(owned.first, (size.sense_cells, size.sense_cells)),
        sized(owned.following, (size.objects,)),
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


@njit(forceinline=True)
def _clear(world: World, initial_grid: Array, next_rng: Array) -> None:
    """Make `world` as a task's `reset` finds it."""
    world.rng[0], next_rng[0] = next_rng[0], next_episode(next_rng[0])
    _copy(initial_grid, world.grid)
    _fill(world.agents, 0)
    _fill(world.objects, 0)
    _fill(world.hidden, 0)
    _fill(world.cells.first, -1)


@njit(cache=True)
def _enlarged(links: Array) -> Array:
    larger = np.empty((2, 2 * links.shape[1]), links.dtype)
    _copy(links[0], larger[0])
    _copy(links[1], larger[1])
    return larger


@njit(cache=True)
def _scratch(n_agents: int, n_objects: int, radio_side: int) -> tuple[Array, ...]:
    """The candidates of two `Cells`, the rest of the radio's, and the parts of `Pairs`."""
    points = max(n_objects, n_agents)
    pairs = min(n_agents, TOGETHER) * points + LANES
    found = np.empty((2, points), np.uint32)
    for point in range(points):
        found[0, point] = found[1, point] = point
    return (
        found,
        np.empty((radio_side, radio_side), np.int32),
        np.empty(n_agents, np.int32),
        np.empty((2, pairs), np.uint32),
        np.empty(pairs, np.float32),
        np.empty(points // LANES + 1, np.uint64),
    )


@njit(cache=True)
def _keep_alive(owners: tuple[Array, ...]) -> None:
    """Numba frees an array after its last use, which must come after that of any borrowed view."""


def sizes_for(task: Task, stored: Stored, action_width: int) -> Sizes:
    """What to compile a batch's loop for. One loop serves all options, unless one of its own pays."""
    n_worlds, n_agents, own_width = stored.agents.shape
    widths = own_width, stored.objects.shape[2], action_width
    if n_worlds < MANY_WORLDS or n_agents > _SMALL_TEAM:
        return Sizes(*widths)
    kinds = stored.numbers.dtype
    whole = [name for name in kinds.names or () if kinds[name].kind in "ib" and name != "max_cycles"]
    return Sizes(
        *widths,
        agents=n_agents,
        objects=task.object_count,
        rows=task.view_size,
        hidden=task.hidden_size,
        grid_rows=stored.grids.shape[1],
        grid_columns=stored.grids.shape[2],
        sense_cells=stored.first.shape[1],
        radio_cells=stored.radio_side,
        options=tuple((name, stored.numbers[name].item()) for name in whole),
    )


@cache
def kernel_for(kind: type[Task], sizes: Sizes, false_alarms: bool) -> Loop:
    """The loop for one task class. Options are data, but for those in `sizes`.

    False alarms get a loop of their own, because their code slows one that never runs it.
    """
    reset, step = rule(kind, "reset"), rule(kind, "step")
    sense, link = sensing_for(kind, sizes.object_width, false_alarms), linking_for(kind)
    copy_of, size = private_copy(sizes.options), sizes._replace(options=())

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
        stored, stepping = borrowed_from(arrays, size), mode == STEP
        reward, moves = sized(outcome[0], (size.agents,)), sized(actions, (size.agents, size.action_width))
        terminated, truncated = borrowed(outcome[1]), borrowed(outcome[2])
        own, state = sized(outputs[0], (size.agents, size.own_width)), borrowed(outputs[4])
        sensed = sized(outputs[1], (size.agents, size.rows, size.object_width))
        mask, ids = sized(outputs[2], (size.agents, size.rows)), sized(outputs[3], (size.agents, size.rows))
        task, n_agents, clock = copy_of(stored.numbers[0]), stored.agents.shape[1], stored.clock

        scratch = _scratch(n_agents, stored.objects.shape[1], stored.radio_side)
        found, radio_first = borrowed(scratch[0]), sized(scratch[1], (size.radio_cells, size.radio_cells))
        candidates = found[0][: stored.objects.shape[1]]
        radio = Cells(radio_first, borrowed(scratch[2]), found[1][:n_agents], task.arena)
        codes = borrowed(scratch[3])
        pairs = Pairs(codes[0], codes[1], borrowed(scratch[4]), borrowed(scratch[5]))
        links, n_links = np.empty((2, (stop - start) * n_agents * min(n_agents, 8)), np.int64), 0
        room = borrowed(links)

        # Knowing that a world's number is not negative, the compiler indexes with it directly.
        for first in range(max(start, 0), stop, _BLOCK):
            last = min(first + _BLOCK, stop)
            for w in range(max(first, 0), last):
                world = world_in(stored, w, candidates, task.arena)
                if stepping:
                    _fill(reward[w], 0)
                    ended = bool(step(task, world, moves[w], reward[w]))
                    clock[w] += 1
                    terminated[w] = ended
                    truncated[w] = clock[w] >= task.max_cycles and not ended
                elif mode == RESET and (terminated[w] or truncated[w]):
                    _clear(world, stored.initial_grid, stored.next_rngs[w])
                    reset(task, world)
                    clock[w] = 0

            blanked = first
            for w in range(max(first, 0), last):
                if not (stepping or terminated[w] or truncated[w]):
                    continue
                if w >= blanked:
                    blanked = last if stepping else w + 1
                    _fill(sensed[w:blanked], 0)
                    _fill(mask[w:blanked], False)
                    _fill(ids[w:blanked], -1)
                world = world_in(stored, w, candidates, task.arena)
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

    return Loop(advance, kind)


@njit(cache=True, nogil=True)
def with_kept_links(fresh: Array, before: Array, restarted: Array, n_agents: int) -> Array:
    """The `fresh` links of the `restarted` worlds, and those from `before` of the others, by receiver."""
    links, count = np.empty((2, fresh.shape[1] + before.shape[1]), np.int64), 0
    taken = 0
    for k in range(before.shape[1] + 1):
        receiver = before[1, k] if k < before.shape[1] else len(restarted) * n_agents
        while taken < fresh.shape[1] and fresh[1, taken] < receiver:
            links[0, count], links[1, count] = fresh[0, taken], fresh[1, taken]
            count, taken = count + 1, taken + 1
        if k < before.shape[1] and not restarted[receiver // n_agents]:
            links[0, count], links[1, count] = before[0, k], receiver
            count += 1
    return links[:, :count]
