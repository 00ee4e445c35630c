"""Each adapter against the batch under it, and against its library's conventions."""

import pickle
from copy import deepcopy
from functools import partial

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize
from toy_tasks import Counter, assert_same, batch, leaves

import commzoo
from commzoo.envs.policies import ScriptedPolicy
from commzoo.errors import UsageError
from commzoo.jobs.setup.env_identity import env_name
from commzoo.jobs.setup.lookup import find_env

both = pytest.mark.parametrize("talking", [False, True], ids=["bare", "comms"])
FIRST_WORLD_WINS = np.array([2, 0, 1, 0, 1, 2])


def own(obs):
    """Counter's `self`, from sets or from flat latents."""
    return obs["self"] if isinstance(obs, dict) else obs[..., :4]


@both
def test_vector_env_rows_endings_and_statistics(talking):
    env, twin = commzoo.as_vector(batch(Counter, 2, talking), statistics=True), batch(Counter, 2, talking)
    assert env.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP
    env.reset(seed=1)
    env.step(np.zeros(6, int))  # an abandoned episode must not count
    obs, info = env.reset(seed=0)
    view = twin.reset(0)
    assert env.observation_space.contains(obs) and ("bytes_sent" in info) == talking
    assert_same(own(obs), own(view.obs).reshape(6, 4))

    obs, reward, terminated, truncated, info = env.step(FIRST_WORLD_WINS)
    step = twin.step(FIRST_WORLD_WINS.reshape(2, 3))
    first = [True] * 3 + [False] * 3
    assert reward.tolist() == [1, 2, 3] * 2 and terminated.tolist() == first and not truncated.any()
    assert own(obs)[:, 2:].tolist() == [[0, 0]] * 3 + [[1, 0], [1, 1], [1, 2]]
    assert info["_final_obs"].tolist() == info["_episode"].tolist() == first and info["final_obs"][3] is None
    assert_same(leaves(info["final_obs"][2]), [array[0, 2] for array in leaves(step.final_obs)])
    for key in step.view.info:
        assert_same((info[key], info["final_info"][key]), [v.info[key].ravel() for v in step[:2]])

    env.step(np.zeros(6, int))
    _, _, terminated, truncated, info = env.step(np.zeros(6, int))
    assert (~truncated).tolist() == first and not terminated.any()
    assert info["episode"]["r"].tolist() == [0, 0, 0, 3, 6, 9]
    assert env.step(np.zeros(6, int))[4]["episode"]["l"].tolist() == [3, 3, 3, 0, 0, 0]


def test_vector_env_reports_as_gymnasiums_own():
    ours = commzoo.as_vector(batch(Counter, 1, True, n_agents=1))
    theirs = SyncVectorEnv(
        [lambda: commzoo.as_single(batch(Counter, 1, True, n_agents=1), "random")],
        autoreset_mode=AutoresetMode.SAME_STEP,
    )
    assert_same(ours.reset(seed=0), theirs.reset(seed=0))
    for action in np.array([[0], [2], [1], [0], [0], [0]]):
        results = ours.step(action), theirs.step(action)
        assert results[0][4].keys() == results[1][4].keys()
        for *_, info in results:
            info["final_obs"] = list(info.get("final_obs", []))
        assert_same(*results)


@both
def test_sb3_endings_and_statistics(talking):
    env = commzoo.as_sb3(batch(Counter, 2, talking))
    env.reset()
    obs, reward, done, infos = env.step(FIRST_WORLD_WINS)
    assert reward.tolist() == [1, 2, 3] * 2 and done.tolist() == [True] * 3 + [False] * 3
    assert own(obs)[2, 2] == 0 and own(infos[2]["terminal_observation"])[2:].tolist() == [1, 1]
    assert infos[2]["TimeLimit.truncated"] is False and "episode" not in infos[3]
    assert all(("bytes_sent" in info) == talking for info in [*infos, *env.reset_infos])
    env.step(np.zeros(6, int))
    infos = env.step(np.zeros(6, int))[3]
    assert [info.get("TimeLimit.truncated", False) for info in infos] == [False] * 3 + [True] * 3
    assert [(info["episode"]["r"], info["episode"]["l"]) for info in infos[3:]] == [(3, 3), (6, 3), (9, 3)]


def test_sb3_tools_accept_the_env():
    class Idle:
        def predict(self, obs, **_):
            return np.zeros(6, int), None

    env = VecNormalize(commzoo.as_sb3(batch(Counter, 2, True), render_mode="rgb_array"))
    returns, lengths = evaluate_policy(Idle(), env, 12, return_episode_rewards=True)
    assert sorted(returns) == [3] * 4 + [6] * 4 + [9] * 4 and lengths == [3] * 12
    assert env.render().ndim == 3 and not env.has_attr("missing")


