import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.wrappers import TransformReward

from commzoo.agents.linear import SoftmaxIteration
from commzoo.agents.linear.planning import Planner
from commzoo.envs.grids.generators import build_rooms, grow_maze
from commzoo.envs.grids.layout import FREE, GOAL, WALL, Layout, as_text
from commzoo.envs.mazes.env import MazeEnv
from commzoo.envs.mazes.mdp import greedy
from commzoo.envs.rng import streams
from commzoo.jobs import rpi_defaults
from commzoo.jobs.rpi import rpi
from commzoo.jobs.rpi_score import exact_model
from commzoo.pretrain import bases


def generated(kind, side, seed=500):
    rng, grid = np.random.default_rng(seed), np.zeros((side, side), np.uint8)
    if kind == "rooms":
        build_rooms(grid, streams(seed, 1)[0], 3)
    elif kind == "corridors":
        grow_maze(grid, streams(seed, 1)[0], 1.0, np.zeros(grid.size, np.int32))
    else:
        grid = Layout(as_text(np.where(rng.random(grid.shape) < 0.3, WALL, FREE))).cells.copy()
    grid.flat[rng.choice(np.flatnonzero(grid == FREE))] = GOAL
    return as_text(grid)


@pytest.mark.parametrize("kind", ["rooms", "corridors", "clutter"])
def test_the_defaults_come_within_a_tenth_of_optimal(kind):
    result = rpi(maze=generated(kind, 33))
    assert result["mean_steps"] <= 1.1 * result["optimal_steps"]


@pytest.mark.parametrize("hall", [".....X" + "." * 14, "..X..X..X" + "." * 30])
def test_the_discount_makes_a_far_goal_worth_the_penalties_on_the_way(hall):
    chosen, low = (rpi(maze=hall + "G\n", discount=discount) for discount in (None, 0.8))
    assert chosen["mean_steps"] == pytest.approx(chosen["optimal_steps"])
    assert chosen["mean_return"] == pytest.approx(chosen["optimal_return"])
    assert low["discount"] == 0.8
    assert low["success"] < 0.95


def test_the_slides_mazes_keep_their_small_plain_basis():
    result = rpi(maze="two_room")
    assert (result["dim"], result["lookahead"], result["discount"]) == (20, False, 0.8)


def test_given_options_stand():
    maze = generated("corridors", 17)
    assert rpi(maze=maze)["lookahead"]
    fixed, plain = rpi(maze=maze, dim=5, learner_options={"iterations": 15}), rpi(maze=maze, lookahead=False)
    assert (fixed["dim"], fixed["lookahead"], plain["lookahead"]) == (5, False, False)
    assert plain["dim"] > 127 // 5
    assert plain["mean_steps"] <= 1.1 * plain["optimal_steps"]


def test_a_run_resumes_with_the_basis_that_it_chose(tmp_path, monkeypatch):
    whole = rpi(maze=generated("corridors", 17), out=tmp_path)
    assert bases.load(tmp_path).vectors.shape == (127, 4, whole["dim"])
    (tmp_path / "result.json").unlink()
    monkeypatch.delattr(bases.Method, "fit")
    assert rpi(resume=tmp_path) == whole


def test_the_default_policy_walks_along_the_cliff():
    assert rpi(env="CliffWalking-v1", walks=20, length=2000)["mean_steps"] == 13


def test_sampling_goes_on_until_every_visited_state_has_a_way_to_the_goal():
    env = MazeEnv("G.G.G.G.G.G" + "." * 50 + "\n")
    first, enough = bases.sample(env, 300, 3), rpi_defaults.enough_samples(env, 3, 0)
    success = [Planner(each, 200).score(Planner(each, 200).plan(0.9)).success for each in (first, enough)]
    assert rpi_defaults.goals_seen(first) >= 20
    assert success[0] < 0.99
    assert success[1] == pytest.approx(1)


def test_the_plan_is_the_one_that_value_iteration_finds():
    planner = Planner(bases.sample(MazeEnv("..X..\n.~#..\n....G\n"), 200), 100)
    assert planner.plan(0.9) == pytest.approx(greedy(planner.model.value_iteration(0.9)))


def test_few_landmarks_still_lead_into_the_goals_dead_end():
    env = MazeEnv("." * 61 + "\n" + "#" * 30 + "." + "#" * 30 + "\n" + "#" * 30 + "G" + "#" * 30 + "\n")
    samples = bases.sample(env, 300)
    vectors = bases.fit("geodesic", samples, dim=8, landmarks=8).looking_ahead(samples).vectors
    policy = SoftmaxIteration().fit(vectors, samples)
    assert env.mdp.score(policy.probabilities, 100).success == pytest.approx(1)


class Generous(FrozenLakeEnv):
    """Pays twice what its table says."""

    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, 2 * reward, *rest


@pytest.mark.parametrize(
    "make", [Generous, lambda **options: TransformReward(FrozenLakeEnv(**options), lambda reward: 2 * reward)]
)
def test_an_env_that_departs_from_its_table_is_played(make, monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Own-v0", EnvSpec("Own-v0", make, kwargs={"is_slippery": False}))
    result = rpi(env="Own-v0", walks=1000)
    assert (result["exact"], result["mean_return"], result["return_standard_error"]) == (False, 2, 0)
    assert (result["mean_steps"], result["success"], result["episodes"]) == (6, 1, 1000)
    assert "optimal_return" not in result


def test_a_fickle_passenger_is_not_in_taxis_table():
    assert exact_model(gymnasium.make("Taxi-v4", fickle_passenger=True)) is None


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Taxi-v4", {"is_rainy": True}),
        ("CliffWalking-v1", {"is_slippery": True}),
        ("FrozenLake-v1", {"success_rate": 0.7, "reward_schedule": (5, -3, -1)}),
        ("commzoo/FourRoom-v0", {"task": "c", "chance": 0.7}),
    ],
)
def test_an_exact_figure_is_what_play_gives(name, options):
    env = gymnasium.make(name, **options)
    mdp = exact_model(env)
    policy = greedy(mdp.value_iteration(0.95))
    played = bases.sample(env, 300, 50, policy=lambda state, rng: rng.choice(np.flatnonzero(policy[state])))
    returns = np.bincount(np.cumsum(played.first) - 1, played.reward)
    error = returns.std() / np.sqrt(300)
    assert mdp.score(policy, 50).reward == pytest.approx(returns.mean(), abs=4 * error + 1e-3)
