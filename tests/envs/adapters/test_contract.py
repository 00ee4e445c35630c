"""Every adapter hands on all that worlds declare: any actions, masks, presence, endings and figures."""

from copy import deepcopy
from functools import cache, partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import iterate
from pettingzoo.test import api_test, parallel_api_test
from scripted_envs import Composite, Masked, Reporting, Respawning, Turns
from stable_baselines3 import PPO
from toy_tasks import ACTION_SPACES, ROTA, Echo, MaskedEcho, Shifts, assert_same, batch

import commzoo
from commzoo import comms, pretrain
from commzoo.envs import flat_actions
from commzoo.envs.adapters.sb3_actions import FlatActions
from commzoo.envs.external.worlds import ExternalWorlds
from commzoo.errors import UsageError

both = pytest.mark.parametrize("talking", [False, True], ids=["bare", "comms"])
MASKABLE = [name for name, space in ACTION_SPACES.items() if flat_actions.mask_size(space)]
HERE = (ROTA > 0).tolist()
LEFT = [[1, 0], [1, 2], [3, 2]]  # the steps that end an agent's own episode, and that agent


@cache
def scheme_for(kind):
    return pretrain.fit(commzoo.make(Shifts) if kind is Shifts else kind(), codec="pca", steps=2)


def shifts(n_worlds, talking):
    worlds = batch(Shifts, n_worlds)
    return comms.wrap(worlds, scheme_for(Shifts)) if talking else worlds


def theirs(kind, n_worlds, talking=False):
    worlds = ExternalWorlds(kind, n_worlds)
    return comms.wrap(worlds, scheme_for(kind)) if talking else worlds


def assert_echoed(worlds, actions):
    """The first agents' rules got exactly `actions`."""
    rows = np.array([flat_actions.to_row(worlds.action_space, action) for action in actions], np.float32)
    assert_same(worlds.world().agents[: len(rows), 2 : 2 + rows.shape[1]], rows)


@both
@pytest.mark.parametrize("name", ACTION_SPACES)
def test_every_adapter_takes_members_of_the_declared_space(name, talking):
    worlds, space = batch(Echo, 1, talking, space=name), deepcopy(ACTION_SPACES[name])
    space.seed(0)
    parallel, aec, vector = commzoo.as_parallel(worlds), commzoo.as_aec(worlds), commzoo.as_vector(worlds)
    single = commzoo.as_single(worlds, "random")

    actions = [space.sample() for _ in range(3)]
    parallel.reset()
    parallel.step(dict(zip(parallel.agents, actions, strict=True)))
    assert_echoed(worlds, actions)
    aec.reset()
    for action in actions[::-1]:
        aec.step(action)
    assert_echoed(worlds, actions[::-1])
    single.reset()
    single.step(actions[1])
    assert_echoed(worlds, actions[1:2])
    vector.reset()
    vector.action_space.seed(0)
    vector.step(batched := vector.action_space.sample())
    assert_echoed(worlds, list(iterate(vector.action_space, batched)))


@pytest.mark.parametrize("name", ACTION_SPACES)
def test_stock_ppo_runs_on_every_space(name):
    env = commzoo.as_sb3(batch(Echo, 1, True, space=name, max_cycles=9))
    PPO("MlpPolicy", env, n_steps=2, batch_size=6, n_epochs=1, device="cpu").learn(6)
    space = ACTION_SPACES[name]
    assert env.vector.batch.inner.inner.clock[0] == 2
    assert space.contains(flat_actions.from_row(space, env.vector.batch.world().agents[0, 2:]))


def test_sb3s_flat_actions_by_hand():
    shifted, mixed = (FlatActions(ACTION_SPACES[name]) for name in ("tuple", "dict"))
    assert shifted.space == spaces.MultiDiscrete([2, 2, 2]) and mixed.space == spaces.Box(-1, 1, (6,))
    assert shifted.rows([[1, 0, 1]], np.ones((1, 6), bool)).tolist() == [[1, 0, 8]]
    scores, masks = [[0.5, -1, 0.9, 0, 0.2, 0.1]] * 2, np.array([[1, 1, 1, 1], [0, 1, 1, 1]], bool)
    assert mixed.rows(scores, masks).tolist() == [[0.5, -1, 0], [0.5, -1, 2]]
    assert FlatActions(ACTION_SPACES["bytes"]).rows([[3.4, 3.6, 9, 200]], masks[:1]).tolist() == [
        [3, 4, 9, 200]
    ]


