import gymnasium
import numpy as np
import pytest

from commzoo.agents.linear import LEARNERS, Lspi, QLearning, SoftmaxIteration
from commzoo.agents.linear.successor import SuccessorFeatures, successor_representation
from commzoo.envs.mazes.env import FourRoomEnv, MazeEnv
from commzoo.envs.mazes.mdp import greedy
from commzoo.envs.mazes.samples import Samples
from commzoo.errors import UsageError
from commzoo.pretrain import bases


def score(env, policy):
    return env.mdp.score(policy.probabilities, env.max_cycles)


@pytest.fixture(scope="module")
def explored():
    return bases.sample(FourRoomEnv(reward_free=True), 300)


@pytest.fixture(scope="module")
def tasks():
    return [(env, bases.sample(env, 300, 50, seed)) for seed, env in enumerate(map(FourRoomEnv, "abcd"), 1)]


@pytest.mark.parametrize("learner", [Lspi(ridge=1e-9), QLearning(epochs=500)])
@pytest.mark.parametrize(("ends", "value"), [(True, 1), (False, 1 / (1 - 0.8))])
def test_only_termination_stops_the_bootstrap(learner, ends, value):
    zero = np.zeros(1, int)
    samples = Samples((1, 1), zero, zero, np.ones(1), zero, np.array([ends]), np.array([True]))
    assert learner.fit(np.ones((1, 1)), samples).scores[0, 0] == pytest.approx(value, rel=1e-4)


@pytest.mark.parametrize("learner", [Lspi(ridge=1e-9), QLearning()])
@pytest.mark.parametrize("pairs", [False, True])
def test_tabular_features_give_the_optimal_values(learner, pairs):
    env = MazeEnv(".X.\n..G", chance=1)
    vectors = np.eye(24).reshape(6, 4, 24) if pairs else np.eye(6)
    found = learner.fit(vectors, bases.sample(env)).scores
    assert found == pytest.approx(env.mdp.value_iteration(0.8), abs=1e-3)


def test_lspi_ends_at_the_fixed_point_of_sample_by_sample_lstdq():
    samples = bases.sample(MazeEnv("two_room"), 30)
    vectors = bases.fit("geodesic", samples, dim=30).vectors
    policy = Lspi().fit(vectors, samples)
    features = np.einsum("ab,sd->sabd", np.eye(4), vectors).reshape(57, 4, -1)
    now = features[samples.state, samples.action]
    then = np.einsum("sa,sak->sk", policy.probabilities, features)[samples.after] * ~samples.ends[:, None]
    expected = np.linalg.solve(now.T @ (now - 0.8 * then) + 0.1 * np.eye(120), now.T @ samples.reward)
    assert policy.weights == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_needs_a_basis_that_knows_the_maze(name):
    env = MazeEnv("two_room")
    samples = bases.sample(env)
    dim = 10 if name == "softmax" else 20
    good, bad = (
        LEARNERS[name]().fit(bases.fit(b, samples, dim=dim).vectors, samples) for b in ("geodesic", "random")
    )
    assert score(env, good).steps < 1.05 * 8.9286 < score(env, bad).steps / 2


@pytest.mark.parametrize("discount", [0.5, 0.8, 0.95, 0.999])
def test_softmax_solves_a_long_spiral_at_any_discount(discount):
    rows = [
        "...........",
        "##########.",
        ".........#.",
        ".#######.#.",
        ".#G......#.",
        ".#########.",
        "...........",
    ]
    env = MazeEnv("\n".join(rows))
    samples = bases.sample(env, 300)
    policy = SoftmaxIteration(discount=discount).fit(bases.fit("geodesic", samples, dim=20).vectors, samples)
    assert score(env, policy).steps == pytest.approx(env.mdp.least_steps(100), rel=0.01)


def test_softmax_walks_round_a_penalty():
    env = MazeEnv("..........\n.X........\n.........G")
    samples = bases.sample(env, 300)
    policy = SoftmaxIteration().fit(bases.fit("geodesic", samples, dim=15).vectors, samples)
    assert score(env, policy).reward == pytest.approx(100)


def test_less_exploration_lets_softmax_walk_along_a_cliff():
    samples = bases.sample(gymnasium.make("CliffWalking-v1"), 20, 2000)
    wary, bold = (
        SoftmaxIteration(exploration=e, iterations=150).fit(np.eye(48), samples) for e in (0.01, 1e-4)
    )
    assert (wary(24), bold(24)) == (0, 1)  # above the start: up, or right along the edge


def test_one_state2vec_basis_serves_four_tasks(explored, tasks):
    vectors = bases.fit("state2vec", explored, dim=30).vectors
    assert min(score(env, SoftmaxIteration().fit(vectors, samples)).success for env, samples in tasks) >= 0.95


def test_one_sight_of_the_goal_is_enough_with_lookahead_but_not_for_one_hot(explored, tasks):
    ahead, learner = bases.fit("geodesic", explored, dim=100).looking_ahead(explored), Lspi(ridge=30)
    success = []
    for env, samples in tasks:
        few = samples.head(samples.ends.argmax() + 1)
        success.append([score(env, learner.fit(each, few)).success for each in (ahead.vectors, np.eye(104))])
    pretrained, tabular = np.mean(success, axis=0)
    assert tabular < 0.9 < pretrained


def test_the_successor_representation_by_hand():
    model = MazeEnv("..\n", chance=1, reward_free=True).mdp
    expected = np.linalg.inv(np.eye(2) - 0.5 * np.array([[0.75, 0.25], [0.25, 0.75]]))
    assert successor_representation(model, 0.5) == pytest.approx(expected)


def test_policy_improvement_joins_two_skills_into_a_better_one():
    left, right, both = (MazeEnv(row + "\n", chance=1) for row in ("G......", "......G", "G.....G"))
    skills = [greedy(env.mdp.value_iteration(0.8)) for env in (left, right)]
    successors = SuccessorFeatures(MazeEnv(".......\n", chance=1, reward_free=True).mdp, skills)
    policy = successors.fit(bases.sample(both))
    assert policy.weights == pytest.approx(both.maze.rewards, abs=1e-3)
    assert score(both, policy).steps == pytest.approx(both.mdp.least_steps(100))
    assert [policy(state) for state in (1, 5)] == [2, 0]


def test_divergence_and_a_foreign_basis_are_named():
    # Each step doubles the feature and never reaches a state that corrects it.
    zero = np.zeros(100, int)
    samples = Samples((2, 1), zero, zero, np.ones(100), zero + 1, zero > 0, zero == 0)
    with pytest.raises(UsageError, match="diverged"):
        QLearning(discount=0.99, epochs=200).fit(np.array([[1.0], [2.0]]), samples)
    with pytest.raises(UsageError, match="does not fit 2 states"):
        Lspi().fit(np.eye(3), samples)
