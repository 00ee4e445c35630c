"""TrafficJunction-v0: drive through crossings without seeing the other cars.

The task is that of Sukhbaatar, Szlam and Fergus (2016), with the levels of Singh, Jain and Sukhbaatar (2019).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from gymnasium import spaces

from commzoo.envs.engine.compiler import numbers_of
from commzoo.envs.engine.jit import njit
from commzoo.envs.rng import integer, random
from commzoo.envs.task import Bounds, World
from commzoo.envs.tasks.board import BoardTask, by_level, centre, same_cell
from commzoo.envs.tasks.roads import CELLS, LENGTHS, ROADS, ROUTES, SIDES
from commzoo.errors import UsageError
from commzoo.options import Fraction

if TYPE_CHECKING:
    from commzoo.envs.render.canvas import Canvas

GO, BRAKE = range(2)
NEXT, HEADING, WIDTH = 2, 4, 6  # columns of a car, as an object and in `self`; the first two take two each
THEN = WIDTH  # the further columns of `self`; this takes two
CARS, BRAKED, ROUTE, TRAVELLED = range(THEN + 2, THEN + 6)
WAITING_REWARD, CRASH_REWARD = -0.01, -10.0
_AGE, _OWED, _NOTES = range(3)  # `hidden` has two notes for each slot, and last whether cars have crashed


@dataclass(frozen=True, kw_only=True)
class TrafficJunction(BoardTask):
    """Cars follow fixed routes through crossings. Each senses only itself, so it must hear of the others.

    team     `n_agents` slots; at each entry in turn a car takes a free one with chance `arrival`, and
             leaves it by going on from its route's last cell
    self     x, y, x and y of the route's next cell, heading (2), the heading from that cell (2), cars on
             this cell, whether it braked, route (from 1), cells travelled; a free slot is all 0
    object   a car: the first six of those; both places are relative in the agent's frame
    sensing  the agent's own car; all cars on the road are linked
    actions  go on one cell, brake; cars never block each other
    reward   local: -0.01 x the car's age, and -10 if it shares its cell
    ending   truncated after `max_cycles`; never terminates
    figures  `success`: 1 if no cell was ever shared
    """

    arrival: Fraction = by_level()  # noqa: RUF009 (a field)
    """Chance that a car arrives, at each entry and step."""

    sides: ClassVar[tuple[int, int, int]] = SIDES
    frame: ClassVar[Mapping[int, int]] = {0: 0, 1: 1, NEXT: NEXT, NEXT + 1: NEXT + 1}

    def published(self) -> Mapping[str, float]:
        slots, steps, arrival = ((5, 20, 0.3), (10, 40, 0.2), (20, 60, 0.05))[self.level_index]
        return {"n_agents": slots, "max_cycles": steps, "arrival": arrival, "sense_range": self.pitch / 2}

    def training_defaults(self) -> dict[str, Any]:
        return {"rounds": 1}

    @property
    def object_count(self) -> int:
        return self.n_agents

    @property
    def hidden_size(self) -> int:
        return _NOTES * self.n_agents + 1

    @property
    def entries(self) -> int:
        return len(ROADS[self.level_index].entries())

    @property
    def routes_an_entry(self) -> int:
        return len(ROUTES[self.level_index]) // self.entries

    def agent_bounds(self) -> Bounds:
        (low, high), routes = self.object_bounds(), ROUTES[self.level_index]
        most_travelled = max(map(len, routes)) - 1
        return [*low, -1, -1, 0, 0, 0, 0], [*high, 1, 1, self.n_agents, 1, len(routes), most_travelled]

    def object_bounds(self) -> Bounds:
        edge, beyond = self.arena / 2, self.arena / 2 + self.pitch
        return [-edge, -edge, -beyond, -beyond, -1, -1], [edge, edge, beyond, beyond, 1, 1]

    def object_drift(self) -> list[float]:
        return [*[self.pitch] * 4, 1, 1]

    def action_space(self) -> spaces.Discrete:
        return spaces.Discrete(2)

    def reset(self, world: World) -> None:
        """The road starts empty."""

    def step(self, world: World, actions: np.ndarray, reward: np.ndarray) -> bool:
        cars, notes, free = world.agents, world.hidden, 0
        for i in range(self.n_agents):
            if cars[i, ROUTE]:
                notes[_NOTES * i + _AGE] += 1
                cars[i, BRAKED] = actions[i, 0]
                cars[i, TRAVELLED] += actions[i, 0] == GO
                _follow_route(self, world, i)
            free += cars[i, ROUTE] == 0
        for entry in range(self.entries):
            if free and random(world.rng) < self.arrival:
                i = _free_slot(cars, integer(world.rng, free))
                cars[i, ROUTE] = 1 + entry * self.routes_an_entry + integer(world.rng, self.routes_an_entry)
                _follow_route(self, world, i)
                free -= 1
        _count_cars(world)
        for i in range(self.n_agents):
            age, crash = notes[_NOTES * i + _AGE], CRASH_REWARD * (cars[i, CARS] > 1)
            reward[i] += notes[_NOTES * i + _OWED]
            notes[_NOTES * i + _OWED] = 0
            if age and not (cars[i, TRAVELLED] or cars[i, BRAKED]):
                # The slot's car has left, and this step's reward is its last. A newcomer pays a step later.
                notes[_NOTES * i + _AGE], notes[_NOTES * i + _OWED] = 0, crash
            else:
                reward[i] += WAITING_REWARD * age + crash
        return False

    def is_present(self, world: World, agent: int) -> bool:
        return world.agents[agent, ROUTE] > 0

    def is_new(self, world: World, agent: int) -> bool:
        return world.hidden[_NOTES * agent + _AGE] == 0

    def episode_figures(self, world: World, figures: np.ndarray) -> None:
        figures[0] = world.hidden[-1] == 0

    def sees(self, world: World, agent: int, obj: int) -> bool:
        return agent == obj

    def adopt_start(self, world: World) -> None:
        """A car's route and the cells that it has travelled say where it is. Its age is 0."""
        numbers, lengths = numbers_of(self)[0], LENGTHS[self.level_index]
        for i, (route, travelled) in enumerate(world.agents[:, [ROUTE, TRAVELLED]].tolist()):
            if route % 1 or travelled % 1 or (route and travelled >= lengths[int(route) - 1]):
                raise UsageError(
                    f"the start puts car {i} at cell {travelled:g} of route {route:g}: there is none"
                )
            _follow_route(numbers, world, i)
        _count_cars(world)

    def script(
        self, me: np.ndarray, known: np.ndarray, memory: np.ndarray, rng: np.ndarray, action: np.ndarray
    ) -> None:
        """Brake if the first car of this queue must give way, which the shorter of two queues does.

        Cars that know the same cars so agree on who goes.
        """
        car = _car_at(self, known, me[0], me[1])
        for _ in range(len(known) if car >= 0 else 0):  # a queue may be a ring
            x, y = known[car, NEXT], known[car, NEXT + 1]
            for other in range(len(known)):
                rival = other != car and _is_near(self, known[other, NEXT:], x, y)
                if rival and _urgency(self, known, other) > _urgency(self, known, car):
                    action[0] = BRAKE
            car = _car_at(self, known, x, y)
            if car < 0:
                break

    def draw_range(self, canvas: Canvas, world: World, agent: int, colour: str) -> None:
        if world.agents[agent, ROUTE]:
            super().draw_range(canvas, world, agent, colour)

    def draw(self, canvas: Canvas, world: World) -> None:
        """A car points to its next cell. It is blue, orange after braking, and red where it shares a cell."""
        road = np.zeros((self.side, self.side), np.uint8)
        road[*np.concatenate(ROUTES[self.level_index]).T] = 1
        canvas.mosaic(road, self.pitch, ("#a5dcb066", "#4a4f5a22"))
        canvas.marker = 0.36 * self.pitch
        for car in world.agents[world.agents[:, ROUTE] > 0]:
            (x, y), colour = car[:2], "#d7191c" if car[CARS] > 1 else int(car[BRAKED])
            dx, dy = 0.7 * self.pitch * car[HEADING:WIDTH]
            canvas.line(x, y, x + dx, y + dy, colour, pixels=3)
            canvas.agent(x, y, colour)