@both
@pytest.mark.parametrize("name", MASKABLE)
def test_masks_come_as_each_library_takes_them(name, talking):
    worlds = batch(MaskedEcho, 1, talking, space=name)
    flags = np.arange(flat_actions.mask_size(worlds.action_space)) > 0
    parallel, single = commzoo.as_parallel(worlds), commzoo.as_single(worlds, "random")
    parallel_api_test(parallel)  # which samples with the masks, and would be refused for a forbidden action
    for mask in parallel.reset()[1]["agent_1"]["action_mask"], single.reset()[1]["action_mask"]:
        assert_same(flat_actions.flat_mask(worlds.action_space, mask), flags)
        assert worlds.action_space.contains(worlds.action_space.sample(mask))
    assert_same(single.get_wrapper_attr("action_masks")(), flags)
    vector, sb3 = commzoo.as_vector(worlds), commzoo.as_sb3(worlds)
    obs, info = vector.reset()
    assert vector.observation_space.contains(obs) and info["_action_mask"].all()
    sb3.reset()
    assert sb3.has_attr("action_masks")  # MaskablePPO's two calls
    for masks in info["action_mask"], np.stack(sb3.env_method("action_masks")):
        assert_same(masks, np.tile(flags, (3, 1)))


def test_a_forbidden_action_is_refused_on_that_agents_turn():
    env = commzoo.as_aec(shifts(1, False))
    env.reset()
    with pytest.raises(UsageError, match="action 0 of agent_0 is forbidden"):
        env.step(0)
    assert env.agent_selection == "agent_0"


def wrapped_shifts():
    return comms.wrap(commzoo.make(Shifts), scheme_for(Shifts))


PARALLEL = {
    "bare": lambda: commzoo.make(Shifts),
    "wrapped batch": lambda: commzoo.as_parallel(shifts(1, True)),
    "wrapped env": wrapped_shifts,
}


@pytest.mark.parametrize("kind", PARALLEL)
def test_pettingzoo_keeps_every_agent_and_says_who_is_present(kind):
    env = PARALLEL[kind]()
    history = [env.reset(seed=0)[1]]
    for t in range(4):
        assert env.agents == env.possible_agents
        _, _, terminated, truncated, infos = env.step(
            {a: 1 + t % 2 for a in env.agents if history[-1][a]["present"]}
        )
        assert not any(terminated.values()) and set(truncated.values()) == {t == 3}
        history.append(infos)

    def column(key):
        return np.array([[info[key] for info in infos.values()] for infos in history])

    assert column("present").tolist() == HERE
    assert np.argwhere(column("agent_terminated")[1:]).tolist() == LEFT
    assert np.argwhere(column("agent_truncated")[1:]).tolist() == [[3, 1]]
    assert column("worked").tolist() == [[0] * 3] * 4 + [[9] * 3]
    assert kind == "bare" or ((column("bytes_sent") > 0) == column("present")).all()
    parallel_api_test(PARALLEL[kind]())
    api_test(commzoo.as_aec(PARALLEL[kind]()))


def test_a_tasks_env_taken_as_someone_elses_keeps_its_presence_and_figures():
    worlds = ExternalWorlds(partial(commzoo.make, Shifts), 1)
    worlds.reset(0)
    steps = [worlds.advance([[1 + t % 2] * 3]) for t in range(4)]
    assert [step.turns.acted[0].tolist() for step in steps] == HERE[:4]
    assert np.argwhere([step.turns.terminated[0] for step in steps]).tolist() == LEFT
    assert steps[-1].figures == {"worked": [9]}


@both
def test_a_vector_env_ends_with_its_agent_or_else_its_world(talking):
    env = commzoo.as_vector(shifts(1, talking), statistics=True)
    first = env.reset(seed=0)[1]
    obs, _, terminated, truncated, infos = zip(*(env.step([1 + t % 2] * 3) for t in range(4)), strict=True)
    assert all(map(env.observation_space.contains, obs))
    assert [info["present"].tolist() for info in (first, *infos)] == [*HERE[:4], HERE[0]]
    assert np.argwhere(terminated).tolist() == LEFT and np.argwhere(truncated).tolist() == [[3, 0], [3, 1]]
    assert infos[1]["_final_obs"].tolist() == [True, False, True] and "worked" not in infos[1]["final_info"]
    assert infos[3]["final_info"]["worked"].tolist() == [9] * 3
    assert infos[3]["_episode"].tolist() == [False, True, True]  # agent 0 has not acted since it left
    assert [info["episode"][key].tolist() for info in infos[1::2] for key in "rl"] == [[2, 0, 2]] * 2 + [
        [0, 3, 2]
    ] * 2


