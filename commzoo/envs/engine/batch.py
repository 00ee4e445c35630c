"""Many worlds of one task, stepped together. Every other interface is a layer on this one."""

import math
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from typing import Annotated, Any

import numba
import numpy as np
from gymnasium import spaces

from commzoo import memory
from commzoo.envs import flat_actions
from commzoo.envs.camera import CameraTask
from commzoo.envs.cells import Cells, side_for
from commzoo.envs.engine import photographing
from commzoo.envs.engine.actions import ActionCheck
from commzoo.envs.engine.compiler import numbers_of
from commzoo.envs.engine.kernel import (
    RESET,
    SENSE,
    STEP,
    Outputs,
    Stored,
    kernel_for,
    sizes_for,
    with_kept_links,
)
from commzoo.envs.engine.optional_rules import Answers, ask_rules
from commzoo.envs.engine.starts import checked_start
from commzoo.envs.engine.validation import ValueCheck, check_declarations, is_shipped
from commzoo.envs.rng import next_episode, streams
from commzoo.envs.sensor import Sensor
from commzoo.envs.task import Bounds, Task, World
from commzoo.envs.worlds import LINK_BYTES, Step, Turns, View, Walls, Worlds
from commzoo.errors import UsageError
from commzoo.options import Between, Count, checked
from commzoo.threads import in_parts

_AGENTS_A_THREAD = 1500  # with fewer, handing work to a thread costs more than it saves
_HEAD_START = 1000  # agents that one thread steps in the time that another takes to wake and report


def _box(bounds: Bounds, *repeats: int) -> spaces.Box:
    """Bounds for `repeats` rows, widened to hold the zeros of padding and to give each column a range."""
    low, high = np.minimum(bounds[0], 0), np.maximum(bounds[1], 0)
    high = np.where(high > low, high, 1)
    low, high = (np.tile(side, (*repeats, 1)).astype(np.float32) for side in (low, high))
    return spaces.Box(low, high)


def _run_part(
    kernel: Callable[..., np.ndarray],
    arguments: tuple,
    outputs: Outputs,
    before: View | None,
    start: int,
    stop: int,
) -> np.ndarray:
    if before:
        obs = before.told or before.obs
        shown = (obs["self"], obs["objects"], obs["mask"], before.ids, before.state)
        for old, new in zip(shown, outputs, strict=True):
            new[start:stop] = old[start:stop]
    return kernel(start, stop, *arguments)


