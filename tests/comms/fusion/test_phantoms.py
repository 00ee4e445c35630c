"""Ordinary settings in which one object is easily taken for two."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest
import torch
from plain import same_set

import commzoo
from commzoo import comms
from commzoo.comms.fusion.knowledge import Messaging
from commzoo.comms.network.teams import Network
from commzoo.comms.wrappers.fused import FusedWorlds
from commzoo.envs.motion import OpenTask, scatter
from commzoo.envs.sensor import Sensor
from commzoo.pretrain.data import from_gaussian
from commzoo.pretrain.recipe import Pretraining, Recipe

SCHEME = comms.load("pisa-96")
START = np.array([[1.0, 2, 0, 0, 3, 0]])


def at(step, speed=0.2):
    return START + step * speed * np.array([1, -0.5, 0, 0, 0, 0])


@cache
def wide_scheme(codec):
    with torch.enable_grad():
        return Pretraining(from_gaussian(4, 64), Recipe(codec=codec, steps=150)).run()


@dataclass(frozen=True, kw_only=True)
class Drifters(OpenTask):
    """Four objects go round circles of their own, in everyone's view. It declares no drift."""

    n_agents: int = 3
    sense_range: float = 9.0
    radio_range: float = 9.0

    @property
    def object_count(self):
        return 4

    def agent_bounds(self):
        return [-9] * 4, [9] * 4

    def object_bounds(self):
        return [-9] * 6, [9] * 6

    def reset(self, world):
        for i in range(self.n_agents):
            scatter(self, world.rng, world.agents, i)
        for j in range(4):
            scatter(self, world.rng, world.objects, j)

    def step(self, world, actions, reward):
        for j in range(4):
            x, y = world.objects[j, 0], world.objects[j, 1]
            world.objects[j, 0], world.objects[j, 1] = x - 0.05 * y, y + 0.05 * x
        return False


def test_two_nodes_with_memory_and_a_budget_hold_twelve_far_flung_objects_once():
    objects = np.random.default_rng(0).uniform(-10, 10, (12, 6))
    a, b = (comms.Node(SCHEME, identity, memory=10, drift=0, budget=120) for identity in (0, 1))
    for _ in range(15):
        a.observe(objects), b.observe(objects)
        to_b, to_a = a.message(), b.message()
        a.receive(to_a), b.receive(to_b)
        assert same_set(a.known(), objects) and same_set(b.known(), objects) and a.dropped == b.dropped == 0


@pytest.mark.parametrize("budget", [120, 80])
def test_a_forage_team_that_stands_still_knows_under_a_budget_what_it_knows_without(budget):
    counts = []
    for channel in ({}, {"budget": budget}):
        worlds = FusedWorlds(
            commzoo.make_batch("Forage-v0", 32), SCHEME, Messaging(memory=10, channel=channel)
        )
        worlds.reset(seed=0)
        counts.append([worlds.step(np.zeros((32, 8), int)).view.obs["mask"].sum(2) for _ in range(15)])
    assert np.array_equal(*counts) and np.mean(counts) > 5


@pytest.mark.parametrize("codec", ["pca", "sort-pad"])
def test_wide_objects_are_held_once_under_a_budget_or_with_noise(codec):
    scheme, rng = wide_scheme(codec), np.random.default_rng(0)
    assert scheme.card["measured"]["duplicates_found"] == 1
    for options in [{"budget": 128}, {"noise": 0.05}] * 10:
        objects, nodes = rng.standard_normal((3, 64)), [comms.Node(scheme, i, **options) for i in (0, 1)]
        for node in nodes:
            node.observe(objects + options.get("noise", 0) * rng.standard_normal((3, 64)))
        nodes[1].receive(nodes[0].message())
        assert same_set(nodes[1].known(), objects, 0.2)
    for seed in range(5):
        network = Network(scheme, Messaging(channel={"noise": 0.05}), Sensor(64), 1, 2)
        network.seed(seed)
        known, _ = network.step(
            np.stack([objects] * 2), np.ones((2, 3), bool), np.array([[0, 1], [1, 0]]), None
        )
        assert known.sizes.tolist() == [3, 3]


def test_a_task_that_declares_no_drift_has_its_moving_objects_held_once():
    worlds = FusedWorlds(commzoo.make_batch(Drifters, 16), SCHEME, Messaging(memory=10))
    worlds.reset(seed=5)
    for _ in range(20):
        assert (worlds.step(np.zeros((16, 3), int)).view.obs["mask"].sum(2) == 4).all()


@pytest.mark.parametrize(
    "options", [{}, {"drift": 0.3}, {"drift": 0.3, "memory": 3, "budget": 30}, {"memory": 3}]
)
@pytest.mark.parametrize("order", [(2, 1), (1, 2), (2, 2, 1, 1, 2)])
@pytest.mark.parametrize("steps_of_the_receiver", [0, 1, 2])
def test_reordered_and_repeated_messages_leave_the_latest_sighting(options, order, steps_of_the_receiver):
    sender, receiver, sent = comms.Node(SCHEME, 0, **options), comms.Node(SCHEME, 1, **options), {}
    for step in (1, 2):
        sender.observe(at(step))
        sent[step] = sender.message()
    for _ in range(steps_of_the_receiver):
        receiver.observe([])
    for step in order:
        receiver.receive(sent[step])
    assert same_set(receiver.known(), at(2), 0.01) and receiver.ages().tolist() == [0]


@pytest.mark.parametrize("budget", [None, 30])
@pytest.mark.parametrize("drift", [None, 0.3])
@pytest.mark.parametrize("told", [False, True])
def test_a_late_sighting_keeps_its_age_through_a_relay_without_memory(budget, drift, told):
    first, relay, last = (comms.Node(SCHEME, i, drift=drift, budget=budget) for i in range(3))
    first.observe(at(0))
    for step in range(3 if told else 0, 4):
        relay.observe([]), last.observe(at(step))
    relay.receive(first.message(), delay=3 if told else None)
    last.receive(relay.message())
    assert relay.ages().tolist() == [3] and same_set(last.known(), at(3))
