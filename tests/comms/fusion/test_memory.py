"""Joint assignment, prediction, and the clock that nodes share."""

import numpy as np
import pytest
from plain import chain, same_set

from commzoo import comms
from commzoo.comms.fusion.knowledge import Messaging
from commzoo.comms.fusion.merge import Inboxes, merge
from commzoo.comms.fusion.motion import Motion
from commzoo.comms.fusion.sets import AGE, HOPS, TAGS, Sets, raised
from commzoo.comms.fusion.tolerance import Tolerance, squared_reach
from commzoo.comms.kernels.following import DOUBT, LEAD
from commzoo.comms.network.teams import Network
from commzoo.envs.sensor import Sensor

SCHEME = comms.load("pisa-96")
PLANE = np.array([1, 1, 0, 0, 0, 0])


def on_plane(*places):
    return np.pad(np.array(places, float), [(0, 0), (0, 4)])


@pytest.mark.parametrize("columns", [1, 2, 25, 256, 4096])
def test_noise_passes_the_tolerance_a_few_times_in_a_million_at_any_width(columns):
    from scipy.stats import chi2

    assert 1e-7 < chi2.sf(squared_reach(columns), columns) < 4e-6


def test_close_objects_are_assigned_jointly():
    """Taken in turn, the first reading would join the second object, and the second find none."""
    mine, theirs = on_plane([0, 0], [0.5, 0]), on_plane([0.3, 0], [0.8, 0])
    a, b = (comms.Node(SCHEME, identity, noise=0.1 * PLANE) for identity in (0, 1))
    a.observe(mine), b.observe(theirs)
    a.receive(b.message())
    assert same_set(a.known(), (mine + theirs) / 2)


@pytest.mark.parametrize("drift", [None, 0.5])
@pytest.mark.parametrize("heard", [False, True])
def test_an_object_that_is_lost_from_view_moves_on(drift, heard):
    seer, listener = (comms.Node(SCHEME, identity, memory=4, drift=drift) for identity in (0, 1))
    for step in range(9):
        place = on_plane([0.2 * step, 5 - 0.1 * step], [9, 9])
        seer.observe(place if step < 6 else []), listener.observe([])
        listener.receive(seer.message())
    node = listener if heard else seer
    assert node.ages().tolist() == [3, 3] and same_set(node.known(), place, 0.04)


def test_objects_that_cross_keep_their_own_velocities():
    node = comms.Node(SCHEME, 0, memory=3, drift=0.9 * PLANE)
    for step in range(-5, 4):
        places = on_plane([0.4 * step - 0.2, 0], [0.2 - 0.4 * step, 0.1])
        node.observe(places if step <= 1 else [])
    assert same_set(node.known(), places, 0.05)


def test_fast_objects_that_bounce_in_a_small_box_leave_no_ghosts():
    rng = np.random.default_rng(0)
    for _ in range(10):
        node = comms.Node(SCHEME, 0, memory=10, drift=0.35 * PLANE)
        places, velocities = rng.uniform(-1, 1, (4, 2)), rng.uniform(-0.2, 0.2, (4, 2))
        for _ in range(50):
            places += velocities
            velocities = np.where(np.abs(places) > 1, -np.copysign(velocities, places), velocities)
            node.observe(on_plane(*rng.permutation(places)))
            assert len(node.known()) == 4


def test_the_forecast_gives_the_move_and_its_variance_that_simulation_does():
    rng, keep, velocities = np.random.default_rng(0), 0.8, []
    velocity = start = 2 * rng.standard_normal(40_000)
    for _ in range(6):
        velocity = keep * velocity + 2 * (1 - keep**2) ** 0.5 * rng.standard_normal(len(start))
        velocities.append(velocity)
    moves = np.cumsum(velocities, axis=0)
    unknown, known = Motion(*np.array([[9.0], [2], [keep]])).forecast(np.zeros(1))[:2, 1:7, :, 0]
    assert unknown[:, DOUBT] == pytest.approx(moves.var(1), rel=0.03)
    assert known[:, DOUBT] == pytest.approx((moves - known[:, [LEAD]] * start).var(1), rel=0.03)


@pytest.mark.parametrize("movers", [1, 3])
@pytest.mark.parametrize(
    ("speed", "moving_steps", "noise", "silent"),
    [(0.1, 40, 0, (51, 52)), (0.25, 1, 0, (51, 52)), (0.18, 5, 0.01, ())],
)
def test_objects_that_rest_and_then_move_are_held_once(movers, speed, moving_steps, noise, silent):
    rng, nodes = np.random.default_rng(0), [comms.Node(SCHEME, i, memory=10, noise=noise) for i in range(3)]
    for step in range(90):
        places = on_plane([0, 0], [5, -5], [9, 1])
        places[:movers] += speed * PLANE * np.clip(step - 50, 0, moving_steps)
        for node, seen in zip(nodes, (places + noise * rng.standard_normal((3, 6)), [], []), strict=True):
            node.observe(seen)
        messages = [node.message() for node in nodes]
        for sender, receiver in chain(3).T if step not in silent else ():
            nodes[receiver].receive(messages[sender])
        assert step < 1 or [len(node.known()) for node in nodes] == [3, 3, 3]