def sb3_reset(env, seed):
    if seed is not None:
        env.seed(seed)
    return env.reset()


@pytest.mark.parametrize(
    ("build", "reset"),
    [
        (lambda: commzoo.as_vector(batch(Counter, 4, n_agents=1)), lambda e, seed: e.reset(seed=seed)[0]),
        (lambda: commzoo.as_sb3(batch(Counter, 4, n_agents=1)), sb3_reset),
    ],
    ids=["vector", "sb3"],
)
def test_copies_and_neighbouring_seeds_differ(build, reset):
    env = build()
    zero, following, one, again = (own(reset(env, seed))[:, 0] for seed in (0, None, 1, 0))
    assert_same(zero, again)
    assert len({*zero, *following, *one}) == 12


@both
def test_scripted_teammates_play_as_in_the_batch(talking):
    env = commzoo.as_single(batch("Forage-v0", 1, talking), agent=2)
    twin = batch("Forage-v0", 1, talking)
    twin = twin.inner if talking else twin  # the known sets under the latents
    for seed in (0, 1):
        team, view, total = ScriptedPolicy(twin.task, seed), twin.reset(seed), 0
        env.reset(seed=seed)
        for t in range(60):
            actions = team(view.obs, np.array([t == 0]))
            actions[0, 2] = t % 9
            obs, reward, _, _, info = env.step(t % 9)
            view, _, rewards, *_ = twin.step(actions)
            assert reward == rewards[0, 2] and info == {k: v[0, 2] for k, v in view.info.items()}
            total += rewards.sum()
        assert_same(env.batch.world().agents, twin.world().agents)
        assert_same(obs[:5] if talking else obs["self"], view.obs["self"][0, 2])
        assert total > 0 or not talking


def test_own_teammates_get_sets_latents_and_episode_starts():
    calls = []

    def teammates(obs, fresh):
        calls.append((obs, fresh.item()))
        return np.ones((1, 3), int)

    env = commzoo.as_single(batch(Counter, 1, True), teammates, agent=1)
    first, _ = env.reset(seed=0)
    assert [env.step(0)[1:4] for _ in range(3)] == [(2, False, False)] * 2 + [(2, False, True)]
    assert env.batch.world().agents[:, 3].tolist() == [1, 0, 1]
    env.reset()
    env.step(0)
    assert [fresh for _, fresh in calls] == [True, False, False, True]
    assert_same(calls[0][0]["flat"][0, 1], first)
    assert calls[0][0]["mask"].sum(-1).tolist() == [[2, 2, 2]]


def test_aec_moves_the_world_on_the_last_turn():
    env = commzoo.as_aec(batch(Counter, 1))
    env.reset(seed=0)
    turns = []
    for agent in env.agent_iter():
        obs, reward, terminated, _, _ = env.last()
        turns.append((agent[-1], obs["self"][2], reward))
        env.step(None if terminated else 2)
    assert turns == [("0", 0, 0), ("1", 0, 0), ("2", 0, 0), ("0", 1, 1), ("1", 1, 2), ("2", 1, 3)]
    assert env.links().shape == (2, 3)


TEAM = {"agent_0": 1, "agent_1": 1, "agent_2": 1}
ONE_AGENT = [(9, "agent_0 is not in Discrete"), (np.nan, "agent_0"), ([1, 1], "shape"), (None, "numeric")]
ROWS = [([1, 1], r"shape \(3,\)"), ([1, 1, 9], "agent_2"), ([1, np.nan, 1], "agent_1")]
ADAPTERS = {
    "parallel": (
        commzoo.as_parallel,
        TEAM,
        [
            ({"agent_0": 1, "agent_1": 1}, "no action was given for agent_2"),
            (TEAM | {"agent_3": 1}, "unknown agent 'agent_3'"),
            (TEAM | {"agent_1": 9}, "agent_1"),
            (TEAM | {"agent_1": [1, 1]}, "shape"),
            ([1, 1, 1], "dict"),
        ],
    ),
    "aec": (commzoo.as_aec, 1, ONE_AGENT),
    "single": (partial(commzoo.as_single, teammates="random"), 1, ONE_AGENT),
    "vector": (commzoo.as_vector, [1, 1, 1], ROWS),
    "sb3": (commzoo.as_sb3, [1, 1, 1], ROWS),
}


