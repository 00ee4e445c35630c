import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from plain import chain, same_set

import commzoo
from commzoo import comms
from commzoo.comms.fusion.knowledge import Messaging
from commzoo.comms.network.teams import Network
from commzoo.comms.network.wire import stamp_of, step_of
from commzoo.envs.sensor import Sensor
from commzoo.errors import UsageError

OBJECTS = np.random.default_rng(0).standard_normal((20, 6)).astype(np.float32)


@pytest.mark.parametrize(
    ("name", "memory", "budget", "noise"),
    [
        ("pisa-96", 0, None, 0.0),
        ("pisa-96", 3, 160, 0.0),
        ("pisa-96-noisy", 2, None, 0.03),
        ("pisa-48", 0, None, 0.0),
    ],
)
def test_nodes_know_what_the_batch_knows_and_send_the_bytes_that_it_counts(name, memory, budget, noise):
    scheme, rng, links = comms.load(name), np.random.default_rng(1), chain(5, closed=True)
    messaging = Messaging.of({"rounds": 2, "memory": memory, "channel": {"budget": budget}})
    net = Network(scheme, messaging, Sensor(6, noise=noise, drift=0), 1, 5)
    nodes = [comms.Node(scheme, i, memory=memory, budget=budget, noise=noise, drift=0) for i in range(5)]
    for _ in range(4):
        mask, places = rng.random((5, 20)) < 0.2, rng.standard_normal((5, 2)).astype(np.float32)
        # A node sheds after each message and the batch after all, which averaging could tell apart.
        mask[:, 16:] &= not noise
        readings = (OBJECTS + noise * rng.standard_normal((5, 20, 6))).astype(np.float32)
        known, info = net.step(readings, mask, links, places)
        sent = np.zeros(5, int)
        for i, node in enumerate(nodes):
            node.observe(readings[i, mask[i]], places[i])
        for _ in range(2):
            messages = [node.message() for node in nodes]
            sent += [len(message) for message in messages]
            for sender, receiver in sorted(links.T.tolist(), key=lambda link: (link[0] - link[1]) % 5):
                nodes[receiver].receive(messages[sender])
        assert sent.tolist() == info["bytes_sent"].tolist()
        for i, node in enumerate(nodes):
            assert same_set(node.known(), known.objects[i, : known.sizes[i]], 0.02 if budget else 1e-3)


@pytest.mark.parametrize("budget", [None, 80])
def test_damaged_and_foreign_bytes_are_refused_and_change_nothing(budget):
    def node(name="pisa-96", memory=2):
        made = comms.Node(comms.load(name), 0, memory=memory, budget=budget, drift=0)
        made.observe(OBJECTS[:3])
        return made

    good, listener = node().message(), node()
    listener.observe(OBJECTS[3:4])
    before = listener.known(), listener.ages()
    flipped = [good[:i] + bytes([good[i] ^ 4]) + good[i + 1 :] for i in range(len(good))]
    others = [node("pisa-96-noisy").message(), node("pisa-48").message(), node(memory=0).message()]
    for bad in [*(good[:n] for n in range(len(good))), good + b"\0", *flipped, *others, "text"]:
        with pytest.raises(UsageError):
            listener.receive(bad)
    assert np.array_equal(listener.known(), before[0]) and np.array_equal(listener.ages(), before[1])
    listener.receive(good, delay=0)
    assert listener.ages().tolist() == [0] * 4 and before[1].tolist() == [0, 1, 1, 1]


def test_a_refused_observation_changes_nothing_and_reset_forgets():
    node = comms.Node(comms.load("pisa-96"), 0, memory=5, drift=0)
    node.observe(OBJECTS[:2])
    for objects, position in [(OBJECTS[:, :5], None), (OBJECTS * np.nan, None), (OBJECTS, [0, 0, 0])]:
        with pytest.raises(UsageError):
            node.observe(objects, position)
    node.observe([])
    assert node.ages().tolist() == [1, 1]
    node.reset()
    assert node.known().shape == (0, 6)


