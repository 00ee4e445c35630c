"""Explore-v0: a team with lidar maps an unknown maze, and shares pieces of its maps."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple

import numpy as np

from commzoo.envs.engine.compiler import numbers_of
from commzoo.envs.engine.jit import njit
from commzoo.envs.grids.frontiers import toward_a_frontier
from commzoo.envs.grids.generators import grow_wide_maze
from commzoo.envs.grids.layout import WALL
from commzoo.envs.grids.walking import WALKER_WIDTH, GridTask, cell_at, place, start_near, walk
from commzoo.envs.lidar import BLOCKED, OPEN, add_noise, draw_scan, scan
from commzoo.envs.maps import PIECE, MapLayout, piece_centre
from commzoo.envs.reading import Reading
from commzoo.envs.render.grids import draw_beams, draw_grid
from commzoo.envs.render.pictures import RANGE
from commzoo.envs.rng import integer, uniform
from commzoo.envs.task import Bounds, Cycles, TeamSize, World
from commzoo.options import Between, Fraction, NonNegative

if TYPE_CHECKING:
    from commzoo.envs.render.canvas import Canvas

PIECES_A_STEP = 4  # for each agent. Any further piece that has changed waits for the next step
_FLOOR, _SEEN = range(2)  # `Notes.counts`


@dataclass(frozen=True, kw_only=True)
class Explore(GridTask):
    """A team with lidar maps an unknown maze, and is paid for floor that none of its members had seen.

    maze     generated afresh for each episode, with corridors `corridor` cells wide between thin walls; all
             agents start within `distance` moves of one open cell
    self     x, y, last move (2), the 8 cells around, and the lidar's ranges, anticlockwise from east
    object   a piece of the agent's own map: x and y of its centre, then 12 x 12 cells, row by row from the
             top; a cell is 1 if open, 0 if unknown and -1 if blocked
    sensing  each scan is drawn into the agent's own map, and the agent senses a piece of that map in the step
             in which `least_change` of its cells have changed since it last did; radio passes through walls
    actions  stay, right, up, left, down; a move into a wall fails
    reward   the mean over agents is the share of the floor that the team has newly seen; whoever saw a cell
             first is paid for it, but for the part that is `pooled`
    ending   the episode terminates when all the floor has been seen, and is otherwise truncated
    figures  `coverage`: the share of the floor that the team has seen
    """

    n_agents: TeamSize = 4
    max_cycles: Cycles = 100
    cell: Annotated[float, Between(0.02, 10)] = 0.04
    sense_range: NonNegative = 0.35
    """The lidar's reach."""
    radio_range: NonNegative = 3.0
    noise: NonNegative = 0.0
    """Standard deviation of the error in a range."""
    beams: Annotated[int, Between(4, 720)] = 48
    corridor: Annotated[int, Between(1, 100)] = 5
    """Cells between two walls."""
    walls: Fraction = 0.7
    """How dense the maze is: 0 is an empty hall, and 1 has no loops."""
    least_change: Annotated[int, Between(1, PIECE**2)] = 1
    """Cells of a piece that must change before it is sensed, and so sent, again."""
    pooled: Fraction = 0.0
    """The part of each agent's pay that is split evenly among the team."""

    script_memory: ClassVar[int] = 2
    figure_names: ClassVar[tuple[str, ...]] = ("coverage",)

    def training_defaults(self) -> dict[str, Any]:
        return {"rounds": 1, "steps": 1_000_000}

    @property
    def shape(self) -> tuple[int, int]:
        return self.lattice(period=self.corridor + 1, least=2)

    @property
    def map_layout(self) -> MapLayout:
        return MapLayout(
            *self.shape, float(self.arena), self.beams, float(self.sense_range), float(self.noise)
        )

    @property
    def reading(self) -> Reading:
        return Reading((PIECE, PIECE), "image")

    @property
    def object_count(self) -> int:
        return self.n_agents * PIECES_A_STEP

    @property
    def object_range(self) -> float:
        return math.sqrt(2) * (self.sense_range + (PIECE / 2 + 2) * self.pitch)

    @property
    def view_size(self) -> int:
        return min(self.max_objects, PIECES_A_STEP)

    @property
    def hidden_size(self) -> int:
        cells = self.rows * self.columns
        return 2 * cells + 2 + math.ceil((2 * self.n_agents + 1) * cells / 4) + self.n_agents

    def agent_bounds(self) -> Bounds:
        return self.walker_bounds([0] * self.beams, [self.sense_range] * self.beams)

    def object_bounds(self) -> Bounds:
        top, left = (1 + (side - 3) // PIECE * PIECE for side in self.shape)
        west, north = piece_centre(*self.shape, self.pitch, 1, 1)
        east, south = piece_centre(*self.shape, self.pitch, top, left)
        return [west, south, *[-1] * PIECE**2], [east, north, *[1] * PIECE**2]

    def object_noise(self) -> list[float]:
        return [0] * self.object_width

    def object_drift(self) -> list[float]:
        """A piece that has changed is another object."""
        return [0] * self.object_width

    def reset(self, world: World) -> None:
        grow_wide_maze(world.grid, world.rng, self.walls, self.corridor)
        row = column = 0
        while world.grid[row, column] == WALL:
            row, column = integer(world.rng, self.rows), integer(world.rng, self.columns)
        place(self, world.objects, 0, row, column)
        start_near(self, world, 1)
        _begin(self, world)

    def adopt_start(self, world: World) -> None:
        """Pieces follow from the agents' first scans, so any `objects` of the start are ignored."""
        world.objects[:, :2] = world.agents[:, :2].repeat(PIECES_A_STEP, axis=0)
        super().adopt_start(world)
        world.hidden[:] = 0
        _begin(numbers_of(self)[0], world)

    def step(self, world: World, actions: np.ndarray, reward: np.ndarray) -> bool:
        notes, total = _notes(world), 0.0
        first = integer(world.rng, self.n_agents)  # chance decides who saw a cell first within a step
        for turn in range(self.n_agents):
            i = (first + turn) % self.n_agents
            walk(self, world, i, int(actions[i, 0]))
            share = _look(self, world, notes, i) / notes.counts[_FLOOR]
            reward[i] += (1 - self.pooled) * self.n_agents * share
            total += share
        for i in range(self.n_agents):
            reward[i] += self.pooled * total
        return notes.counts[_SEEN] == notes.counts[_FLOOR]

    def episode_figures(self, world: World, figures: np.ndarray) -> None:
        counts = _notes(world).counts
        figures[0] = counts[_SEEN] / counts[_FLOOR]

    def sees(self, world: World, agent: int, obj: int) -> bool:
        return 0 <= obj - agent * PIECES_A_STEP < world.hidden[agent - self.n_agents]  # `Notes.pieces`

    def measure(self, world: World, agent: int, obj: int, sensed: np.ndarray) -> None:
        """The noise is in the ranges, from which the piece was drawn."""

    def script(
        self, me: np.ndarray, known: np.ndarray, memory: np.ndarray, rng: np.ndarray, action: np.ndarray
    ) -> None:
        """Walk to the frontier that promises most for each move. `known` is the agent's map."""
        if memory[0] == 0:  # each agent leans toward a side of its own, so that teammates part ways
            angle = uniform(rng, 0, 2 * math.pi)
            memory[0], memory[1] = math.cos(angle), math.sin(angle)
        row, column = cell_at(self, me[0], me[1])
        action[0] = toward_a_frontier(known, row, column, memory[0], memory[1], rng)

    def draw_range(self, canvas: Canvas, world: World, agent: int, colour: str) -> None:
        """Shade, once, all that the team has seen."""
        if agent == 0:
            canvas.mosaic(_notes(world).seen, self.pitch, ("#00000000", RANGE))

    def draw(self, canvas: Canvas, world: World) -> None:
        draw_grid(canvas, world.grid, self.arena)
        for agent in world.agents:
            draw_beams(canvas, agent[0], agent[1], agent[WALKER_WIDTH:])
        for i, agent in enumerate(world.agents):
            canvas.agent(agent[0], agent[1], colour=i)


class Notes(NamedTuple):
    """Views of `world.hidden`, after the part that a GridTask uses."""

    counts: np.ndarray  # float32 [2]: cells of floor, and those of them that the team has seen
    maps: np.ndarray  # uint8 [agents, rows, columns]: what each agent's own scans have shown
    sensed: np.ndarray  # the same, with each piece as its agent last sensed it
    seen: np.ndarray  # uint8 [rows, columns]: 1 for floor that is on anyone's map
    pieces: np.ndarray  # float32 [agents]: how many each senses now


@njit(forceinline=True)
def _notes(world: World) -> Notes:
    (rows, columns), n, start = world.grid.shape, len(world.agents), 2 * world.grid.size
    octets, end = world.hidden[start + 2 :].view(np.uint8), (2 * n + 1) * rows * columns
    grids = octets[:end].reshape(2 * n + 1, rows, columns)
    return Notes(
        world.hidden[start : start + 2], grids[:n], grids[n : 2 * n], grids[2 * n], world.hidden[-n:]
    )


@njit
def _begin(task: Explore, world: World) -> None:
    """Take the first scans, for which nobody is paid."""
    notes = _notes(world)
    notes.counts[_FLOOR] = np.count_nonzero(world.grid != WALL)
    x, y = piece_centre(task.rows, task.columns, task.pitch, 1, 1)
    world.objects[:] = 0
    world.objects[:, 0], world.objects[:, 1] = x, y
    for agent in range(task.n_agents):
        _look(task, world, notes, agent)


@njit(error_model="numpy")
def _look(task: Explore, world: World, notes: Notes, agent: int) -> int:
    """Scan, and update the agent's map and pieces. Gives the cells of floor that are new to the team."""
    me, cells, reach = world.agents[agent], notes.maps[agent], task.sense_range
    ranges = me[WALKER_WIDTH:]
    scan(world.grid, task.arena, me[0], me[1], reach, ranges, 0.0)
    add_noise(ranges, reach, task.noise, world.rng)
    draw_scan(cells, task.arena, me[0], me[1], reach, ranges, 0.0, task.noise)

    row, column = cell_at(task, me[0], me[1])
    radius, new = int(min(reach, 2 * task.arena) / task.pitch) + 1, 0
    rows = range(max(row - radius, 1), min(row + radius + 1, task.rows - 1))
    columns = range(max(column - radius, 1), min(column + radius + 1, task.columns - 1))
    for i in rows:
        mine, truth, seen = cells[i], world.grid[i], notes.seen[i]
        for j in range(np.uint64(columns.start), np.uint64(columns.stop)):
            found = (mine[j] == OPEN) & (truth[j] != WALL) & (seen[j] == 0)
            seen[j] |= found
            new += found
    notes.counts[_SEEN] += new

    count, room = 0, task.view_size
    for top in range(rows.start - (rows.start - 1) % PIECE, rows.stop, PIECE):
        for left in range(columns.start - (columns.start - 1) % PIECE, columns.stop, PIECE):
            if count < room and _changes(cells, notes.sensed[agent], top, left) >= task.least_change:
                piece = world.objects[agent * PIECES_A_STEP + count]
                piece[0], piece[1] = piece_centre(task.rows, task.columns, task.pitch, top, left)
                _cut(cells, notes.sensed[agent], top, left, piece[2:])
                count += 1
    notes.pieces[agent] = count
    return new


@njit(cache=True, forceinline=True)
def _changes(cells: np.ndarray, before: np.ndarray, top: int, left: int) -> int:
    count = 0
    for i in range(np.uint64(top), np.uint64(min(top + PIECE, len(cells)))):
        for j in range(np.uint64(left), np.uint64(min(left + PIECE, cells.shape[1]))):
            count += cells[i, j] != before[i, j]
    return count


@njit(cache=True, forceinline=True)
def _cut(cells: np.ndarray, sensed: np.ndarray, top: int, left: int, piece: np.ndarray) -> None:
    """Copy a piece of `cells` into `sensed` and `piece`. What lies off the grid is unknown."""
    piece[:] = 0
    for i in range(min(PIECE, len(cells) - top)):
        for j in range(min(PIECE, cells.shape[1] - left)):
            cell = sensed[top + i, left + j] = cells[top + i, left + j]
            piece[i * PIECE + j] = int(cell == OPEN) - int(cell == BLOCKED)
