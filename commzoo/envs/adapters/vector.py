"""A batch as a Gymnasium VectorEnv."""

import time
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from commzoo.envs import flat_actions
from commzoo.envs.adapters.infos import agent_info, endings
from commzoo.envs.adapters.rows import Declared, require_batch, reset_with, row_of, stacked
from commzoo.envs.engine.actions import ActionCheck, rows_of
from commzoo.envs.render.screen import Screen
from commzoo.envs.tally import figure_name
from commzoo.envs.worlds import Step, View, Worlds
from commzoo.errors import UsageError

type Array = np.ndarray


class AgentVectorEnv(VectorEnv):
    """Every agent is one single-agent env, numbered `world * n_agents + agent`, so all share one policy.

    An env ends with its agent's own episode, or else with its world, and goes on in the same step
    (`AutoresetMode.SAME_STEP`); its last observation is in `info["final_obs"]`. While `info["present"]` is
    false, its actions are ignored. With `statistics`, `info["episode"]` is what `RecordEpisodeStatistics`
    would add, for the steps in which the agent acted; Gymnasium 1.2's wrapper loses a step under this mode.
    """

    def __init__(self, worlds: Worlds, render_mode: str | None = None, statistics: bool = False) -> None:
        require_batch(worlds)
        for agent, space in enumerate(worlds.action_spaces):
            if space != worlds.action_space:
                raise UsageError(
                    f"a vector env has one action space, but agent_0 has {worlds.action_space} and "
                    f"agent_{agent} has {space}; use as_parallel or as_single"
                )
        self.batch, self.render_mode, self.statistics = worlds, render_mode, statistics
        self.screen = Screen(worlds, render_mode)
        self.metadata = self.screen.metadata | {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.num_envs = worlds.n_worlds * worlds.n_agents
        self.single_observation_space = deepcopy(worlds.observation_space)
        self.single_action_space = deepcopy(worlds.action_space)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._declared = Declared(worlds.observation_space)
        self._check = ActionCheck(worlds.action_space, (worlds.n_worlds, worlds.n_agents))
        self.agent_info: dict[str, Array] = {}
        """That of the present moment."""
        self._start_counting()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        if options and "reset_mask" in options:
            raise UsageError("reset_mask is not supported: agents share worlds, and those reset themselves")
        view = reset_with(self.batch, seed, options)
        super().reset(seed=None if seed is None else int(seed))
        self._start_counting()
        self.screen.update(view, fresh=True)
        self.agent_info = agent_info(view)
        return self.observations(view), _masked(self.agent_info, np.ones(self.num_envs, bool))

    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        step = self.step_rows(rows_of(self.batch.action_space, actions, (self.num_envs,), "actions"))
        terminated, truncated = endings(step)
        ended = terminated | truncated
        info: dict[str, Any] = _masked(self.agent_info, np.ones(self.num_envs, bool))
        if self.statistics:
            info |= self.episodes(step, ended)
        if ended.any():
            last, final_obs = self.observations(step.final), np.full(self.num_envs, None, object)
            for row in np.flatnonzero(ended).tolist():
                final_obs[row] = row_of(last, row)
            final_info = _masked(agent_info(step.final, step), ended) | self._figures(step)
            info |= {"final_obs": final_obs, "_final_obs": ended.copy()}
            info |= {"final_info": final_info, "_final_info": ended.copy()}
        return self.observations(step.view), step.reward.ravel(), terminated, truncated, info

    def step_rows(self, rows: Array) -> Step:
        """Step the batch with flat actions [envs, k]."""
        actions, info = rows.reshape(self._check.given_shape), self.agent_info
        if not self.batch.checks_actions:
            actions = self._check(actions, info.get("present"), info.get("action_mask")).reshape(
                actions.shape
            )
        step = self.batch.step(actions)
        self.screen.update(step.view, fresh=step.ended)
        self.agent_info = agent_info(step.view, step)
        return step

    def observations(self, view: View) -> Any:
        return stacked(self._declared(view.obs))

    def action_masks(self) -> Array:
        """bool [envs, alternatives]: the allowed actions, flat as in `flat_actions`."""
        if "action_mask" in self.agent_info:
            return stacked(self.agent_info["action_mask"]).astype(bool)
        return np.ones((self.num_envs, flat_actions.mask_size(self.batch.action_space)), bool)

    def render(self) -> tuple[Any, ...] | None:
        """Each agent's world. A window, or someone else's env, shows only the first."""
        if self.render_mode in (None, "human"):
            self.screen.render()
            return None
        pictures = map(self.screen.render, range(self.screen.n_drawn))
        return tuple(picture for picture in pictures for _ in range(self.batch.n_agents))

    def close_extras(self, **kwargs: Any) -> None:
        if hasattr(self, "screen"):  # Gymnasium 1.2 also closes an env whose arguments were refused
            self.screen.close()

    def episodes(self, step: Step, ended: Array) -> dict[str, Any]:
        """Count `step`, and give the statistics of the `ended` envs whose agent took part."""
        self._returns += step.reward.ravel()
        self._lengths += 1 if step.own_turns is None else step.own_turns.acted.ravel()
        if not ended.any():
            return {}
        now, counted = time.time(), ended & (self._lengths > 0)
        totals = {"r": self._returns, "l": self._lengths, "t": now - self._began}
        episode = {key: np.where(counted, values, 0) for key, values in totals.items()}
        self._returns[ended], self._lengths[ended], self._began[ended] = 0, 0, now
        return {"episode": episode, "_episode": counted}

    def _start_counting(self) -> None:
        self._returns, self._lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, int)
        self._began = np.full(self.num_envs, time.time())

    def _figures(self, step: Step) -> dict[str, Array]:
        figures = {}
        for name, values in step.figures.items() if step.ended.any() else ():
            name, values = figure_name(name), values.repeat(self.batch.n_agents)
            figures[name], figures[f"_{name}"] = np.nan_to_num(values), np.isfinite(values)
        return figures


def _masked(info: dict[str, Array], given: Array) -> dict[str, Array]:
    """Gymnasium pairs each key with a mask of the envs that have it."""
    rows = {key: stacked(values).copy() for key, values in info.items()}
    return rows | {f"_{key}": given.copy() for key in info}
