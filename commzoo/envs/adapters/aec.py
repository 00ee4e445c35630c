"""A ParallelEnv as a PettingZoo AECEnv."""

from copy import deepcopy
from typing import Any

import numpy as np
from pettingzoo import ParallelEnv
from pettingzoo.utils.conversions import parallel_to_aec_wrapper

from commzoo.envs.adapters.parallel import TaskEnv
from commzoo.envs.engine.actions import NOT_RUNNING
from commzoo.envs.worlds import Snapshot
from commzoo.errors import UsageError

_FIXED = ("env", "metadata", "render_mode", "possible_agents", "state_space")


class TurnEnv(parallel_to_aec_wrapper):
    """Agents choose in turn, and the world moves once the last has chosen.

    PettingZoo's conversion alone would meet a bad action only on the last agent's turn, too late to
    correct it. This one refuses it at once, and the turn stays with that agent.
    """

    def __init__(self, env: ParallelEnv) -> None:
        if not isinstance(env.unwrapped, TaskEnv):
            raise UsageError("as_aec takes commzoo's envs; for others use pettingzoo.utils.parallel_to_aec")
        super().__init__(env)
        self.agents: list[str] = []

    def step(self, action: Any) -> None:
        if not self.agents:
            raise UsageError(NOT_RUNNING)
        agent = self.agent_selection
        if not (self.terminations[agent] or self.truncations[agent]):
            action = self.unwrapped.checked_action(agent, action)
        elif action is not None:
            raise UsageError(f"the episode has ended, so the action of {agent} must be None")
        super().step(action)

    def links(self) -> np.ndarray:
        return self.env.links()

    def snapshot(self) -> Snapshot:
        """A copy of this moment, with whose turn it is and what the agents before it have chosen."""
        turn = {name: value for name, value in vars(self).items() if name not in _FIXED}
        return Snapshot.around(self, self.env.snapshot(), deepcopy(turn))

    def restore(self, snapshot: Snapshot) -> None:
        inner, turn = Snapshot.opened(self, snapshot)
        self.env.restore(inner)
        self.__dict__.update({"_skip_agent_selection": None} | turn)
