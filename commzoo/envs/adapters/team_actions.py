"""Gathering agents' actions, each a member of that agent's space, into the rows that a batch takes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from commzoo.envs.engine.actions import ActionCheck, numbers_shaped
from commzoo.envs.worlds import Worlds

type Array = np.ndarray


class TeamActions:
    """For a batch of one world. `info` is always the `agent_info` of the moment at which agents choose."""

    def __init__(self, worlds: Worlds) -> None:
        all_spaces, shape = worlds.action_spaces, (1, worlds.n_agents)
        self._alike = all(space == all_spaces[0] for space in all_spaces)
        self._checks = (
            [ActionCheck(all_spaces[0], shape)] * worlds.n_agents
            if self._alike
            else [ActionCheck(space) for space in all_spaces]
        )
        self._idle = np.zeros((*shape, max(check.width for check in self._checks)))
        for row, check in zip(self._idle[0], self._checks, strict=True):
            row[: check.width] = check.idle
        is_discrete = all(isinstance(space, spaces.Discrete) for space in all_spaces)
        self._shape = shape if is_discrete else self._idle.shape

    def row(self, agent: int, action: Any, info: Mapping[str, Array]) -> Array:
        """One agent's action, checked and flat. That of an agent who is not present may be None."""
        if action is None and "present" in info and not info["present"][0, agent]:
            return self._checks[agent].idle
        mask = info["action_mask"][0, agent] if "action_mask" in info else None
        return self._checks[agent].of_agent(f"agent_{agent}", action, mask)

    def joined(self, rows: Mapping[int, Array], others: Any = None) -> Array:
        """The batch's actions: `rows` by agent, and for all other agents those of the batch `others`."""
        actions = (self._idle if others is None else self._flat(others)).astype(np.float64)
        for agent, row in rows.items():
            actions[0, agent, : len(row)] = row
        return actions.reshape(self._shape)

    def _flat(self, actions: Any) -> Array:
        name = "the teammates' actions"
        if self._alike:
            return self._checks[0].flat(actions, name)
        return numbers_shaped(actions, self._shape, name).reshape(self._idle.shape)
