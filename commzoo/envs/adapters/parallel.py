"""A batch of one world as a PettingZoo ParallelEnv."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from commzoo.envs.batch import Batch
from commzoo.envs.task import Task
from commzoo.envs.worlds import View
from commzoo.errors import UsageError, unknown

RENDER_MODES = ["rgb_array"]


class TaskEnv(ParallelEnv):
    """Agents are `agent_0`, `agent_1`, ... All of them end on the same step, with the same flags."""

    def __init__(self, task: Task, render_mode: str | None = None) -> None:
        if render_mode is not None and render_mode not in RENDER_MODES:
            raise unknown("render_mode", render_mode, RENDER_MODES)
        self.task, self.render_mode = task, render_mode
        self.metadata = {"name": type(task).__name__, "render_modes": RENDER_MODES, "is_parallelizable": True}
        self.batch = Batch(task, 1)
        self.possible_agents = [f"agent_{index}" for index in range(task.n_agents)]
        self.agents: list[str] = []
        self.state_space = self.batch.state_space
        # Each agent has its own copy, because a space carries the random state of its `sample`.
        self.observation_spaces = {a: deepcopy(self.batch.observation_space) for a in self.possible_agents}
        self.action_spaces = {a: deepcopy(self.batch.action_space) for a in self.possible_agents}
        self._view: View | None = None

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        self._view = self.batch.reset(seed)
        self.agents = self.possible_agents.copy()
        return self._observations(self._view), {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        agents = self.agents
        if not agents:
            raise UsageError("call reset() before step(), and again after each episode")
        try:
            ordered = [actions[agent] for agent in agents]
        except KeyError as error:
            raise UsageError(f"no action was given for {error.args[0]}") from None
        except (TypeError, IndexError):
            raise UsageError("actions must be a dict from each agent's name to its action") from None
        if len(actions) > len(agents):
            raise unknown("agent", next(name for name in actions if name not in agents), agents)
        self._view, _, reward, terminated, truncated = self.batch.advance([ordered])
        won, timed_out = terminated.item(), truncated.item()
        if won or timed_out:
            self.agents = []
        return (
            self._observations(self._view),
            dict(zip(agents, reward.tolist()[0], strict=True)),
            dict.fromkeys(agents, won),
            dict.fromkeys(agents, timed_out),
            {agent: {} for agent in agents},
        )

    def state(self) -> np.ndarray:
        return self._current().state[0].copy()

    def links(self) -> np.ndarray:
        """int64 [2, edges]: sender row, receiver row, as indices into `possible_agents`."""
        return self._current().links.copy()

    def render(self) -> np.ndarray | None:
        if self.render_mode is None:
            return None
        from commzoo.envs.pictures import draw  # Pillow is loaded only by those who draw

        return draw(self.task, self.batch.world(), self._current().links)

    def _current(self) -> View:
        if self._view is None:
            raise UsageError("call reset() first")
        return self._view

    def _observations(self, view: View) -> dict[str, dict[str, np.ndarray]]:
        own, objects, mask = view.obs["self"][0], view.obs["objects"][0], view.obs["mask"][0]
        return {
            agent: {"self": own[i], "objects": objects[i], "mask": mask[i]}
            for i, agent in enumerate(self.possible_agents)
        }
