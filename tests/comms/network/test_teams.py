"""The stateful step around fusion: the channel, memory, noisy sensors and full messages."""

import numpy as np
import pytest
from plain import chain, padded, same_set, union_over_hops

from commzoo import comms
from commzoo.comms.fusion.knowledge import Messaging
from commzoo.comms.fusion.sets import AGE, HOPS, SENSORS
from commzoo.comms.network.teams import Network
from commzoo.envs.sensor import Sensor
from commzoo.errors import UsageError

OBJECTS = np.random.default_rng(0).standard_normal((16, 6)).astype(np.float32)
NOISE = [0.03, 0.03, 0, 0, 0, 0]


def network(agents, scheme="pisa-96", teams=1, noise=0.0, drift=0.0, **messaging):
    made = Network(
        comms.load(scheme), Messaging.of(messaging), Sensor(6, noise=noise, drift=drift), teams, agents
    )
    made.seed(0)
    return made


def step(net, views, links, objects=OBJECTS, centre=None):
    return net.step(*padded(objects, views), links, centre)


def rows(known):
    return [each[:size] for each, size in zip(known.objects, known.sizes, strict=True)]


def test_without_memory_each_step_is_the_union_over_its_rounds():
    net, rng = network(8, rounds=2), np.random.default_rng(1)
    for _ in range(10):
        views = [np.flatnonzero(rng.random(16) < 0.2) for _ in range(8)]
        links = np.argwhere(rng.random((8, 8)) < 0.2).T
        for found, expected in zip(
            rows(step(net, views, links)[0]), union_over_hops(views, links, 2), strict=True
        ):
            assert same_set(found, OBJECTS[sorted(expected)])


def test_an_agents_own_readings_stay_bit_exact_and_nearer_copies_win():
    known, _ = step(network(4, memory=1, rounds=5), [[0], [], [], [0]], chain(4))
    assert np.array_equal(rows(known)[0], OBJECTS[:1])
    assert known.tags[:, 0, HOPS].tolist() == [0, 1, 1, 0]


def test_with_memory_one_round_a_step_crosses_the_team_and_ages_on_the_way():
    net = network(5, rounds=1, memory=10)
    for t in range(4):
        known, _ = step(net, [[0], [], [], [], []], chain(5))
        assert known.sizes.tolist() == [int(agent <= t + 1) for agent in range(5)]
    assert known.tags[:, 0, AGE].tolist() == [0, 0, 1, 2, 3]


def test_an_object_that_is_gone_stops_circulating():
    net, ring = network(5, memory=3), chain(5, closed=True)
    step(net, [[0], [], [], [], []], ring)
    assert [step(net, [[]] * 5, ring)[0].sizes.sum() for _ in range(5)] == [5, 5, 5, 0, 0]


def test_it_stops_circulating_through_a_delay_too():
    net, ring = network(3, memory=3, channel={"delay": 2}), chain(3, closed=True)
    step(net, [[0], [], []], ring)
    totals = [step(net, [[]] * 3, ring)[0].sizes.sum() for _ in range(15)]
    assert max(totals) == 3 and totals[-5:] == [0] * 5


def test_a_fresh_sighting_replaces_a_stale_one_of_a_moving_object():
    net, moving = network(3, memory=20, drift=[0.1, 0.1, 0, 0, 0, 0]), OBJECTS[:1].copy()
    for t in range(9):
        moving[0, 0] += 0.09
        known, _ = step(net, [[0] if t % 4 == 0 else [], [], []], chain(3), moving)
    assert all(same_set(found, moving) for found in rows(known))
    assert not known.tags[:, 0, AGE].any()


def test_clearing_one_team_empties_its_memory_and_its_messages_in_flight():
    net, links = network(2, teams=2, memory=9, rounds=1, channel={"delay": 1}), np.array([[0, 2], [1, 3]])
    step(net, [[0], [], [1], []], links)
    net.clear(np.array([0, 1]))
    assert step(net, [[]] * 4, links)[0].sizes.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("delay", [1, 3])
def test_a_message_arrives_after_its_delay_with_that_age(delay):
    net = network(2, rounds=1, channel={"delay": delay})
    heard = [step(net, [[t], []], chain(2))[0] for t in range(6)]
    assert [known.sizes[1] for known in heard] == [0] * delay + [1] * (6 - delay)
    assert same_set(rows(heard[5])[1], OBJECTS[[5 - delay]]) and heard[5].tags[1, 0, AGE] == delay


def test_with_30_percent_loss_and_memory_a_team_reaches_full_knowledge():
    net, views = network(8, rounds=1, memory=100, channel={"loss": 0.3}), np.arange(16).reshape(8, 2)
    sizes = [step(net, views, chain(8))[0] for _ in range(40)]
    assert sizes[6].sizes.min() < 16  # a perfect channel would be done by now
    assert all(same_set(found, OBJECTS) for found in rows(sizes[-1]))


def test_the_channel_is_seeded_and_each_team_has_its_own_luck():
    def arrivals(teams, seed):
        net = network(2, teams=teams, rounds=1, channel={"loss": 0.5})
        net.seed(seed)
        links = np.arange(2 * teams).reshape(-1, 2).T
        return np.array([step(net, [[0], []] * teams, links)[0].sizes[1::2] for _ in range(30)])

    three = arrivals(3, seed=0)
    assert np.array_equal(three[:, :1], arrivals(1, seed=0))
    assert not np.array_equal(three[:, 0], three[:, 1]) and not np.array_equal(three, arrivals(3, seed=1))