@both
def test_sb3_ends_an_env_with_its_agent_or_else_its_world(talking):
    env = commzoo.as_sb3(shifts(1, talking))
    env.reset()
    _, _, done, infos = zip(*(env.step(np.full(3, 1 + t % 2)) for t in range(4)), strict=True)
    assert np.argwhere(done).tolist() == [[1, 0], [1, 2], [3, 0], [3, 1], [3, 2]]
    assert [info["TimeLimit.truncated"] for info in infos[3]] == [True, True, False]
    assert [info.get("episode", {}).get("l") for info in infos[3]] == [None, 3, 2]
    assert [info["worked"] for info in infos[3]] == [9] * 3 and "worked" not in infos[1][0]


def test_sb3_gets_success_under_its_own_name():
    env = commzoo.as_sb3(batch("MazeSearch-v0", 1, n_agents=1, max_cycles=1))
    env.reset()
    assert env.step(np.zeros(1, int))[3][0]["is_success"] == 0


@both
@pytest.mark.parametrize(("agent", "ending"), [(0, [(0, 0), (1, 0)]), (1, [(0, 0), (0, 0), (0, 1)])])
def test_one_agents_episode_runs_from_its_arrival_until_it_leaves(agent, ending, talking):
    env = commzoo.as_single(shifts(1, talking), "random", agent)
    env.reset(seed=0)
    steps = [env.step(env.action_masks().argmax()) for _ in ending]
    assert [step[1:4] for step in steps] == [(1, *flags) for flags in ending]
    assert steps[-1][4].get("worked") == (9 if agent else None)


def test_an_agent_that_never_arrives_is_named():
    with pytest.raises(UsageError, match="agent_1 took no part"):
        commzoo.as_single(batch(Shifts, 1, max_cycles=1), "random", 1).reset()


def test_an_agent_that_waits_is_paid_for_that_time():
    env = commzoo.as_single(theirs(Turns, 1), "random")
    env.reset(seed=0)
    assert [env.step(0)[1:3] for _ in range(3)] == [(1, False), (1, False), (1, True)]


def test_someone_elses_agent_is_absent_from_the_step_that_ends_it():
    env = commzoo.as_vector(theirs(Respawning, 1))
    env.reset(seed=0)
    _, _, terminated, _, infos = zip(*(env.step([0, 0]) for _ in range(5)), strict=True)
    assert [info["present"][1] for info in infos] == [True, False, False, True, True]
    assert np.argwhere(terminated).tolist() == [[1, 1]]


@pytest.mark.parametrize(
    ("kind", "talking"), [(Masked, False), (Masked, True), (Composite, False), (Turns, False)]
)
def test_someone_elses_env_passes_through_every_adapter(kind, talking):
    parallel_api_test(commzoo.as_parallel(theirs(kind, 1, talking)))
    env = commzoo.as_single(theirs(kind, 1, talking), "random")
    obs, info = env.reset(seed=0)
    assert env.observation_space.contains(obs)
    env.step(env.action_space.sample(info.get("action_mask")))
    env = commzoo.as_vector(theirs(kind, 2, talking))
    obs, _ = env.reset(seed=0)
    assert env.observation_space.contains(obs)
    env = commzoo.as_sb3(theirs(kind, 2, talking))
    env.reset()
    done = [env.step(np.zeros((4, *env.action_space.shape)))[2].all() for _ in range(6)]
    assert done == [False] * 5 + [True]


def test_a_bad_action_never_reaches_someone_elses_env():
    parallel, vector = commzoo.as_parallel(theirs(Masked, 1)), commzoo.as_vector(theirs(Masked, 1))
    for step, info in [
        (lambda action: parallel.step({"agent_0": 0, "agent_1": action}), parallel.reset()[1]["agent_1"]),
        (lambda action: vector.step([0, action]), {"action_mask": vector.reset()[1]["action_mask"][1]}),
    ]:
        for action, message in (info["action_mask"].argmin(), "forbidden"), (4, "not in Discrete"):
            with pytest.raises(UsageError, match=f"agent_1.* {message}"):
                step(action)


