import json

import gymnasium
import numpy as np
import pytest

from commzoo.cli import main
from commzoo.errors import UsageError
from commzoo.jobs.rpi import rpi
from commzoo.pretrain import bases


@pytest.mark.parametrize(("maze", "least"), [("two_room", 8.9286), ("obstacles", 8.1746)])
def test_the_command_prints_json_within_five_percent_of_optimal(capsys, maze, least):
    assert main(["rpi", "--maze", maze, "--basis", "geodesic", "--dim", "20", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["optimal_steps"] == pytest.approx(least, abs=1e-4)
    assert least - 1e-4 <= result["mean_steps"] <= 1.05 * least


def test_proto_value_functions_under_lspi_need_more_than_twenty_on_two_room():
    steps = [rpi(maze="two_room", basis="pvf", learner="lspi", dim=dim)["mean_steps"] for dim in (20, 40)]
    assert steps[1] < 1.05 * 8.9286 < steps[0]


def test_a_saved_basis_serves_another_task_but_no_other_walls(tmp_path):
    rpi(maze="four_room_a", basis="state2vec", dim=30, free_walks=300, out=tmp_path / "basis")
    assert rpi(maze="four_room_b", basis=str(tmp_path / "basis"))["success"] >= 0.95
    with pytest.raises(UsageError, match="is a basis for 13 x 13 maze"):
        rpi(maze="two_room", basis=str(tmp_path / "basis"))
    with pytest.raises(UsageError, match="frozen"):
        rpi(maze="four_room_b", basis=str(tmp_path / "basis"), dim=5)
    with pytest.raises(UsageError, match="nothing was overwritten"):
        rpi(maze="two_room", out=tmp_path / "basis")


def test_toy_text_envs_are_scored_by_their_tables():
    lake = rpi(env="FrozenLake-v1", env_options={"is_slippery": False}, dim=10, walks=1000)
    assert (lake["mean_steps"], lake["optimal_steps"], lake["mean_return"]) == (6, 6, 1)
    taxi = next(name for name in gymnasium.registry if name.startswith("Taxi"))
    result = rpi(env=taxi)
    assert result["optimal_return"] == pytest.approx(7.93)
    assert result["mean_return"] > 7.5
    assert result["exact"]


def test_default_sampling_goes_on_until_goals_are_seen_but_a_given_number_stands():
    corridor = "." * 60 + "G\n"
    few, enough = (rpi(maze=corridor, length=10, walks=walks) for walks in (300, None))
    assert few["samples"] <= 3000
    assert few["goals_seen"] < 20 <= enough["goals_seen"]


class Ladder(gymnasium.Env):
    """Publishes no table. Action 1 climbs and action 0 falls to the bottom; each step costs 1."""

    observation_space, action_space = gymnasium.spaces.Discrete(5), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rung = 0
        return 0, {}

    def step(self, action):
        self.rung = (self.rung + 1) * action
        return self.rung, -1.0, self.rung == 4, False, {}


class Constant(bases.Method):
    def embed(self, graph, samples):
        return np.ones((graph.shape[0], 1))


def test_a_users_env_and_basis(monkeypatch):
    monkeypatch.setitem(
        gymnasium.registry, "Ladder-v0", gymnasium.envs.registration.EnvSpec("Ladder-v0", Ladder)
    )
    result = rpi(env="Ladder-v0", basis=f"{__name__}:Constant", walks=10, length=200)
    assert (result["mean_return"], result["goals_seen"]) == (-4, 10)
    assert (result["exact"], result["mean_steps"], result["success"]) == (False, 4, 1)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "give either a maze"),
        ("--maze two_room --basis pfv", "did you mean 'pvf'"),
        ("--maze two_room --learner lsp", "did you mean 'lspi'"),
        ("--maze two_room --dim 0", "dim must be from 1"),
        ("--maze two_room --discount 1", "discount must be from 0 to 0.9999"),
        ("--maze two_room --basis node2vec --basis-options pp=1", "did you mean 'p'"),
        ("--maze two_room --walks 1000000", "limit of 10,000,000 samples"),
        ("--maze missing.txt", "cannot read layout"),
        ("--maze three_room --basis struc2vec", "at most 1,000 states"),
        ("--maze three_room --basis graphwave", "at most 2,000 states"),
        ("--maze three_room --basis node2vec --basis-options walks=100", "lower the basis's walks"),
        ("--env CartPole-v1", "needs Discrete observations"),
        ("--maze two_room --env-options layout=obstacles", "set the same thing"),
        ("--maze two_room --dim 10 --basis-options dim=30", "set the same thing"),
        ("--maze two_room --discount 0.9 --learner-options discount=0.1", "set the same thing"),
        ("--maze two_room --basis state2vec --graph weighted", "not built from a graph"),
        ("--env FrozenLake-v1 --env-options desc=3", "cannot make"),
        ("--env FrozenLake-v1 --goal 1 1", "a cell of a --maze"),
        ("--maze two_room --goal 1 1 --env-options goal=[1,2]", "set the same thing"),
        ("--env Nothing-v0", "cannot make"),
        ("--env FrozenLake-v1 --graph weighted", "need one of commzoo's mazes"),
    ],
)
def test_bad_input_gets_one_line(capsys, words, message):
    assert main(["rpi", *words.split()]) == 2
    out, error = capsys.readouterr()
    assert (out, error.count("\n")) == ("", 1)
    assert message in error
