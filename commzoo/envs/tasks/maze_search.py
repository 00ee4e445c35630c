"""MazeSearch-v0: walk to your own goal, which your teammates usually see first."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from commzoo.envs.cells import gap_squared
from commzoo.envs.grids.chart import CHART_SIZE, explore, head_for, note
from commzoo.envs.grids.generators import grow_maze
from commzoo.envs.grids.layout import GOAL, PENALTY, WALL, Layout
from commzoo.envs.grids.walking import WALKER_WIDTH, GridTask, in_sight, place, scratch, start_near, walk
from commzoo.envs.render.grids import draw_grid
from commzoo.envs.rng import integer
from commzoo.envs.task import Bounds, Cycles, TeamSize, World
from commzoo.errors import UsageError
from commzoo.options import Fraction, NonNegative

if TYPE_CHECKING:
    from commzoo.envs.render.canvas import Canvas

NAME, ARRIVED = WALKER_WIDTH, WALKER_WIDTH + 2  # columns of `self`; a name takes two
OWNER, REACHED = 2, 4  # columns of a goal
PENALTY_REWARD = -0.1
_BASE = 32  # two digits name 1,000 agents with whole numbers that are within a codec's range
_SIGHTINGS, _SUM_X, _SUM_Y = range(CHART_SIZE, CHART_SIZE + 3)  # the script's memory


@dataclass(frozen=True, kw_only=True)
class MazeSearch(GridTask):
    """Each agent has one goal in a maze. That goal is camouflaged from it, and plain to the others.

    maze     generated afresh for each episode, or the user's `layout`; goal i lies in any open cell, or
             in any `G` cell if there are some, and agent i starts 1 to `distance` moves from it
    self     x, y, last move (2), the 8 cells around, name (2), arrived; agent i is named (i mod 32,
             i div 32); cells run anticlockwise from east: 1 wall, 0.5 hard, -1 penalty, else 0
    object   x, y, owner's name (2), reached, 0; position and name are relative in the agent's frame
    sensing  goals not yet reached, with no wall in between: the agent's own within `own_range`, others
             within `sense_range`; radio passes through walls
    actions  stay, right, up, left, down; a move into a wall fails, and into a hard cell 4 times in 5
    reward   local: 1 for reaching the goal, -0.1 for entering a penalty cell
    ending   an agent that has arrived stays there, and still senses and relays; the episode terminates
             when all have arrived, and is otherwise truncated after `max_cycles`
    figures  `success`: 1 if all have arrived
    """

    n_agents: TeamSize = 8
    max_cycles: Cycles = 25
    sense_range: NonNegative = 0.9
    radio_range: NonNegative = 0.75
    own_range: NonNegative = 0.15
    """An agent senses its own goal only this near. The default reaches the four next cells."""
    walls: Fraction = 0.35
    """How dense a generated maze is: 0 is an empty hall, and 1 has no loops."""
    layout: Path | str | None = None
    """A text layout, or its file, stretched to span the arena. Replaces `cell`, `aspect` and `walls`."""

    frame: ClassVar[Mapping[int, int]] = {0: 0, 1: 1, OWNER: NAME, OWNER + 1: NAME + 1}
    script_memory: ClassVar[int] = CHART_SIZE + 3
    figure_names: ClassVar[tuple[str, ...]] = ("success",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.layout is not None:
            object.__setattr__(self, "layout", os.fspath(self.layout))  # options are saved as JSON
            if np.count_nonzero(self._given != WALL) < 2:
                raise UsageError("the layout needs two open cells: one for a goal, and one to start from")

    @cached_property
    def _given(self) -> np.ndarray:
        """The layout's cells, with a border of wall added if it has none."""
        assert self.layout is not None
        cells = Layout.read(self.layout).cells
        enclosed = (cells[[0, -1]] == WALL).all() and (cells[:, [0, -1]] == WALL).all()
        return cells if enclosed else np.pad(cells, 1, constant_values=WALL)

    @property
    def generated(self) -> bool:
        return self.layout is None

    @property
    def marked(self) -> bool:
        """Whether the layout says where goals lie."""
        return not self.generated and GOAL in self._given

    @property
    def shape(self) -> tuple[int, int]:
        return self.lattice(period=2, least=2) if self.generated else self._given.shape

    @property
    def object_count(self) -> int:
        return self.n_agents

    @property
    def fixed_maze(self) -> str | None:
        return None if self.layout is None else Layout.read(self.layout).text

    def inlined_files(self) -> dict[str, str]:
        return {} if self.fixed_maze is None else {"layout": self.fixed_maze}

    def initial_grid(self) -> np.ndarray:
        return super().initial_grid() if self.generated else self._given

    def _last_name(self) -> list[float]:
        return [min(self.n_agents, _BASE) - 1, (self.n_agents - 1) // _BASE]

    def agent_bounds(self) -> Bounds:
        return self.walker_bounds([0, 0, 0], [*self._last_name(), 1])

    def object_bounds(self) -> Bounds:
        edge = self.arena / 2
        return [-edge, -edge, 0, 0, 0, 0], [edge, edge, *self._last_name(), 1, 0]

    def reset(self, world: World) -> None:
        sites, zeros = scratch(world)
        if self.generated:
            grow_maze(world.grid, world.rng, self.walls, zeros)
        count = 0
        for cell in range(world.grid.size):
            sites[np.uint64(count)], terrain = cell, world.grid.flat[cell]
            count += terrain == GOAL if self.marked else terrain != WALL
        for i in range(self.n_agents):
            row, column = divmod(sites[integer(world.rng, count)], self.columns)
            place(self, world.objects, i, row, column)
            world.agents[i, NAME] = world.objects[i, OWNER] = i % _BASE
            world.agents[i, NAME + 1] = world.objects[i, OWNER + 1] = i // _BASE
        start_near(self, world, self.n_agents)

    def step(self, world: World, actions: np.ndarray, reward: np.ndarray) -> bool:
        agents, seeking = world.agents, 0
        for i in range(self.n_agents):
            if walk(self, world, i, 0 if agents[i, ARRIVED] else int(actions[i, 0])) == PENALTY:
                reward[i] += PENALTY_REWARD
            if gap_squared(agents, i, world.objects, i) > 0:
                seeking += 1
            elif not agents[i, ARRIVED]:
                reward[i] += 1
                agents[i, ARRIVED] = world.objects[i, REACHED] = 1
        return seeking == 0

    def episode_figures(self, world: World, figures: np.ndarray) -> None:
        figures[0] = world.agents[:, ARRIVED].all()

    def sees(self, world: World, agent: int, obj: int) -> bool:
        agents, goals = world.agents, world.objects
        camouflaged = (obj == agent) & (gap_squared(agents, agent, goals, obj) > self.own_range**2)
        return (goals[obj, REACHED] == 0) & (not camouflaged) & in_sight(world, agent, obj)

    def script(
        self, me: np.ndarray, known: np.ndarray, memory: np.ndarray, rng: np.ndarray, action: np.ndarray
    ) -> None:
        """Chart the maze. Take the shortest way to the goal once it has been known; till then, sweep."""
        reach = min(self.own_range, self.sense_range)
        note(self, me, memory, reach)
        for k in range(len(known)):
            if abs(known[k, OWNER] - me[NAME]) + abs(known[k, OWNER + 1] - me[NAME + 1]) < 0.5:
                memory[_SIGHTINGS] += 1
                memory[_SUM_X] += known[k, 0]
                memory[_SUM_Y] += known[k, 1]
        if me[ARRIVED]:
            return
        if memory[_SIGHTINGS]:
            x, y = memory[_SUM_X] / memory[_SIGHTINGS], memory[_SUM_Y] / memory[_SIGHTINGS]
            action[0] = head_for(self, me, memory, x, y)
        if action[0] == 0:  # no sighting yet, or noisy ones have led to the wrong cell
            memory[_SIGHTINGS] = memory[_SUM_X] = memory[_SUM_Y] = 0
            action[0] = explore(self, me, memory, reach, rng)

    def draw(self, canvas: Canvas, world: World) -> None:
        draw_grid(canvas, world.grid, self.arena)
        for i, goal in enumerate(world.objects):
            if not goal[REACHED]:
                canvas.item(goal[0], goal[1], colour=i)
        for i, agent in enumerate(world.agents):
            canvas.agent(agent[0], agent[1], colour=i)
            if agent[ARRIVED]:
                canvas.badge(agent[0], agent[1])
