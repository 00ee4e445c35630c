import json
import subprocess
import sys
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch
from scipy import linalg, sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import pdist

from commzoo.envs.mazes.env import MazeEnv
from commzoo.envs.mazes.maze import Maze
from commzoo.errors import UsageError
from commzoo.pretrain import bases
from commzoo.pretrain.bases import spectrum
from commzoo.pretrain.bases.geodesic import Geodesic
from commzoo.pretrain.bases.graph import laplacian, sampled_graph, slide_values, smoothness, true_graph
from commzoo.pretrain.bases.graphwave import GraphWave
from commzoo.pretrain.bases.node2vec import Node2Vec
from commzoo.pretrain.bases.state2vec import State2Vec
from commzoo.pretrain.bases.struc2vec import Struc2Vec

QUICK = {"vgae": {"epochs": 60}}


@pytest.fixture(scope="module")
def samples():
    return bases.sample(MazeEnv("two_room"))


def room(side):
    return true_graph(Maze(("." * side + "\n") * side, reward_free=True))


def test_the_smoothness_table():
    env = MazeEnv("obstacles")
    values, estimated = slide_values(env.maze), sampled_graph(bases.sample(env))
    assert estimated.nnz == 2 * 112
    assert smoothness(estimated, values) == pytest.approx(14831.7198, abs=1e-4)
    assert smoothness(true_graph(env.maze), values) == pytest.approx(5705.6552, abs=1e-4)


class Clock(gymnasium.Env):
    """Shows 5 + 10 x episode + step. Even episodes terminate, and odd ones are truncated, after 3 steps."""

    observation_space, action_space = (
        gymnasium.spaces.Discrete(60, start=5),
        gymnasium.spaces.Discrete(2, start=7),
    )
    episode = -1

    def reset(self, *, seed=None, options=None):
        self.episode, self.t = self.episode + 1, 0
        return 5 + 10 * self.episode, {}

    def step(self, action):
        assert action in (7, 8)
        self.t += 1
        over, odd = self.t == 3, self.episode % 2 == 1
        return 5 + 10 * self.episode + self.t, 1.0, over and not odd, over and odd, {}


def test_no_sample_crosses_a_reset_and_truncation_is_no_end():
    samples = bases.sample(Clock(), 2)
    assert samples.state.tolist() == [0, 1, 2, 10, 11, 12]
    assert samples.after.tolist() == [1, 2, 3, 11, 12, 13]
    assert np.flatnonzero(samples.ends).tolist() == [2]
    assert np.flatnonzero(samples.first).tolist() == [0, 3]


def test_no_context_crosses_a_walk():
    """With walks of one word there is no pair, so nothing may be learned, however long the training."""
    tokens, weights = np.arange(40) % 4, np.ones(5)
    short, long = (State2Vec(epochs=n).train(tokens, np.arange(40), 4, weights, True) for n in (1, 9))
    assert np.array_equal(short, long)
    assert not np.allclose(short, State2Vec().train(tokens, np.arange(0, 40, 2), 4, weights, True))


@pytest.mark.parametrize("name", bases.BASES)
def test_a_basis_ignores_reward_and_repeats_with_its_seed(name, samples):
    before = torch.get_rng_state()
    first = bases.fit(name, samples, dim=7, **QUICK.get(name, {})).vectors
    again = bases.fit(name, replace(samples, reward=-samples.reward), dim=7, **QUICK.get(name, {})).vectors
    assert first.shape == (57, 57 if name == "one-hot" else 7)
    assert np.array_equal(first, again)
    assert np.square(first).sum(axis=1).mean() == pytest.approx(1)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("name", ["geodesic", "pvf", "node2vec", "state2vec", "vgae"])
def test_near_states_get_near_vectors(name, samples):
    hops = dijkstra(sampled_graph(samples))[np.triu_indices(57, 1)]
    vectors = bases.fit(name, samples, dim=5, **QUICK.get(name, {})).vectors
    assert np.corrcoef(hops, pdist(vectors))[0, 1] > 0.6


@pytest.mark.parametrize("name", [name for name in bases.BASES if name not in ("one-hot", "random")])
def test_a_small_graph_in_pieces_leaves_unvisited_states_at_zero(name):
    samples = bases.sample(Clock(), 2)
    vectors = bases.fit(name, samples, dim=30, **QUICK.get(name, {})).vectors
    assert vectors.shape == (60, 30)
    assert np.flatnonzero(vectors.any(axis=1)).tolist() == [0, 1, 2, 3, 10, 11, 12, 13]


def test_node2vec_steps_follow_p_and_q():
    # Having gone from 0 to 1: back to 0, on to 2, which touches 0, or away to 3.
    edges = sparse.csr_array(([1.0] * 4, ([0, 0, 1, 1], [1, 2, 2, 3])), shape=(4, 4), dtype=float)
    paths = Node2Vec(p=0.5, q=4, walks=500).paths((edges + edges.T).tocsr())
    third = paths[:, 2:][(paths[:, :-2] == 0) & (paths[:, 1:-1] == 1)]
    assert np.bincount(third) / len(third) == pytest.approx(np.array([2, 0, 1, 0.25]) / 3.25, abs=0.01)


def test_node2vec_shares_few_negatives_because_that_keeps_it_smooth():
    graph = room(20)
    usual, shared = (Node2Vec(walks=3, **options).embed(graph, None) for options in ({}, {"sharing": 10}))
    rough = [sum(smoothness(graph, axis) for axis in linalg.orth(vectors).T) for vectors in (usual, shared)]
    assert rough[0] < 0.9 * rough[1]


