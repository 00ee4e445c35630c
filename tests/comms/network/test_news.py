"""What `news` sends and when; addressed messages, gates and radios; and a batch beside real nodes."""

from copy import deepcopy
from functools import cache

import numpy as np
import pytest
from plain import chain, padded, same_set

import commzoo
from commzoo import comms
from commzoo.comms import controls
from commzoo.comms.network.channel import RADIOS, Traffic
from commzoo.comms.network.messaging import Messaging
from commzoo.comms.network.teams import Network
from commzoo.comms.wrappers.fused import FusedWorlds
from commzoo.envs.policies import RandomPolicy
from commzoo.envs.rng import streams
from commzoo.envs.sensor import Sensor
from commzoo.errors import UsageError
from commzoo.jobs.evaluate import evaluate
from commzoo.jobs.train import train
from commzoo.jobs.trained import Trained

OBJECTS = np.random.default_rng(0).standard_normal((16, 6)).astype(np.float32)
MOVING = [0.3, 0.3, 0, 0, 0, 0]


@cache
def adapted(task):
    return comms.adapt("pisa-96", task)


def network(agents, drift=0, **options):
    messaging = Messaging.of({"send": "news", **options})
    made = Network(comms.load("pisa-96"), messaging, Sensor(6, drift=drift), 1, agents)
    made.seed(0)
    return made


def speakers(net, views, links, objects=OBJECTS, **arguments):
    known, info = net.step(*padded(objects, views), links, None, **arguments)
    return np.flatnonzero(info["bytes_sent"]).tolist(), known


def test_a_new_object_crosses_a_link_a_step_and_then_all_are_silent():
    net = network(4, send_options={"repeat": 1000})
    steps = [speakers(net, [[0], [], [], []], chain(4)) for _ in range(7)]
    assert [who for who, _ in steps] == [[0], [1], [2], [3], [], [], []]
    assert same_set(steps[-1][1].objects[3, :1], OBJECTS[:1], 0.14)


def test_what_was_heard_twice_is_not_passed_on():
    net, links = network(3, send_options={"repeat": 1000}), chain(3, closed=True)
    assert [speakers(net, [[0], [0], []], links)[0] for _ in range(3)] == [[0, 1], [], []]


def test_an_object_is_repeated_by_one_neighbour_at_a_time_so_a_newcomer_learns_of_it():
    net = network(3, send_options={"repeat": 6})
    said = [speakers(net, [[0], [0], []], chain(2))[0] for _ in range(31)][1:]
    assert 5 <= sum(map(len, said)) <= 10 and max(map(len, said)) == 1
    assert [speakers(net, [[0], [0], []], chain(3, closed=True))[1] for _ in range(9)][-1].sizes[2] == 1


def test_a_moving_object_is_sent_until_it_is_predicted_and_again_when_it_turns():
    net, place, said = (
        network(2, MOVING, memory=30, send_options={"repeat": 1000, "relay": False}),
        OBJECTS[:1] * 0,
        [],
    )
    for step in range(16):
        place[0, 0 if step < 10 else 1] += 0.2
        who, known = speakers(net, [[0], []], chain(2), place)
        said += [step] * len(who)
        assert known.sizes[1] == 1 and np.abs(known.objects[1, 0] - place[0])[:2].max() < 0.25
    assert said[0] == 0 and 10 in said and not {7, 8, 9} <= set(said) and len(said) <= 9


def test_what_does_not_fit_in_the_budget_stays_news():
    net = network(2, send_options={"repeat": 1000}, channel={"budget": 11})
    sizes = [speakers(net, [range(6), []], chain(2))[1].sizes[1] for _ in range(6)]
    assert sizes[0] < 3 and sizes[-1] == 6


def test_memory_lasts_as_long_as_a_prediction_unless_it_is_given():
    memories = [network(2, drift).knowledge.memory for drift in (0, 0.03, 0.3)]
    assert memories[0] > memories[1] > memories[2] >= 1
    assert network(2, memory=3).knowledge.memory == 3 and network(2).rounds == 1


