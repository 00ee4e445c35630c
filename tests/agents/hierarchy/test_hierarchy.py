import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import shortest_path

import commzoo
from commzoo.agents.algorithms.ppo import PPO, PPOOptions
from commzoo.agents.evaluation import play
from commzoo.agents.hierarchy.manager import EXPLORE, WAIT
from commzoo.agents.hierarchy.practice import Practice
from commzoo.agents.hierarchy.skills import Skills, arrived
from commzoo.agents.trainer import Stage
from commzoo.envs.grids.walking import MOVES
from commzoo.envs.mazes.maze import Maze
from commzoo.envs.registry import make_task
from commzoo.errors import UsageError
from commzoo.jobs.setup.assembly import assembly
from commzoo.jobs.setup.hierarchy import HierarchyOptions
from commzoo.jobs.setup.learning import Learning
from commzoo.pretrain.bases.graph import true_graph

ROOMS = "#########\n#...#...#\n#.#.#.#.#\n#.#...#.#\n#########"
PLAIN = {"n_agents": 4, "own_range": 2.0, "sense_range": 2.0, "n_objects": 4, "max_cycles": 50}


@pytest.fixture(scope="module")
def skills():
    worlds = commzoo.make_batch("Forage-v0", 64, **PLAIN)
    torch.manual_seed(0)
    skills = Skills(worlds.task, 32)
    stage = Stage(skills, Practice(worlds, skills), PPO, PPOOptions(minibatch=512), 150_000, seed=0)
    while not stage.finished:
        stage.update()
    return skills


def test_learned_skills_reach_a_place_and_hold_it_and_exploring_moves_on(skills):
    worlds = commzoo.make_batch("Forage-v0", 32, **PLAIN)
    own, exploring = worlds.reset(1).obs["self"], np.tile([True, False, False, False], (32, 1))
    places, reached, speed = np.zeros((32, 4, 2), np.float32), False, 0
    for t in range(40):
        own = worlds.step(skills(skills.observations(own, exploring, places), np.full(32, t == 0))).obs[
            "self"
        ]
        reached, speed = (
            reached | arrived(worlds.task, own, places),
            speed + np.linalg.norm(own[:, 0, 2:4], axis=1),
        )
    assert reached[:, 1:].mean() > 0.9 and np.linalg.norm(own[:, 1:, :2], axis=2).mean() < 0.1
    assert speed.mean() / 40 > 0.5 and np.linalg.norm(own[:, 0, :2], axis=1).mean() > 0.3


@pytest.mark.parametrize("reader", ["set", "latent"])
def test_a_manager_learns_to_point_at_its_own_food_and_leaves_the_skills_alone(skills, tmp_path, reader):
    skills.save(tmp_path)
    options = {"agent": "hierarchical", "hierarchy": {"skills": tmp_path}, "comms": "none", "reader": reader}
    config = Learning(env_options=PLAIN, worlds=64, steps=70_000, ppo={"minibatch": 128}, **options)
    trainer = assembly(config, config.scheme()).trainer()
    worlds = config.batch(config.scheme(), 32)
    before = play(trainer.team, worlds, seed=1).returns.mean()
    trainer.team.reseed(0)
    while not trainer.finished:
        trainer.update()
    after = play(trainer.team, worlds, seed=1).returns.mean()
    assert after > 2 * before and after > 1.8
    torch.testing.assert_close(trainer.team.skills.weights.state_dict(), skills.weights.state_dict())


def test_skills_serve_another_task_with_the_same_body_and_no_other(skills, tmp_path):
    skills.save(tmp_path)
    loaded = Skills.load(tmp_path, make_task("Track-v0"))
    torch.testing.assert_close(loaded.weights.state_dict(), skills.weights.state_dict())
    for task in (make_task("Rescue-v0"), make_task("Track-v0", continuous=True)):
        with pytest.raises(UsageError, match="are for"):
            Skills.load(tmp_path, task)


@pytest.mark.parametrize(
    ("member", "value"), [("body", 0), ("body", 6), ("stride", 0), ("beacons", (4,)), ("beacons", 2)]
)
def test_a_mistake_in_what_a_task_declares_for_a_hierarchy_is_named(member, value):
    task = type("Mine", (type(make_task("Forage-v0")),), {member: value})()
    with pytest.raises(UsageError, match=f"Mine: {member} must"):
        Skills(task, 8)


def test_orders_last_their_span_at_most_and_teammates_follow_different_ones():
    config = Learning(env="Rescue-v0", agent="hierarchical", hierarchy={"span": 4})
    worlds = config.batch(config.scheme(), 8)
    team = assembly(config, config.scheme()).team(worlds, 0)
    view, fresh, history = worlds.reset(0), np.ones(8, bool), []
    for _ in range(45):
        before = team.orders.copy()
        actions, due, _ = team.act(view.obs, fresh)
        assert due[fresh].all() and (not before.size or (team.orders == before)[~due].all())
        assert (team.orders < team.fixed + view.obs["mask"].sum(2))[due].all()
        exits = view.obs["self"][..., :2] + view.obs["self"][..., -2:]
        assert np.allclose(
            team.goals[team.orders == WAIT + 1][:, :2], exits[team.orders == WAIT + 1], atol=1e-5
        )
        step = worlds.step(actions)
        view, fresh = step.view, step.ended
        history.append(due)
    history = np.array(history)
    assert np.lib.stride_tricks.sliding_window_view(history, 4, axis=0).any(-1).all()
    assert (history.any(2) & ~history.all(2)).any() and 0.25 < history.mean() < 0.6
    assert ((team.orders == EXPLORE).any(1) & (team.orders > WAIT).any(1)).any()


def test_an_order_follows_a_moving_object():
    options = {"noise": 0.0, "blind_range": 0.0, "sense_range": 3.0}
    config = Learning(env="Track-v0", env_options=options, agent="hierarchical", comms="none")
    worlds = config.batch(config.scheme(), 1)
    team, view = assembly(config, config.scheme()).team(worlds, 0), worlds.reset(0)
    for t in range(5):
        actions = team(view.obs, np.array([t == 0]))
        goals = team.goals[team.orders >= team.fixed]
        assert len(goals) and (goals[:, None] == worlds.world().objects).all(2).any(1).all()
        view = worlds.step(actions).view


@pytest.mark.parametrize(("basis", "share"), [("successor", 1), ("state2vec", 0.9)])
def test_a_basis_takes_shortest_ways_between_any_cells(basis, share):
    task, maze = make_task("MazeSearch-v0", layout=ROOMS), Maze(ROOMS, reward_free=True)
    navigator = HierarchyOptions(basis=basis, dim=8).navigator(task, seed=0)
    starts, goals = np.indices((len(maze.places),) * 2).reshape(2, -1)
    least = shortest_path(true_graph(maze), unweighted=True)[starts, goals]

    def centres(cells):
        return (cells - (np.array(task.shape) - 1) / 2)[:, ::-1] * [1, -1] * task.pitch

    here, steps = maze.places[starts], 0
    for _ in range(20):
        actions, possible = navigator(centres(here), centres(maze.places[goals]))
        here, steps = here + MOVES[actions], steps + (actions > 0)
        assert possible.all()
    assert (steps == least).mean() >= share
