import numpy as np
import pytest
from plain_mazes import LEFT, RIGHT, STAY, cell_of, hidden_from, moves_from, sensed, stage
from scipy.ndimage import label
from toy_tasks import random_actions

import commzoo
from commzoo.envs.grids.layout import FREE, GOAL, WALL
from commzoo.envs.tasks.rescue import (
    CARRIED,
    CARRYING,
    EXIT,
    LYING,
    MEDIC,
    SAFE,
    SCOUTS,
    SIGNATURE,
    STAGE,
    TO_EXIT,
    Rescue,
)
from commzoo.errors import UsageError


def started(n_worlds=1, **options):
    worlds = commzoo.make_batch("Rescue-v0", n_worlds, **options)
    worlds.reset(seed=0)
    return worlds


def staged(agents, victims, **options):
    """One room of 4 x 4 cells of width 1, with its exit at (1, 4). A medic for each victim comes first."""
    worlds = started(n_agents=len(agents), n_medics=len(victims), arena=6, cell=1, **options)
    worlds.grids[0, 1:-1, 1:-1], worlds.grids[0, 1, 4] = FREE, GOAL
    stage(worlds, agents, [*victims, (1, 4)])
    return worlds


def cells(world, rows, arena=2.0):
    return [cell_of(world.grid, arena, row) for row in rows]


@pytest.mark.parametrize(("lift_share", "expected"), [(0, [0, 0, 0, 1]), (0.25, [0, 0.25, 0, 0.75])])
def test_the_stages_run_in_order_and_pay_the_whole_team(lift_share, expected):
    worlds = staged([(1, 1), (1, 3), (4, 4)], [(1, 2)], lift_share=lift_share)
    moves = [(RIGHT, STAY), (STAY, LEFT), (RIGHT, STAY), (RIGHT, STAY)]
    for move, stage_now, column, reward in zip(
        moves, (LYING, CARRIED, CARRIED, SAFE), (2, 2, 3, 4), expected, strict=True
    ):
        step, world = worlds.advance([[*move, STAY]]), worlds.world()
        assert world.objects[0, STAGE] == stage_now
        assert cells(world, world.objects, 6)[0] == (1, column)
        assert step.obs["self"][0, :, CARRYING].tolist() == [stage_now == CARRIED, 0, 0]
        assert step.reward.tolist() == [[reward] * 3]
        assert step.terminated[0] == (stage_now == SAFE)


@pytest.mark.parametrize(
    ("agents", "scouts"),
    [([(2, 2), (2, 2), (2, 3)], 0), ([(2, 3), (2, 3), (2, 2), (2, 2), (2, 2)], 2)],
    ids=["two medics", "three scouts"],
)
def test_it_takes_one_of_each_to_lift(agents, scouts):
    worlds = staged(agents, [(2, 2), (4, 4)])
    worlds.step([[STAY] * len(agents)])
    assert worlds.world().objects[0, [STAGE, SCOUTS]].tolist() == [LYING, scouts]


def test_a_lone_agent_is_not_its_own_helper():
    assert not staged([(2, 2)], [(2, 2)]).step([[STAY]]).obs["self"][0, 0, CARRYING]


def test_a_victim_has_one_medic_and_a_medic_one_victim():
    worlds = staged([(2, 2), (2, 2), (2, 2)], [(2, 2), (4, 4)])
    assert worlds.step([[STAY] * 3]).obs["self"][0, :, CARRYING].tolist() == [1, 0, 0]
    worlds = staged([(2, 2), (4, 4), (2, 2)], [(2, 2), (2, 2)])
    for _ in range(2):
        worlds.step([[STAY] * 3])
        assert worlds.world().objects[:2, STAGE].tolist() == [CARRIED, LYING]


