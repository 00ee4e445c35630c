"""PettingZoo's and Gymnasium's own checks, on every task, with and without messages."""

import pickle
import warnings
from copy import deepcopy
from functools import partial

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test
from pettingzoo.test.state_test import state_test
from toy_tasks import BOARDS, SHIPPED, assert_same, batch, scheme_for

import commzoo
from commzoo import comms

CASES = [(name, {}) for name in SHIPPED + BOARDS] + [
    (name, {"continuous": True}) for name in ("Forage-v0", "Track-v0")
]
SHORT = {"n_agents": 3, "max_cycles": 6}

pytestmark = [
    pytest.mark.parametrize("talking", [False, True], ids=["bare", "comms"]),
    pytest.mark.parametrize(("name", "options"), CASES, ids=[" ".join([n, *o]) for n, o in CASES]),
]


@pytest.fixture(autouse=True)
def no_display(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)


def parallel(name, options, talking, **more):
    env = pettingzoo.make("parallel", name, **SHORT, **options, **more)
    return comms.wrap(env, scheme_for(name)) if talking else env


def aec(name, options, talking):
    if talking:
        return commzoo.as_aec(parallel(name, options, talking))
    return pettingzoo.make("aec", name, **SHORT, **options)


def test_pettingzoo(name, options, talking):
    if name == "TrafficJunction-v0":  # the road starts empty
        warnings.filterwarnings("ignore", ".* numpy array is all zeros")
    make_parallel, make_aec = partial(parallel, name, options, talking), partial(aec, name, options, talking)
    parallel_api_test(make_parallel())
    api_test(make_aec())
    parallel_seed_test(make_parallel)
    seed_test(make_aec)
    state_test(make_aec(), make_parallel())


def test_gymnasium(name, options, talking):
    if talking:
        check_env(commzoo.as_single(batch(name, 1, talking, **SHORT, **options)))
    else:
        check_env(gymnasium.make(f"commzoo/{name}", **SHORT, **options).unwrapped)


def test_the_parallel_env_plays_as_its_batch(name, options, talking):
    env, worlds = parallel(name, options, talking), batch(name, 1, **SHORT, **options)
    twin = commzoo.as_parallel(comms.wrap(worlds, scheme_for(name)) if talking else worlds)
    assert_same(env.reset(seed=3), twin.reset(seed=3), 1e-4)
    while env.agents:
        actions = {agent: env.action_space(agent).sample() for agent in env.agents}
        result = env.step(actions)
        assert_same(result, twin.step(actions), 1e-4)
        assert_same((env.state(), env.links()), (twin.state(), twin.links()))
        assert all(env.observation_space(agent).contains(obs) for agent, obs in result[0].items())
        assert len({(result[2][agent], result[3][agent]) for agent in env.possible_agents}) == 1


@pytest.mark.parametrize(
    "clone", [deepcopy, lambda env: pickle.loads(pickle.dumps(env))], ids=["copy", "pickle"]
)
def test_a_copy_carries_on_alone(name, options, talking, clone):
    env = parallel(name, options, talking, noise=0.02)
    env.reset(seed=0)
    actions = {agent: env.action_space(agent).sample() for agent in env.agents}
    env.step(actions)
    twin = clone(env)
    expected = [env.step(actions), env.reset(), env.step(actions)]
    assert_same([twin.step(actions), twin.reset(), twin.step(actions)], expected)


def test_a_picture_needs_no_display(name, options, talking):
    env = parallel(name, options, talking, render_mode="rgb_array")
    env.reset(seed=0)
    first = env.render()
    env.reset(seed=1)
    for _ in range(SHORT["max_cycles"]):
        env.step({agent: env.action_space(agent).sample() for agent in env.agents})
    assert first.dtype == np.uint8 and first.shape[2] == 3
    assert (first != env.render()).any()
