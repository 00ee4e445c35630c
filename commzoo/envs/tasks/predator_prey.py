"""PredatorPrey-v0: search a board for one prey, and call the others to it.

The task and its levels are those of Singh, Jain and Sukhbaatar (2019), in their mixed mode.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from gymnasium import spaces

from commzoo.envs.engine.compiler import numbers_of
from commzoo.envs.engine.jit import njit
from commzoo.envs.rng import integer, random
from commzoo.envs.task import Bounds, World
from commzoo.envs.tasks.board import BoardTask, centre, nearest_cell, same_cell
from commzoo.errors import UsageError

if TYPE_CHECKING:
    from commzoo.envs.render.canvas import Canvas

UP, RIGHT, DOWN, LEFT, STAY = range(5)
MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1), (0, 0)])  # of each action, as (row, column)
ARRIVED = 2  # column of `self`
PREY, PREDATORS = 2, 3  # columns of an object
STEP_REWARD = -0.05
_SIDES = (5, 10, 20)
_BORDER = "#4a4f5a20"  # between cells
_FOUND, _ROW, _COLUMN, _SEARCHED = range(4)  # the script's memory: the prey, and a flag for each cell


@dataclass(frozen=True, kw_only=True)
class PredatorPrey(BoardTask):
    """Predators see only the cells around them, and must all reach one prey, which never moves.

    start    the predators and the prey are on distinct random cells
    self     x, y, whether it is on the prey
    object   x, y, whether it is the prey, predators on its cell, 0, 0; the prey comes first, then each
             predator; position is relative in the agent's frame
    sensing  what lies within `sense_range`: its own cell on easy, else 3 x 3; all predators are linked
    actions  up, right, down, left, stay; a move off the board does nothing
    reward   local: -0.05 unless the predator is on the prey
    ending   a predator that has reached the prey stays there, and still senses and sends; the episode
             terminates when all have, and is otherwise truncated after `max_cycles`
    figures  `success`: 1 if all have reached the prey
    """

    sides: ClassVar[tuple[int, int, int]] = _SIDES
    script_memory: ClassVar[int] = _SEARCHED + max(_SIDES) ** 2

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n_agents >= self.side**2:
            raise UsageError(f"n_agents must be below the {self.side**2} cells of level {self.level}")

    def published(self) -> Mapping[str, float]:
        team, steps, vision = ((3, 20, 0.5), (5, 40, 1.5), (10, 80, 1.5))[self.level_index]
        return {"n_agents": team, "max_cycles": steps, "sense_range": vision * self.pitch}

    def training_defaults(self) -> dict[str, Any]:
        return {"rounds": 1}

    @property
    def object_count(self) -> int:
        return 1 + self.n_agents

    def agent_bounds(self) -> Bounds:
        edge = self.arena / 2
        return [-edge, -edge, 0], [edge, edge, 1]

    def object_bounds(self) -> Bounds:
        edge = self.arena / 2
        return [-edge, -edge, 0, 0, 0, 0], [edge, edge, 1, self.n_agents, 0, 0]

    def object_drift(self) -> list[float]:
        return [self.pitch, self.pitch, 0, self.n_agents, 0, 0]

    def action_space(self) -> spaces.Discrete:
        return spaces.Discrete(len(MOVES))

    def reset(self, world: World) -> None:
        objects = world.objects
        for j in range(self.object_count):
            taken = True
            while taken:
                row, column = divmod(integer(world.rng, self.side**2), self.side)
                objects[j, 0], objects[j, 1] = centre(self, row, column)
                taken = False
                for earlier in range(j):
                    taken |= same_cell(objects, j, earlier)
        _take_stock(world)

    def step(self, world: World, actions: np.ndarray, reward: np.ndarray) -> bool:
        agents = world.agents
        for i in range(self.n_agents):
            move = STAY if agents[i, ARRIVED] else int(actions[i, 0])
            x, y = agents[i, 0] + self.pitch * MOVES[move, 1], agents[i, 1] - self.pitch * MOVES[move, 0]
            row, column = nearest_cell(self, x, y)
            world.objects[1 + i, 0], world.objects[1 + i, 1] = centre(self, row, column)
        _take_stock(world)
        for i in range(self.n_agents):
            reward[i] += STEP_REWARD * (1 - agents[i, ARRIVED])
        return world.objects[0, PREDATORS] == self.n_agents

    def episode_figures(self, world: World, figures: np.ndarray) -> None:
        figures[0] = world.objects[0, PREDATORS] == self.n_agents

    def adopt_start(self, world: World) -> None:
        """`agents` places the predators, and the first object the prey, each at the centre of its cell."""
        numbers = numbers_of(self)[0]
        places = [world.objects[0, :2].tolist(), *world.agents[:, :2].tolist()]
        world.objects[:] = 0
        world.objects[:, :2] = [centre(numbers, *nearest_cell(numbers, x, y)) for x, y in places]
        _take_stock(world)

    def script(
        self, me: np.ndarray, known: np.ndarray, memory: np.ndarray, rng: np.ndarray, action: np.ndarray
    ) -> None:
        """Go to the prey once it has been known. Till then, go to a near cell that nobody has searched."""
        row, column = nearest_cell(self, me[0], me[1])
        for k in range(len(known)):
            if known[k, PREY] > 0.5:
                memory[_ROW], memory[_COLUMN] = nearest_cell(self, known[k, 0], known[k, 1])
                memory[_FOUND] = 1
        if not memory[_FOUND]:
            memory[_ROW], memory[_COLUMN] = _next_to_search(self, me, known, memory[_SEARCHED:], rng)
        down, right = memory[_ROW] - row, memory[_COLUMN] - column
        if abs(down) > abs(right):
            action[0] = DOWN if down > 0 else UP
        else:
            action[0] = RIGHT if right > 0 else LEFT if right < 0 else STAY

    def draw_range(self, canvas: Canvas, world: World, agent: int, colour: str) -> None:
        """The cells whose centres are in range."""
        (x, y), half = world.agents[agent, :2], self.pitch / 2
        centres = self.pitch * (np.indices((self.side, self.side)).reshape(2, -1).T - (self.side - 1) / 2)
        for seen in centres[np.hypot(*(centres - (x, y)).T) <= self.sense_range]:
            canvas.polygon(seen + half * np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)]), colour)

    def draw(self, canvas: Canvas, world: World) -> None:
        """Predators are blue, and green on the prey, which is orange."""
        edge = self.arena / 2
        for border in np.linspace(-edge, edge, self.side + 1)[1:-1]:
            canvas.line(border, -edge, border, edge, _BORDER)
            canvas.line(-edge, border, edge, border, _BORDER)
        canvas.marker = min(0.34 * self.pitch, self.arena / 25)
        for x, y, arrived in world.agents:
            canvas.agent(x, y, colour=2 if arrived else 0)
        canvas.item(world.objects[0, 0], world.objects[0, 1], colour=1)


@njit(forceinline=True)
def _take_stock(world: World) -> None:
    """Fill in all that follows from the objects' places."""
    agents, objects = world.agents, world.objects
    objects[0, PREY] = 1
    for j in range(len(objects)):
        count = 0
        for predator in range(1, len(objects)):
            count += same_cell(objects, j, predator)
        objects[j, PREDATORS] = count
    for i in range(len(agents)):
        agents[i, 0], agents[i, 1] = objects[1 + i, 0], objects[1 + i, 1]
        agents[i, ARRIVED] = same_cell(objects, 0, 1 + i)


@njit
def _next_to_search(
    task: PredatorPrey, me: np.ndarray, known: np.ndarray, searched: np.ndarray, rng: np.ndarray
) -> tuple[int, int]:
    """Mark what the `known` predators see. Of the other cells, choose one near to `me` and far from them."""
    best, least = nearest_cell(task, me[0], me[1]), math.inf
    for row in range(task.side):
        for column in range(task.side):
            if searched[row * task.side + column]:
                continue
            x, y = centre(task, row, column)
            mine = nearest = abs(x - me[0]) + abs(y - me[1])
            for k in range(len(known)):
                dx, dy = x - known[k, 0], y - known[k, 1]
                nearest = min(nearest, abs(dx) + abs(dy))
                if dx**2 + dy**2 <= task.sense_range**2:
                    searched[row * task.side + column] = 1
            cost = mine + 2 * (mine - nearest) + task.pitch * random(rng) / 2
            if cost < least and not searched[row * task.side + column]:
                best, least = (row, column), cost
    return best