def test_someone_elses_figures_and_picture_are_handed_on():
    env = commzoo.as_sb3(theirs(Reporting, 2), render_mode="rgb_array")
    env.reset()
    assert env.render().shape == (20, 40, 3)
    infos = [env.step(np.zeros(4, int))[3] for _ in range(6)][-1]
    assert [(info["won"], info["env_score"]) for info in infos] == [(0.5, 7)] * 4


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
def test_a_wrapped_vmas_env_trains_with_sb3_and_unequal_agents_keep_their_spaces():
    import vmas

    from commzoo.envs.external.vmas import VmasWorlds

    env = vmas.make_env("navigation", 250, max_steps=2, n_agents=2)
    worlds = comms.wrap(env, pretrain.fit(env, codec="pca", steps=2))
    model = PPO(
        "MlpPolicy", commzoo.as_sb3(worlds), n_steps=2, batch_size=1000, n_epochs=1, device="cpu"
    ).learn(1)
    assert max(episode["l"] for episode in model.ep_info_buffer) == 2

    worlds = VmasWorlds(vmas.make_env("simple_speaker_listener", 1, max_steps=2, continuous_actions=False))
    parallel = commzoo.as_parallel(worlds)
    assert [space.n for space in parallel.action_spaces.values()] == [27, 9]
    parallel_api_test(parallel)
    with pytest.raises(UsageError, match="a vector env has one action space"):
        commzoo.as_vector(worlds)


NOISY = {"n_agents": 3, "noise": 0.02, "max_cycles": 5}
LATE = {"memory": 3, "channel": {"loss": 0.3, "delay": 1}}
SAVED = {
    "bare": lambda: commzoo.make("Track-v0", **NOISY),
    "wrapped batch": lambda: commzoo.as_parallel(
        comms.wrap(batch("Track-v0", 1, **NOISY), "pisa-96", **LATE)
    ),
    "wrapped env": lambda: comms.wrap(commzoo.make("Track-v0", **NOISY), "pisa-96", **LATE),
    "absences": wrapped_shifts,
}


@pytest.mark.parametrize("kind", SAVED)
def test_a_parallel_env_or_its_twin_goes_back_to_a_snapshot(kind):
    def rest(env):
        steps = [env.state(), env.links()]
        while env.agents:
            steps.append(env.step(dict.fromkeys(env.agents, 1 + (len(steps) + 1) % 2)))
        return steps, env.reset()

    env = SAVED[kind]()
    env.reset(seed=0)
    env.step(dict.fromkeys(env.agents, 1))
    moment = env.snapshot()
    expected = rest(env)
    for each in env, env, SAVED[kind]():
        each.restore(moment)
        assert_same(rest(each), expected)
    with pytest.raises(UsageError, match="this snapshot is of"):
        commzoo.make(Echo).restore(moment)


def test_an_aec_env_goes_back_to_the_middle_of_a_round():
    def rest():
        turns = []
        for _ in env.agent_iter():
            turns.append(env.last())
            env.step(None if turns[-1][3] else 2)
        return turns

    env = commzoo.as_aec(SAVED["wrapped env"]())
    env.reset(seed=0)
    env.step(5)
    moment, expected = env.snapshot(), rest()
    env.restore(moment)
    assert env.agent_selection == "agent_1"
    assert_same(rest(), expected)


@pytest.mark.parametrize(
    "make",
    [
        SAVED["bare"],
        SAVED["wrapped env"],
        lambda: commzoo.as_aec(SAVED["bare"]()),
        lambda: gymnasium.make("commzoo/Track-v0", **NOISY),
        lambda: commzoo.as_vector(batch("Track-v0", 2, **NOISY)),
    ],
)
def test_an_episode_starts_from_a_chosen_state(make):
    env, agents = make(), np.float32([[0.5, 0, 0, 0], [0, 0.5, 0, 0], [0, 0, 1, 0]])
    env.reset(seed=0, options={"start": {"agents": agents}})
    assert_same(env.unwrapped.batch.world().agents, agents)
    env.reset()
    assert (env.unwrapped.batch.world().agents != agents).any()