class Batch(Worlds):
    """`n_worlds` worlds that reset themselves. NumPy in, NumPy out; returned arrays are the caller's.

    `threads` defaults to Numba's count (`NUMBA_NUM_THREADS`, else all cores) and never changes a result.
    """

    kept = ("agents", "objects", "hidden", "grids", "rngs", "next_rngs", "clock", "_first", "_following")
    has_task = checks_actions = True

    def __init__(self, task: Task, n_worlds: int, threads: int | None = None) -> None:
        check_declarations(task)
        self._task, self.n_agents, self.sensor = task, task.n_agents, Sensor.of(task)
        self.time_limit, self.n_objects = task.max_cycles, task.object_count
        self.figure_names = tuple(task.figure_names)
        self.n_worlds = n_worlds = checked("n_worlds", n_worlds, Count)
        threads = checked("threads", threads, Count | None) or numba.config.NUMBA_NUM_THREADS
        self._parts = min(threads, n_worlds, n_worlds * task.n_agents // _AGENTS_A_THREAD)
        self._describe(task)

        def zeros(*shape: int, dtype: type = np.float32) -> np.ndarray:
            return np.zeros((n_worlds, *shape), dtype)

        grid = np.array(task.initial_grid(), np.uint8, order="C")
        side = side_for(task.object_count, task.arena, task.object_range)
        self._claim_arrays(grid.size + 4 * side**2)
        self._camera = self._mounted(task, threads) if isinstance(task, CameraTask) and task.camera else None
        self.agents = zeros(*self._shapes[0][1:])
        self.objects = zeros(task.object_count, task.object_width)
        self.hidden = zeros(task.hidden_size)
        self.grids = np.repeat(grid[None], n_worlds, axis=0)
        self.rngs = zeros(1, dtype=np.uint64)
        self.next_rngs = zeros(1, dtype=np.uint64)  # as each world's next episode will start
        self.clock = zeros(dtype=np.int64)
        self._first = zeros(side, side, dtype=np.int32)
        self._following = zeros(task.object_count, dtype=np.int32)
        stored = Stored(
            numbers_of(task),
            np.array(task.object_bounds(), np.float32),
            side_for(task.n_agents, task.arena, task.radio_range),
            grid,
            *(self.agents, self.objects, self.hidden, self.grids, self.rngs, self.next_rngs, self.clock),
            *(self._first, self._following),
        )
        self._stored = tuple(stored)
        self._check = ActionCheck(self.action_space, (n_worlds, task.n_agents))
        self._sizes = sizes_for(task, stored, self._check.width)
        self._kernel: Callable[..., np.ndarray] | None = None
        self._no_step = (
            np.empty((0, 0, 0), self._check.dtype),
            np.empty((0, 0), np.float32),
        )  # actions, reward
        self._check_values = None if is_shipped(type(task)) else ValueCheck(task)
        self._most_links = self.n_agents**2  # in a world, on average
        if not memory.fits(n_worlds * self._most_links * LINK_BYTES):
            self._most_links = memory.free_bytes() // LINK_BYTES // n_worlds
        self._started = False
        self._chosen_start: dict[str, np.ndarray] = {}
        self._has_false_alarms = task.has_false_alarms()
        self.comes_and_goes = task.overrides("is_present") or task.overrides("is_new")
        self._present: np.ndarray | None = None  # the batch's own copies, which the next actions must obey
        self._action_mask: np.ndarray | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kernel": None}  # machine code cannot be pickled

    @property
    def task(self) -> Task:
        return self._task

    def walls(self) -> Walls:
        return Walls(self.grids, self.task.arena)

    def _describe(self, task: Task) -> None:
        """Set the spaces (of one agent, and of one world's state) and the shapes of the outputs."""
        own, one_object = _box(task.agent_bounds()), _box(task.object_bounds())
        self.action_space = task.action_space()
        self.observation_space = spaces.Dict(
            {
                "self": own,
                "objects": _box(task.object_bounds(), task.view_size),
                "mask": spaces.MultiBinary(task.view_size),
            }
        )
        self._mask_size = flat_actions.mask_size(self.action_space) if task.overrides("mask_actions") else 0
        if self._mask_size:
            self.observation_space["action_mask"] = spaces.MultiBinary(self._mask_size)
        low, high = (
            [*np.tile(agent, task.n_agents), *np.tile(obj, task.object_count), elapsed]
            for agent, obj, elapsed in [(own.low, one_object.low, 0), (own.high, one_object.high, 1)]
        )
        self.state_space = _box((low, high))
        rows = (self.n_worlds, task.n_agents, task.view_size)
        self._shapes = ((*rows[:2], *own.shape), (*rows, task.object_width), rows, (self.n_worlds, len(low)))

    def _mounted(self, task: CameraTask, threads: int) -> photographing.Photographer:
        """The task's camera, with the observation space that it gives."""
        self.claim_memory(photographing.bytes_needed(task))

        def photographed(bounds: Bounds) -> Bounds:
            return [*bounds[0][:-1], *[0] * task.patch**2], [*bounds[1][:-1], *[1] * task.patch**2]

        assert isinstance(self.observation_space, spaces.Dict)
        self.observation_space["objects"] = _box(photographed(task.object_bounds()), task.view_size)
        if task.photographs:
            self.observation_space["self"] = _box(photographed(task.agent_bounds()))
        return photographing.Photographer(task, self.n_worlds, threads)

    def _claim_arrays(self, grid_bytes: int) -> None:
        own, objects, rows, state = (math.prod(shape[1:]) for shape in self._shapes)
        stored = 4 * (state + self.task.hidden_size + self.task.object_count) + 2 * grid_bytes + 64
        view = 4 * (own + objects + state) + 5 * rows + 2 * self.n_agents * self._mask_size
        actions = 24 * self.n_agents * flat_actions.row_size(self.action_space)
        # A step that resets gives two views, while its caller still holds the last step's two.
        self.claim_memory(stored + 4 * view + actions, LINK_BYTES)

    def usual_links(self) -> float:
        """Those of one world at its start. If agents crowd together later, `_run` refuses that step."""
        return Batch(self.task, 1).reset(0).links.shape[1] if self.n_worlds > 1 else 0

    def reset(self, seed: int | None = None) -> View:
        start, self._chosen_start = self._chosen_start, {}
        return self._reset_to(start, seed) if start else self._reset(seed)

    def choose_start(self, start: Mapping[str, Any]) -> None:
        self._chosen_start = checked_start(self.task, self.n_worlds, start)

    def restart(self, step: Step) -> View:
        ended = np.ascontiguousarray(step.ended, bool)
        return self._begin(RESET, ended, step.final if np.count_nonzero(ended) < self.n_worlds else None)

    def advance(self, actions: Any) -> Step:
        if not self._started:
            raise UsageError("call reset() before step()")
        actions = self._check(actions, self._present, self._action_mask)
        reward = np.empty((self.n_worlds, self.n_agents), np.float32)
        terminated, truncated = np.empty(self.n_worlds, bool), np.empty(self.n_worlds, bool)
        view = self._run(STEP, actions, (reward, terminated, truncated))
        step = Step(view, view, reward, terminated, truncated)
        has_figures = self.figure_names and step.any_ended
        return self._completed(step) if has_figures or self.comes_and_goes or self._mask_size else step

    def world(self, index: int = 0) -> World:
        candidates = np.arange(self.task.object_count, dtype=np.uint32)
        cells = Cells(self._first[index], self._following[index], candidates, self.task.arena)
        arrays = (self.agents, self.objects, self.hidden, self.grids, self.rngs)
        agents, objects, hidden, grid, rng = (array[index] for array in arrays)
        return World(agents, objects, hidden, grid, rng, cells)

    def state_dict(self) -> dict[str, Any]:
        if not self._started:
            raise UsageError("call reset() first: there is no episode to save yet")
        return super().state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        state = {"next_rngs": next_episode(np.asarray(state["rngs"])), **state}  # 0.1.0 stored none
        for name in self.kept:
            if (given := np.shape(state[name])) != (needed := getattr(self, name).shape):
                raise UsageError(
                    f"this state is of other worlds: its {name} have shape {given}, not {needed}"
                )
        for name in self.kept:
            getattr(self, name)[...] = state[name]  # in place, because the kernel's arguments hold them
        self._started = True
        self._look_ahead()

    def _outputs(self) -> Outputs:
        own, objects, rows, state = self._shapes
        return (
            np.empty(own, np.float32),
            np.empty(objects, np.float32),
            np.empty(rows, bool),
            np.empty(rows, np.int32),
            np.empty(state, np.float32),
        )

    def _reset(self, seed: int | None) -> View:
        if seed is not None or not self._started:
            seed = checked("seed", seed, Annotated[int, Between(0)] | None)
            self.next_rngs[:] = streams(seed, self.n_worlds)
        view = self._begin(RESET, np.ones(self.n_worlds, bool))
        self._started = True
        return view

    def _reset_to(self, start: dict[str, np.ndarray], seed: int | None) -> View:
        """Reset, and put `start` in place of what was drawn. If the task refuses it, nothing changes."""
        before = deepcopy(self.state_dict()) if self._started else None
        self._reset(seed)
        for name, values in start.items():
            {"agents": self.agents, "objects": self.objects, "grid": self.grids}[name][...] = values
        try:
            for index in range(self.n_worlds):
                self.task.adopt_start(self.world(index))
        except UsageError:
            self._started = False
            if before:
                self.load_state_dict(before)
            raise
        return self._begin(SENSE, np.ones(self.n_worlds, bool))

    def _begin(self, mode: int, chosen: np.ndarray, before: View | None = None) -> View:
        no_actions, no_reward = self._no_step
        view = self._run(mode, no_actions, (no_reward, chosen, chosen), before)
        if before:  # the other worlds keep their links: asking `hears` again could draw from their streams
            links = with_kept_links(view.links, before.links, chosen, self.n_agents)
            view = view._replace(links=np.ascontiguousarray(links))
        self._look_ahead()
        return self._with_presence_and_mask(view)

    def _run(self, mode: int, actions: np.ndarray, outcome: tuple, before: View | None = None) -> View:
        """The worlds that the kernel passes over show what they showed `before`, but have no links."""
        outputs = self._outputs()
        arguments = (mode, actions, outcome, self._stored, outputs, self._most_links)
        if not (kernel := self._kernel):
            loop = kernel_for(type(self._task), self._sizes, self._has_false_alarms)
            kernel = self._kernel = loop.for_types_of(0, 0, *arguments)
        try:
            if self._parts > 1 or before:
                work = partial(_run_part, kernel, arguments, outputs, before)
                parts = in_parts(work, self.n_worlds, self._parts, _HEAD_START // self.n_agents)
                links = np.concatenate(parts, axis=1)
            else:
                links = kernel(0, self.n_worlds, *arguments).copy()
        except MemoryError:
            self._started = False
            raise UsageError(
                f"the links of {self.n_worlds:,} worlds of {self.n_agents:,} agents have outgrown the free "
                "memory; use fewer, or a shorter radio_range"
            ) from None
        if self._check_values:
            self._check_values(self.agents, self.objects, outcome[0])
        own, objects, mask, ids, state = outputs
        view = View({"self": own, "objects": objects, "mask": mask}, links, state, ids)
        return self._camera(view, self.rngs, self.clock) if self._camera else view

    def _look_ahead(self) -> None:
        """Find who acts next and what they may do, in worlds that were not reached by a step."""
        if self.comes_and_goes or self._mask_size:
            running = np.zeros(self.n_worlds, bool)
            self._ask(running, running)

    def _ask(self, terminated: np.ndarray, truncated: np.ndarray) -> Answers:
        answers = ask_rules(self._task, self._stored, self._mask_size, terminated, truncated)
        self._present = answers.present if self.comes_and_goes else None
        self._action_mask = answers.action_mask if self._mask_size else None
        return answers

    def _with_presence_and_mask(self, view: View) -> View:
        if self._present is not None:
            view = view._replace(present=self._present.copy())
        if self._action_mask is None:
            return view
        mask = self._action_mask.copy()
        has_choice = np.logical_or.reduceat(mask, self._check.first_flags, axis=2).all(2)
        for world, agent in np.argwhere(~has_choice):
            name = type(self.task).__name__
            raise UsageError(f"{name}.mask_actions leaves agent_{agent} in world {world} nothing to choose")
        return view._replace(obs=view.obs | {"action_mask": mask}, action_mask=mask)

    def _completed(self, step: Step) -> Step:
        """`step` with what the task's optional rules say of it."""
        acted, turns = self._present, None
        answers = self._ask(step.terminated, step.truncated)
        if acted is not None:
            left = ~answers.present | answers.new
            terminated = acted & (left | step.terminated[:, None])
            turns = Turns(acted, terminated, acted & ~left & step.truncated[:, None])
        view = self._with_presence_and_mask(step.view)
        if acted is not None:
            view = view._replace(vacated=~acted | left)
        figures = dict(zip(self._task.figure_names, answers.figures.T, strict=True))
        replaced = None if acted is None else acted & answers.new
        return Step(view, view, step.reward, step.terminated, step.truncated, turns, figures, replaced)
