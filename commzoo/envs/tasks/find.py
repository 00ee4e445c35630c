"""Find-v0: reach the thing in your photograph, which your teammates' cameras often see first."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar

import numpy as np

from commzoo.envs.camera import LOOK_BOUNDS, CameraTask, in_view, new_look
from commzoo.envs.cells import gap_squared
from commzoo.envs.motion import OpenTask, glide, scatter, steer
from commzoo.envs.rng import uniform
from commzoo.envs.task import Arena, Bounds, TeamSize, World
from commzoo.errors import UsageError
from commzoo.options import Between, NonNegative

if TYPE_CHECKING:
    from commzoo.envs.render.canvas import Canvas

HEADING, WANTED, LOOK = 4, 6, 2  # columns
_X, _Y, _SOUGHT = range(3)  # the script's memory: its goal, and one more than the look that it is for
_STILL = 0.05  # of top speed: a slower agent keeps its heading


@dataclass(frozen=True, kw_only=True)
class Find(CameraTask, OpenTask):
    """Each agent holds a photograph of one thing, and has to reach it. No two views of a thing match.

    self     x, y, vx, vy, heading x, heading y, then the photograph's pixels
    object   x, y, then the patch's pixels; all are relative in the agent's frame
    sensing  things within `sense_range` and the `field_of_view`; the camera faces the way that it moves
    actions  see `OpenTask`
    reward   local: 1 when its thing is within `reach`; it gets a photograph of a new one, which lies anywhere
    ending   truncated after `max_cycles`; never terminates
    """

    n_agents: TeamSize = 12
    arena: Arena = 3.0
    sense_range: NonNegative = 1.0
    radio_range: NonNegative = 1.5
    noise: NonNegative = 0.02
    max_objects: Annotated[int, Between(1, 1024)] = 4
    speed: Annotated[float, Between(0.001, 1)] = 0.09
    reach: NonNegative = 0.12
    """An agent has reached its thing when it is this near."""
    distractors: Annotated[int, Between(0, 10_000)] = 4
    """Things that nobody wants."""

    photographs: ClassVar[bool] = True
    frame: ClassVar[Mapping[int, int]] = {0: 0, 1: 1, LOOK: WANTED}
    script_memory: ClassVar[int] = 3

    @property
    def object_count(self) -> int:
        """Agent i wants thing i."""
        return self.n_agents + self.distractors

    def agent_bounds(self) -> Bounds:
        edge, (first, last) = self.arena / 2, LOOK_BOUNDS
        return [-edge, -edge, -1, -1, -1, -1, first], [edge, edge, 1, 1, 1, 1, last]

    def object_bounds(self) -> Bounds:
        edge, (first, last) = self.arena / 2, LOOK_BOUNDS
        return [-edge, -edge, first], [edge, edge, last]

    def object_drift(self) -> list[float]:
        return [0, 0, 0]

    def reset(self, world: World) -> None:
        for j in range(self.object_count):
            scatter(self, world.rng, world.objects, j)
            world.objects[j, LOOK] = new_look(world.rng)
        for i in range(self.n_agents):
            scatter(self, world.rng, world.agents, i)
            angle = uniform(world.rng, 0, 2 * math.pi)
            world.agents[i, HEADING], world.agents[i, HEADING + 1] = math.cos(angle), math.sin(angle)
            world.agents[i, WANTED] = world.objects[i, LOOK]

    def adopt_start(self, world: World) -> None:
        if not np.allclose(np.linalg.norm(world.agents[:, HEADING:WANTED], axis=1), 1, atol=1e-3):
            raise UsageError("each agent's heading must have length 1")
        world.agents[:, WANTED] = world.objects[: self.n_agents, LOOK]

    def step(self, world: World, actions: np.ndarray, reward: np.ndarray) -> bool:
        agents, things = world.agents, world.objects
        glide(self, agents, actions)
        for i in range(self.n_agents):
            pace = math.sqrt(agents[i, 2] ** 2 + agents[i, 3] ** 2)
            if pace > _STILL:
                agents[i, HEADING], agents[i, HEADING + 1] = agents[i, 2] / pace, agents[i, 3] / pace
            if gap_squared(agents, i, things, i) <= self.reach**2:
                reward[i] += 1
                scatter(self, world.rng, things, i)
                agents[i, WANTED] = things[i, LOOK] = new_look(world.rng)
        return False

    def sees(self, world: World, agent: int, obj: int) -> bool:
        agents, things = world.agents, world.objects
        dx, dy = things[obj, 0] - agents[agent, 0], things[obj, 1] - agents[agent, 1]
        return in_view(self.view_cosine, agents[agent, HEADING], agents[agent, HEADING + 1], dx, dy)

    def script(
        self, me: np.ndarray, known: np.ndarray, memory: np.ndarray, rng: np.ndarray, action: np.ndarray
    ) -> None:
        """Head for its thing, or for where that last was; else roam between random places."""
        there = math.hypot(memory[_X] - me[0], memory[_Y] - me[1]) < self.speed
        if there or memory[_SOUGHT] != me[WANTED] + 1:
            edge = max(self.arena - self.sense_range, self.arena / 2) / 2
            memory[_X], memory[_Y] = uniform(rng, -edge, edge), uniform(rng, -edge, edge)
            memory[_SOUGHT] = me[WANTED] + 1
        for thing in known:
            if thing[LOOK] == me[WANTED]:
                memory[_X], memory[_Y] = thing[0], thing[1]
        steer(self, me, memory[_X], memory[_Y], action)

    def draw_range(self, canvas: Canvas, world: World, agent: int, colour: str) -> None:
        self.draw_view(canvas, world.agents[agent, :2], world.agents[agent, HEADING:WANTED], colour)

    def draw(self, canvas: Canvas, world: World) -> None:
        for i, thing in enumerate(world.objects[: self.n_agents]):
            canvas.frame(thing[0], thing[1], colour=i)
        self.draw_things(canvas, world)
        for i, agent in enumerate(world.agents):
            canvas.agent(agent[0], agent[1], colour=i)
