"""Teams that need no training: random and scripted. They set the floor and the bar for every score."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Protocol

import numpy as np
from gymnasium import spaces

from commzoo.envs import flat_actions
from commzoo.envs.engine.actions import ActionCheck
from commzoo.envs.engine.compiler import Loop, borrowed, numbers_of, rule
from commzoo.envs.maps import Maps
from commzoo.envs.rng import streams
from commzoo.envs.task import Task
from commzoo.errors import UsageError

type Array = np.ndarray


class Policy(Protocol):
    """Anything that chooses actions for the agents of a batch."""

    def __call__(self, obs: Mapping[str, Array], fresh: Array) -> Array:
        """Actions for `obs`, shaped as a batch's. `fresh` [worlds] marks episodes that have just begun."""


class RandomPolicy:
    """Each agent draws evenly from its allowed actions. Past a missing bound, it draws as Gymnasium does."""

    def __init__(self, action_spaces: Sequence[spaces.Space], seed: int | None = None) -> None:
        self.spaces, self._alike = action_spaces, all(each == action_spaces[0] for each in action_spaces)
        self.reseed(seed)

    def reseed(self, seed: int | None) -> None:
        self.rng = np.random.default_rng(seed)

    def __call__(self, obs: Mapping[str, Array], fresh: Array) -> Array:
        shape, mask = obs["self"].shape[:2], obs.get("action_mask")
        if self._alike:
            rows = self._rows(self.spaces[0], shape, mask)
        else:
            rows = np.zeros((*shape, max(map(flat_actions.row_size, self.spaces))))
            for agent, space in enumerate(self.spaces):
                drawn = self._rows(space, shape[:1], None if mask is None else mask[:, agent])
                rows[:, agent, : drawn.shape[1]] = drawn
        single = all(isinstance(each, spaces.Discrete) for each in self.spaces[: 1 if self._alike else None])
        return rows[..., 0].astype(np.int64) if single else rows

    def _rows(self, space: spaces.Space, shape: tuple[int, ...], mask: Array | None) -> Array:
        columns = []
        for part in flat_actions.parts(space):
            if isinstance(part, spaces.Box):
                columns.append(self._numbers(part, (*shape, part.low.size)))
            elif mask is None:
                columns.append(part.start + self.rng.integers(part.n, size=(*shape, 1)))
            else:
                allowed, mask = mask[..., : part.n], mask[..., part.n :]
                columns.append(
                    part.start + (allowed + self.rng.random(allowed.shape)).argmax(-1, keepdims=True)
                )
        return np.concatenate(columns, axis=-1)

    def _numbers(self, box: spaces.Box, shape: tuple[int, ...]) -> Array:
        low, high = box.low.ravel().astype(float), box.high.ravel().astype(float)
        whole = box.low.dtype.kind != "f"
        below, above = flat_actions.real_bounds(box)
        values = self.rng.uniform(
            np.where(below & above, low, 0), np.where(below & above, high + whole, 0), shape
        )
        if not (below & above).all():
            tail, free = self.rng.exponential(size=shape), self.rng.normal(size=shape)
            values = np.select([below & above, below, above], [values, low + tail, high - tail], free)
        return np.floor(values) if whole else values


@cache
def _script_loop(kind: type[Task], width: int) -> Callable[..., None]:
    script = rule(kind, "script")

    def act(
        numbers: Array, own: Array, objects: Array, mask: Array, memory: Array, rngs: Array, out: Array
    ) -> None:
        known = np.empty((objects.shape[1], width), np.float32)
        own, memory, rngs, out = borrowed(own), borrowed(memory), borrowed(rngs), borrowed(out)
        for row in range(len(own)):
            count = 0
            for k in range(objects.shape[1]):
                for c in range(width):
                    known[count, c] = objects[row, k, c]
                count += mask[row, k]
            script(numbers[0], own[row], known[:count], memory[row], rngs[row], out[row])

    return Loop(act, kind)


def has_script(task: Task) -> bool:
    return task.overrides("script")


class ScriptedPolicy:
    """The task's own `script`. Each agent acts on its own row of `obs`, with or without messages in it."""

    def __init__(self, task: Task, seed: int | None = None) -> None:
        if not has_script(task):
            raise UsageError(f"{type(task).__name__} has no scripted policy")
        self.task, self.space = task, task.action_space()
        self._numbers = numbers_of(task)
        self._own_width, self._map_layout = len(task.agent_bounds()[0]), task.map_layout
        self._width = self._map_layout.columns if self._map_layout else task.object_width
        self._layout = ActionCheck(self.space)
        self.reseed(seed)

    def reseed(self, seed: int | None) -> None:
        """Forget everything, and draw from `seed` from now on."""
        self.seed = seed
        self.memory = np.zeros((0, 0, self.task.script_memory), np.float32)
        self.rngs = streams(seed, 0)
        self._own_maps: Maps | None = None

    def __call__(self, obs: Mapping[str, Array], fresh: Array) -> Array:
        obs = self._with_maps_as_objects(obs, fresh) if self._map_layout else obs
        worlds, agents, slots = obs["mask"].shape
        rows = worlds * agents
        if obs["objects"].shape[-1] != self._width and self.task.has_camera:
            raise UsageError(
                "a script reads no pixels: give it `view.told`, or make the env with camera=False"
            )
        if self.memory.shape[:2] != (worlds, agents):
            self.memory = np.zeros((worlds, agents, self.task.script_memory), np.float32)
            self.rngs = streams(self.seed, rows, purpose=1)
        self.memory[fresh] = 0
        actions = np.zeros((worlds, agents, *self._layout.given_shape[2:]), self._layout.dtype)
        _script_loop(type(self.task), self._width)(
            self._numbers,
            np.ascontiguousarray(obs["self"], np.float32).reshape(rows, self._own_width),
            np.ascontiguousarray(obs["objects"], np.float32).reshape(rows, slots, self._width),
            np.ascontiguousarray(obs["mask"], bool).reshape(rows, slots),
            self.memory.reshape(rows, self.task.script_memory),
            self.rngs,
            actions.reshape(rows, -1),
        )
        return actions.astype(np.int64) if isinstance(self.space, spaces.Discrete) else actions

    def _with_maps_as_objects(self, obs: Mapping[str, Array], fresh: Array) -> Mapping[str, Array]:
        """A bare env shows no maps, so there each agent draws one from its own scans."""
        assert self._map_layout
        own, cells = obs["self"][..., : self._own_width], obs.get("map")
        if cells is None:
            agents = np.arange(own[..., 0].size).reshape(own.shape[:2])
            if self._own_maps is None or len(self._own_maps.cells) != agents.size:
                self._own_maps = Maps(self._map_layout, agents.size)
            self._own_maps.clear(agents[fresh])
            self._own_maps.add_scans(agents.ravel(), own.reshape(agents.size, -1))
            cells = self._own_maps.cells[agents]
        return {"self": own, "objects": cells, "mask": np.ones(cells.shape[:3], bool)}
