"""`comms.wrap` and the batches under it, on commzoo's tasks and on other people's envs."""

import multiprocessing

import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo.test import parallel_api_test
from plain import chain, same_set
from third_party import Crowd, Whisper

import commzoo
from commzoo import comms, pretrain
from commzoo.agents.evaluation import play
from commzoo.comms.fusion.knowledge import Messaging
from commzoo.comms.wrappers.fused import FusedWorlds
from commzoo.comms.wrappers.oracle import OracleWorlds
from commzoo.envs.external.worlds import ExternalWorlds
from commzoo.envs.policies import RandomPolicy
from commzoo.errors import UsageError

HARSH = {"memory": 4, "channel": {"loss": 0.3, "burst": 3, "delay": 1, "noise": 0.001, "budget": 200}}


@pytest.fixture(scope="module")
def scheme():
    return comms.load("pisa-96")


@pytest.fixture(scope="module")
def fitted():
    return pretrain.fit(Whisper(), seed=0, steps=600)


def decoded(scheme, observation):
    objects, mask = scheme.codec.decode(observation[-scheme.codec.latent :])
    shift = scheme.codec.shift * (torch.arange(scheme.codec.width) == 0)  # of the index, where there is one
    return (objects[mask] - shift).numpy()


def test_an_observation_is_self_then_the_union_in_the_agents_frame_nearest_first(scheme):
    bare = commzoo.make("Forage-v0", radio_range=9.0)
    raw, _ = bare.reset(seed=0)
    flat, infos = comms.wrap(commzoo.make("Forage-v0", radio_range=9.0), scheme).reset(seed=0)
    union = np.unique(np.concatenate([each["objects"][each["mask"]] for each in raw.values()]), axis=0)
    for agent, observation in flat.items():
        x, y, _, _, kind = own = raw[agent]["self"]
        relative = union - [x, y, kind, 0, 0, 0]
        assert observation.dtype == np.float32 and np.array_equal(observation[:5], own)
        expected = relative[np.argsort(np.square(relative).sum(1))]
        np.testing.assert_allclose(decoded(scheme, observation), expected, atol=1e-3)
        assert infos[agent] == {"bytes_sent": 3 * 390, "dropped": 0, "clipped": 0}


@pytest.mark.parametrize("options", [{}, HARSH])
def test_a_wrapped_env_is_the_first_world_of_a_wrapped_batch_across_resets(scheme, options):
    env = comms.wrap(commzoo.make("Forage-v0", max_cycles=5), scheme, **options)
    worlds = comms.wrap(commzoo.make_batch("Forage-v0", 3, max_cycles=5), scheme, **options)
    observations, view = env.reset(seed=3)[0], worlds.reset(seed=3)
    for actions in np.random.default_rng(0).integers(9, size=(12, 3, 8)):
        np.testing.assert_allclose(np.stack(list(observations.values())), view.obs[0], atol=2e-3)
        observations, step = env.step(dict(zip(env.agents, actions[0], strict=True)))[0], worlds.step(actions)
        np.testing.assert_allclose(np.stack(list(observations.values())), step.final_obs[0], atol=2e-3)
        observations, view = observations if env.agents else env.reset()[0], step.view


@pytest.mark.parametrize("options", [{}, HARSH])
def test_one_worlds_reset_neither_leaks_into_another_nor_keeps_old_knowledge(scheme, options):
    def run(early):
        batch = commzoo.make_batch("Forage-v0", 3, max_cycles=50)
        worlds = FusedWorlds(batch, scheme, Messaging.of(options))
        worlds.reset(seed=0)
        batch.clock[1] = 46 * early  # so that world 1 alone ends on the fourth step
        for _ in range(4):
            step = worlds.step(np.ones((3, 8), int))
        assert step.ended.tolist() == [False, early, False]
        return step, worlds.step(np.ones((3, 8), int)), batch.world(1).objects

    (calm, calm_next, _), (reset, reset_next, food) = run(False), run(True)
    for key, value in calm.obs.items():
        np.testing.assert_allclose(reset.final_obs[key], value, atol=1e-4)
        np.testing.assert_allclose(reset_next.obs[key][::2], calm_next.obs[key][::2], atol=1e-4)
    known = reset_next.obs["objects"][1][reset_next.obs["mask"][1]]
    assert len(known) and np.abs(known[:, None] - food).max(-1).min(1).max() < 0.02


def test_a_channels_range_cuts_links_as_a_shorter_radio_would(scheme):
    short = comms.wrap(commzoo.make_batch("Forage-v0", 8, radio_range=0.4), scheme).reset(seed=0).obs
    cut = comms.wrap(commzoo.make_batch("Forage-v0", 8), scheme, channel={"range": 0.4}).reset(seed=0).obs
    whole = comms.wrap(commzoo.make_batch("Forage-v0", 8), scheme).reset(seed=0).obs
    assert np.array_equal(short, cut) and not np.array_equal(cut, whole)


