"""Traffic Junction against its published rules, written out plainly, and their known answers."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pytest
from toy_tasks import assert_in_spaces, batch

from commzoo import comms
from commzoo.agents.evaluation import play
from commzoo.comms.network.messaging import Messaging
from commzoo.comms.wrappers.fused import FusedWorlds
from commzoo.envs import rng as streams
from commzoo.envs.policies import ScriptedPolicy
from commzoo.envs.tasks.roads import ROUTES
from commzoo.envs.tasks.traffic_junction import BRAKE, BRAKED, CARS, GO, ROUTE, TRAVELLED
from commzoo.errors import UsageError

NAME = "TrafficJunction-v0"
# Side, slots, steps, chance of arrival, entries, and routes from each.
LEVELS = {"easy": (7, 5, 20, 0.3, 2, 1), "medium": (14, 10, 40, 0.2, 4, 3), "hard": (18, 20, 60, 0.05, 8, 7)}
every_level = pytest.mark.parametrize("level", LEVELS)


def through(*corners):
    cells = [corners[0]]
    for corner in corners[1:]:
        while cells[-1] != corner:
            cells.append(tuple(np.add(cells[-1], np.sign(np.subtract(corner, cells[-1]))).tolist()))
    return cells


def test_the_routes_from_the_first_entry_are_the_published_ones():
    easy, medium, hard = ROUTES
    assert easy == [through((0, 3), (6, 3)), through((3, 0), (3, 6))]
    assert medium[:3] == [
        through((0, 6), (13, 6)),
        through((0, 6), (6, 6), (6, 0)),
        through((0, 6), (7, 6), (7, 13)),
    ]
    corners = [
        [(17, 4)],
        [(12, 4), (12, 0)],
        [(13, 4), (13, 17)],
        [(4, 4), (4, 0)],
        [(5, 4), (5, 17)],
        [(5, 4), (5, 12), (17, 12)],
        [(5, 4), (5, 13), (0, 13)],
    ]
    assert hard[:7] == [through((0, 4), *each) for each in corners]
    assert [len(route) for route in medium] == [14, 13, 15] * 4
    assert [len(route) for route in hard[:7]] == [18, 17, 27, 9, 19, 26, 20]


@pytest.mark.parametrize(("index", "level", "down"), [(1, "medium", {6}), (2, "hard", {4, 12})])
def test_every_route_keeps_right_and_all_sides_are_alike(index, level, down):
    (side, *_, entries, each), routes, up = LEVELS[level], ROUTES[index], {k + 1 for k in down}
    assert Counter(Counter(route[0] for route in routes).values()) == {each: entries}
    for (row, column), (row_after, column_after) in (pair for route in routes for pair in pairwise(route)):
        lanes = {(1, 0): column in down, (-1, 0): column in up, (0, 1): row in up, (0, -1): row in down}
        assert lanes[row_after - row, column_after - column]
    turned = [[(column, side - 1 - row) for row, column in route] for route in routes]
    assert sorted(turned) == sorted(routes)


@dataclass
class Car:
    route: int
    travelled: int = 0
    age: int = 0
    braked: bool = False
    unpaid: float = 0


class PlainRoad:
    def __init__(self, level, rng):
        _, slots, _, self.arrival, self.entries, self.each = LEVELS[level]
        self.routes, self.rng = ROUTES[list(LEVELS).index(level)], rng
        self.cars, self.crashed = [None] * slots, False

    def cell(self, car):
        return self.routes[car.route][car.travelled]

    def sharing(self, car):
        return sum(self.cell(other) == self.cell(car) for other in self.cars if other)

    def step(self, actions):
        """Each slot's reward, and the slots whose cars left."""
        left = []
        for slot, car in enumerate(self.cars):
            if car:
                car.age, car.braked = car.age + 1, actions[slot] == BRAKE
                car.travelled += not car.braked
                if car.travelled == len(self.routes[car.route]):
                    self.cars[slot] = None
                    left.append(slot)
        for entry in range(self.entries):
            free = [slot for slot, car in enumerate(self.cars) if not car]
            if free and streams.random(self.rng) < self.arrival:
                slot = free[streams.integer(self.rng, len(free))]
                self.cars[slot] = Car(entry * self.each + streams.integer(self.rng, self.each))
        rewards = np.zeros(len(self.cars))
        for slot, car in enumerate(self.cars):
            if car:
                self.crashed |= self.sharing(car) > 1
                car.unpaid += -0.01 * car.age - 10 * (self.sharing(car) > 1)
                if slot not in left:  # or it would join the return of the car that left
                    rewards[slot], car.unpaid = car.unpaid, 0
        return rewards, left


def place(side, cell):
    return [(cell[1] + 0.5) * 2 / side - 1, 1 - (cell[0] + 0.5) * 2 / side]