@both
@pytest.mark.parametrize("kind", ADAPTERS)
def test_misuse_is_refused_and_a_pickled_twin_agrees_afterwards(kind, talking):
    adapt, good, bad = ADAPTERS[kind]
    env = adapt(batch("Forage-v0", 1, talking, n_agents=3, noise=0.02))
    with pytest.raises(UsageError, match=r"reset\(\)"):
        env.step(good)
    env.reset()
    twins = [pickle.loads(pickle.dumps(env)), deepcopy(env)]
    for action, message in bad:
        with pytest.raises(UsageError, match=message):
            env.step(action)
    played = [[e.step(good) or e.last() for _ in range(4)] for e in (env, *twins)]
    assert_same(played[1:], [played[0]] * 2)


@pytest.mark.parametrize("kind", ["parallel", "single"])
def test_a_step_after_the_end_is_refused(kind):
    adapt, good, _ = ADAPTERS[kind]
    env = adapt(batch("Forage-v0", 1, n_agents=3, max_cycles=1))
    env.reset()
    env.step(good)
    with pytest.raises(UsageError, match=r"reset\(\)"):
        env.step(good)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: commzoo.as_parallel(batch(Counter, 2)), "1 world, not 2"),
        (lambda: commzoo.as_sb3(commzoo.make(Counter)), "make_batch"),
        (lambda: commzoo.as_single(batch(Counter, 1)), "no scripted policy"),
        (lambda: commzoo.as_single(batch(Counter, 1), "randon"), "did you mean 'random'"),
        (lambda: commzoo.as_single(batch(Counter, 1), "random", agent=3), "agent must be from 0 to 2"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(UsageError, match=message):
        call()


def test_sb3_sets_and_gets_attributes_of_the_chosen_envs():
    env = commzoo.as_sb3(batch(Counter, 2))
    env.set_attr("level", 0)
    env.set_attr("level", 1, indices=[0, -1])
    env.set_attr("double", lambda x: 2 * x, indices=np.int64(2))
    assert env.get_attr("level") == [1, 0, 0, 0, 0, 1]
    assert env.env_method("get_wrapper_attr", "level", indices=[5, 1]) == [1, 0]
    assert env.env_method("double", 4, indices=2) == [8]
    assert env.get_attr("action_space", 0) == [env.action_space]
    with pytest.raises(AttributeError):
        env.get_attr("double", 0)
    with pytest.raises(IndexError):
        env.get_attr("level", 6)


def test_sb3_never_changes_more_envs_than_were_chosen():
    env = commzoo.as_sb3(batch(Counter, 2), render_mode="rgb_array")
    env.seed(0)
    first, pictures = env.reset(), env.get_images()
    for call in (lambda: env.set_attr("statistics", False, [0]), lambda: env.env_method("reset", indices=0)):
        with pytest.raises(UsageError, match="some envs only"):
            call()
    assert env.get_attr("statistics", 0) == [True]
    assert_same(env.env_method("render", indices=[3, 0]), pictures[::-1])
    assert_same([obs["self"] for obs, _ in env.env_method("reset", seed=0)], list(first["self"]))


def test_an_id_with_pettingzoos_suffix_is_made_by_either_spelling():
    commzoo.register("mine_v0", Counter)
    try:
        for name in ("mine_v0", "mine-v0"):
            tasks = [commzoo.make(name).task, pettingzoo.make("parallel", name).task, find_env(name, {}).task]
            tasks.append(gymnasium.make(f"commzoo/{name}", teammates="random").unwrapped.batch.task)
            assert tasks == [Counter()] * 4 and env_name(name) == "mine-v0"
    finally:
        del pettingzoo.parallel_registry["mine-v0"], pettingzoo.aec_registry["mine-v0"]
        del gymnasium.registry["commzoo/mine-v0"], gymnasium.registry["commzoo/mine_v0"]
    with pytest.raises(UsageError, match="an id has the form"):
        commzoo.register("my task", Counter)


def test_a_list_of_frames_holds_those_since_the_last_render_or_reset():
    listed, plain = (
        gymnasium.make("commzoo/Forage-v0", render_mode=mode) for mode in ("rgb_array_list", "rgb_array")
    )
    listed.reset(seed=1), listed.step(1)
    expected = []
    for call in (lambda env: env.reset(seed=0), lambda env: env.step(1), lambda env: env.step(2)):
        call(listed), call(plain)
        expected.append(plain.render())
    assert_same(listed.render(), expected)
    assert listed.render() == []


def test_each_world_has_its_own_list_of_frames():
    env = commzoo.as_vector(batch(Counter, 2), render_mode="rgb_array_list")
    env.reset(seed=0)
    env.step([2, 0, 0, 0, 0, 0])  # ends the first world
    assert [len(frames) for frames in env.render()] == [1, 1, 1, 2, 2, 2]
