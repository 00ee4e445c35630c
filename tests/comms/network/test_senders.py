"""A sender's choice decides what arrives and what it costs, in a batch, an env, a node and a run."""

import sys
from copy import deepcopy

import numpy as np
import pytest
from plain import chain, padded, same_set, union_over_hops
from toy_senders import EveryThird, OwnOnly

import commzoo
from commzoo import comms
from commzoo.comms.fusion.knowledge import Messaging
from commzoo.comms.network.teams import Network
from commzoo.envs.sensor import Sensor
from commzoo.errors import UsageError
from commzoo.jobs.evaluate import evaluate
from commzoo.jobs.report import report
from commzoo.jobs.train import train

OBJECTS = np.random.default_rng(0).standard_normal((16, 6)).astype(np.float32)
FULL = 390  # bytes in a message of pisa-96 without tags
SMALL = {"steps": 100, "worlds": 2, "env_options": {"n_agents": 4, "max_cycles": 6}, "progress": False}


def network(agents, send, teams=1, scheme="pisa-96", **options):
    messaging = Messaging.of({"send": send, **options})
    made = Network(comms.load(scheme), messaging, Sensor(6, drift=0), teams, agents)
    made.seed(0)
    return made


def answering(answer):
    return type("Fixed", (comms.Sender,), {"coder": "plain", "choose": lambda self, turn: answer(turn)})


@pytest.mark.parametrize("scheme", ["pisa-96", "pisa-48"])
def test_what_nobody_relays_goes_one_link_however_many_rounds_there_are(scheme):
    views, links = [[0], [1, 2], [], [3], [4]], chain(5)
    known, info = network(5, OwnOnly, scheme=scheme, rounds=4).step(*padded(OBJECTS, views), links, None)
    for row, expected in enumerate(union_over_hops(views, links, 1)):
        assert same_set(known.objects[row, : known.sizes[row]], OBJECTS[sorted(expected)])
    assert (info["bytes_sent"] > 0).tolist() == [True, True, False, True, True]


@pytest.mark.parametrize("channel", [{}, {"noise": 0.001}])
@pytest.mark.parametrize(
    ("send", "sizes", "messages"),
    [
        ("all", [3, 3, 0], [1, 1, 1]),
        (answering(lambda turn: True), [3, 3, 0], [1, 1, 0]),
        (answering(lambda turn: False), [2, 1, 0], [0, 0, 0]),
        (answering(lambda turn: turn.agents == 1), [3, 1, 0], [0, 1, 0]),
        (answering(lambda turn: turn.objects[..., 0] == OBJECTS[1, 0]), [2, 2, 0], [1, 0, 0]),
        (answering(lambda turn: ~turn.mask), [2, 1, 0], [0, 0, 0]),
    ],
)
def test_only_what_is_chosen_arrives_and_silence_is_free(send, sizes, messages, channel):
    net = network(3, send, rounds=1, channel=channel)
    known, info = net.step(*padded(OBJECTS, [[0, 1], [2], []]), chain(2), None)
    assert known.sizes.tolist() == sizes and (info["bytes_sent"] / FULL).tolist() == messages


def test_a_turn_shows_ages_places_and_the_round():
    turns, places = [], np.array([[0.0, 1.0], [2.0, 3.0]])
    net = network(2, answering(lambda turn: turns.append(turn) or True), rounds=2, memory=5)
    for views in [[0], []], [[], []]:
        net.step(*padded(OBJECTS, views), chain(2), places)
    assert [turn.round for turn in turns] == [0, 1, 0, 1]
    last = turns[-1]
    assert last.ages[last.mask].tolist() == [1, 1] and last.hops[last.mask].tolist() == [0, 1]
    assert np.array_equal(last.places, places)