def test_an_old_copy_of_what_has_since_been_seen_to_be_gone_is_not_believed():
    def believes(path):
        a, b = (comms.Node(adapted("Forage-v0"), i, send="news") for i in range(2))
        a.observe([[0.5, 0.5, 3, 0, 0, 0]], (0.4, 0.4))
        b.observe([], (-1, -1), like=[0, *[np.nan] * 3])
        for place in path:
            b.observe([], place, like=[0, *[np.nan] * 3])
        b.receive(a.message())
        return len(b.known())

    assert believes([(0.4, 0.4), (-1, -1)]) == 0 and believes([(-0.4, 0.4), (-1, -1)]) == 1


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("Forage-v0", {"send": "news"}),
        ("Forage-v0", {"send": "news", "checksum": False, "precision": 0.01}),
        ("Forage-v0", {"radio": "lorawan-us"}),
        ("Forage-v0", {"send": "news", "coder": "plain"}),
        ("Forage-v0", {"budget": 30}),
        ("Track-v0", {"send": "news"}),
        ("Track-v0", {}),
    ],
)
def test_the_batch_counts_the_bytes_that_nodes_really_send_and_knows_what_they_know(task, options):
    bare, scheme = commzoo.make_batch(task, 1), adapted(task)
    channel = {name: options[name] for name in options.keys() - {"send", "coder"}}
    chosen = {name: options[name] for name in options.keys() & {"send", "coder"}}
    worlds = FusedWorlds(bare, scheme, Messaging.of(chosen | {"channel": channel, "rounds": 1}))
    sensor, policy = bare.sensor, RandomPolicy(bare.action_spaces, 0)
    described = {"drift": sensor.drift, "noise": sensor.noise, "bounds": sensor.bounds}
    nodes = [comms.Node(scheme, i, **described, **options) for i in range(bare.n_agents)]
    sensed, total = bare.reset(0), 0
    for step in range(15):
        view = worlds.seen(sensed, fresh=not step)
        own, objects, mask = (sensed.obs[key][0] for key in ("self", "objects", "mask"))
        for i, (node, viewpoint) in enumerate(zip(nodes, sensor.viewpoints(own), strict=True)):
            node.observe(objects[i, mask[i]], viewpoint[:2], viewpoint[2:])
        messages = [node.message() for node in nodes]
        for sender, receiver in sorted(
            sensed.links.T.tolist(), key=lambda link: (link[0] - link[1]) % len(nodes)
        ):
            nodes[receiver].receive(messages[sender])
        assert list(map(len, messages)) == view.info["bytes_sent"][0].tolist()
        for i, node in enumerate(nodes):
            assert same_set(node.known(), view.obs["objects"][0, i, view.obs["mask"][0, i]])
        sensed, total = bare.step(policy(sensed.obs, np.zeros(1, bool))).view, total + sum(map(len, messages))
    assert total > 0


def test_a_shipped_scheme_learns_a_tasks_prior_without_a_change_of_weights_and_raw_learns_none(tmp_path):
    shipped, batch = comms.load("pisa-96"), commzoo.make_batch("Forage-v0", 2)
    used = comms.wrap(batch, shipped, send="news").inner.network.knowledge.scheme
    assert shipped.prior is None and used.codec.state_dict().keys() == shipped.codec.state_dict().keys()
    adapted("Forage-v0").save(tmp_path)
    assert comms.load(tmp_path).card == used.card and len(used.prior.columns[2].values) == 8
    raw = comms.adapt(controls.raw(shipped.codec, batch.sensor.bounds), batch)
    assert raw.prior is None and raw.sensing is not None
    with pytest.raises(UsageError, match="only a commzoo task"):
        comms.adapt(shipped, object())


@pytest.mark.parametrize("channel", [{"delay": 2, "loss": 0.2}, {"noise": 0.01, "medium": 60, "fade": 1}])
def test_a_team_goes_on_from_its_state_as_if_it_had_never_stopped(channel):
    def made():
        batch = commzoo.make_batch("Forage-v0", 2, max_cycles=9)
        worlds = FusedWorlds(batch, adapted("Forage-v0"), Messaging.of({"send": "news", "channel": channel}))
        worlds.reset(0)
        return worlds

    worlds, twin, actions = made(), made(), np.random.default_rng(0).integers(9, size=(14, 2, 8))
    for each in actions[:5]:
        worlds.step(each)
    twin.load_state_dict(deepcopy(worlds.state_dict()))
    for each in actions[5:]:
        ours, theirs = worlds.step(each).view, twin.step(each).view
        assert np.array_equal(ours.obs["objects"], theirs.obs["objects"])
        assert np.array_equal(ours.info["bytes_sent"], theirs.info["bytes_sent"])


