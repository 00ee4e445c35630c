"""A batch of one world as a PettingZoo ParallelEnv."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from commzoo.envs.adapters.rows import info_rows, require_batch
from commzoo.envs.engine.actions import NOT_RUNNING
from commzoo.envs.render.screen import Screen
from commzoo.envs.worlds import View, Worlds
from commzoo.errors import UsageError, unknown


class TaskEnv(ParallelEnv):
    """Agents are `agent_0`, `agent_1`, ... All of them end on the same step, with the same flags."""

    def __init__(self, worlds: Worlds, render_mode: str | None = None) -> None:
        require_batch(worlds, size=1)
        self.batch, self.task, self.render_mode = worlds, worlds.task, render_mode
        self._screen = Screen(worlds, render_mode)
        self.metadata = self._screen.metadata | {"is_parallelizable": True}
        self.possible_agents = [f"agent_{index}" for index in range(worlds.n_agents)]
        self.agents: list[str] = []
        self.state_space = worlds.state_space
        # Each agent has its own copy, because a space carries the random state of its `sample`.
        self.observation_spaces = {a: deepcopy(worlds.observation_space) for a in self.possible_agents}
        self.action_spaces = {a: deepcopy(worlds.action_space) for a in self.possible_agents}

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        view = self.batch.reset(seed)
        self.agents = self.possible_agents.copy()
        return self._observe(view, fresh=True)

    def step(self, actions: Mapping[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        agents = self.agents
        if not agents:
            raise UsageError(NOT_RUNNING)
        try:
            ordered = [actions[agent] for agent in agents]
        except KeyError as error:
            raise UsageError(f"no action was given for {error.args[0]}") from None
        except TypeError, IndexError:
            raise UsageError("actions must be a dict from each agent's name to its action") from None
        if len(actions) > len(agents):
            raise unknown("agent", next(name for name in actions if name not in agents), agents)
        view, _, reward, terminated, truncated, *_ = self.batch.advance([ordered])
        won, timed_out = terminated.item(), truncated.item()
        if won or timed_out:
            self.agents = []
        observations, infos = self._observe(view, fresh=False)
        rewards = dict(zip(agents, reward.tolist()[0], strict=True))
        return observations, rewards, dict.fromkeys(agents, won), dict.fromkeys(agents, timed_out), infos

    @property
    def view(self) -> View:
        """The batch's view of the present step."""
        return self._screen.view

    def state(self) -> np.ndarray:
        return self.view.state[0].copy()

    def links(self) -> np.ndarray:
        """int64 [2, edges]: sender row, receiver row, as indices into `possible_agents`."""
        return self.view.links.copy()

    def render(self) -> np.ndarray | list[np.ndarray] | None:
        return self._screen.render()

    def close(self) -> None:
        self._screen.close()

    def _observe(self, view: View, fresh: bool) -> tuple[dict, dict]:
        self._screen.update(view, fresh)
        agents = self.possible_agents
        if isinstance(view.obs, np.ndarray):
            observations: dict[str, Any] = dict(zip(agents, view.obs[0], strict=True))
        else:
            observations = {agent: {} for agent in agents}
            for key, values in view.obs.items():
                for index, agent in enumerate(agents):
                    observations[agent][key] = values[0, index]
        return observations, dict(zip(agents, info_rows(view.info, len(agents)), strict=True))
