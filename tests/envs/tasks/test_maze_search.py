import json
from collections import Counter

import numpy as np
import pytest
from plain_mazes import (
    DOWN,
    LEFT,
    RIGHT,
    STAY,
    STEPS,
    UP,
    cell_of,
    hidden_from,
    moves_from,
    sensed,
    stage,
)
from scipy.ndimage import label
from toy_tasks import random_actions

import commzoo
from commzoo.agents.evaluation import play
from commzoo.comms.wrappers.oracle import OracleWorlds
from commzoo.envs.grids.layout import WALL
from commzoo.envs.policies import ScriptedPolicy
from commzoo.envs.tasks.maze_search import ARRIVED, NAME, OWNER, MazeSearch
from commzoo.errors import UsageError

HALL = "#######\n#.....#\n#.#~X.#\n#.....#\n#######\n"


def started(n_worlds=1, **options):
    worlds = commzoo.make_batch("MazeSearch-v0", n_worlds, **options)
    worlds.reset(seed=0)
    return worlds


def staged(agents, goals, **options):
    """HALL, with cells of width 1."""
    worlds = started(n_agents=len(agents), layout=HALL, arena=7, **options)
    stage(worlds, agents, goals)
    return worlds


def cells(world, rows, arena=2.0):
    return [cell_of(world.grid, arena, row) for row in rows]


def test_self_holds_place_last_move_surroundings_and_name():
    worlds = staged([(1, 2), (3, 1)], [(3, 5), (1, 5)])
    assert worlds.step([[RIGHT, LEFT]]).obs["self"][0].tolist() == [
        [0, 1, 1, 0, *[0, 1, 1, 1, 0, 1, 0.5, -1], 0, 0, 0],
        [-2, -1, 0, 0, *[0, 1, 0, 1, 1, 1, 1, 1], 1, 0, 0],
    ]


def test_an_agent_is_paid_once_for_its_own_goal_and_then_stays():
    worlds = staged([(1, 1), (1, 5)], [(1, 3), (1, 2)])
    rewards = [worlds.step([[move, STAY]]).reward[0].tolist() for move in (RIGHT, RIGHT, RIGHT, DOWN)]
    assert rewards == [[0, 0], [1, 0], [0, 0], [0, 0]]
    assert cells(worlds.world(), worlds.world().agents, 7) == [(1, 3), (1, 5)]
    assert worlds.world().agents[:, ARRIVED].tolist() == [1, 0]


def test_an_agent_that_has_arrived_still_senses_and_relays():
    worlds = staged([(1, 1), (1, 5)], [(1, 2), (1, 3)], sense_range=9, radio_range=9)
    step = worlds.step([[RIGHT, STAY]])
    assert [sensed(step.view, agent) for agent in (0, 1)] == [{1}, set()]
    assert step.links.shape[1] == 2


@pytest.mark.parametrize(("last", "flags"), [(UP, (True, False)), (STAY, (False, True))])
def test_success_on_the_very_last_step_terminates(last, flags):
    worlds = staged([(1, 1), (2, 5)], [(1, 2), (1, 5)], max_cycles=2)
    assert not worlds.step([[RIGHT, STAY]]).ended[0]
    step = worlds.step([[STAY, last]])
    assert (step.terminated[0], step.truncated[0]) == flags


def test_a_penalty_is_paid_on_entering_only():
    worlds = staged([(1, 4)], [(3, 1)])
    rewards = [worlds.step([[move]]).reward[0, 0] for move in (DOWN, STAY, UP, DOWN)]
    assert rewards == pytest.approx([-0.1, 0, 0, -0.1])


def test_one_move_in_five_enters_a_hard_cell():
    worlds = started(4000, n_agents=1, layout="G.~.\n", arena=6)
    worlds.agents[:, 0, :2] = -0.5, 0
    assert worlds.step(np.full((4000, 1), RIGHT)).obs["self"][..., 2].mean() == pytest.approx(0.2, abs=0.025)


