"""A task of your own, in one file. In this folder: commzoo train --env own_task:Beacons --out DIR"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

import commzoo
from commzoo.envs.cells import gap_squared
from commzoo.envs.motion import OpenTask, glide, scatter, steer
from commzoo.envs.task import Bounds, TeamSize, World
from commzoo.options import NonNegative

NAME, OWNER = 4, 2  # a column of `self`, and one of a beacon


@dataclass(frozen=True, kw_only=True)
class Beacons(OpenTask):
    """Each agent must reach its own beacon, which only the others can see.

    self     x, y, vx, vy, name
    object   x, y, owner, 0, 0, 0
    reward   1 for reaching the beacon, which then moves elsewhere
    ending   truncated after `max_cycles`
    """

    n_agents: TeamSize = 4
    sense_range: NonNegative = 1.0
    reach: NonNegative = 0.1

    frame: ClassVar = {0: 0, 1: 1, OWNER: NAME}  # in its own frame, an agent's beacon has owner 0

    @property
    def object_count(self) -> int:
        return self.n_agents

    def agent_bounds(self) -> Bounds:
        edge = self.arena / 2
        return [-edge, -edge, -1, -1, 0], [edge, edge, 1, 1, self.n_agents - 1]

    def object_bounds(self) -> Bounds:
        edge = self.arena / 2
        return [-edge, -edge, 0, 0, 0, 0], [edge, edge, self.n_agents - 1, 0, 0, 0]

    def reset(self, world: World) -> None:
        for i in range(self.n_agents):
            scatter(self, world.rng, world.agents, i)
            scatter(self, world.rng, world.objects, i)
            world.agents[i, NAME] = world.objects[i, OWNER] = i

    def step(self, world: World, actions: np.ndarray, reward: np.ndarray) -> bool:
        glide(self, world.agents, actions)
        for i in range(self.n_agents):
            if gap_squared(world.agents, i, world.objects, i) <= self.reach**2:
                reward[i] += 1
                scatter(self, world.rng, world.objects, i)
        return False

    def sees(self, world: World, agent: int, obj: int) -> bool:
        return obj != agent

    def script(
        self, me: np.ndarray, known: np.ndarray, memory: np.ndarray, rng: np.ndarray, action: np.ndarray
    ) -> None:
        """Head for the beacon if it is known, else wait."""
        for beacon in known:
            if abs(beacon[OWNER] - me[NAME]) < 0.5:
                steer(self, me, beacon[0], beacon[1], action)


if __name__ == "__main__":
    worlds = commzoo.make_batch(Beacons, 256)
    worlds.reset(seed=0)
    moves = np.random.default_rng(0).integers(9, size=(100, 256, 4))
    print("A random team's return:", sum(worlds.step(move).reward.mean() for move in moves))
