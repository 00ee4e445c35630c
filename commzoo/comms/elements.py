"""Reading any ParallelEnv's observations as sets of objects."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from commzoo.comms.sensor import Sensor
from commzoo.envs.task import Task
from commzoo.errors import UsageError

Array = np.ndarray


class Readings(NamedTuple):
    """One row for each of the env's possible agents; zero for those that are not there."""

    own: Array  # float32 [agents, s]
    objects: Array  # float32 [agents, n, width]
    mask: Array  # bool [agents, n]


def _gives_sets(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Dict) and {"self", "objects", "mask"} <= space.keys()


class Elements:
    """How one env's observations become sets.

    Observations with the keys `self`, `objects` and `mask` are sets already; such an env may declare
    its frame as `object_frame`. Any other observation becomes one element: the agent's index among
    the env's possible agents, then the flattened observation, padded to the longest. The index keeps
    equal observations apart. That element is also the agent's `self`, and the index is relative in
    its frame, so that a reader meets its own element first and the others in a steady order.
    """

    def __init__(self, env: ParallelEnv) -> None:
        if not isinstance(env, ParallelEnv):
            raise UsageError(
                f"expected a PettingZoo ParallelEnv, not {type(env).__name__}; "
                "pettingzoo.utils.aec_to_parallel converts an AEC env"
            )
        self.agents = list(env.possible_agents)
        self.rows = {agent: row for row, agent in enumerate(self.agents)}
        self._spaces = {agent: env.observation_space(agent) for agent in self.agents}
        self.are_sets = all(map(_gives_sets, self._spaces.values()))
        own = {a: space["self"] if self.are_sets else space for a, space in self._spaces.items()}
        if not all(space.is_np_flattenable for space in own.values()):
            raise UsageError("observations must have a fixed size; Sequence and Graph spaces have none")
        self.own_spaces: dict[Any, Any] = {agent: spaces.flatten_space(space) for agent, space in own.items()}
        self.own_start = 0 if self.are_sets else 1
        """Where an agent's own flattened observation starts, in its row of `Readings.own`."""
        self.own_size = self.own_start + max(space.shape[0] for space in self.own_spaces.values())
        if not self.are_sets:
            self.slots = 1
            self.sensor = Sensor(self.own_size, {0: 0}, drift=[0, *[np.inf] * (self.own_size - 1)])
            return
        shapes = [space["objects"].shape for space in self._spaces.values()]
        if any(len(shape) != 2 or shape[1] != shapes[0][1] for shape in shapes):
            raise UsageError(f"every agent's objects must have shape [n, width], with one width: {shapes}")
        self.slots, task = max(shape[0] for shape in shapes), getattr(env.unwrapped, "task", None)
        declared = Sensor(shapes[0][1], dict(getattr(env.unwrapped, "object_frame", {})))
        self.sensor = Sensor.of(task) if isinstance(task, Task) else declared
        if not all(
            0 <= a < self.sensor.width and 0 <= b < self.own_size for a, b in self.sensor.frame.items()
        ):
            raise UsageError(f"the frame {self.sensor.frame} names a column that is not there")

    def present(self, observations: Mapping[Any, Any]) -> Array:
        """bool [agents]"""
        return np.array([agent in observations for agent in self.agents])

    def read(self, observations: Mapping[Any, Any]) -> Readings:
        count = len(self.agents)
        own = np.zeros((count, self.own_size), np.float32)
        objects = np.zeros((count, self.slots, self.sensor.width), np.float32)
        mask = np.zeros((count, self.slots), bool)
        for agent, observation in observations.items():
            if agent not in self.rows:
                continue  # PettingZoo allows extra keys, such as "common"
            row, space = self.rows[agent], self._spaces[agent]
            if self.are_sets:
                size = len(observation["mask"])
                objects[row, :size], mask[row, :size] = observation["objects"], observation["mask"]
                observation, space = observation["self"], space["self"]
            flat: Any = (
                np.ravel(observation) if type(space) is spaces.Box else spaces.flatten(space, observation)
            )
            own[row, self.own_start : self.own_start + len(flat)] = flat
            if not self.are_sets:
                own[row, 0] = row
                objects[row, 0], mask[row] = own[row], True
        return Readings(own, objects, mask)
