"""A batch of one world as a PettingZoo ParallelEnv."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from commzoo.envs import flat_actions
from commzoo.envs.adapters.infos import agent_info, figures_of_world, fill_rows
from commzoo.envs.adapters.rows import Declared, require_batch, reset_with
from commzoo.envs.adapters.team_actions import TeamActions
from commzoo.envs.engine.actions import NOT_RUNNING
from commzoo.envs.render.screen import Screen
from commzoo.envs.tally import figure_name
from commzoo.envs.worlds import Snapshot, Step, View, Worlds
from commzoo.errors import UsageError, unknown


class TaskEnv(ParallelEnv):
    """Agents are `agent_0`, `agent_1`, ... All of them end on the same step, with the same flags.

    That holds even where agents come and go, since PettingZoo lets no agent return. Their infos then say
    who is `present`, and whose own episode has just ended: `agent_terminated` and `agent_truncated`.
    """

    def __init__(self, worlds: Worlds, render_mode: str | None = None) -> None:
        require_batch(worlds, size=1)
        self.batch, self.render_mode = worlds, render_mode
        self.task = worlds.task if worlds.has_task else None
        self._screen = Screen(worlds, render_mode)
        self.metadata = self._screen.metadata | {"is_parallelizable": True}
        self.possible_agents = [f"agent_{index}" for index in range(worlds.n_agents)]
        self.agents: list[str] = []
        self.state_space = worlds.state_space
        seen = _observation_space(worlds)
        self._declared = Declared(seen)
        # Each agent has its own copy, because a space carries the random state of its `sample`.
        self.observation_spaces = {agent: deepcopy(seen) for agent in self.possible_agents}
        self.action_spaces = dict(zip(self.possible_agents, map(deepcopy, worlds.action_spaces), strict=True))
        self._actions = TeamActions(worlds)
        self._batch_checks = worlds.checks_actions and worlds.action_space.shape is not None
        self._info: dict[str, np.ndarray] = {}
        # TorchRL needs the same keys at every step.
        self._no_figures = dict.fromkeys(map(figure_name, worlds.figure_names), 0.0)

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        """`options={"start": ...}` starts from a chosen state, as `Worlds.start_from` does."""
        view = reset_with(self.batch, seed, options)
        self.agents = self.possible_agents.copy()
        return self._observations(view), self._infos(view, None)

    def step(self, actions: Mapping[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        step, rewards, terminations, truncations, infos = self.advance(actions)
        return self._observations(step.view), rewards, terminations, truncations, infos

    def advance(self, actions: Mapping[str, Any]) -> tuple[Step, dict, dict, dict, dict]:
        """`step`, with the batch's own result in place of the agents' observations."""
        agents = self.agents
        if not agents:
            raise UsageError(NOT_RUNNING)
        step = self.batch.advance(self._in_order(actions))
        terminated, truncated = step.terminated.item(), step.truncated.item()
        if terminated or truncated:
            self.agents = []
        return (
            step,
            dict(zip(agents, step.reward.tolist()[0], strict=True)),
            dict.fromkeys(agents, terminated),
            dict.fromkeys(agents, truncated),
            self._infos(step.view, step),
        )

    def checked_action(self, agent: str, action: Any) -> Any:
        """A copy of `action`, or a UsageError if `agent` cannot take it now."""
        self._actions.row(self.possible_agents.index(agent), action, self._info)
        return action if isinstance(action, int | np.generic) else deepcopy(action)

    def snapshot(self) -> Snapshot:
        """A copy of this moment of the episode, random numbers included."""
        own = deepcopy({"agents": self.agents, "view": self.view, "info": self._info})
        return Snapshot.around(self, self.batch.snapshot(), own)

    def restore(self, snapshot: Snapshot) -> None:
        """Go back to that moment. The observations and infos that it had are valid again."""
        inner, own = Snapshot.opened(self, snapshot)
        self.batch.restore(inner)
        self.agents, self._info = own["agents"], own["info"]
        self._screen.update(own["view"], fresh=True)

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

    def _in_order(self, actions: Mapping[str, Any]) -> Any:
        """`actions` as the batch takes them."""
        agents, present = self.agents, self._info.get("present")
        if not hasattr(actions, "keys"):
            raise UsageError("actions must be a dict from each agent's name to its action")
        if present is not None:
            actions = {agents[index]: None for index in np.flatnonzero(~present)} | dict(actions)
        try:
            ordered = [actions[agent] for agent in agents]
        except KeyError as error:
            raise UsageError(f"no action was given for {error.args[0]}") from None
        if len(actions) > len(agents):
            raise unknown("agent", next(name for name in actions if name not in agents), agents)
        if self._batch_checks and present is None:  # all at once, which is several times faster
            return [ordered]
        rows = {index: self._actions.row(index, each, self._info) for index, each in enumerate(ordered)}
        return self._actions.joined(rows)

    def _observations(self, view: View) -> dict[str, Any]:
        agents = self.possible_agents
        if isinstance(view.obs, np.ndarray):
            return dict(zip(agents, view.obs[0], strict=True))
        observations: dict[str, Any] = {agent: {} for agent in agents}
        for key, values in self._declared(view.obs).items():
            rows = values[0]
            for index, own in enumerate(observations.values()):
                own[key] = rows[index]
        return observations

    def _infos(self, view: View, step: Step | None) -> dict[str, dict]:
        self._screen.update(view, fresh=step is None)
        self._info = info = agent_info(view, step)
        if "present" in info:
            nobody = np.zeros_like(info["present"])
            info["agent_terminated"] = step.turns.terminated if step else nobody
            info["agent_truncated"] = step.turns.truncated if step else nobody
        figures = self._no_figures if self.agents or not step else self._no_figures | figures_of_world(step)
        infos: dict[str, dict] = {agent: figures.copy() for agent in self.possible_agents}
        fill_rows(infos.values(), info)
        if "action_mask" in info:
            for agent, own in infos.items():
                own["action_mask"] = flat_actions.nested_mask(self.action_spaces[agent], own["action_mask"])
        return infos


def _observation_space(worlds: Worlds) -> spaces.Space:
    """PettingZoo hands an observed `action_mask` to `sample`, so a flat one stays only where that fits."""
    space, first = worlds.observation_space, worlds.action_space
    fits = isinstance(first, spaces.Discrete) and all(each == first for each in worlds.action_spaces)
    if fits or not isinstance(space, spaces.Dict) or "action_mask" not in space.spaces:
        return space
    return spaces.Dict({key: part for key, part in space.items() if key != "action_mask"})