def test_an_object_that_sets_off_in_an_unwatched_world_is_held_once():
    network = Network(SCHEME, Messaging(memory=10), Sensor(6), 12, 2)
    links, objects = (
        np.array([np.arange(24), np.arange(24) ^ 1]),
        np.tile(on_plane([0, 0], [4, 1]), (24, 1, 1)),
    )
    for step in range(20):
        objects[22, 0, 0] += 0.2 * (step > 10)
        known, _ = network.step(objects, (np.arange(24) % 2 == 0)[:, None].repeat(2, 1), links, None)
        assert (known.sizes == 2).all()


@pytest.mark.parametrize(
    ("new", "other", "age", "leap", "count"),
    [
        (0.2, 9, 1, 0.3, 2),
        (0.2, 9, 1, 0, 3),
        (0.4, 9, 1, 0.3, 3),
        (0.2, 0.5, 1, 0.3, 3),
        (0.2, 9, 0, 0.3, 3),
        (0.2, 9, 6, 0.3, 3),
    ],
)
def test_only_a_near_recent_and_lone_pair_is_taken_for_a_leap(new, other, age, leap, count):
    now, before = (
        Sets.untagged(on_plane([x, 0], [other, 0])[None].astype("f4"), np.array([2])) for x in (new, 0)
    )
    mail, tolerance = Inboxes(np.arange(2), np.arange(1)), Tolerance.of(SCHEME.radius, leap=leap)
    assert merge(now, before.older(age), mail, tolerance=tolerance, capacity=16).sets.sizes == [count]


@pytest.mark.parametrize("static", [0, 0.03])
def test_the_quick_pass_over_still_objects_decides_as_the_full_merge_does(static):
    rng, rows = np.random.default_rng(0), 600
    pool, tags = 0.5 * rng.standard_normal((24, 6)) * PLANE, np.zeros((rows, 16, TAGS), np.uint16)
    objects = pool[rng.random((rows, 24)).argsort()[:, :16]] + 0.03 * rng.standard_normal((rows, 16, 6))
    tags[..., AGE], tags[..., HOPS] = rng.random((rows, 16)) < 0.05, rng.integers(2, size=(rows, 16))
    known = Sets(objects.astype("f4"), rng.integers(9, size=rows), tags)
    heard = known._replace(tags=raised(tags, HOPS, 1))
    mail = Inboxes(4 * np.arange(rows + 1), rng.integers(rows, size=4 * rows))
    still = Tolerance.of(np.full(6, 0.15), static=static)
    drifting = Tolerance(still.columns + np.float32(1e-20) * (np.arange(5) == 3)[:, None], still.forecast)
    quick, full = (merge(known, heard, mail, tolerance=each, capacity=16) for each in (still, drifting))
    assert still.still and not drifting.still and np.array_equal(quick.origin, full.origin)
    assert np.array_equal(quick.sets.objects, full.sets.objects) and np.array_equal(
        quick.changed, full.changed
    )


@pytest.mark.parametrize("head_start", [1, 7, 400, 1500])
def test_a_node_that_starts_late_falls_into_step(head_start):
    early, late = (comms.Node(SCHEME, identity, memory=2, drift=0.2) for identity in (0, 1))
    for _ in range(head_start):
        early.observe([])
    for step in range(2):
        early.observe(on_plane([0.1 * step, 0])), late.observe(on_plane([0.1 * step, 90]))
        to_late, to_early = early.message(), late.message()
        late.receive(to_late), early.receive(to_early)
    assert early.ages().tolist() == late.ages().tolist() == [0, 0]


def network_and_steps(drift, **channel):
    messaging = Messaging(memory=4, rounds=1, channel={"delay": 1, **channel})
    network = Network(SCHEME, messaging, Sensor(6, drift=drift), 1, 3)
    network.seed(0)

    def step(t):
        objects = np.tile(on_plane([0.1 * t, 0], [5, 5 - 0.07 * t], [-4, 3]), (3, 1, 1))
        return network.step(objects, np.eye(3, dtype=bool) & (t < 6), chain(3), None)[0]

    return network, step


@pytest.mark.parametrize("drift", [None, 0.2])
def test_a_saved_network_goes_on_with_its_velocities_and_what_it_has_learned(drift):
    (whole, step), (resumed, step_resumed) = (network_and_steps(drift, budget=30) for _ in range(2))
    for t in range(6):
        step(t)
    resumed.load_state_dict(whole.state_dict())
    for t in (6, 7):
        assert np.array_equal(step(t).objects, (known := step_resumed(t)).objects)
    assert known.objects[0, 0, 0] == pytest.approx(0.7, abs=0.02)


def test_latents_that_the_first_version_left_in_flight_arrive_under_a_budget():
    (old, step_old), (resumed, step) = network_and_steps(0.2), network_and_steps(0.2, budget=30)
    for t in range(3):
        step_old(t)
    state = {key: old.state_dict()[key] for key in ("streams", "ticks", "known", "posts")}
    state["known"][2] = state["known"][2][..., : TAGS - 1]
    for sent in state["posts"][0][0]:
        sent[3] = sent[3][..., : TAGS - 1]
    resumed.load_state_dict(state)
    known, twin = step(3), step_old(3)
    assert known.sizes.tolist() == [3, 3, 3] and np.allclose(known.objects, twin.objects, atol=0.25)
