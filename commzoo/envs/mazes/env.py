"""A maze for one agent as a Gymnasium env."""

import os
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from commzoo.envs.engine.actions import NOT_RUNNING
from commzoo.envs.mazes.maze import Maze
from commzoo.envs.mazes.mdp import Mdp
from commzoo.envs.render.grids import draw_grid
from commzoo.envs.render.screen import FRAMES_A_SECOND
from commzoo.errors import UsageError, unknown
from commzoo.options import Count, checked

_OPTIONS = ("layout", "chance", "reward_free", "max_cycles", "render_mode", "goal")


class MazeEnv(gymnasium.Env):
    """The observation is the state's number. `Maze` gives the rules; `max_cycles` truncates an episode.

    `reset(options={"state": s})` starts in a given state.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": FRAMES_A_SECOND}  # noqa: RUF012

    def __init__(
        self,
        layout: str | os.PathLike[str] | None = None,
        chance: float | None = None,
        reward_free: bool = False,
        max_cycles: int | None = None,
        render_mode: str | None = None,
        goal: Sequence[int] | None = None,
        **others: Any,
    ) -> None:
        if others:
            raise unknown("option", next(iter(others)), _OPTIONS)
        if layout is None:
            raise UsageError("option 'layout' is required: a maze's name, a file, or its rows as text")
        if render_mode not in (None, "rgb_array"):
            raise unknown("render_mode", render_mode, ["rgb_array"])
        self.maze, self.render_mode = Maze(layout, chance, reward_free, goal), render_mode
        self.max_cycles = checked(
            "max_cycles", self.maze.horizon if max_cycles is None else max_cycles, Count
        )
        self.observation_space, self.action_space = (spaces.Discrete(n) for n in self.maze.targets.shape)
        self._starts = np.flatnonzero(~self.maze.goals)
        self._state, self._left = -1, 0

    @property
    def mdp(self) -> Mdp:
        return self.maze.mdp

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        state = self._starts[self.np_random.integers(len(self._starts))]
        for name, state in (options or {}).items():
            if name != "state":
                raise unknown("reset option", name, ["state"])
            if checked("state", state, int) not in self._starts:
                raise UsageError(
                    f"state must be from 0 to {len(self.maze.goals) - 1} and no goal, not {state}"
                )
        self._state, self._left = int(state), self.max_cycles
        return self._state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        if not self._left:
            raise UsageError(NOT_RUNNING)
        # `contains` is slow, so plain integers go round it.
        if not (0 <= action < 4 if type(action) is int else self.action_space.contains(action)):
            raise UsageError(f"the action must be 0 right, 1 up, 2 left or 3 down, not {action!r}")
        maze, reward = self.maze, 0.0
        target = maze.targets.item(self._state, int(action))
        if target != self._state and self.np_random.random() < maze.ease.item(target):
            self._state, reward = target, maze.rewards.item(target)
        won = maze.goals.item(self._state)
        self._left = 0 if won else self._left - 1
        return self._state, reward, won, not (won or self._left), {}

    def render(self) -> Any:
        from commzoo.envs.render.canvas import Canvas  # Pillow is loaded only by those who draw

        if self.render_mode is None:
            return None
        if self._state < 0:
            raise UsageError("call reset() first")
        shape = np.array(self.maze.cells.shape)
        side = int(shape.max())
        canvas = Canvas(side, marker=max(0.36, side / 100))
        draw_grid(canvas, self.maze.cells, side)
        down, right = self.maze.places[self._state] - (shape - 1) / 2
        canvas.agent(right, -down, 0)
        return canvas.picture()


class FourRoomEnv(MazeEnv):
    """Four tasks, `a` to `d`, among the same walls and with the same state numbers."""

    def __init__(self, task: str = "a", **options: Any) -> None:
        if task not in list("abcd"):
            raise unknown("task", task, "abcd")
        super().__init__(f"four_room_{task}", **options)
