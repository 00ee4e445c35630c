"""Compiled coding, skipped rounds and a task's own arrays give what the plain way does."""

from dataclasses import dataclass

import numpy as np
import pytest
from pettingzoo.utils.wrappers import BaseParallelWrapper

import commzoo
from commzoo import comms
from commzoo.comms.fusion.knowledge import Messaging
from commzoo.comms.network import teams
from commzoo.comms.wrappers.fused import FusedWorlds
from commzoo.envs.motion import OpenTask

SCHEME = comms.load("pisa-96")
LEARNING = comms.load("pisa-96").requires_grad_()  # torch codes for weights that may change


class Opaque(comms.Channel):
    """Nothing can be assumed of a subclass, so every round is run."""


@pytest.mark.parametrize(
    ("task", "task_options", "options"),
    [
        ("Forage-v0", {}, {"rounds": 6}),
        ("Forage-v0", {"n_agents": 3}, {"memory": 4}),
        ("Forage-v0", {"n_objects": 60}, {}),
        ("Forage-v0", {}, {"channel": {"noise": 0.01, "loss": 0.2, "delay": 1}}),
        ("Track-v0", {}, {"memory": 2}),
    ],
)
def test_a_batch_knows_and_counts_what_it_does_when_torch_codes_every_message(task, task_options, options):
    quick, plain = (
        FusedWorlds(
            commzoo.make_batch(task, 6, max_cycles=7, **task_options), scheme, Messaging.of(options | changes)
        )
        for scheme, changes in ((SCHEME, {}), (LEARNING, {"channel": Opaque(**options.get("channel", {}))}))
    )
    assert quick.network.linear and not plain.network.linear
    quick.reset(seed=1), plain.reset(seed=1)
    views = []
    for actions in np.random.default_rng(0).integers(9, size=(12, 6, quick.n_agents)):
        views.append((quick.step(actions).view, plain.step(actions).view))
    for ours, theirs in views:  # afterwards, so that no array may have been used again
        for key in ours.obs:
            np.testing.assert_allclose(ours.obs[key], theirs.obs[key], atol=2e-3)
        assert all(np.array_equal(ours.info[key], theirs.info[key]) for key in theirs.info)
    assert ours.info["dropped"].any() == ("n_objects" in task_options)


@pytest.mark.parametrize("memory", [0, 3])
def test_teams_on_several_cores_know_what_they_do_on_one(memory, monkeypatch):
    def played():
        worlds = FusedWorlds(
            commzoo.make_batch("Forage-v0", 7, n_objects=60), SCHEME, Messaging(memory=memory)
        )
        worlds.reset(seed=0)
        view = [worlds.step(np.full((7, 8), action)).view for action in range(4)][-1]
        return view.obs | view.info

    alone = played()
    monkeypatch.setattr(teams, "parts_for", lambda *_: 3)
    assert all(np.array_equal(values, alone[key]) for key, values in played().items())


def test_a_message_still_passes_through_the_codec():
    scheme = comms.load("pisa-96")
    scheme.codec.output.mul_(1.0002)
    exact, off = (
        FusedWorlds(commzoo.make_batch("Forage-v0", 4), each, Messaging(rounds=1))
        for each in (SCHEME, scheme)
    )
    a, b = exact.reset(seed=0).obs["objects"], off.reset(seed=0).obs["objects"]
    assert off.network.linear and np.abs(b - a).max() == pytest.approx(2e-4 * np.abs(a).max(), rel=0.3)


def test_a_wrapped_task_gives_what_it_does_under_a_users_wrapper_and_torch():
    quick = comms.wrap(commzoo.make("Forage-v0", max_cycles=9), SCHEME, memory=2)
    plain = comms.wrap(BaseParallelWrapper(commzoo.make("Forage-v0", max_cycles=9)), LEARNING, memory=2)
    quick.reset(seed=3), plain.reset(seed=3)
    while quick.agents:
        ours, theirs = (env.step(dict.fromkeys(env.agents, 2)) for env in (quick, plain))
        assert ours[1:] == theirs[1:]
        np.testing.assert_allclose(list(ours[0].values()), list(theirs[0].values()), atol=1e-4)


@dataclass(frozen=True, kw_only=True)
class Relief(OpenTask):
    """Only at the start is the one object sensed. Row 0 changes hands in step 2; row 1 is empty in step 2."""

    n_agents: int = 3
    sense_range: float = 9.0
    radio_range: float = 9.0

    @property
    def object_count(self):
        return 1

    def agent_bounds(self):
        return [-9] * 4, [9] * 4

    def object_bounds(self):
        return [-9] * 6, [9] * 6

    def object_drift(self):
        return [0] * 6

    def reset(self, world):
        world.objects[0, 0] = 0.5

    def step(self, world, actions, reward):
        world.objects[0, 5] += 1
        return False

    def sees(self, world, agent, obj):
        return world.objects[0, 5] == 0

    def hears(self, world, sender, receiver):
        return world.objects[0, 5] == 0

    def is_present(self, world, agent):
        return agent != 1 or world.objects[0, 5] != 2

    def is_new(self, world, agent):
        return agent == 0 and world.objects[0, 5] == 2


@pytest.mark.parametrize("delay", [0, 3])
@pytest.mark.parametrize("interface", ["batch", "env", "wrapped env"])
def test_a_newcomer_knows_nothing_of_what_its_row_did(interface, delay):
    options = {"memory": 9, "channel": {"delay": delay}}
    if interface == "batch":
        worlds = comms.wrap(commzoo.make_batch(Relief, 1), SCHEME, **options)
        worlds.reset(seed=0)
        seen = [worlds.step(np.zeros((1, 3), int)).obs[0] for _ in range(4)]
    else:
        env = commzoo.make(Relief)
        env = comms.wrap(env if interface == "env" else BaseParallelWrapper(env), SCHEME, **options)
        env.reset(seed=0)
        seen = [list(env.step(dict.fromkeys(env.agents, 0))[0].values()) for _ in range(4)]
    counts = SCHEME.codec.decode(np.array(seen)[..., -96:])[1].sum(2)
    assert counts[[0, 2, 3]].tolist() == [[1, 1, 1], [0, 0, 1], [0, 0, 1]] and counts[1, 0] == 0