def test_moves_and_sensing_agree_with_a_plain_version():
    worlds, rng = started(aspect=0.6, max_cycles=99), np.random.default_rng(0)
    world, task = worlds.world(), worlds.task
    agents, goals = cells(world, world.agents), cells(world, world.objects)
    for _ in range(60):
        actions = random_actions(worlds, rng)
        for i, action in enumerate(actions[0]):
            ahead = tuple(np.add(agents[i], STEPS.get(action, 0)).tolist())
            if agents[i] != goals[i] and world.grid[ahead] != WALL:
                agents[i] = ahead
        view = worlds.step(actions).view
        assert cells(world, world.agents) == agents
        for i, here in enumerate(agents):
            assert sensed(view, i) == {
                j
                for j, goal in enumerate(goals)
                if goal != agents[j]
                and task.pitch * np.hypot(*np.subtract(here, goal)) <= (0.15 if i == j else 0.9)
                and not hidden_from(world.grid, here, goal)
            }


@pytest.mark.parametrize("options", [{}, {"aspect": 0.3, "arena": 4, "walls": 1}])
def test_1000_mazes_are_whole_fresh_and_solvable_in_time(options):
    worlds = started(1000, n_agents=2, **options)
    for world in map(worlds.world, range(1000)):
        assert label(world.grid != WALL)[1] == 1
        starts, goals = (cells(world, rows, worlds.task.arena) for rows in (world.agents, world.objects))
        for start, goal in zip(starts, goals, strict=True):
            assert 1 <= moves_from(world.grid, start)[goal] <= worlds.task.distance <= worlds.task.max_cycles
    first = {grid.tobytes() for grid in worlds.grids}
    worlds.reset()
    assert len(first | {grid.tobytes() for grid in worlds.grids}) > 1990


def test_walls_range_from_a_hall_to_a_maze_without_loops():
    assert not started(walls=0).grids[0, 1:-1, 1:-1].any()
    for floor in started(50, walls=1).grids != WALL:
        assert (floor[1:] & floor[:-1]).sum() + (floor[:, 1:] & floor[:, :-1]).sum() == floor.sum() - 1


def test_goals_lie_on_marked_cells_and_starts_are_even_within_the_distance():
    worlds = started(8, n_agents=1000, layout="..G.....\n", arena=10, distance=3)
    assert set(worlds.objects[..., 0].flat) == {-1.5}
    starts = Counter(worlds.agents[..., 0].flat)
    assert set(starts) == {-3.5, -2.5, -0.5, 0.5, 1.5}
    assert list(starts.values()) == pytest.approx([1600] * 5, rel=0.08)


def test_1000_agents_have_distinct_names_within_a_codecs_range():
    world = started(n_agents=1000, arena=100).world()
    assert np.array_equal(world.agents[:, NAME : NAME + 2], world.objects[:, OWNER : OWNER + 2])
    assert len(np.unique(world.objects[:, OWNER:].round(), axis=0)) == 1000
    assert np.abs(world.objects).max() <= 100


def test_a_layout_file_survives_saving_the_options(tmp_path):
    (tmp_path / "hall.txt").write_text(HALL)
    task = MazeSearch(layout=tmp_path / "hall.txt")
    assert MazeSearch.of(json.loads(json.dumps(task.as_dict()))).shape == (5, 7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layout": "#G#\n"}, "two open cells"),
        ({"layout": "..\n.?\n"}, "row 2, column 2"),
        ({"arena": 100, "cell": 0.05}, "arena / cell must be at most 1,000, not 2,000"),
    ],
)
def test_impossible_options_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        MazeSearch(**options)


@pytest.mark.parametrize("options", [{"walls": 1}, {"noise": 0.1, "own_range": 0.5}])
def test_a_lone_scripted_agent_finds_its_goal_given_time(options):
    worlds = commzoo.make_batch("MazeSearch-v0", 16, n_agents=1, max_cycles=600, **options)
    assert play(ScriptedPolicy(worlds.task, 0), worlds, 0).returns.tolist() == [1] * 16


def test_the_script_works_in_a_maze_larger_than_its_chart():
    worlds = OracleWorlds(commzoo.make_batch("MazeSearch-v0", 1, n_agents=200, arena=10), capacity=200)
    assert play(ScriptedPolicy(worlds.task, 0), worlds, 0).returns[0] > 0.85
