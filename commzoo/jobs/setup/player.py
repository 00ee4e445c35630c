"""A trained team that acts in an env which the user steps."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from pettingzoo import ParallelEnv

from commzoo.comms.wrappers.parallel import CommunicatingEnv
from commzoo.comms.wrappers.perceived import PerceivedWorlds
from commzoo.envs import flat_actions
from commzoo.envs.adapters.parallel import TaskEnv
from commzoo.envs.engine.batch import Batch
from commzoo.envs.external.adapted import as_parallel_env
from commzoo.envs.external.base import LaidOutWorlds
from commzoo.envs.external.follower import Follower, Geometry, layout_of
from commzoo.envs.external.links import links_among
from commzoo.envs.external.vmas import is_vmas
from commzoo.envs.worlds import View
from commzoo.errors import UsageError
from commzoo.jobs.setup.lookup import geometry_named
from commzoo.jobs.trained import Trained
from commzoo.options import Seed, checked


def _spaces(env: ParallelEnv) -> list[tuple[Any, Any]]:
    return [(env.observation_space(agent), env.action_space(agent)) for agent in env.possible_agents]


class _Watched(LaidOutWorlds):
    """One env that somebody else resets, steps and closes."""

    def __init__(self, env: ParallelEnv, geometry: Geometry) -> None:
        super().__init__(layout_of(env, geometry), n_worlds=1)
        self.follower = Follower(env, self.layout, geometry)

    def watch(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any], agents: list[Any]) -> View:
        self.follower.watch(observations, infos, agents)
        sensed = self.follower.sensed
        return self.view_of(sensed, links_among(sensed.present, [self.follower.links()]))

    def reset(self, *_: Any, **__: Any) -> NoReturn:
        raise UsageError("a loaded team never resets or steps its env")

    advance = restart = reset


class Player:
    """The team of `run`, with its scheme, channel and memory, in `env`.

    `changes` are those that `commzoo eval` takes, such as `rounds=1` or `channel={"loss": 0.3}`.
    """

    def __init__(
        self, run: str | Path, env: Any, seed: int = 0, greedy: bool = False, **changes: Any
    ) -> None:
        if is_vmas(env):
            raise UsageError("a VMAS env is a batch: play it with `commzoo.jobs.trained.Trained`")
        self._env, parallel, seed = env, as_parallel_env(env), checked("seed", seed, Seed)
        self._task_env = bare = parallel.unwrapped if isinstance(parallel.unwrapped, TaskEnv) else None
        if isinstance(env, CommunicatingEnv) or (bare and not isinstance(bare.batch, Batch)):
            raise UsageError("give the env as it is made: the team brings its own communication")
        as_made = bare is not None and _spaces(parallel) == _spaces(bare)
        bounds = bare.batch.task.object_bounds() if bare and as_made else None
        trained = Trained(run, env_given=True, given_bounds=bounds, **changes)
        self._watched = _Watched(parallel, geometry_named(trained.config.links, trained.config.places))
        self._worlds = trained.config.communicating(
            bare.batch if bare and as_made else self._watched, trained.scheme
        )
        if self._worlds.network:
            self._worlds.network.seed(seed)
        self._team, self._fresh = trained.team(self._worlds, seed), True
        self._team.greedy = checked("greedy", greedy, bool)
        self._needs_masks = not bare and any(actor.head.met_masks for actor in self._team.actors)

    def reset(self) -> None:
        """Forget the last episode. On a commzoo task this happens by itself."""
        self._fresh = True

    def act(self, observations: Any, infos: Mapping[Any, Any] | None = None) -> Any:
        """An action for each of the env's agents. Call it once a step, because the team talks in it.

        Give `infos` if action masks come in them. A Gymnasium env's tuple of observations gets a tuple of
        actions. In an AEC env, give `{agent: observation}` for those whose turn it is.
        """
        env = self._watched.follower.env
        if hasattr(env, "by_agent") and not isinstance(observations, Mapping):
            infos = None if infos is None else env.infos(infos)
            return tuple(self.act(env.by_agent("observations", observations), infos).values())
        if not isinstance(observations, Mapping):
            raise UsageError(f"observations must be a dict by agent, not a {type(observations).__name__}")
        agents = list(env.agents if env is self._env else observations)
        view, fresh = self._view(observations, infos, agents)
        if isinstance(self._worlds.inner, PerceivedWorlds):
            view = self._worlds.inner.seen(view, fresh)
        (actions,) = self._team(self._worlds.seen(view, fresh).obs, np.array([fresh]))
        self._fresh, layout = False, self._watched.layout
        return {
            agent: flat_actions.from_row(layout.action_spaces[agent], np.ravel(actions[layout.rows[agent]]))
            for agent in agents
        }

    def _view(self, observations: Mapping, infos: Mapping | None, agents: list[Any]) -> tuple[View, bool]:
        """And whether an episode starts with it."""
        bare, follower = self._task_env, self._watched.follower
        if self._fresh:
            follower.forget()
        view = self._watched.watch(observations, infos or {}, agents)
        if self._needs_masks and infos is None and not follower.masks:
            raise UsageError("this team was trained with action masks: call act(observations, infos)")
        if bare is None:
            return view, self._fresh
        if self._worlds.bare is bare.batch:
            told = "ids", "action_mask", "present", "vacated"
            view = view._replace(**{name: getattr(bare.view, name) for name in told})
        elif bare.view.action_mask is not None:
            view = view._replace(action_mask=bare.view.action_mask)
        assert isinstance(bare.batch, Batch)
        return view, self._fresh or not bare.batch.clock[0]
