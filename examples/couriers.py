"""A task with all the optional rules. In this folder: commzoo train --env couriers:Couriers --out DIR"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from gymnasium import spaces

from commzoo.envs.cells import gap_squared
from commzoo.envs.rng import integer, uniform
from commzoo.envs.task import Bounds, Cycles, ObjectCount, Task, TeamSize, World
from commzoo.options import Count, NonNegative

CHARGE, WAITING = 2, 2  # a column of `self`, and one of a parcel
GRAB, MOVE = 0, 1  # where each part starts in a flat action: a Dict sorts its keys


@dataclass(frozen=True, kw_only=True)
class Couriers(Task):
    """Couriers collect parcels. One whose charge runs out is away until it has rested.

    self     x, y, charge: the steps that it has left or, while it is away, less those of its rest
    object   x, y, waiting
    actions  `move`, in [-1, 1]^2; and `grab`, 0 or 1, where 1 is allowed only within `reach` of a parcel
    reward   1 for each parcel that a courier grabs
    ending   terminated, with `success`, when no parcel is waiting
    """

    n_agents: TeamSize = 4
    max_cycles: Cycles = 40
    n_parcels: ObjectCount = 4
    reach: NonNegative = 0.25
    shift: Count = 12
    rest: Count = 4

    figure_names: ClassVar = ("success",)

    @property
    def object_count(self) -> int:
        return self.n_parcels

    def agent_bounds(self) -> Bounds:
        edge = self.arena / 2
        return [-edge, -edge, -self.rest], [edge, edge, self.shift]

    def object_bounds(self) -> Bounds:
        edge = self.arena / 2
        return [-edge, -edge, 0], [edge, edge, 1]

    def action_space(self) -> spaces.Dict:
        return spaces.Dict({"grab": spaces.Discrete(2), "move": spaces.Box(-1, 1, (2,))})

    def reset(self, world: World) -> None:
        for rows in world.agents, world.objects:
            for k in range(len(rows)):
                for axis in range(2):
                    rows[k, axis] = uniform(world.rng, -self.arena / 2, self.arena / 2)
        world.objects[:, WAITING] = 1
        for i in range(self.n_agents):
            world.agents[i, CHARGE] = self.shift - integer(world.rng, self.shift + self.rest)

    def step(self, world: World, actions: np.ndarray, reward: np.ndarray) -> bool:
        agents, parcels, edge = world.agents, world.objects, self.arena / 2
        for i in range(self.n_agents):  # an absent courier's action is all zeros
            for j in range(self.n_parcels):
                if actions[i, GRAB] and gap_squared(agents, i, parcels, j) <= self.reach**2:
                    reward[i] += parcels[j, WAITING]
                    parcels[j, WAITING] = 0
            for axis in range(2):
                agents[i, axis] = min(
                    max(agents[i, axis] + self.stride * actions[i, MOVE + axis], -edge), edge
                )
            agents[i, CHARGE] -= 1
            if agents[i, CHARGE] == -self.rest:
                agents[i, CHARGE] = self.shift
        return not parcels[:, WAITING].any()

    def sees(self, world: World, agent: int, obj: int) -> bool:
        return world.objects[obj, WAITING] > 0

    def is_present(self, world: World, agent: int) -> bool:
        return world.agents[agent, CHARGE] > 0

    def mask_actions(self, world: World, agent: int, allowed: np.ndarray) -> None:
        allowed[1] = False
        for j in range(self.n_parcels):
            if (
                world.objects[j, WAITING]
                and gap_squared(world.agents, agent, world.objects, j) <= self.reach**2
            ):
                allowed[1] = True

    def episode_figures(self, world: World, figures: np.ndarray) -> None:
        figures[0] = not world.objects[:, WAITING].any()
