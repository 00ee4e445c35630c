"""Forage-v0: collect food of your own kind, which your teammates see better than you do."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar

import numpy as np

from commzoo.envs.cells import gap_squared, nearby
from commzoo.envs.motion import OpenTask, glide, scatter, steer
from commzoo.envs.task import Bounds, ObjectCount, TeamSize, World
from commzoo.options import Between, NonNegative

if TYPE_CHECKING:
    from commzoo.envs.render.canvas import Canvas

AGENT_KIND, FOOD_KIND = 4, 2  # columns
_X, _Y, _BOUND, _EAST, _NORTH = range(5)  # the script's memory: its goal or lane, and which way it sweeps


@dataclass(frozen=True, kw_only=True)
class Forage(OpenTask):
    """Each agent eats one kind of food. That kind is camouflaged from it, and plain to the others.

    self     x, y, vx, vy, kind; agent i has kind i mod `kinds`
    object   x, y, kind, 0, 0, 0; position and kind are relative in the agent's frame
    sensing  food of the agent's own kind within `own_range`, other food within `sense_range`
    actions  see `OpenTask`
    reward   local: 1 for each piece of food of the agent's kind within `reach`; it regrows anywhere
    ending   truncated after `max_cycles`; never terminates
    """

    n_agents: TeamSize = 8
    sense_range: NonNegative = 0.45
    radio_range: NonNegative = 0.75
    own_range: NonNegative = 0.1
    """An agent senses its own kind of food only this near."""
    reach: NonNegative = 0.07
    """An agent eats food this near. At most `sense_range`."""
    n_kinds: Annotated[int, Between(1, 16)] = 8
    """Kinds of food; a smaller team has one kind for each agent."""
    n_objects: ObjectCount | None = None
    """Pieces of food, shared evenly among the kinds. Default: two for each agent."""

    frame: ClassVar[Mapping[int, int]] = {0: 0, 1: 1, FOOD_KIND: AGENT_KIND}
    script_memory: ClassVar[int] = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_within_sense_range("reach")

    @property
    def object_count(self) -> int:
        return self.n_objects or 2 * self.n_agents

    @property
    def hidden_size(self) -> int:
        return self.object_count

    @property
    def kinds(self) -> int:
        return min(self.n_kinds, self.n_agents)

    def agent_bounds(self) -> Bounds:
        edge = self.arena / 2
        return [-edge, -edge, -1, -1, 0], [edge, edge, 1, 1, self.kinds - 1]

    def object_bounds(self) -> Bounds:
        edge = self.arena / 2
        return [-edge, -edge, 0, 0, 0, 0], [edge, edge, self.kinds - 1, 0, 0, 0]

    def reset(self, world: World) -> None:
        for i in range(self.n_agents):
            scatter(self, world.rng, world.agents, i)
            world.agents[i, AGENT_KIND] = i % self.kinds
        for j in range(self.object_count):
            scatter(self, world.rng, world.objects, j)
            world.objects[j, FOOD_KIND] = j % self.kinds

    def step(self, world: World, actions: np.ndarray, reward: np.ndarray) -> bool:
        agents, food = world.agents, world.objects
        glide(self, agents, actions)
        # Mark first and regrow afterwards, so that the order of the agents favours none of them.
        eaten = False
        for i in range(self.n_agents):
            for j in nearby(world.cells, agents[i, 0], agents[i, 1]):
                if (gap_squared(agents, i, food, j) <= self.reach**2) & (
                    food[j, FOOD_KIND] == agents[i, AGENT_KIND]
                ):
                    reward[i] += 1
                    world.hidden[j], eaten = 1, True
        if eaten:
            for j in range(self.object_count):
                if world.hidden[j]:
                    world.hidden[j] = 0
                    scatter(self, world.rng, food, j)
        return False

    def sees(self, world: World, agent: int, obj: int) -> bool:
        return (world.objects[obj, FOOD_KIND] != world.agents[agent, AGENT_KIND]) | (
            gap_squared(world.agents, agent, world.objects, obj) <= self.own_range**2
        )

    def script(
        self, me: np.ndarray, known: np.ndarray, memory: np.ndarray, rng: np.ndarray, action: np.ndarray
    ) -> None:
        """Head for the nearest food of its kind, or where that last was; else sweep the arena in lanes."""
        nearest = math.inf
        for obj in known:
            gap = math.hypot(obj[0] - me[0], obj[1] - me[1])
            if abs(obj[FOOD_KIND] - me[AGENT_KIND]) < 0.5 and gap < nearest:
                nearest, memory[_X], memory[_Y], memory[_BOUND] = gap, obj[0], obj[1], 1
        there = math.hypot(memory[_X] - me[0], memory[_Y] - me[1]) < max(self.reach, self.speed)
        if memory[_BOUND] and (nearest < math.inf or not there):
            steer(self, me, memory[_X], memory[_Y], action)
            return
        if memory[_BOUND] or not memory[_EAST]:  # take up the lane that it is in
            memory[_BOUND], memory[_Y] = 0, me[1]
        if not memory[_EAST]:
            memory[_EAST], memory[_NORTH] = math.copysign(1, -me[0]), math.copysign(1, -me[1])
        lane = 2 * max(self.own_range, self.reach)
        if me[0] * memory[_EAST] > (self.arena - lane) / 2 - self.speed:
            if memory[_Y] * memory[_NORTH] + lane > self.arena / 2:
                memory[_NORTH] *= -1
            memory[_EAST], memory[_Y] = -memory[_EAST], memory[_Y] + lane * memory[_NORTH]
        steer(self, me, me[0] + 2 * self.speed * memory[_EAST], memory[_Y], action)

    def draw(self, canvas: Canvas, world: World) -> None:
        for food in world.objects:
            canvas.item(food[0], food[1], colour=int(food[FOOD_KIND]))
        for agent in world.agents:
            canvas.ring(agent[0], agent[1], self.own_range, colour=int(agent[AGENT_KIND]))
            canvas.agent(agent[0], agent[1], colour=int(agent[AGENT_KIND]))
