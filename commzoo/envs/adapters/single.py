"""One agent of a team as a Gymnasium Env."""

from collections.abc import Callable
from copy import copy, deepcopy
from typing import Annotated, Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from commzoo.envs.adapters.rows import require_batch, row_of
from commzoo.envs.engine.actions import NOT_RUNNING, ActionCheck, numbers_shaped
from commzoo.envs.policies import Policy, RandomPolicy, ScriptedPolicy
from commzoo.envs.render.screen import Screen
from commzoo.envs.task import Task
from commzoo.envs.worlds import Step, View, Worlds, WorldsWrapper
from commzoo.errors import UsageError, unknown
from commzoo.options import Between, checked

_TEAMMATES: dict[str, Callable[[Task], Policy]] = {
    "scripted": ScriptedPolicy,
    "random": lambda task: RandomPolicy([task.action_space()]),
}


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
    """

    def __init__(
        self, worlds: Worlds, teammates: Policy | str = "scripted", agent: int = 0, render_mode: Any = None
    ) -> None:
        require_batch(worlds, size=1)
        self.agent = checked("agent", agent, Annotated[int, Between(0, worlds.n_agents - 1)])
        if not callable(teammates) and str(teammates) not in _TEAMMATES:
            raise unknown("teammates", teammates, [*_TEAMMATES, "a Policy"])
        self.teammates = teammates if callable(teammates) else _TEAMMATES[teammates](worlds.task)
        self.batch, self._tap = _tapped(worlds)
        self._screen = Screen(self.batch, render_mode)
        self.metadata, self.render_mode = self._screen.metadata, render_mode
        self.observation_space = deepcopy(worlds.observation_space)
        self.action_space = deepcopy(worlds.action_space)
        self._check = ActionCheck(worlds.action_space)
        self._running = self._fresh = False
        # Gymnasium's tools make further envs from the spec, each from a deep copy of these arguments.
        arguments = {"worlds": worlds, "teammates": teammates, "agent": agent, "render_mode": render_mode}
        self.spec = EnvSpec(f"commzoo/{self.metadata['name']}", "commzoo:as_single", kwargs=arguments)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        view = self.batch.reset(seed)
        if seed is not None:
            super().reset(seed=int(seed))
            if hasattr(self.teammates, "reseed"):
                self.teammates.reseed(seed)
        self._running = self._fresh = True
        return self._observe(view)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise UsageError(NOT_RUNNING)
        # Checked before the teammates are asked, so that a refused action costs them no memory or draw.
        action = self._check.of_agent(f"agent_{self.agent}", action)
        obs, flat = self._tap.obs, self._screen.view.obs
        chosen = self.teammates(obs if obs is flat else {**obs, "flat": flat}, np.array([self._fresh]))
        shape = (1, self.batch.n_agents, *action.shape)
        actions = numbers_shaped(chosen, shape, "the teammates' actions").astype(np.float64)
        actions[0, self.agent] = action
        view, _, reward, terminated, truncated, *_ = self.batch.advance(actions)
        won, timed_out = terminated.item(), truncated.item()
        self._running, self._fresh = not (won or timed_out), False
        observation, info = self._observe(view)
        return observation, reward.item(self.agent), won, timed_out, info

    def render(self) -> Any:
        return self._screen.render()

    def close(self) -> None:
        self._screen.close()

    def _observe(self, view: View) -> tuple[Any, dict[str, Any]]:
        self._screen.update(view, self._fresh)
        info = {key: values.item(self.agent) for key, values in view.info.items()}
        return row_of(view.obs, (0, self.agent)), info