@every_level
def test_the_batch_plays_as_the_plain_rules(level):
    (side, slots, steps, *_), count, rng = LEVELS[level], 24, np.random.default_rng(0)
    worlds, seen = batch(NAME, count, level=level), Counter()
    assert not worlds.reset(0).present.any() and worlds.n_agents == slots
    roads = [PlainRoad(level, stream) for stream in streams.streams(0, count)]
    for t in range(1, steps + 1):
        actions = np.where(rng.random((count, slots)) < np.linspace(0, 0.4, count)[:, None], BRAKE, GO)
        step = worlds.advance(actions)
        assert_in_spaces(worlds, step.view)
        assert not step.terminated.any() and (step.truncated == (t == steps)).all()
        links = set()
        for w, road in enumerate(roads):
            driving = [bool(car) for car in road.cars]
            rewards, left = road.step(actions[w])
            on_road = [slot for slot, car in enumerate(road.cars) if car]
            np.testing.assert_allclose(step.reward[w], rewards, atol=1e-5)
            assert step.turns.acted[w].tolist() == driving
            assert np.flatnonzero(step.turns.terminated[w]).tolist() == left
            assert np.flatnonzero(step.replaced[w]).tolist() == [slot for slot in left if road.cars[slot]]
            assert np.flatnonzero(step.present[w]).tolist() == on_road
            assert step.obs["mask"][w].sum(1).tolist() == step.present[w].tolist()
            assert not step.obs["self"][w, ~step.present[w]].any()
            links |= {(w * slots + i, w * slots + j) for i in on_road for j in on_road if i != j}
            for slot in on_road:
                car, me = road.cars[slot], step.obs["self"][w, slot].tolist()
                ahead = [place(side, cell) for cell in road.routes[car.route][car.travelled :][:3]]
                assert me[CARS:] == [road.sharing(car), car.braked, car.route + 1, car.travelled]
                assert me[: 2 * len(ahead[:2])] == pytest.approx(np.ravel(ahead[:2]), abs=1e-6)
                headings = (np.diff(ahead, axis=0).ravel() * side / 2).round().tolist()
                assert me[4 : 4 + len(headings)] == headings
                assert step.obs["objects"][w, slot, 0].tolist() == me[:6]
                seen.update(refills=slot in left, late_penalties=car.unpaid < 0)
        assert set(map(tuple, step.links.T.tolist())) == links
    assert step.figures["success"].tolist() == [not road.crashed for road in roads]
    assert seen["refills"] and (seen["late_penalties"] or level != "medium")


@pytest.mark.parametrize(("level", "share"), [("easy", 0.278), ("medium", 0.032), ("hard", 0.163)])
def test_never_braking_succeeds_as_often_as_published(level, share):
    count = 6000
    worlds = batch(NAME, count, level=level, radio_range=0, max_objects=1)
    found = play(lambda obs, fresh: np.full(obs["mask"].shape[:2], GO), worlds, seed=0)
    assert found.figures["success"] == pytest.approx(share, abs=3 * (share * (1 - share) / count) ** 0.5)
    assert (found.lengths == LEVELS[level][2]).all()


def test_seeds_reproduce_the_arrivals_and_share_no_world():
    def traffic(seed):
        worlds = batch(NAME, 20)
        worlds.reset(seed)
        return [worlds.step(np.full((20, 10), GO)) for _ in range(15)][-1].state

    assert (traffic(0) == traffic(0)).all()
    assert len(np.unique(np.concatenate([traffic(0), traffic(1)]), axis=0)) == 40


def test_a_lone_car_pays_only_for_its_age():
    worlds = batch(NAME, 1, level="easy", n_agents=1, arrival=1)
    worlds.reset(0)
    steps = [worlds.step([[GO]]) for _ in range(9)]
    assert [step.reward.item() for step in steps] == pytest.approx(
        [0, -0.01, -0.02, -0.03, -0.04, -0.05, -0.06, 0, -0.01]
    )
    assert [step.replaced.item() for step in steps] == [False] * 7 + [True, False]


@every_level
def test_the_script_needs_messages_and_then_hardly_crashes(level):
    def success(rounds):
        worlds = FusedWorlds(batch(NAME, 64, level=level), comms.load("pisa-96"), Messaging(rounds=rounds))
        return play(ScriptedPolicy(worlds.task, 0), worlds, seed=0).figures["success"]

    assert success(rounds=0) < 0.45 and success(rounds=1) > 0.9


def test_a_start_names_each_car_by_its_route_and_how_far_it_has_come():
    worlds, cars = batch(NAME, 1, level="easy", arrival=0), np.zeros((5, 12))
    cars[:2, ROUTE], cars[:2, TRAVELLED] = (1, 2), 2
    assert worlds.start_from({"agents": cars}, seed=0).obs["self"][0, 0, :2] == pytest.approx(
        place(7, (2, 3))
    )
    moment = worlds.snapshot()
    assert worlds.step([[GO] * 5]).reward[0] == pytest.approx([-10.01, -10.01, 0, 0, 0])
    worlds.restore(moment)
    step = worlds.step([[GO, *[BRAKE] * 4]])
    assert step.reward[0] == pytest.approx([-0.01, -0.01, 0, 0, 0]) and step.obs["self"][0, 1, BRAKED]
    for level, travelled in ("easy", 0.5), ("medium", 13):
        cars = np.zeros((LEVELS[level][1], 12))
        cars[0, ROUTE], cars[0, TRAVELLED] = 2, travelled
        with pytest.raises(UsageError, match=f"car 0 at cell {travelled} of route 2"):
            batch(NAME, 1, level=level).start_from({"agents": cars})


def test_an_unknown_level_is_refused():
    with pytest.raises(UsageError, match="did you mean 'hard'"):
        batch(NAME, 1, level="Hard")
