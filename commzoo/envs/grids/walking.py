"""Agents that walk from cell to cell. `self` starts x, y, the last move, and the eight cells around."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import numpy as np
from gymnasium import spaces

from commzoo.envs.engine.compiler import numbers_of
from commzoo.envs.engine.jit import njit
from commzoo.envs.grids.flood import UNREACHED, clear_ranks, flood
from commzoo.envs.grids.layout import HARD, WALL
from commzoo.envs.grids.sight import blocked, blocked_nearby, fits_window
from commzoo.envs.render.grids import field_of_view
from commzoo.envs.rng import integer, random
from commzoo.envs.task import Bounds, Task, World
from commzoo.errors import UsageError
from commzoo.options import Between

if TYPE_CHECKING:
    from commzoo.envs.render.canvas import Canvas

# Actions as (row, column) steps: stay, right, up, left, down.
MOVES = np.array([(0, 0), (0, 1), (-1, 0), (0, -1), (1, 0)])
# The cells that an agent feels, anticlockwise from east, and the value of each kind of cell.
AROUND = np.array([(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)])
FEEL = np.array([0, 1, 0.5, 0, -1], np.float32)
FIRST_AROUND = 4  # column of `self`
WALKER_WIDTH = FIRST_AROUND + len(AROUND)
HARD_CHANCE = 0.2
MAX_SIDE = 1000  # of a generated grid


@dataclass(frozen=True, kw_only=True)
class GridTask(Task):
    """A task among walls. The grid's longer side spans the arena, and agents may share a cell."""

    cell: Annotated[float, Between(0.02, 10)] = 0.13
    """Rough width of a generated cell, so a larger arena has more of them."""
    aspect: Annotated[float, Between(0.01, 1)] = 1.0
    """Rough height of a generated grid, as a share of its width."""
    distance: Annotated[int, Between(1, MAX_SIDE**2)] = 18
    """An agent starts at most this many moves from what it seeks."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.arena / self.cell > MAX_SIDE:
            raise UsageError(f"arena / cell must be at most {MAX_SIDE:,}, not {self.arena / self.cell:,.0f}")

    @property
    def fixed_maze(self) -> str | None:
        """The text layout of the maze, if every episode has the same one."""
        return None

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """Rows and columns of the grid, with its border of wall."""

    def lattice(self, period: int, least: int) -> tuple[int, int]:
        """The shape nearest to the options that has at least `least` whole periods along each side."""
        width = self.arena / self.cell
        rows, columns = (
            max(round((n - 1) / period), least) * period + 1 for n in (width * self.aspect, width)
        )
        return rows, columns

    @property
    def rows(self) -> int:
        return self.shape[0]

    @property
    def columns(self) -> int:
        return self.shape[1]

    @property
    def pitch(self) -> float:
        """The exact width of a cell."""
        return self.arena / max(self.shape)

    @property
    def body(self) -> int:
        return WALKER_WIDTH

    @property
    def stride(self) -> float:
        return self.pitch

    @property
    def hidden_size(self) -> int:
        return 2 * self.rows * self.columns

    def initial_grid(self) -> np.ndarray:
        return np.full(self.shape, WALL, np.uint8)

    def action_space(self) -> spaces.Discrete:
        return spaces.Discrete(len(MOVES))

    def walker_bounds(self, low: list[float], high: list[float]) -> Bounds:
        """Bounds of a `self` whose further columns lie between `low` and `high`."""
        edge, rest = self.arena / 2, WALKER_WIDTH - 2
        return [-edge, -edge, *[-1] * rest, *low], [edge, edge, *[1] * rest, *high]

    def adopt_start(self, world: World) -> None:
        """Centre each agent and object in its cell, which must be open, and update what agents feel."""
        grid, numbers = world.grid, numbers_of(self)[0]
        if grid.max() >= len(FEEL) or (grid[[0, -1]] != WALL).any() or (grid[:, [0, -1]] != WALL).any():
            raise UsageError(f"the start's grid needs a border of wall, and cells from 0 to {len(FEEL) - 1}")
        for kind, points in ("agent", world.agents), ("object", world.objects):
            for index, (x, y) in enumerate(points[:, :2].tolist()):
                row, column = cell_at(numbers, x, y)
                if not (0 < row < self.rows and 0 < column < self.columns) or grid[row, column] == WALL:
                    raise UsageError(f"the start puts {kind} {index} in a wall, at ({x:g}, {y:g})")
                if kind == "agent":
                    stand(numbers, grid, points, index, row, column)
                else:
                    place(numbers, points, index, row, column)

    def draw_range(self, canvas: Canvas, world: World, agent: int, colour: str) -> None:
        x, y = world.agents[agent, :2].tolist()
        canvas.polygon(field_of_view(world.grid, self.arena, x, y, self.sense_range), colour)


@njit(inline="always")
def scratch(world: World) -> tuple[np.ndarray, np.ndarray]:
    """Two int32 arrays with an entry for each cell. They arrive zeroed at a reset."""
    numbers = world.hidden.view(np.int32)
    return numbers[: world.grid.size], numbers[world.grid.size : 2 * world.grid.size]


@njit(error_model="numpy")
def cell_at(task: GridTask, x: float, y: float) -> tuple[int, int]:
    """Row and column."""
    return int(task.rows / 2 - y / task.pitch), int(task.columns / 2 + x / task.pitch)


@njit(error_model="numpy", forceinline=True)
def cell_of(world: World, points: np.ndarray, index: int) -> tuple[int, int]:
    """`cell_at` for an agent or object. It is far from any border, so a quicker product can round alike."""
    (rows, columns), density = world.grid.shape, max(world.grid.shape) / world.cells.arena
    x, y = points[np.uint64(index), 0], points[np.uint64(index), 1]
    return int(rows / 2 - y * density), int(columns / 2 + x * density)


@njit
def place(task: GridTask, points: np.ndarray, index: int, row: int, column: int) -> None:
    """Put an agent or object at the centre of a cell."""
    points[index, 0] = (column - (task.columns - 1) / 2) * task.pitch
    points[index, 1] = ((task.rows - 1) / 2 - row) * task.pitch


@njit
def stand(task: GridTask, grid: np.ndarray, agents: np.ndarray, agent: int, row: int, column: int) -> None:
    """Put an agent in a cell, and let it feel the cells around."""
    place(task, agents, agent, row, column)
    for k in range(len(AROUND)):
        terrain = grid[np.uint64(row + AROUND[k, 0]), np.uint64(column + AROUND[k, 1])]
        agents[agent, FIRST_AROUND + k] = FEEL[terrain]


@njit(forceinline=True)
def start_near(task: GridTask, world: World, sought: int) -> None:
    """Put each agent i in a cell drawn evenly from those 1 to `distance` moves from object i mod `sought`."""
    order, rank = scratch(world)
    clear_ranks(world.grid, rank)
    for i in range(task.n_agents):
        row, column = cell_of(world, world.objects, i % sought)
        # Drawing first lets the search stop early. A draw beyond the last cell in reach is made again.
        pick = 1 + integer(world.rng, (task.rows - 2) * (task.columns - 2))
        count = flood(rank, task.columns, row * task.columns + column, task.distance, pick + 1, order)
        if pick >= count:
            pick = 1 + integer(world.rng, count - 1)
        for k in range(count):
            rank[np.uint64(order[k])] = UNREACHED
        row, column = divmod(order[pick], task.columns)
        stand(task, world.grid, world.agents, i, row, column)


@njit(inline="always")
def walk(task: GridTask, world: World, agent: int, action: int) -> int:
    """Try one move. Gives the kind of cell that the agent entered, or WALL if it stayed."""
    agents = world.agents
    row, column = cell_of(world, agents, agent)
    down, right = MOVES[np.uint64(action), 0], MOVES[np.uint64(action), 1]
    terrain = world.grid[np.uint64(row + down), np.uint64(column + right)]
    moved = (terrain != WALL) & (action != 0)
    if terrain == HARD and moved:
        moved = random(world.rng) < HARD_CHANCE
    agents[agent, 2], agents[agent, 3] = right * moved, -down * moved
    stand(task, world.grid, agents, agent, row + down * moved, column + right * moved)
    return terrain if moved else WALL


@njit
def first_move(rank: np.ndarray, columns: int, start: int, cell: int) -> int:
    """The action that begins a shortest way to `cell`, by the ranks of a `flood` from `start`."""
    action = 0
    while cell != start:
        for action in range(1, len(MOVES)):
            before = cell - MOVES[action, 0] * columns - MOVES[action, 1]
            if rank[before] == rank[cell] - 1:
                break
        cell = before
    return action


@njit(error_model="numpy", forceinline=True)
def in_sight(world: World, agent: int, obj: int) -> bool:
    """Whether no wall stands between an agent and an object, each at the centre of its cell."""
    agents, objects = world.agents, world.objects
    (row_0, column_0), (row_1, column_1) = cell_of(world, agents, agent), cell_of(world, objects, obj)
    if fits_window(world.grid, row_0, column_0, row_1, column_1):
        return not blocked_nearby(world.grid, row_0, column_0, row_1, column_1)
    return not blocked(
        world.grid, world.cells.arena, agents[agent, 0], agents[agent, 1], objects[obj, 0], objects[obj, 1]
    )
