"""One agent of a team as a Gymnasium Env."""

from collections.abc import Callable
from copy import copy, deepcopy
from typing import Annotated, Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from commzoo.envs import flat_actions
from commzoo.envs.adapters.infos import agent_info, ending_of, figures_of_world
from commzoo.envs.adapters.rows import Declared, require_batch, reset_with, row_of
from commzoo.envs.adapters.team_actions import TeamActions
from commzoo.envs.engine.actions import NOT_RUNNING
from commzoo.envs.policies import Policy, RandomPolicy, ScriptedPolicy
from commzoo.envs.render.screen import Screen
from commzoo.envs.worlds import Step, View, Worlds, WorldsWrapper
from commzoo.errors import UsageError, unknown
from commzoo.options import Between, checked

_TEAMMATES: dict[str, Callable[[Worlds], Policy]] = {
    "scripted": lambda worlds: ScriptedPolicy(worlds.task),
    "random": lambda worlds: RandomPolicy(worlds.action_spaces),
}
_MOST_EPISODES = 100  # that a reset plays through in wait for its agent


class _Tap(WorldsWrapper):
    """Changes nothing, and keeps the last observations that passed through it."""

    obs: dict[str, np.ndarray]

    def reset(self, seed: int | None = None) -> View:
        return self._kept(self.inner.reset(seed))

    def advance(self, actions: Any) -> Step:
        step = self.inner.advance(actions)
        self._kept(step.view)
        return step

    def restart(self, step: Step) -> View:
        return self._kept(self.inner.restart(step))

    def _kept(self, view: View) -> View:
        self.obs = view.obs
        return view


def _tapped(worlds: Worlds) -> tuple[Worlds, _Tap]:
    """`worlds` with a tap on its outermost layer of sets, and that tap."""
    if isinstance(worlds.observation_space, spaces.Dict) or not isinstance(worlds, WorldsWrapper):
        tap = _Tap(worlds)
        return tap, tap
    outer = copy(worlds)
    outer.inner, tap = _tapped(worlds.inner)
    return outer, tap


class SoloEnv(gymnasium.Env):
    """The user controls `agent` in a batch of one world, and `teammates` chooses for the others.

    `teammates` is "scripted", "random" or a `Policy`. It is called with the whole team's sets and its
    choice for `agent` is dropped. Where a wrapper has flattened the sets, it gets those that lie under
    the wrapper, and the flat observations as `obs["flat"]`. A seeded reset calls its `reseed`, if any.

    An episode is the agent's own: the teammates play on alone until it arrives and while it waits, and
    the episode ends when it leaves.
    """

    def __init__(
        self, worlds: Worlds, teammates: Policy | str = "scripted", agent: int = 0, render_mode: Any = None
    ) -> None:
        require_batch(worlds, size=1)
        self.agent = checked("agent", agent, Annotated[int, Between(0, worlds.n_agents - 1)])
        if not callable(teammates) and str(teammates) not in _TEAMMATES:
            raise unknown("teammates", teammates, [*_TEAMMATES, "a Policy"])
        self.teammates = teammates if callable(teammates) else _TEAMMATES[teammates](worlds)
        self.batch, self._tap = _tapped(worlds)
        self._screen = Screen(self.batch, render_mode)
        self.metadata, self.render_mode = self._screen.metadata, render_mode
        self.observation_space = deepcopy(worlds.observation_space)
        self.action_space = deepcopy(worlds.action_spaces[self.agent])
        self._declared = Declared(worlds.observation_space)
        self._actions = TeamActions(worlds)
        self._info: dict[str, np.ndarray] = {}
        self._running = self._fresh = False
        # Gymnasium's tools make further envs from the spec, each from a deep copy of these arguments.
        arguments = {"worlds": worlds, "teammates": teammates, "agent": agent, "render_mode": render_mode}
        self.spec = EnvSpec(f"commzoo/{self.metadata['name']}", "commzoo:as_single", kwargs=arguments)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        view = reset_with(self.batch, seed, options)
        if seed is not None:
            super().reset(seed=int(seed))
            if hasattr(self.teammates, "reseed"):
                self.teammates.reseed(seed)
        self._running = False
        for _ in range(_MOST_EPISODES):
            self._note(view, None)
            ended = False
            while not (ended or self._is_present()):
                ended = self._advance({}).ended.item()
            if not ended:
                self._running = True
                return self._observe()
            view = reset_with(self.batch, None, options)
        raise UsageError(
            f"agent_{self.agent} took no part in {_MOST_EPISODES} episodes; choose another agent"
        )

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise UsageError(NOT_RUNNING)
        # Checked before the teammates are asked, so that a refused action costs them no memory or draw.
        rows, reward = {self.agent: self._actions.row(self.agent, action, self._info)}, 0.0
        while True:
            step = self._advance(rows)
            rows, reward = {}, reward + step.reward.item(self.agent)
            terminated, truncated = ending_of(step, self.agent)
            if terminated or truncated or self._is_present():
                break
        self._running = not (terminated or truncated)
        observation, info = self._observe()
        return observation, reward, terminated, truncated, info | figures_of_world(step)

    def action_masks(self) -> np.ndarray:
        """The allowed alternatives as flat flags, which is what SB3's MaskablePPO asks for."""
        size = flat_actions.mask_size(self.action_space)
        if "action_mask" not in self._info:
            return np.ones(size, bool)
        return self._info["action_mask"][0, self.agent, :size].astype(bool)

    def render(self) -> Any:
        return self._screen.render()

    def close(self) -> None:
        self._screen.close()

    def _is_present(self) -> bool:
        return "present" not in self._info or bool(self._info["present"][0, self.agent])

    def _advance(self, rows: dict[int, np.ndarray]) -> Step:
        obs, flat, told = self._tap.obs, self._screen.view.obs, self._screen.view.told
        if told and isinstance(self.teammates, ScriptedPolicy):
            obs = flat = dict(told)
        chosen = self.teammates(obs if obs is flat else {**obs, "flat": flat}, np.array([self._fresh]))
        step = self.batch.advance(self._actions.joined(rows, chosen))
        self._note(step.view, step)
        return step

    def _note(self, view: View, step: Step | None) -> None:
        self._fresh, self._info = step is None, agent_info(view, step)
        self._screen.update(view, self._fresh)

    def _observe(self) -> tuple[Any, dict[str, Any]]:
        view = self._screen.view
        info: dict[str, Any] = {key: values.item(self.agent) for key, values in view.info.items()}
        if "action_mask" in self._info:
            info["action_mask"] = flat_actions.nested_mask(self.action_space, self.action_masks())
        return row_of(self._declared(view.obs), (0, self.agent)), info
