"""What the maps of a communicating team hold, and what they must not."""

import numpy as np
import pytest

import commzoo
from commzoo import comms
from commzoo.comms.network.messaging import Messaging
from commzoo.comms.wrappers.fused import FusedWorlds
from commzoo.envs.lidar import BLOCKED, UNKNOWN
from commzoo.envs.maps import SURROUNDINGS
from commzoo.envs.policies import ScriptedPolicy


def played(steps=20, options=(), **messaging):
    """The last view of two worlds under the script, and the bytes of an agent-step."""
    bare = commzoo.make_batch("Explore-v0", 2, **dict(options))
    worlds = FusedWorlds(bare, comms.load("explore"), Messaging.of({"rounds": 1} | messaging))
    view, policy, sent = worlds.reset(0), ScriptedPolicy(bare.task, 0), 0.0
    for t in range(steps):
        view = worlds.step(policy(view.obs, np.full(2, t == 0))).view
        sent += view.info["bytes_sent"].mean() / steps
    return view, sent


@pytest.mark.parametrize(("messaging", "most_bytes"), [({}, 1000), ({"coder": "short"}, 16)])
def test_an_agent_rebuilds_what_only_its_teammates_scanned(messaging, most_bytes):
    view, sent = played(**messaging)
    maps = view.obs["map"]
    scanned, heard = maps * (maps <= BLOCKED), (maps - BLOCKED) * (maps > BLOCKED)
    theirs = scanned.max(1, keepdims=True) * (scanned == UNKNOWN)
    assert (heard == theirs)[(heard != UNKNOWN) | (theirs != UNKNOWN)].mean() > 0.9
    assert sent <= most_bytes


@pytest.mark.parametrize(
    "silence", [{"rounds": 0}, {"channel": {"loss": 1.0}}, {"options": {"n_agents": 1}, "memory": 3}]
)
def test_without_messages_a_map_holds_only_its_agents_scans(silence):
    assert played(5, **silence)[0].obs["map"].max() == BLOCKED


def test_a_new_episode_has_new_maps():
    view, _ = played(5, {"max_cycles": 5}, rounds=0)
    bare = commzoo.make_batch("Explore-v0", 2)
    twin = FusedWorlds(bare, comms.load("explore"), Messaging(rounds=0))
    twin.reset(0)
    assert (view.obs["map"] == twin.reset().obs["map"]).all()


def test_one_wrapped_env_sees_the_batchs_surroundings_and_restores_them():
    env = comms.wrap(commzoo.make("Explore-v0"), "explore")
    batch = comms.wrap(commzoo.make_batch("Explore-v0", 1), "explore")
    for seed in 1, 0:
        env.reset(seed=seed), batch.reset(seed)
    moment, around = env.snapshot(), slice(60, 60 + SURROUNDINGS)
    for _ in range(4):
        env.step(dict.fromkeys(env.agents, 3))
    env.restore(moment)
    ours, theirs = env.step(dict.fromkeys(env.agents, 1))[0]["agent_2"], batch.step(np.ones((1, 4), int)).obs
    assert ours[around].any() and ours[around] == pytest.approx(theirs[0, 2, around])