def test_the_udp_example_agrees_with_the_batch():
    example = Path(__file__).parents[2] / "examples" / "udp_nodes.py"
    done = subprocess.run(
        [sys.executable, example, "--agents", "3"], capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("the same as the batch") == 3


@pytest.mark.parametrize("memory", [0, 2])
def test_a_flood_of_readings_leaves_the_nearest(memory):
    node = comms.Node(comms.load("pisa-96"), 0, memory=memory)
    flood = np.random.default_rng(0).standard_normal((100_000, 6))
    for _ in range(2):
        node.observe(flood, position=[0, 0])
    assert same_set(node.known(), flood[np.argsort(np.square(flood[:, :2]).sum(1))[:16]])


@pytest.mark.parametrize("budget", [9, 14])
def test_nodes_with_a_tasks_bounds_get_as_much_from_a_tiny_budget_as_the_batch(budget):
    worlds, scheme, links = commzoo.make_batch("Forage-v0", 1), comms.load("pisa-96"), chain(4, closed=True)
    net = Network(scheme, Messaging.of({"channel": {"budget": budget}}), Sensor.of(worlds.task), 1, 4)
    nodes = [comms.Node(scheme, i, budget=budget, bounds=worlds.task.object_bounds()) for i in range(4)]
    for seed in range(5):
        obs = worlds.reset(seed).obs
        objects, mask = obs["objects"][0, :4], obs["mask"][0, :4]
        known, info = net.step(objects, mask, links, None)
        for node, sensed, real in zip(nodes, objects, mask, strict=True):
            node.observe(sensed[real])
        sent = np.zeros(4, int)
        for _ in range(3):
            messages = [node.message() for node in nodes]
            sent += [len(message) for message in messages]
            for sender, receiver in sorted(links.T.tolist(), key=lambda link: (link[0] - link[1]) % 4):
                nodes[receiver].receive(messages[sender])
        assert sent.tolist() == info["bytes_sent"].tolist()
        for i, node in enumerate(nodes):
            assert same_set(node.known(), known.objects[i, : known.sizes[i]], 1e-4)


@pytest.mark.parametrize(
    "bounds", [[0, 1], [[0] * 6, [np.inf] * 6], [[1] * 6, [0] * 6], [[0], [1, 2]], "wide"]
)
def test_bad_bounds_are_refused(bounds):
    with pytest.raises(UsageError, match="bounds"):
        comms.Node(comms.load("pisa-96"), 0, budget=9, bounds=bounds)


@pytest.mark.parametrize("drift", [None, [0.05, 0.05, 0, 0, 0, 0]])
@pytest.mark.parametrize("moves_between_turns", [False, True])
@pytest.mark.parametrize(("count", "loss"), [(2, 0), (5, 0), (5, 0.3)])
def test_nodes_that_observe_and_speak_in_turn_hold_each_object_once(count, loss, moves_between_turns, drift):
    rng, velocity = np.random.default_rng(0), np.array([0.03, -0.03, 0, 0, 0, 0])
    nodes = [comms.Node(comms.load("pisa-96"), i, memory=6, drift=drift) for i in range(count)]
    for step in range(32):
        for turn, node in enumerate(nodes):
            now = OBJECTS[:4] + velocity * (step + moves_between_turns * turn / count)
            node.observe(now if step < 20 else [])
            message = node.message()
            for other in nodes:
                if other is not node and rng.random() >= loss:
                    other.receive(message)
        held = {len(node.known()) for node in nodes}
        if step < 22:  # the last of these steps test that memory lasts
            assert held == {4}
    assert held == {0}


@pytest.mark.parametrize("head_start", [511, 600, 1020])
def test_a_listener_that_starts_late_takes_fresh_messages_as_fresh(head_start):
    speaker, listener = (comms.Node(comms.load("pisa-96"), i, drift=0) for i in range(2))
    for _ in range(head_start):
        speaker.observe([])
    speaker.observe(OBJECTS[:2]), listener.observe([])
    listener.receive(speaker.message())
    assert listener.ages().tolist() == [0, 0]


@pytest.mark.parametrize("head_start", [513, 700, 1023, 1536, 1800])
def test_a_newcomer_that_speaks_first_leaves_the_team_its_count_and_its_memory(head_start):
    seer, hearer, newcomer = (comms.Node(comms.load("pisa-96"), i, drift=0, memory=5) for i in range(3))
    for _ in range(head_start):
        seer.observe([])
    seer.observe(OBJECTS[:2])
    hearer.receive(seer.message())
    for step in (1, 2):
        seer.observe([]), hearer.observe([]), newcomer.observe(OBJECTS[2:3])
        hearer.receive(newcomer.message())
        newcomer.receive(seer.message())
        assert hearer.ages().tolist()[:2] == [step, step]
    assert hearer.ages().tolist() == [2, 2, 0]


@pytest.mark.parametrize("gap", [0, 1, 511, 512, 513, 1000, 1024, 1536, 5000])
@pytest.mark.parametrize("step", [1, 600, 1023, 1024, 1500, 4000])
def test_of_two_counts_that_differ_just_one_seems_behind(step, gap):
    a, b = step, step + gap
    behind = [step_of(stamp_of(theirs), mine) > mine for mine, theirs in ((a, b), (b, a))]
    assert sum(behind) == (stamp_of(a) != stamp_of(b)) and (step >= 1024 or not behind[1])
    assert gap > 511 or (step_of(stamp_of(a), b), step_of(stamp_of(b), a)) == (a, b)


def test_a_node_that_skips_steps_falls_into_step_again():
    steady, flaky = (comms.Node(comms.load("pisa-96"), i, drift=0) for i in range(2))
    for step in range(10):
        steady.observe([])
        if step not in (1, 4):
            flaky.observe(OBJECTS[:1])
        to_flaky, to_steady = steady.message(), flaky.message()
        flaky.receive(to_flaky), steady.receive(to_steady)
    assert steady.ages().tolist() == [0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"budget": 10**30}, "budget must be"),
        ({"drift": [[1], [1, 2]]}, "drift must be"),
        ({"scheme": "pisa-96"}, "comms.load"),
    ],
)
def test_an_option_of_the_wrong_form_is_refused_by_name(options, cause):
    with pytest.raises(UsageError, match=cause):
        comms.Node(**{"scheme": comms.load("pisa-96"), "identity": 0} | options)
