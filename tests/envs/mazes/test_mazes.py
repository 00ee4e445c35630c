import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from commzoo.envs.mazes.env import MazeEnv
from commzoo.envs.mazes.maze import Maze
from commzoo.envs.mazes.mdp import greedy
from commzoo.errors import UsageError
from commzoo.pretrain.bases import sample

RIGHT, UP, LEFT, DOWN = range(4)


@pytest.mark.parametrize(
    ("name", "options", "states", "steps"),
    [
        ("TwoRoom", {}, 57, 8.9286),
        ("Obstacles", {}, 64, 8.1746),
        ("ThreeRoom", {}, 4528, 100.406),
        ("FourRoom", {}, 104, 10.8738),
        ("FourRoom", {"task": "b"}, 104, 8.0971),
        ("FourRoom", {"task": "c"}, 104, 7.6275),
        ("FourRoom", {"task": "d"}, 104, 7.6275),
        ("Maze", {"layout": "..\n#G"}, 3, 1.5 / 0.9),
    ],
)
def test_known_optimal_steps(name, options, states, steps):
    env = gymnasium.make(f"commzoo/{name}-v0", **options).unwrapped
    assert env.observation_space.n == states
    assert env.mdp.least_steps(env.max_cycles) == pytest.approx(steps, abs=6e-5)
    check_env(env)


def test_a_bare_import_registers_the_ids_and_stays_light():
    code = (
        "import sys, gymnasium, commzoo; gymnasium.spec('commzoo/TwoRoom-v0');"
        "assert not {'torch', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_value_iteration_by_hand():
    q = Maze("..G\n", chance=0.5).mdp.value_iteration(0.8)
    near = 50 / (1 - 0.4)
    far = 0.4 * near / (1 - 0.4)
    assert q[:, RIGHT] == pytest.approx([far, near, 0])
    assert q[1, UP] == pytest.approx(0.8 * near)


def test_values_far_from_the_goal_keep_their_precision():
    mdp = Maze("." * 300 + "G\n", chance=1).mdp
    policy = greedy(mdp.value_iteration(0.5))
    values = mdp.discounted(policy, (policy * mdp.reward).sum(axis=1), 0.5)
    assert values[0] == pytest.approx(100 * 0.5**299, rel=1e-9, abs=0)
    assert mdp.score(policy, 1000) == pytest.approx((150.5, 1, 100))


def test_a_horizon_caps_steps_and_success():
    mdp = Maze("....G\n", chance=1).mdp
    assert mdp.least_steps(2) == pytest.approx((1 + 2 + 2 + 2) / 4)
    assert mdp.most_reward(2) == pytest.approx(50)
    assert mdp.score(np.eye(4)[[RIGHT] * 5], 2) == pytest.approx((1.75, 0.5, 50))
    assert mdp.score(np.eye(4)[[LEFT] * 5], 70) == pytest.approx((70, 0, 0))


def test_the_env_plays_what_its_tables_say():
    env = MazeEnv(".~X\n..G", max_cycles=10)
    samples = sample(env, 5000, 100)
    assert samples.model.moves.toarray() == pytest.approx(env.mdp.moves.toarray(), abs=0.04)
    assert samples.model.reward == pytest.approx(env.mdp.reward, abs=3)
    expected = env.mdp.score(np.full((6, 4), 0.25), 10)
    assert len(samples) / 5000 == pytest.approx(expected.steps, rel=0.03)
    assert samples.reward.sum() / 5000 == pytest.approx(expected.reward, rel=0.04)


def test_rewards_endings_and_success_on_the_last_step():
    env = MazeEnv(".XG\n", chance=1, max_cycles=3)
    env.reset(options={"state": 0})
    steps = [env.step(action)[:4] for action in (RIGHT, UP, np.int64(RIGHT))]
    assert steps == [(1, -10, False, False), (1, 0, False, False), (2, 100, True, False)]
    with pytest.raises(UsageError, match="reset"):
        env.step(LEFT)
    env = MazeEnv(".XG\n", chance=1, max_cycles=2, reward_free=True)
    env.reset(options={"state": 0})
    assert [env.step(RIGHT)[:4] for _ in range(2)] == [(1, 0, False, False), (2, 0, False, True)]


def test_the_picture_follows_the_agent():
    env = MazeEnv("...\n..G", render_mode="rgb_array")
    for state, side in ((0, -1), (4, 1)):
        env.reset(options={"state": state})
        rows, _ = np.nonzero((env.render() == (0x00, 0x72, 0xB2)).all(axis=-1))
        assert np.sign(rows.mean() - 200) == side


@pytest.mark.parametrize(
    "saved", [b"#..\r\n~.G\r\n", b"\xef\xbb\xbf#..\n~.G", b"#..  \n~.G\t\n", b"\n\n#..\n\n~.G\n \n"]
)
def test_untidy_files_read_as_the_clean_one(tmp_path, saved):
    (tmp_path / "my.txt").write_bytes(saved)
    env = gymnasium.make("commzoo/Maze-v0", layout=tmp_path / "my.txt").unwrapped
    assert np.array_equal(env.maze.cells, Maze("#..\n~.G\n").cells)


def test_a_layouts_path_may_start_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "my.txt").write_text("..G")
    assert MazeEnv("~/my.txt").observation_space.n == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layout": "...\n..\n..G"}, "row 2, column 3"),
        ({"layout": "...\n.?G"}, "row 2, column 2: unknown symbol"),
        ({"layout": "...\n..."}, "has no goal; .* --goal 0 0"),
        ({"layout": "..#G\n..##"}, "row 1, column 4: this goal is walled off"),
        ({"layout": "GG\n"}, "nowhere to start"),
        ({"layout": "tworoom"}, "did you mean 'two_room'"),
        ({"layout": "two_room", "chanse": 1}, "did you mean 'chance'"),
        ({"layout": "two_room", "chance": 0}, "at least 0.01"),
        ({}, "'layout' is required"),
    ],
)
def test_bad_mazes_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        gymnasium.make("commzoo/Maze-v0", **options)


@pytest.mark.parametrize("action", [-1, 4, 1.5, "up"])
def test_bad_actions_are_refused(action):
    env = MazeEnv("two_room")
    env.reset()
    with pytest.raises(UsageError, match="action must be"):
        env.step(action)