def test_channel_noise_has_the_stated_size_and_breeds_no_duplicates():
    net = network(6, rounds=3, channel={"noise": 0.02})
    known, _ = step(net, [range(16), [], [], [], [], []], chain(6, closed=True))
    assert known.sizes.tolist() == [16] * 6
    errors = [rows(known)[agent] - OBJECTS for agent in (1, 5)]
    assert np.std(errors) == pytest.approx(0.02, rel=0.2) and not np.allclose(*errors)


@pytest.mark.parametrize(
    ("memory", "noise", "each"), [(0, 0.0, 0), (5, 0.0, 2), (0, NOISE, 2), (5, NOISE, 4)]
)
def test_bytes_sent_count_the_header_the_latent_and_the_tags(memory, noise, each):
    _, info = step(network(2, rounds=2, memory=memory, noise=noise), [[0, 1, 2], [3]], chain(2))
    assert info["bytes_sent"].tolist() == [2 * 390 + each * (3 + 4), 2 * 390 + each * (1 + 4)]


@pytest.mark.parametrize(("budget", "tolerance"), [(200, 0.002), (106, 0.05)])
def test_a_budget_is_kept_and_coarse_copies_are_still_recognised(budget, tolerance):
    net = network(4, rounds=3, channel={"budget": budget})
    known, info = step(net, [range(10), range(6, 16), [], [0, 15]], chain(4, closed=True))
    assert info["bytes_sent"].max() <= 3 * budget
    assert all(same_set(found, OBJECTS, tolerance) for found in rows(known))


def test_a_tight_budget_does_not_blur_a_small_set():
    close = np.zeros((2, 6), np.float32)
    close[1, 0] = 0.05
    known, _ = step(network(3, channel={"budget": 40}), [[0], [1], []], chain(3), close)
    assert all(same_set(found, close) for found in rows(known))


def test_a_hopeless_budget_is_refused():
    with pytest.raises(UsageError, match="budget is too small"):
        network(2, channel={"budget": 5})


@pytest.mark.parametrize("scheme", ["pisa-96", "pisa-96-noisy"])
def test_noisy_views_are_matched_and_their_mean_is_better_than_one(scheme):
    teams, rng = 100, np.random.default_rng(2)
    net = network(4, scheme, teams, noise=NOISE)
    readings = (OBJECTS[:4] + NOISE * rng.standard_normal((4 * teams, 4, 6))).astype(np.float32)
    links = np.concatenate(
        [np.argwhere(~np.eye(4, dtype=bool)).T + 4 * team for team in range(teams)], axis=1
    )
    known, _ = net.step(readings, np.ones((4 * teams, 4), bool), links, None)
    assert (known.sizes == 4).mean() > 0.98
    assert (known.objects[:, :4] - OBJECTS[:4])[..., :2].std() == pytest.approx(0.03 / 2, rel=0.1)


def test_one_noisy_sighting_passed_round_a_ring_never_gains_weight():
    net, ring = network(5, "pisa-96-noisy", rounds=12, noise=NOISE), chain(5, closed=True)
    assert step(net, [[0], [], [], [], []], ring)[0].tags[:, 0, SENSORS].tolist() == [0b1] * 5
    two = np.stack([OBJECTS[0], OBJECTS[0] + np.float32(NOISE)])
    known, _ = step(net, [[0], [1], [], [], []], ring, two)
    assert known.tags[:, 0, SENSORS].tolist() == [0b11] * 5
    assert all(same_set(found, two.mean(0, keepdims=True), 1e-5) for found in rows(known))


def test_alike_objects_in_one_noisy_view_stay_two():
    alike = np.stack([OBJECTS[0], OBJECTS[0] + np.float32(NOISE) / 10])
    known, _ = step(network(3, "pisa-96-noisy", noise=NOISE, memory=4), [[0, 1], [0], []], chain(3), alike)
    assert known.sizes.tolist() == [2, 2, 2]


@pytest.mark.parametrize("senders", [2, 12])
def test_past_capacity_the_nearest_are_kept_and_the_rest_counted(senders):
    objects = np.random.default_rng(3).standard_normal((10 * senders, 6)).astype(np.float32)
    views, centre = [*np.arange(10 * senders).reshape(senders, 10), []], np.full((senders + 1, 2), 0.3)
    links = np.array([np.arange(senders), np.full(senders, senders)])
    known, info = step(network(senders + 1, rounds=1), views, links, objects, centre)
    assert same_set(rows(known)[-1], objects[np.argsort(np.square(objects[:, :2] - 0.3).sum(1))[:16]])
    assert info["dropped"].tolist() == [0] * senders + [10 * senders - 16]


def test_an_object_that_many_senders_bring_is_dropped_once():
    objects = np.random.default_rng(3).standard_normal((80, 6)).astype(np.float32)
    views, links = [*np.arange(320).reshape(20, 16) % 80, []], np.array([np.arange(20), np.full(20, 20)])
    assert step(network(21, rounds=1), views, links, objects)[1]["dropped"][-1] == 80 - 16


def test_values_out_of_range_are_clipped_counted_and_reported_once():
    net, far = network(2), np.array([[500, -500, 99, 0, 0, 0]], np.float32)
    with pytest.warns(UserWarning, match="clipped"):
        known, info = step(net, [[0], []], chain(2), far)
    assert info["clipped"].tolist() == [2, 0] and same_set(rows(known)[1], far.clip(-100, 100))
    assert step(net, [[0], []], chain(2), far)[1]["clipped"].tolist() == [2, 0]  # a second warning would fail
    with pytest.raises(UsageError, match="NaN"):
        step(net, [[0], []], chain(2), far * np.nan)