def test_the_discount_of_state2vec_sharpens_its_neighbourhoods():
    samples = bases.sample(MazeEnv("." * 20 + "\n", chance=1, reward_free=True))

    def likeness(discount):
        vectors = State2Vec(discount=discount).fit(samples).vectors
        return np.diag(np.corrcoef(vectors), 3).mean()

    assert likeness(0.5) < likeness(1.0) - 0.2
    assert State2Vec(pairs=True).fit(samples).vectors.shape == (20, 4, 20)


def test_proto_value_functions_of_a_corridor_are_cosines():
    vectors = bases.fit("pvf", bases.sample(MazeEnv("." * 9 + "G\n")), dim=4).vectors
    cosines = np.cos(np.outer(np.arange(10) + 0.5, np.arange(4)) * np.pi / 10)
    assert np.abs(vectors / vectors[0]) == pytest.approx(np.abs(cosines / cosines[0]))


def test_repeated_eigenvalues_give_the_same_vectors_from_either_solver(monkeypatch):
    matrix = laplacian(room(12))
    values, dense = spectrum.lowest(matrix, 7)  # the cut falls inside a pair
    assert values[1] == pytest.approx(values[2])
    monkeypatch.setattr(spectrum, "_DENSE", 0)
    assert spectrum.lowest(matrix, 7).vectors == pytest.approx(dense, abs=1e-8)


def test_a_square_room_has_the_same_basis_in_two_processes(tmp_path):
    layout = ("." * 35 + "\n") * 35  # large enough for the sparse solver
    code = (
        "from commzoo.envs.mazes.env import MazeEnv; from commzoo.pretrain import bases;"
        f"basis = bases.fit('pvf', bases.sample(MazeEnv({layout!r}, reward_free=True), 1000))"
    )
    subprocess.run([sys.executable, "-c", f"{code}; basis.save({str(tmp_path)!r})"], check=True)
    here = {}
    exec(code, here)
    assert bases.load(tmp_path).vectors == pytest.approx(here["basis"].vectors, abs=1e-9)


def test_geodesic_factors_its_kernel_exactly_or_from_landmarks(samples):
    graph = room(16)
    kernel = (1 - 20 / 256) ** dijkstra(graph)
    whole = Geodesic(dim=256, jitter=0).embed(graph, samples)
    assert whole @ whole.T == pytest.approx(kernel)
    rough = Geodesic(dim=60, jitter=0, landmarks=120).embed(graph, samples)
    assert np.abs(rough @ rough.T - kernel).mean() < 0.01


def test_jitter_tells_twin_dead_ends_apart():
    samples = bases.sample(MazeEnv("#######.\nG.......\n#######."))
    gaps = [
        np.abs(v[0] - v[-1]).max() for v in (Geodesic(dim=3, jitter=j).fit(samples).vectors for j in (0, 0.1))
    ]
    assert gaps[0] < 1e-9 < 1e-4 < gaps[1]


def test_graphwave_is_the_characteristic_function_of_heat(samples):
    graph = room(4)
    heat = linalg.expm(-2 * laplacian(graph, normalised=True).toarray())
    expected = np.exp(50j * heat).mean(axis=0)
    found = GraphWave(dim=6, scale=2).embed(graph, samples)
    assert found[:, 2] + 1j * found[:, 3] == pytest.approx(expected)


def test_struc2vec_distances_by_hand_and_roles_in_its_vectors(samples):
    path = true_graph(Maze("....G\n"))
    gaps = Struc2Vec().distances(path)
    assert gaps[:, 0, 4] == pytest.approx(0)  # mirror images
    assert gaps[:3, 0, 1] == pytest.approx([1, 2, 2])  # rings of degrees 1|2|2 against 2|1 2|2
    assert gaps[3, 0, 2] == np.inf
    vectors = Struc2Vec(dim=8).embed(room(5), samples)
    assert np.linalg.norm(vectors[0] - vectors[24]) < np.linalg.norm(vectors[0] - vectors[1]) / 2


def test_lookahead_is_the_mean_next_vector():
    samples = bases.sample(MazeEnv("..G\n", chance=0.5), 500)
    ahead = bases.fit("one-hot", samples).looking_ahead(samples).vectors
    assert ahead[1, :3] == pytest.approx(np.array([[0, 0.5, 0.5], [0, 1, 0], [0.5, 0.5, 0]]), abs=0.05)
    assert (ahead[2] == [0, 0, 1]).all()  # never tried


def test_the_wrapper_shows_each_state_as_its_vector(samples):
    basis = bases.fit("geodesic", samples)
    env = basis.wrap(gymnasium.make("commzoo/TwoRoom-v0"))
    for state in (0, 30, 0):
        observation, _ = env.reset(options={"state": state})
        assert env.observation_space.contains(observation)
        assert observation == pytest.approx(basis.vectors[state], abs=1e-6)
        observation += 1
    with pytest.raises(UsageError, match="57 states, and the env has 64"):
        basis.wrap(MazeEnv("obstacles"))


def test_files_round_trip_and_are_neither_overwritten_nor_misread(samples, tmp_path):
    basis = bases.fit("geodesic", samples).looking_ahead(samples)
    basis.save(tmp_path)
    loaded = bases.load(tmp_path)
    assert np.array_equal(loaded.vectors, basis.vectors)
    assert loaded.card == basis.card
    with pytest.raises(UsageError, match="nothing was overwritten"):
        basis.save(tmp_path)
    record = json.loads((tmp_path / "basis.json").read_text())
    for change, message in (
        ({"version": 2}, "version 2"),
        ({"shape": [3]}, "not fit"),
        ({"shape": "x"}, "damaged"),
    ):
        (tmp_path / "basis.json").write_text(json.dumps(record | change))
        with pytest.raises(UsageError, match=message):
            bases.load(tmp_path)
