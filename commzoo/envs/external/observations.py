"""Reading any ParallelEnv's observations as sets of objects."""

from collections.abc import Container, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from commzoo.envs.sensor import Sensor
from commzoo.envs.task import Task
from commzoo.errors import UsageError

type Array = np.ndarray
MAX_AGENTS = 2**16  # a sender's index travels in two bytes


class Readings(NamedTuple):
    """One row for each of the env's possible agents; zero for those that are not there.

    Only a scheme knows from where to measure a column, so nothing is rounded to float32 before it.
    """

    own: Array  # float64 [agents, s]
    objects: Array  # float64 [agents, n, width]
    mask: Array  # bool [agents, n]


def _gives_sets(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Dict) and {"self", "objects", "mask"} <= space.keys()


class Roster:
    """Who is in an episode. The flags count as well as `env.agents`, which some envs never shorten."""

    def __init__(self, env: ParallelEnv) -> None:
        """Call this after each reset."""
        self.live = list(env.agents)
        """Those who act next."""
        self.present = set(self.live)
        """Those, and those who have just made their last move. Only they send and receive."""
        self._gone: set[Any] = set()

    def update(self, env: ParallelEnv, terminated: Mapping[Any, bool], truncated: Mapping[Any, bool]) -> None:
        self._gone |= {agent for agent in self.live if terminated.get(agent) or truncated.get(agent)}
        live = [agent for agent in env.agents if agent not in self._gone]
        self.live, self.present = live, {*self.live, *live}


class Elements:
    """How one env's observations become sets.

    Observations with the keys `self`, `objects` and `mask` are sets already; such an env may declare
    `object_frame`, `object_noise` and `object_drift`, as in `Sensor`.

    Any other observation becomes one element: the agent's index among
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
        if not 1 <= len(self.agents) <= MAX_AGENTS:
            raise UsageError(f"an env needs 1 to {MAX_AGENTS:,} possible agents, not {len(self.agents):,}")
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
            self.sensor = Sensor(self.own_size, {0: 0}, noise=0, signed=True)
            return
        shapes = [space["objects"].shape for space in self._spaces.values()]
        if any(len(shape) != 2 or shape[1] != shapes[0][1] for shape in shapes):
            raise UsageError(f"every agent's objects must have shape [n, width], with one width: {shapes}")
        self.slots, task = max(shape[0] for shape in shapes), getattr(env.unwrapped, "task", None)
        frame, noise, drift = (
            getattr(env.unwrapped, f"object_{name}", None) for name in ("frame", "noise", "drift")
        )
        declared = Sensor(shapes[0][1], dict(frame or {}), noise, drift)
        self.sensor = Sensor.of(task) if isinstance(task, Task) else declared
        if not all(
            0 <= a < self.sensor.width and 0 <= b < self.own_size for a, b in self.sensor.frame.items()
        ):
            raise UsageError(f"the frame {self.sensor.frame} names a column that is not there")

    def present(self, agents: Container[Any]) -> Array:
        """bool [possible agents]"""
        return np.array([agent in agents for agent in self.agents])

    def read(self, observations: Mapping[Any, Any], present: Array) -> Readings:
        count = len(self.agents)
        own = np.zeros((count, self.own_size))
        objects = np.zeros((count, self.slots, self.sensor.width))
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
        return Readings(own, objects, mask & present[:, None])