def test_a_senders_state_is_reset_by_team_and_saved_with_the_network():
    def speaking(net):
        return (net.step(*padded(OBJECTS, [[0]] * 4), chain(2), None)[1]["bytes_sent"] // FULL).tolist()

    net, twin = (network(2, EveryThird, teams=2, rounds=1) for _ in range(2))
    assert speaking(net) == [1, 1, 1, 1]
    net.clear(np.array([2, 3]))
    twin.load_state_dict(deepcopy(net.state_dict()))
    for each in net, twin:
        assert [speaking(each) for _ in range(3)] == [[0, 0, 1, 1], [0, 0, 0, 0], [1, 1, 0, 0]]


@pytest.mark.parametrize("send", [OwnOnly, EveryThird])
def test_nodes_send_the_bytes_that_the_batch_counts_and_know_what_it_knows(send):
    rng, links = np.random.default_rng(1), chain(4)
    net = network(4, send, rounds=2, memory=2)
    nodes = [comms.Node(comms.load("pisa-96"), i, memory=2, drift=0, send=send) for i in range(4)]
    lengths = []
    for _ in range(5):
        mask = rng.random((4, 16)) < 0.08
        known, info = net.step(np.tile(OBJECTS, (4, 1, 1)), mask, links, None)
        for node, sensed in zip(nodes, mask, strict=True):
            node.observe(OBJECTS[sensed])
        for _ in range(2):
            messages = [node.message() for node in nodes]
            lengths.append([len(message) for message in messages])
            for sender, receiver in links.T:
                nodes[receiver].receive(messages[sender])
        assert np.array_equal(np.sum(lengths[-2:], axis=0), info["bytes_sent"])
        assert all(same_set(node.known(), known.objects[i, : known.sizes[i]]) for i, node in enumerate(nodes))
    assert np.min(lengths) == 0 < np.max(lengths)


@pytest.mark.parametrize("make", [commzoo.make, lambda task: commzoo.make_batch(task, 2)])
def test_a_wrapped_team_that_stays_silent_observes_what_one_without_rounds_does(make):
    def observed(**options):
        observations = comms.wrap(make("Forage-v0"), "pisa-96", **options).reset(seed=0)[0]
        return np.array([*observations.values()] if isinstance(observations, dict) else observations)

    silent = observed(send=answering(lambda turn: False))
    assert np.array_equal(silent, observed(rounds=0)) and not np.array_equal(silent, observed())


@pytest.mark.parametrize("answer", [None, 1, np.ones(3, bool), np.ones((2, 5), bool), np.ones((2, 16))])
def test_an_answer_of_the_wrong_kind_is_refused(answer):
    with pytest.raises(UsageError, match=r"Fixed.choose must give bools of shape \[2, 16\]"):
        network(2, answering(lambda turn: answer)).step(*padded(OBJECTS, [[0], [1]]), chain(2), None)


@pytest.mark.parametrize(
    ("send", "cause"),
    [
        ("al", "unknown sender"),
        ("nowhere:Sender", "cannot import"),
        ("pathlib:Path", "not a subclass"),
        (OwnOnly(1), "a subclass of comms.Sender"),
        (comms.Sender, "no method `choose`"),
    ],
)
def test_what_is_no_sender_is_refused(send, cause):
    with pytest.raises(UsageError, match=cause):
        comms.Node(comms.load("pisa-96"), 0, send=send)


def test_a_run_imports_its_sender_only_when_it_is_named_again(tmp_path, monkeypatch):
    run, send, options = tmp_path / "run", "toy_senders:EveryThird", {"episodes": 2, "progress": False}
    train(out=run, send=send, **SMALL)
    monkeypatch.delitem(sys.modules, "toy_senders")
    for opening in lambda: evaluate(run, **options), lambda: train(resume=run):
        with pytest.raises(UsageError, match=f"add --send {send}"):
            opening()
    with pytest.raises(UsageError, match=f"add --allow {send}"):
        report(run, animations=0, **options)
    assert evaluate(run, send="all", **options)["bytes_sent"] == 3 * FULL
    assert "toy_senders" not in sys.modules
    assert 0 < evaluate(run, send=send, **options)["bytes_sent"] <= FULL
    assert report(run, animations=0, allow=[send], out=tmp_path / "report.html", **options)["scores"]


@pytest.mark.parametrize("options", [{"fine_tune": True}, {"comms": "commnet"}])
def test_messages_that_learn_from_reward_refuse_a_sender(tmp_path, options):
    with pytest.raises(UsageError, match="no sender but `all`"):
        train(out=tmp_path / "run", send="toy_senders:OwnOnly", **SMALL, **options)
