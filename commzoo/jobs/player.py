"""A trained team that acts in a PettingZoo env which the user steps."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pettingzoo import ParallelEnv

from commzoo.comms.foreign import Foreign, as_member
from commzoo.comms.informed import Informed
from commzoo.envs.adapters.parallel import TaskEnv
from commzoo.envs.batch import Batch
from commzoo.errors import UsageError
from commzoo.jobs.trained import Trained


class Player:
    """The team of `run`, with its scheme, channel and memory, in `env`.

    `changes` are those that `commzoo eval` takes, such as `rounds=1` or `channel={"loss": 0.3}`.
    """

    def __init__(self, run: str | Path, env: ParallelEnv, seed: int = 0, **changes: Any) -> None:
        self._watched, self._task_env = Foreign(lambda: env, 1), env.unwrapped
        inner = self._task_env.batch if isinstance(self._task_env, TaskEnv) else self._watched
        if not isinstance(inner, Batch | Foreign) or (
            inner is not self._watched and not self._watched.elements.are_sets
        ):
            raise UsageError("give the env as it is made: the team brings its own communication")
        trained = Trained(run, env_given=True, **changes)
        self._worlds = trained.config.informed(inner, trained.scheme)
        if isinstance(self._worlds, Informed):
            self._worlds.network.seed(seed)
        self._team, self._fresh = trained.team(self._worlds, seed), True

    def reset(self) -> None:
        """Forget the last episode. On a commzoo task this happens by itself."""
        self._fresh = True

    def act(self, observations: Mapping[Any, Any]) -> dict[Any, Any]:
        """An action for each of the env's agents. Call it once a step, because the team talks in it."""
        watched, inner = self._watched, self._worlds.inner
        view, fresh = watched.watch(observations), self._fresh
        if isinstance(inner, Batch):
            view, fresh = view._replace(ids=self._task_env.view.ids), fresh or not inner.clock[0]
        actions = self._team(self._worlds.seen(view, fresh).obs, np.array([fresh]))[0]
        self._fresh, rows = False, watched.elements.rows
        return {
            agent: as_member(watched.action_spaces[rows[agent]], np.ravel(actions[rows[agent]]))
            for agent in watched.envs[0].agents
        }