def test_walls_cut_the_links_that_cross_them(scheme):
    batch = commzoo.make_batch("MazeSearch-v0", 1, n_agents=3)
    worlds = FusedWorlds(batch, scheme, Messaging.of({"channel": {"walls": True}}))
    view, grid, quarter = worlds.reset(seed=0), batch.world().grid, batch.task.arena / 4
    grid[:] = 0
    grid[:, grid.shape[1] // 2] = 1
    view.obs["self"][0, :, :2] = [(-quarter, 0), (-quarter, quarter), (quarter, 0)]
    everyone = view._replace(links=np.argwhere(~np.eye(3, dtype=bool)).T)
    assert worlds.links_in_use(everyone).T.tolist() == [[0, 1], [1, 0]]


def test_ideal_is_the_teams_union_by_identity_with_noisy_views_averaged():
    view = commzoo.make_batch("Forage-v0", 4, noise=0.05).reset(seed=0)
    obs = OracleWorlds(commzoo.make_batch("Forage-v0", 4, noise=0.05)).reset(seed=0).obs
    for w, ids in enumerate(view.ids):
        means = [view.obs["objects"][w][ids == j].mean(0) for j in np.unique(ids[ids >= 0])]
        assert all(same_set(obs["objects"][w, a][obs["mask"][w, a]], means, 1e-5) for a in range(8))


def test_the_controls_remember_as_a_scheme_does(scheme):
    def batch():
        return commzoo.make_batch("Forage-v0", 4, radio_range=9.0, reach=0.0, max_cycles=9)

    both = OracleWorlds(batch(), memory=3), FusedWorlds(batch(), scheme, Messaging(memory=3))
    for worlds in both:
        worlds.reset(seed=0)
    for actions in np.random.default_rng(0).integers(9, size=(20, 4, 8)):
        ideal, talked = (np.sort(worlds.step(actions).obs["age"], axis=-1) for worlds in both)
        assert np.array_equal(ideal, talked)
    assert ideal.max() == 2


def test_a_third_party_env_keeps_its_contract(fitted):
    env = comms.wrap(Whisper(), fitted)
    parallel_api_test(env, num_cycles=20)
    observations, _ = env.reset(seed=0)
    assert {agent: len(each) - fitted.codec.latent for agent, each in observations.items()} == {
        "speaker": 3,
        "listener": 2,
        "bystander": 2,
    }
    assert all(env.observation_space(agent).contains(each) for agent, each in observations.items())


def test_equal_observations_stay_apart_and_an_agent_that_left_is_heard_no_more(fitted):
    env = comms.wrap(Whisper(), fitted)
    observations, _ = env.reset(seed=0)
    bit, noise, _ = observations["speaker"][:3]
    expected = [[0, 1, 0, 0], [-1, bit, noise, 0], [1, 1, 0, 0]]  # itself first; indices are relative
    assert same_set(decoded(fitted, observations["listener"]), expected)
    assert same_set(decoded(fitted, observations["listener"])[:1], expected[:1])
    for _ in range(3):
        observations = env.step({agent: env.action_space(agent).sample() for agent in env.agents})[0]
    assert sorted(decoded(fitted, observations["listener"])[:, 0].round()) == [-1, 0]


def test_memory_holds_one_latest_object_for_each_agent(fitted):
    env = comms.wrap(Whisper(length=30), fitted, memory=40, channel={"loss": 0.5}, rounds=1)
    env.reset(seed=0)
    for _ in range(25):
        observations = env.step({agent: env.action_space(agent).sample() for agent in env.agents})[0]
    assert sorted(decoded(fitted, observations["listener"])[:, 0].round()) == [-1, 0, 1]


def test_senders_stay_apart_in_a_large_team_through_a_rough_channel():
    env = Crowd(300, spaces.Discrete(2), lambda agent, t: 0)
    scheme = pretrain.fit(env, codec="pca", capacity=8, steps=5)
    ring = comms.wrap(
        env, scheme, links=lambda env: chain(300, closed=True), channel={"noise": 0.1, "budget": 40}
    )
    indices = decoded(scheme, ring.reset(seed=0)[0][150])[:, 0]
    assert sorted(indices.round()) == [-3, -2, -1, 0, 1, 2, 3]
    everyone = comms.wrap(env, scheme, rounds=1).reset(seed=0)[0]
    heard = {
        round(agent + index)
        for agent, each in everyone.items()
        for index in decoded(scheme, each)[:, 0]
        if round(index)
    }
    assert heard == set(range(300))


def set_env(place, agents=4):
    """All agents stand at `place(0)`, and sense one object at `place(t)`."""
    box = spaces.Box(-1e4, 1e4, (6,))
    space = spaces.Dict(
        {"self": box, "objects": spaces.Box(-1e4, 1e4, (1, 6)), "mask": spaces.MultiBinary(1)}
    )
    return Crowd(agents, space, lambda agent, t: {"self": place(0), "objects": [place(t)], "mask": [True]})


@pytest.mark.parametrize("drift", [None, 0.02])
def test_memory_follows_a_third_partys_objects_whether_or_not_it_says_how_they_move(scheme, drift):
    env = set_env(lambda t: np.full(6, 0.02 * t))
    env.object_drift = drift
    wrapped = comms.wrap(env, scheme, memory=20)
    wrapped.reset(seed=0)
    for _ in range(10):
        observations = wrapped.step({})[0]
    assert same_set(decoded(scheme, observations[0]), [np.full(6, 0.2)])


def test_a_noisy_scheme_averages_views_of_an_env_that_declares_no_noise():
    rng, noisy = np.random.default_rng(0), comms.load("pisa-96-noisy")
    env = comms.wrap(set_env(lambda t: np.r_[rng.normal(0, 0.03, 2), np.zeros(4)], agents=9), noisy, rounds=1)
    errors = [decoded(noisy, env.reset()[0][0])[0, :2] for _ in range(100)]
    assert np.std(errors) == pytest.approx(0.01, rel=0.2)


def test_a_frame_works_far_from_the_origin():
    env = set_env(lambda t: np.full(6, 1000 + 0.1 * t))
    env.object_frame = {0: 0, 1: 1}
    scheme = pretrain.fit(env, codec="pca", steps=300)
    wrapped = comms.wrap(env, scheme, rounds=0)
    wrapped.reset()
    objects, _ = scheme.codec.decode(wrapped.step({})[0][0][6:])
    assert (objects[0] - scheme.codec.shift)[:2].tolist() == pytest.approx([0.1, 0.1], abs=1e-3)


def test_an_env_that_only_flags_its_end_still_ends():
    worlds = ExternalWorlds(lambda: Crowd(2, spaces.Discrete(2), lambda agent, t: 0, length=3), 2)
    assert play(RandomPolicy(worlds.action_spaces, 0), worlds, seed=0).returns.tolist() == [3, 3]


def test_an_agent_that_has_left_sends_no_bytes(fitted):
    worlds = FusedWorlds(ExternalWorlds(Whisper, 1), fitted, Messaging())
    worlds.reset(seed=0)
    sent = [worlds.step(np.zeros((1, 3, 2))).final.info["bytes_sent"][0] > 0 for _ in range(3)]
    assert np.array(sent).tolist() == [[True] * 3, [True] * 3, [True, True, False]]


def test_a_users_links_decide_who_hears(fitted):
    env = comms.wrap(Whisper(), fitted, links=lambda env: [[0], [1]])
    assert [len(decoded(fitted, each)) for each in env.reset(seed=0)[0].values()] == [1, 2, 1]


def test_what_cannot_be_wrapped_is_refused(scheme, fitted):
    batch = commzoo.make_batch("Forage-v0", 1)
    for make, cause in [
        (lambda: comms.wrap(Whisper(), scheme), "pretrain.fit"),
        (lambda: comms.wrap("Forage-v0", scheme), "PettingZoo or VMAS"),
        (lambda: comms.wrap(batch, scheme, round=2), "did you mean 'rounds'"),
        (lambda: comms.wrap(batch, scheme, channel={"loss": 2}), "loss must be"),
        (lambda: comms.wrap(comms.wrap(batch, scheme), scheme), "wrapped already"),
        (lambda: comms.wrap(Whisper(), fitted, channel={"range": 1}).reset(), "links by a function"),
        (lambda: comms.wrap(Whisper(), fitted, links=lambda env: [[0], [7]]).reset(), "3 agents"),
    ]:
        with pytest.raises(UsageError, match=cause):
            make()


def first_observations(worlds):
    return worlds.reset(0).obs


def test_a_wrapped_batch_works_in_a_worker_forked_from_a_threaded_parent():
    worlds, threads = comms.wrap(commzoo.make_batch("Forage-v0", 200), "pisa-96"), torch.get_num_threads()
    torch.set_num_threads(2)
    expected = first_observations(worlds)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        torch.set_num_threads(threads)
        np.testing.assert_allclose(
            pool.apply_async(first_observations, (worlds,)).get(60), expected, atol=1e-4
        )


def talked(scheme, then=lambda: None):
    """What a wrapped env, a wrapped batch and a node give, where `then` happens once they are made."""
    env = comms.wrap(commzoo.make("Forage-v0"), scheme, **HARSH)
    worlds, node = comms.wrap(commzoo.make_batch("Forage-v0", 2), scheme), comms.Node(scheme, 0, budget=80)
    then()
    node.observe(np.eye(6))
    return env.reset(seed=0)[0]["agent_0"].tolist(), worlds.reset(seed=0).obs.tolist(), node.message()


def test_moving_a_scheme_away_leaves_its_wrappers_and_nodes_as_they_are(scheme):
    moved = comms.load("pisa-96")
    assert talked(moved, then=lambda: moved.to("meta")) == talked(scheme)


@pytest.mark.cuda
@pytest.mark.parametrize("name", ["pisa-96", "pisa-48"])
def test_a_scheme_on_a_gpu_serves_wrappers_and_nodes_and_stays_there(name):
    moved = comms.load(name).cuda()
    assert talked(moved) == talked(comms.load(name)) and moved.codec.shift.is_cuda