def test_a_safe_victim_pays_once_and_is_sensed_no_more():
    worlds = staged([(1, 3), (4, 4), (1, 3)], [(1, 3), (3, 3)], sense_range=9)
    steps = [worlds.step([[move, STAY, move]]) for move in (STAY, RIGHT, STAY, LEFT, RIGHT)]
    assert [step.reward[0, 1] for step in steps] == [0, 0.5, 0, 0, 0]
    assert [sensed(step.view, 2) for step in steps[:2]] == [{0, 1, 2}, {1, 2}]
    assert not any(step.ended[0] for step in steps)


@pytest.mark.parametrize(("last", "flags"), [(RIGHT, (True, False)), (LEFT, (False, True))])
def test_success_on_the_very_last_step_terminates(last, flags):
    worlds = staged([(1, 3), (1, 3)], [(1, 3)], max_cycles=2)
    worlds.step([[STAY, STAY]])
    step = worlds.step([[last, STAY]])
    assert (step.terminated[0], step.truncated[0]) == flags


def test_sensing_and_exit_signs_agree_with_a_plain_version_in_a_large_building():
    worlds = started(n_agents=140, arena=4.5, aspect=0.6, medic_range=0.2)
    world, task, rng = worlds.world(), worlds.task, np.random.default_rng(0)
    assert (world.grid.shape, task.n_victims, task.object_count) == ((21, 36), 35, 41)
    for _ in range(8):
        view = worlds.step(random_actions(worlds, rng)).view
        agents, things = cells(world, world.agents, 4.5), cells(world, world.objects, 4.5)
        for i, here in enumerate(agents):
            assert sensed(view, i) == {
                j
                for j, thing in enumerate(things)
                if task.pitch * np.hypot(*np.subtract(here, thing)) <= (0.2 if max(i, j) < 35 else 0.6)
                and world.objects[j, STAGE] != SAFE
                and not hidden_from(world.grid, here, thing)
            }
            way_out = cell_of(world.grid, 4.5, world.agents[i, :2] + world.agents[i, TO_EXIT:])
            assert world.grid[way_out] == GOAL
            assert (way_out[0] // 15, way_out[1] // 15) == (here[0] // 15, here[1] // 15)
        for j in np.flatnonzero(world.objects[:35, STAGE] == LYING):
            assert world.objects[j, SCOUTS] == min(agents[35:].count(things[j]), 2)


@pytest.mark.parametrize("options", [{}, {"arena": 3.3, "aspect": 0.4}])
def test_1000_buildings_are_whole_and_solvable_in_time(options):
    worlds = started(1000, **options)
    for world in map(worlds.world, range(1000)):
        assert label(world.grid != WALL)[1] == 1
        agents, things = (cells(world, rows, worlds.task.arena) for rows in (world.agents, world.objects))
        assert sorted(things[2:]) == [tuple(cell) for cell in np.argwhere(world.grid == GOAL)]
        for j in range(2):
            moves = moves_from(world.grid, things[j])
            meeting = max(moves[agents[j]], moves[agents[j + 2]])
            assert world.grid[things[j]] == FREE
            assert meeting + min(moves[cell] for cell in things[2:]) <= worlds.task.max_cycles


def test_each_inner_wall_has_one_door():
    floor = started(20).grids != WALL
    for lines in (floor, floor.transpose(0, 2, 1)):
        assert (lines[:, 5:15:5, :15].reshape(20, 2, 3, 5).sum(-1) == 1).all()
        assert not lines[:, [0, 15]].any()


def test_the_largest_team_and_building_keep_objects_apart_and_in_a_codecs_range():
    world = started(n_agents=1000, arena=100).world()
    assert world.agents[:, MEDIC].sum() == (world.objects[:, EXIT] == 0).sum() == 250
    assert np.diff(world.objects[:, SIGNATURE]).min() > 0.01
    assert np.abs(world.objects).max() <= 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_agents": 3, "n_medics": 3}, "must leave a scout"),
        ({"arena": 100, "cell": 0.1, "room": 2}, "more than 10,000"),
    ],
)
def test_impossible_options_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        Rescue(**options)
