"""A trained team that acts in a PettingZoo env which the user steps."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pettingzoo import ParallelEnv

from commzoo.comms.wrappers.fused import FusedWorlds
from commzoo.comms.wrappers.parallel import CommunicatingEnv
from commzoo.envs.adapters.parallel import TaskEnv
from commzoo.envs.engine.batch import Batch
from commzoo.envs.external.worlds import ExternalWorlds, as_member
from commzoo.errors import UsageError
from commzoo.jobs.trained import Trained
from commzoo.options import Seed, checked


def _spaces(env: ParallelEnv) -> list[tuple[Any, Any]]:
    return [(env.observation_space(agent), env.action_space(agent)) for agent in env.possible_agents]


class Player:
    """The team of `run`, with its scheme, channel and memory, in `env`.

    `changes` are those that `commzoo eval` takes, such as `rounds=1` or `channel={"loss": 0.3}`.
    """

    def __init__(self, run: str | Path, env: ParallelEnv, seed: int = 0, **changes: Any) -> None:
        self._watched, seed = ExternalWorlds(lambda: env, 1), checked("seed", seed, Seed)
        self._task_env = bare = env.unwrapped if isinstance(env.unwrapped, TaskEnv) else None
        if isinstance(env, CommunicatingEnv) or (bare and not isinstance(bare.batch, Batch)):
            raise UsageError("give the env as it is made: the team brings its own communication")
        inner = bare.batch if bare and _spaces(env) == _spaces(bare) else self._watched
        trained = Trained(run, env_given=True, **changes)
        self._worlds = trained.config.strategy.worlds(inner, trained.scheme, trained.config)
        if isinstance(self._worlds, FusedWorlds):
            self._worlds.network.seed(seed)
        self._team, self._fresh = trained.team(self._worlds, seed), True

    def reset(self) -> None:
        """Forget the last episode. On a commzoo task this happens by itself."""
        self._fresh = True

    def act(self, observations: Mapping[Any, Any]) -> dict[Any, Any]:
        """An action for each of the env's agents. Call it once a step, because the team talks in it."""
        watched, bare = self._watched, self._task_env
        if not isinstance(observations, Mapping):
            raise UsageError(f"observations must be a dict by agent, not a {type(observations).__name__}")
        for agent in watched.envs[0].agents:
            if agent not in observations:
                raise UsageError(f"no observation was given for {agent}")
        view, fresh = watched.watch(observations), self._fresh
        if bare and isinstance(bare.batch, Batch):
            fresh = fresh or not bare.batch.clock[0]
            if self._worlds.inner is bare.batch:
                view = view._replace(ids=bare.view.ids)
        actions = self._team(self._worlds.seen(view, fresh).obs, np.array([fresh]))[0]
        self._fresh, rows = False, watched.elements.rows
        return {
            agent: as_member(watched.action_spaces[rows[agent]], np.ravel(actions[rows[agent]]))
            for agent in watched.envs[0].agents
        }
