"""A batch as a Gymnasium VectorEnv."""

import time
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from commzoo.envs.adapters.rows import require_batch, row_of, stacked
from commzoo.envs.engine.actions import numbers_shaped
from commzoo.envs.render.screen import Screen
from commzoo.envs.tally import Tally
from commzoo.envs.worlds import Step, View, Worlds
from commzoo.errors import UsageError

type Array = np.ndarray


class AgentVectorEnv(VectorEnv):
    """Every agent is one single-agent env, numbered `world * n_agents + agent`, so all share one policy.

    A world resets on the step that ends it (`AutoresetMode.SAME_STEP`), and its agents' last
    observations are in `info["final_obs"]`. With `statistics`, `info["episode"]` is what
    `RecordEpisodeStatistics` would add; Gymnasium 1.2's wrapper loses a step under this mode.
    """

    def __init__(self, worlds: Worlds, render_mode: str | None = None, statistics: bool = False) -> None:
        require_batch(worlds)
        self.batch, self.render_mode, self.statistics = worlds, render_mode, statistics
        self.screen = Screen(worlds, render_mode)
        self.metadata = self.screen.metadata | {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.num_envs = worlds.n_worlds * worlds.n_agents
        self.single_observation_space = deepcopy(worlds.observation_space)
        self.single_action_space = deepcopy(worlds.action_space)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._start_counting()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        if options and "reset_mask" in options:
            raise UsageError("reset_mask is not supported: agents share worlds, and those reset themselves")
        view = self.batch.reset(seed)
        super().reset(seed=None if seed is None else int(seed))
        self._start_counting()
        self.screen.update(view, fresh=True)
        return stacked(view.obs), self._info(view, np.ones(self.num_envs, bool))

    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        batch, shape = self.batch, self.single_action_space.shape or ()
        actions = numbers_shaped(actions, (self.num_envs, *shape))
        step = batch.step(actions.reshape(batch.n_worlds, batch.n_agents, *shape))
        self.screen.update(step.view, fresh=step.ended)
        terminated, truncated = step.terminated.repeat(batch.n_agents), step.truncated.repeat(batch.n_agents)
        ended = terminated | truncated
        info = self._info(step.view, np.ones(self.num_envs, bool))
        if self.statistics:
            info |= self._episodes(step, ended)
        if ended.any():
            last, final_obs = stacked(step.final_obs), np.full(self.num_envs, None, object)
            for row in np.flatnonzero(ended).tolist():
                final_obs[row] = row_of(last, row)
            info |= {"final_obs": final_obs, "_final_obs": ended.copy()}
            info |= {"final_info": self._info(step.final, ended), "_final_info": ended.copy()}
        return stacked(step.obs), step.reward.ravel(), terminated, truncated, info

    def render(self) -> tuple[Any, ...] | None:
        """Each agent's world. A window shows only the first."""
        if self.render_mode in (None, "human"):
            self.screen.render()
            return None
        pictures = map(self.screen.render, range(self.batch.n_worlds))
        return tuple(picture for picture in pictures for _ in range(self.batch.n_agents))

    def close_extras(self, **kwargs: Any) -> None:
        if hasattr(self, "screen"):  # Gymnasium 1.2 also closes an env whose arguments were refused
            self.screen.close()

    def _start_counting(self) -> None:
        self._tally = Tally(self.batch.n_worlds, self.batch.n_agents)
        self._began = np.full(self.num_envs, time.time())

    def _episodes(self, step: Step, ended: Array) -> dict[str, Any]:
        returns, lengths = self._tally.add(step)
        if not len(lengths):
            return {}
        now = time.time()
        episode = {"r": np.zeros(self.num_envs), "l": np.zeros(self.num_envs, int)}
        episode["r"][ended], episode["l"][ended] = returns.ravel(), lengths.repeat(self.batch.n_agents)
        episode["t"] = np.where(ended, now - self._began, 0.0)
        self._began[ended] = now
        return {"episode": episode, "_episode": ended.copy()}

    @staticmethod
    def _info(view: View, present: Array) -> dict[str, Any]:
        """Gymnasium pairs each key with a mask of the envs that have it."""
        return stacked(view.info) | {f"_{key}": present.copy() for key in view.info}