def test_whole_observations_are_news_only_when_they_change():
    sensor, values = Sensor(6, signed=True), OBJECTS[:3].copy()
    net = Network(comms.load("pisa-96"), Messaging(send="news", send_options={"repeat": 1000}), sensor, 1, 3)
    values[:, 0], said = range(3), []
    for step in range(6):
        values[1, 3] += step == 4
        who, known = speakers(net, [[0], [1], [2]], chain(3, closed=True), values)
        said.append(who)
    assert said[2:5] == [[], [], [1]] and same_set(known.objects[0, :3], values, 0.14)


class ToTheNext(comms.Sender):
    rounds = 1

    def choose(self, turn):
        return True

    def addresses(self, turn, rows, receivers):
        return receivers == turn.identities[rows] + 1


def test_a_message_reaches_only_those_that_it_is_addressed_to_and_is_paid_for_once():
    who, known = speakers(network(3, send=ToTheNext), [[0], [1], [2]], chain(3, closed=True))
    assert who == [0, 1, 2] and known.sizes.tolist() == [1, 2, 2]
    assert comms.Node(comms.load("pisa-96"), 4, send=ToTheNext).recipients([3, 5, 6]) == [5]


@pytest.mark.parametrize("send", ["all", "news"])
def test_an_agent_that_may_not_speak_sends_no_bytes_and_keeps_its_news(send):
    net, views = network(2, send=send), [[0], [1]]
    who, known = speakers(net, views, chain(2), speaking=np.array([False, True]))
    assert who == [1] and known.sizes.tolist() == [2, 1]
    assert speakers(net, views, chain(2))[1].sizes.tolist() == [2, 2]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"send_options": {"repeats": 1}}, "unknown option of News"),
        ({"send_options": {"repeat": 0}}, "repeat must be from 1"),
        ({"send": "all", "send_options": {"repeat": 1}}, "takes no options"),
        ({"coder": "long"}, "unknown coder"),
        ({"channel": {"radio": "lora"}}, "unknown radio"),
    ],
)
def test_a_wrong_option_is_named(options, cause):
    with pytest.raises(UsageError, match=cause):
        network(2, **options)


@pytest.mark.parametrize("radio", RADIOS)
def test_a_radios_messages_fill_its_packets_and_never_pass_them(radio):
    node = comms.Node(comms.load("pisa-384"), 0, radio=radio)
    node.observe(np.random.default_rng(0).uniform(-8, 8, (64, 6)))
    assert RADIOS[radio] - 6 <= len(node.message()) <= RADIOS[radio]


def arriving(channel, agents, length, distance=0.0, teams=3000):
    """The share of messages that arrive in teams whose agents all hear each other."""
    one = np.array([(a, b) for a in range(agents) for b in range(agents) if a != b]).T
    links, rows = np.concatenate([one + agents * team for team in range(teams)], axis=1), agents * teams
    places = np.c_[np.arange(rows) % agents * distance, np.zeros(rows)]
    seeds = streams(0, rows)[:, 0].copy()
    return channel.delivers(Traffic(links, np.full(rows, length), places, seeds, np.ones(rows, int))).mean()


@pytest.mark.parametrize(("distance", "share"), [(0, 1), (3, 1 / 2), (6, 1 / 16)])
def test_loss_grows_with_distance(distance, share):
    assert arriving(comms.Channel(fade=3), 2, 10, distance) == pytest.approx(share, abs=0.02)


@pytest.mark.parametrize(("agents", "length"), [(2, 10), (6, 10), (6, 2), (2, 60)])
def test_a_shared_medium_loses_what_pure_aloha_does(agents, length):
    share = max(1 - 2 * length / 100, 0) ** (agents - 1)
    assert arriving(comms.Channel(medium=100), agents, length) == pytest.approx(share, abs=0.02)


def test_a_team_trains_on_news_and_another_sender_brings_its_own_rounds_and_memory(tmp_path):
    small = {"steps": 100, "worlds": 2, "env_options": {"max_cycles": 20}, "progress": False}
    train(out=tmp_path / "run", send="news", **small)
    assert 0 < evaluate(tmp_path / "run", episodes=2, progress=False)["bytes_sent"] < 8
    back, forth = Trained(tmp_path / "run", send="all").config, Trained("forage", send="news").config
    assert [(each.n_rounds, each.steps_remembered) for each in (back, forth)] == [(3, 0), (1, None)]
    assert Trained("forage", send="news", rounds=2).config.n_rounds == 2
