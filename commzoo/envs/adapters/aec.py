"""A ParallelEnv as a PettingZoo AECEnv."""

from typing import Any

import numpy as np
from pettingzoo import ParallelEnv
from pettingzoo.utils.conversions import parallel_to_aec_wrapper

from commzoo.envs.engine.actions import NOT_RUNNING, ActionCheck
from commzoo.errors import UsageError


class TurnEnv(parallel_to_aec_wrapper):
    """Agents choose in turn, and the world moves once the last has chosen.

    PettingZoo's conversion alone would meet a bad action only on the last agent's turn, too late to
    correct it. This one refuses it at once, and the turn stays with that agent.
    """

    def __init__(self, env: ParallelEnv) -> None:
        super().__init__(env)
        self.agents: list[str] = []
        self._check = ActionCheck(env.unwrapped.batch.action_space)

    def step(self, action: Any) -> None:
        if not self.agents:
            raise UsageError(NOT_RUNNING)
        agent = self.agent_selection
        if not (self.terminations[agent] or self.truncations[agent]):
            action = self._check.of_agent(agent, action)
        elif action is not None:
            raise UsageError(f"the episode has ended, so the action of {agent} must be None")
        super().step(action)

    def links(self) -> np.ndarray:
        return self.env.links()
