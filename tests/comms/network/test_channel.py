"""The channel's own losses, and channels that users write."""

import numpy as np
import pytest
from plain import chain, padded
from toy_senders import OwnOnly

import commzoo
from commzoo import comms
from commzoo.comms import Channel
from commzoo.comms.fusion.knowledge import Messaging
from commzoo.comms.network.teams import Network
from commzoo.envs.rng import streams
from commzoo.envs.sensor import Sensor
from commzoo.errors import UsageError
from commzoo.jobs.setup.setting import Setting

OBJECTS = np.random.default_rng(0).standard_normal((16, 6)).astype(np.float32)


def network(agents, channel, teams=1, **options):
    messaging = Messaging(channel=channel, rounds=1, **options)
    made = Network(comms.load("pisa-96"), messaging, Sensor(6, drift=0), teams, agents)
    made.seed(0)
    return made


def delivering(rule, **options):
    return type("Own", (Channel,), {"delivers": lambda self, traffic: rule(traffic)})(**options)


class Jammed(Channel):
    def arrives(self, streams, links, tick):
        return np.zeros(links.shape[1], bool)


class Near(Channel):
    def delivers(self, traffic):
        return traffic.distances <= 0.5


@pytest.mark.parametrize(("burst", "run"), [(1, 1 / 0.7), (8, 8)])
def test_losses_have_the_stated_rate_and_length(burst, run):
    channel, seeds, links = Channel(loss=0.3, burst=burst), streams(0, 40)[:, 0].copy(), chain(40)
    lost = ~np.array([channel.arrives(seeds, links, np.full(40, tick)) for tick in range(2000)])
    assert lost.mean() == pytest.approx(0.3, abs=0.015)
    assert lost.sum() / (lost[1:] & ~lost[:-1]).sum() == pytest.approx(run, rel=0.05)
    assert abs(np.corrcoef(lost[:, :39].ravel(), lost[:, 39:].ravel())[0, 1]) < 0.05  # the two directions


@pytest.mark.parametrize("options", [{}, {"loss": 0.01}, {"delay": 1}, {"noise": 0.01}])
def test_a_subclass_decides_what_arrives_whatever_its_options(options):
    net = network(2, Jammed(**options))
    for _ in range(3):
        assert net.step(*padded(OBJECTS, [[0], [1]]), chain(2), None)[0].sizes.tolist() == [1, 1]


def test_a_subclass_distorts_messages_without_the_option_of_noise():
    class Offset(Channel):
        def static(self, streams, links, tick, size):
            return np.full((links.shape[1], size), 0.25, np.float32)

    known, _ = network(2, Offset()).step(*padded(OBJECTS, [[0], []]), chain(2), None)
    np.testing.assert_allclose(known.objects[:, 0], [OBJECTS[0], OBJECTS[0] + 0.25], atol=1e-3)


@pytest.mark.parametrize("strategy", ["pisa-96", "commnet"])
def test_a_channel_that_cuts_long_links_is_the_option_of_range_through_resets_of_single_worlds(strategy):
    def played(channel):
        setting = Setting(comms=strategy, channel=channel, env_options={"max_cycles": 5})
        worlds = setting.batch(setting.scheme(), 3)
        worlds.reset(0)
        worlds.inner.clock[:] = 0, 1, 3
        views = [worlds.step(np.ones((3, worlds.n_agents), int)).view for _ in range(8)]
        return np.concatenate([part.ravel() for view in views for part in view.obs.values()])

    near = played(Near())
    assert np.array_equal(near, played(Channel(range=0.5))) and not np.array_equal(near, played(Channel()))


def test_a_parallel_env_tells_a_channel_its_places():
    first, other = (
        comms.wrap(commzoo.make("Forage-v0"), "pisa-96", channel=channel).reset(seed=0)[0]
        for channel in (Near(), Channel(range=0.5))
    )
    assert np.array_equal([*first.values()], [*other.values()])


def test_a_channel_sees_each_length_and_no_link_of_a_silent_agent():
    seen = []
    channel = delivering(lambda traffic: seen.append(traffic) or traffic.links[0] >= 0)
    network(3, channel, send=OwnOnly, memory=1).step(*padded(OBJECTS, [[0], [], [1, 2]]), chain(3), None)
    (traffic,) = seen
    assert traffic.lengths.tolist() == [392, 0, 394] and sorted(traffic.links.T.tolist()) == [[0, 1], [2, 1]]


def test_a_channels_own_draws_are_uniform_seeded_and_apart_from_its_losses():
    def both(self, traffic):
        return Channel.delivers(self, traffic) & (traffic.uniform() < 0.6)

    def arrivals(seed):
        net = network(2, type("Own", (Channel,), {"delivers": both})(loss=0.5), teams=500)
        net.seed(seed)
        sensed, links = padded(OBJECTS, [[0], []] * 500), np.arange(1000).reshape(-1, 2).T
        return np.array([net.step(*sensed, links, None)[0].sizes[1::2] for _ in range(8)])

    first = arrivals(0)
    assert first.mean() == pytest.approx(0.5 * 0.6, abs=0.025)
    assert (first[1:] & first[:-1]).mean() == pytest.approx(0.3**2, abs=0.02)
    assert np.array_equal(first, arrivals(0)) and not np.array_equal(first, arrivals(1))


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (lambda traffic: traffic.distances < 1, "does not say where"),
        (lambda traffic: None, "Own must give one bool for each of 2 links"),
        (lambda traffic: traffic.uniform(), "one bool for each"),
        (lambda traffic: [True], "one bool for each"),
    ],
)
def test_a_channels_mistakes_are_named(rule, cause):
    with pytest.raises(UsageError, match=cause):
        network(2, delivering(rule)).step(*padded(OBJECTS, [[0], [1]]), chain(2), None)
