"""Rescue-v0: find a victim, meet there, and carry it to an exit."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar

import numpy as np

from commzoo.envs.cells import file_points, gap_squared, nearby
from commzoo.envs.engine.compiler import numbers_of
from commzoo.envs.engine.jit import njit
from commzoo.envs.grids.chart import CHART_SIZE, SEARCHED, explore, head_for, note, set_mark, within
from commzoo.envs.grids.generators import build_rooms
from commzoo.envs.grids.layout import GOAL
from commzoo.envs.grids.walking import (
    WALKER_WIDTH,
    GridTask,
    cell_at,
    in_sight,
    place,
    start_near,
    walk,
)
from commzoo.envs.render.grids import draw_grid, field_of_view
from commzoo.envs.rng import integer, random
from commzoo.envs.task import Bounds, Cycles, TeamSize, World
from commzoo.envs.tasks.signatures import MAX_SIGNED, signature, signature_bound
from commzoo.errors import UsageError
from commzoo.options import Between, Fraction, NonNegative

if TYPE_CHECKING:
    from commzoo.envs.render.canvas import Canvas

MEDIC, CARRYING, TO_EXIT = range(WALKER_WIDTH, WALKER_WIDTH + 3)  # columns of `self`; the last takes two
EXIT, STAGE, SCOUTS, SIGNATURE = range(2, 6)  # columns of an object
LYING, CARRIED, SAFE = range(3)
WING = 3  # rooms along the side of the block that one exit serves
_BOUND, _X, _Y, _CLOCK = range(CHART_SIZE, CHART_SIZE + 4)  # the script's memory
_LOOK = 8  # cells around itself that the script reasons about in each step


@dataclass(frozen=True, kw_only=True)
class Rescue(GridTask):
    """Scouts can find victims and medics can carry them, but it takes one of each to lift one.

    building rooms with a door in each inner wall, and an exit in the middle room of each block of up to
             3 x 3; doors, exits and victims move in each episode
    team     the first m = `n_medics` agents are medics and the rest scouts; there are m victims, and
             agent i starts 1 to `distance` moves from victim i mod m; a lone agent can lift nobody
    self     x, y, last move (2), the 8 cells around (1 wall, anticlockwise from east), medic, carrying,
             offset to the exit of the block that the agent is in (2)
    object   x, y, exit, stage, scouts, signature; victims come first, then exits; stage is 0 lying,
             1 carried, 2 safe; scouts counts those at a lying victim, up to 2; position is
             relative in the agent's frame
    sensing  exits, and victims not yet safe, within `sense_range` with no wall in between; a medic
             senses victims only within `medic_range`; radio passes through walls
    actions  stay, right, up, left, down; a move into a wall fails
    stages   a medic with free hands lifts a victim when it and a scout are in the victim's cell;
             the victim then moves with the medic, and is safe when the medic enters an exit
    reward   team: every agent gets 1 / victims for each victim made safe, so a return is the share saved;
             `lift_share` of that is paid at the lift instead
    ending   terminates when all victims are safe; otherwise truncated after `max_cycles`
    figures  `success`: 1 if all victims are safe
    """

    n_agents: TeamSize = 10
    max_cycles: Cycles = 40
    sense_range: NonNegative = 0.6
    radio_range: NonNegative = 0.65
    medic_range: NonNegative = 0.0
    """A medic senses a victim only this near. At 0, only in its own cell."""
    room: Annotated[int, Between(2, 30)] = 4
    """Cells along a room's side."""
    n_medics: TeamSize | None = None
    """Medics, and victims. Default: a quarter of the team, rounded down, and at least one."""
    lift_share: Fraction = 0.0
    """Share of a victim's reward that is paid when it is lifted, which makes the task less sparse."""

    script_memory: ClassVar[int] = CHART_SIZE + 4
    beacons: ClassVar[tuple[int, ...]] = (TO_EXIT,)
    figure_names: ClassVar[tuple[str, ...]] = ("success",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n_victims > max(self.n_agents - 1, 1):
            raise UsageError(f"n_medics ({self.n_medics}) must leave a scout among {self.n_agents} agents")
        if self.object_count > MAX_SIGNED:
            raise UsageError(
                f"{self.object_count:,} victims and exits are more than {MAX_SIGNED:,}; raise room or cell"
            )

    @property
    def shape(self) -> tuple[int, int]:
        return self.lattice(period=self.room + 1, least=1)

    @property
    def n_victims(self) -> int:
        return self.n_medics or max(self.n_agents // 4, 1)

    @property
    def wing_side(self) -> int:
        """In cells."""
        return WING * (self.room + 1)

    @property
    def wings_across(self) -> int:
        return math.ceil((self.columns - 1) / self.wing_side)

    @property
    def object_count(self) -> int:
        return self.n_victims + self.wings_across * math.ceil((self.rows - 1) / self.wing_side)

    def agent_bounds(self) -> Bounds:
        span = min(self.wing_side * self.pitch, self.arena)
        return self.walker_bounds([0, 0, -span, -span], [1, 1, span, span])

    def object_bounds(self) -> Bounds:
        edge, mark = self.arena / 2, signature_bound(self.object_count)
        return [-edge, -edge, 0, 0, 0, -mark], [edge, edge, 1, SAFE, 2, mark]

    def object_drift(self) -> list[float]:
        return [self.pitch, self.pitch, 0, 1, 2, 0]

    @property
    def hidden_size(self) -> int:
        """Scratch, then the victim that each medic carries."""
        return super().hidden_size + self.n_victims

    def reset(self, world: World) -> None:
        build_rooms(world.grid, world.rng, self.room)
        rooms_down, rooms_across = self.rows // (self.room + 1), self.columns // (self.room + 1)
        for j in range(self.n_victims, self.object_count):
            down, across = divmod(j - self.n_victims, self.wings_across)
            down, across = min(WING * down + 1, rooms_down - 1), min(WING * across + 1, rooms_across - 1)
            row, column = _put_in_room(self, world, j, down, across)
            world.grid[row, column], world.objects[j, EXIT] = GOAL, 1
        for j in range(self.n_victims):
            _put_in_room(self, world, j, integer(world.rng, rooms_down), integer(world.rng, rooms_across))
        start_near(self, world, self.n_victims)
        for i in range(self.n_agents):
            world.agents[i, MEDIC] = i < self.n_victims
            _point_to_exit(self, world.agents, world.objects, i)
        file_points(world.cells, world.objects)
        _count_scouts(self, world)

    def step(self, world: World, actions: np.ndarray, reward: np.ndarray) -> bool:
        agents, victims = world.agents, world.objects
        load = world.hidden[len(world.hidden) - self.n_victims :]
        earned = 0.0
        for i in range(self.n_agents):
            entered = walk(self, world, i, int(actions[i, 0]))
            _point_to_exit(self, agents, victims, i)
            if agents[i, CARRYING]:
                j = int(load[i])
                victims[j, 0], victims[j, 1] = agents[i, 0], agents[i, 1]
                if entered == GOAL:
                    victims[j, STAGE], agents[i, CARRYING] = SAFE, 0
                    earned += 1 - self.lift_share
        _count_scouts(self, world)
        for i in range(self.n_victims):
            for j in nearby(world.cells, agents[i, 0], agents[i, 1]):
                if victims[j, SCOUTS] and _lies_at(agents, i, victims, j) and not agents[i, CARRYING]:
                    victims[j, STAGE], victims[j, SCOUTS], agents[i, CARRYING], load[i] = CARRIED, 0, 1, j
                    earned += self.lift_share
        for i in range(self.n_agents):
            reward[i] += earned / self.n_victims
        safe = 0
        for j in range(self.n_victims):
            safe += victims[j, STAGE] == SAFE
        return safe == self.n_victims

    def episode_figures(self, world: World, figures: np.ndarray) -> None:
        figures[0] = 1
        for j in range(self.n_victims):
            figures[0] *= world.objects[j, STAGE] == SAFE

    def adopt_start(self, world: World) -> None:
        """A medic that is carrying takes a carried victim in its cell. Offsets and counts are made anew."""
        super().adopt_start(world)
        load = world.hidden[len(world.hidden) - self.n_victims :]
        carried = np.flatnonzero(world.objects[: self.n_victims, STAGE] == CARRIED).tolist()
        for i in np.flatnonzero(world.agents[:, CARRYING]).tolist():
            here = [j for j in carried if gap_squared(world.agents, i, world.objects, j) == 0]
            if i >= self.n_victims or not here:
                raise UsageError(f"agent {i} starts carrying, so it must be a medic at a carried victim")
            load[i] = here[0]
            carried.remove(here[0])
        numbers = numbers_of(self)[0]
        for i in range(self.n_agents):
            _point_to_exit(numbers, world.agents, world.objects, i)
        file_points(world.cells, world.objects)
        _count_scouts(numbers, world)

    def sees(self, world: World, agent: int, obj: int) -> bool:
        agents, objects = world.agents, world.objects
        faint = (agents[agent, MEDIC] > objects[obj, EXIT]) & (
            gap_squared(agents, agent, objects, obj) > self.medic_range**2
        )
        return (objects[obj, STAGE] != SAFE) & (not faint) & in_sight(world, agent, obj)

    def script(
        self, me: np.ndarray, known: np.ndarray, memory: np.ndarray, rng: np.ndarray, action: np.ndarray
    ) -> None:
        """Carry a victim to the exit; else go to the nearest one known and wait for help; else sweep."""
        reach = min(self.medic_range, self.sense_range) if me[MEDIC] else self.sense_range
        note(self, me, memory, reach)
        _rule_out(self, me, memory, reach)
        memory[_CLOCK] += 1
        if me[CARRYING]:
            memory[_BOUND] = 0
            action[0] = head_for(self, me, memory, me[0] + me[TO_EXIT], me[1] + me[TO_EXIT + 1])
            return
        near = self.pitch / 2 + 2 * self.noise
        if math.hypot(memory[_X] - me[0], memory[_Y] - me[1]) < self.pitch / 2:
            memory[_BOUND] = 0  # if the victim is still here, it is chosen again below
        least = math.inf
        for k in range(len(known)):
            if known[k, EXIT] > 0.5:
                continue
            x, y = known[k, 0], known[k, 1]
            gap = abs(x - me[0]) + abs(y - me[1])
            here = gap < near
            # One scout is enough. Of two at one victim, chance decides which leaves.
            spare = not me[MEDIC] and known[k, SCOUTS] > 0.5 + here and (not here or random(rng) < 0.5)
            if spare or known[k, STAGE] > 0.5:
                if math.hypot(memory[_X] - x, memory[_Y] - y) < near + self.pitch:  # it may have been moved
                    memory[_BOUND] = 0
            elif gap < least:
                least, memory[_BOUND], memory[_X], memory[_Y] = gap, 1, x, y
        if memory[_BOUND]:
            action[0] = head_for(self, me, memory, memory[_X], memory[_Y])
        else:
            action[0] = explore(self, me, memory, reach, rng)

    def draw_range(self, canvas: Canvas, world: World, agent: int, colour: str) -> None:
        """Where the agent would sense a victim."""
        x, y = world.agents[agent, :2].tolist()
        reach = max(self.medic_range, self.pitch / 2) if world.agents[agent, MEDIC] else math.inf
        canvas.polygon(field_of_view(world.grid, self.arena, x, y, min(reach, self.sense_range)), colour)

    def draw(self, canvas: Canvas, world: World) -> None:
        """Medics are red with a white dot, scouts blue, victims orange, and exits green."""
        draw_grid(canvas, world.grid, self.arena)
        for agent in sorted(world.agents, key=lambda agent: agent[MEDIC]):
            canvas.agent(agent[0], agent[1], colour="#d7191c" if agent[MEDIC] else 0)
            if agent[MEDIC]:
                canvas.badge(agent[0], agent[1])
        for victim in world.objects[: self.n_victims]:
            if victim[STAGE] != SAFE:
                canvas.item(victim[0], victim[1], colour=1)


@njit(forceinline=True)
def _put_in_room(task: Rescue, world: World, j: int, down: int, across: int) -> tuple[int, int]:
    """Put object `j` in any cell of one room but an exit, and give that cell."""
    while True:
        row = down * (task.room + 1) + 1 + integer(world.rng, task.room)
        column = across * (task.room + 1) + 1 + integer(world.rng, task.room)
        if world.grid[row, column] != GOAL:
            place(task, world.objects, j, row, column)
            world.objects[j, SIGNATURE] = signature(j, task.object_count)
            return row, column


@njit
def _lies_at(agents: np.ndarray, i: int, objects: np.ndarray, j: int) -> bool:
    return (gap_squared(agents, i, objects, j) == 0) & (objects[j, EXIT] == 0) & (objects[j, STAGE] == LYING)


@njit(forceinline=True)
def _count_scouts(task: Rescue, world: World) -> None:
    agents, victims = world.agents, world.objects
    for j in range(task.n_victims):
        victims[j, SCOUTS] = 0
    for i in range(task.n_victims, task.n_agents):
        for j in nearby(world.cells, agents[i, 0], agents[i, 1]):
            if _lies_at(agents, i, victims, j):
                victims[j, SCOUTS] = min(victims[j, SCOUTS] + 1, 2)


@njit(error_model="numpy")
def _point_to_exit(task: Rescue, agents: np.ndarray, objects: np.ndarray, i: int) -> None:
    j = task.n_victims
    if task.object_count > task.n_victims + 1:
        row, column = cell_at(task, agents[i, 0], agents[i, 1])
        j += int(row / task.wing_side) * task.wings_across + int(column / task.wing_side)
    agents[i, TO_EXIT], agents[i, TO_EXIT + 1] = objects[j, 0] - agents[i, 0], objects[j, 1] - agents[i, 1]


@njit
def _rule_out(task: Rescue, me: np.ndarray, memory: np.ndarray, reach: float) -> None:
    """Chart as searched: doorways, this room within `reach`, and cells too far from the exit by now."""
    row, column = cell_at(task, me[0], me[1])
    exit_row, exit_column = cell_at(task, me[0] + me[TO_EXIT], me[1] + me[TO_EXIT + 1])
    period, time_left = task.room + 1, task.max_cycles - memory[_CLOCK]
    in_doorway = row % period == 0 or column % period == 0
    top, left = row - row % period, column - column % period  # of the walls of this room
    rows, columns = within(task, row, column, _LOOK)
    for i in rows:
        for j in columns:
            same_room = not in_doorway and top < i < top + period and left < j < left + period
            seen = same_room and ((i - row) ** 2 + (j - column) ** 2) * task.pitch**2 <= reach**2
            trip = abs(i - row) + abs(j - column) + abs(i - exit_row) + abs(j - exit_column)
            if seen or i % period == 0 or j % period == 0 or trip > time_left:
                set_mark(task, memory, i, j, SEARCHED)