@njit(forceinline=True)
def _follow_route(task: TrafficJunction, world: World, i: int) -> None:
    """Put car `i` where its route and the cells travelled say. Past the route's end, free its slot."""
    cars, level = world.agents, task.level_index
    route, k = int(cars[i, ROUTE]) - 1, int(cars[i, TRAVELLED])
    if route < 0 or k == LENGTHS[level, route]:
        for column in range(cars.shape[1]):
            cars[i, column] = 0
    else:
        cells = CELLS[level, route]
        for ahead in range(2):
            row, column = cells[k + ahead, 0], cells[k + ahead, 1]
            cars[i, 2 * ahead], cars[i, 2 * ahead + 1] = centre(task, row, column)
            cars[i, HEADING + 2 * ahead] = cells[k + ahead + 1, 1] - column
            cars[i, HEADING + 2 * ahead + 1] = row - cells[k + ahead + 1, 0]
    for column in range(WIDTH):
        world.objects[i, column] = cars[i, column]


@njit(forceinline=True)
def _free_slot(cars: np.ndarray, skipped: int) -> int:
    """The free slot that comes after `skipped` others."""
    slot = -1
    while skipped >= 0:
        slot += 1
        skipped -= cars[slot, ROUTE] == 0
    return slot


@njit(forceinline=True)
def _count_cars(world: World) -> None:
    """Tell each car how many are on its cell, and note any crash."""
    cars = world.agents
    for i in range(len(cars)):
        if cars[i, ROUTE]:
            count = 0
            for j in range(len(cars)):
                count += same_cell(cars, i, j) & (cars[j, ROUTE] > 0)
            cars[i, CARS] = count
            if count > 1:
                world.hidden[-1] = 1


@njit
def _is_near(task: TrafficJunction, place: np.ndarray, x: float, y: float) -> bool:
    return max(abs(place[0] - x), abs(place[1] - y)) < task.pitch / 2


@njit
def _car_at(task: TrafficJunction, known: np.ndarray, x: float, y: float) -> int:
    """A known car in the cell at (x, y), or -1."""
    for k in range(len(known)):
        if _is_near(task, known[k], x, y):
            return k
    return -1


@njit
def _urgency(task: TrafficJunction, known: np.ndarray, car: int) -> float:
    """The cars in the queue that `car` leads, and a share that its heading gives, to settle a tie."""
    length, last = 1, car
    for _ in range(len(known)):
        for k in range(len(known)):
            if _is_near(task, known[k, NEXT:], known[last, 0], known[last, 1]):
                length, last = length + 1, k
                break
        else:
            break
    return length + (round(known[car, HEADING]) + 2 * round(known[car, HEADING + 1])) / 8
