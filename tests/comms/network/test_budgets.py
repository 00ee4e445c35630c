"""A budget applies to the message in hand."""

import numpy as np
import pytest
from plain import chain, padded, same_set

import commzoo
from commzoo import comms
from commzoo.comms.fusion.knowledge import Knowledge, Messaging
from commzoo.comms.fusion.sets import AGE, ERROR, ERRORS, HOPS, SENDER, SENSORS, TAGS, Sets
from commzoo.comms.network.coder import Moment
from commzoo.comms.network.teams import Network
from commzoo.comms.network.wire import Body
from commzoo.envs.sensor import Sensor
from commzoo.errors import UsageError

OBJECTS = np.random.default_rng(0).standard_normal((16, 6)).astype(np.float32)
SENSORS_BY_NAME = {
    "plain": Sensor(6, drift=0),
    "noisy": Sensor(6, noise=0.05, drift=0),
    "signed": Sensor(6, noise=0, signed=True),
    "bounded": Sensor.of(commzoo.make_batch("Track-v0", 1).task),
}


def passed_on(objects, name="pisa-96", **options):
    """What a node with nothing of its own gets from one message, and that message's length."""
    sender, receiver = (comms.Node(comms.load(name), identity, **options) for identity in (0, 1))
    sender.observe(objects)
    message = sender.message()
    receiver.receive(message)
    return receiver.known(), len(message)


def random_set(rng, aging):
    """One set with any tags, of which some columns are zero or constant."""
    size, spread = rng.integers(17), rng.choice([0.01, 0.3, 30])
    objects = spread * rng.standard_normal((1, 16, 6)) * (rng.random(6) < 0.7) + rng.choice([0, 0, 0, 0.5], 6)
    tags = np.zeros((1, 16, TAGS), np.uint16)
    tags[..., SENSORS], tags[..., SENDER] = rng.choice([1, 8, 8, 0b1010], 16), rng.integers(1000, size=16)
    if rng.random() < 0.6:
        tags[..., AGE], tags[..., HOPS] = aging * rng.integers(4, size=16), rng.integers(3, size=16)
        tags[..., ERROR] = rng.choice([0, 60, 84], 16)
    sets = Sets(objects.clip(-99, 99).astype(np.float32), np.array([size]), tags)
    return sets.where(sets.mask)


def test_a_large_scheme_sends_a_small_set_in_a_small_budget():
    known, length = passed_on(OBJECTS[:15], "pisa-384", budget=100)
    assert length <= 100 and same_set(known, OBJECTS[:15], 0.02)


@pytest.mark.parametrize("constant", [0, 1.75])
def test_a_column_that_never_varies_costs_nothing_for_each_object(constant):
    objects = np.c_[np.linspace([0, 0], [255, 255], 16) / 16, np.full((16, 4), constant)]
    (_, few), (known, many) = (passed_on(each, precision=1 / 32) for each in (objects[[0, -1]], objects))
    assert many - few == 14 * 2 and same_set(known, objects, 1e-5)  # a byte for each of two columns


@pytest.mark.parametrize("name", ["pisa-96", "pisa-48"])
@pytest.mark.parametrize("budget", [None, 30, 60])
def test_every_object_that_arrives_has_the_stated_precision(name, budget):
    precision = np.array([0.001, 0.001, 0.1, 0.1, 0.5, 100])
    known, length = passed_on(OBJECTS, name, budget=budget, precision=precision)
    assert (np.abs((known[:, None] - OBJECTS) / precision).max(2).min(1) <= 1.001).all()
    # An object takes at most 35 bits here, and the header and the columns' ranges 16 bytes.
    assert len(known) >= (8 * (budget - 16) // 35 if budget else 16) and length <= (budget or 86)


@pytest.mark.parametrize("name", ["pisa-96", "pisa-48"])
def test_objects_that_do_not_fit_take_turns(name):
    sender, receiver = (comms.Node(comms.load(name), i, memory=30, drift=0, budget=26) for i in (0, 1))
    counts = []
    for _ in range(12):
        sender.observe(3 * OBJECTS[:12]), receiver.observe([])
        receiver.receive(sender.message())
        counts.append(len(receiver.known()))
    assert 2 <= counts[0] <= 6 and counts[-1] == 12


def test_fresh_objects_go_before_remembered_ones():
    sender, receiver = (comms.Node(comms.load("pisa-96"), i, memory=5, drift=0, budget=18) for i in (0, 1))
    sender.observe(OBJECTS[2:]), sender.observe(OBJECTS[:2])
    receiver.receive(sender.message())
    assert len(receiver.known()) < 5 and same_set(receiver.known()[receiver.ages() == 0], OBJECTS[:2], 0.25)


def test_a_lossy_codec_does_not_let_remembered_objects_blur_fresh_ones():
    sender, receiver = (comms.Node(comms.load("pisa-48"), i, memory=5, drift=0) for i in (0, 1))
    sender.observe(OBJECTS[2:]), sender.observe(OBJECTS[:2])
    receiver.receive(sender.message())
    assert len(receiver.known()) == 7 and same_set(receiver.known()[receiver.ages() == 0], OBJECTS[:2], 0.02)


def test_a_copy_is_rounded_once_however_far_it_is_relayed():
    messaging = Messaging(rounds=9, channel={"precision": 0.05})
    known, _ = Network(comms.load("pisa-96"), messaging, Sensor(6), 1, 10).step(
        *padded(OBJECTS, [range(16)] + [[]] * 9), chain(10), None
    )
    assert np.array_equal(known.objects[9], known.objects[1])
    assert np.array_equal(known.tags[9, :, ERROR], known.tags[1, :, ERROR])


@pytest.mark.parametrize("name", ["pisa-96", "pisa-48"])
@pytest.mark.parametrize("sensor", SENSORS_BY_NAME)
@pytest.mark.parametrize(("budget", "memory"), [(18, 0), (45, 3), (150, 0), (None, 3)])
def test_bytes_give_what_the_batch_delivers_and_no_copy_is_further_off_than_it_says(
    name, sensor, budget, memory
):
    messaging, rng = Messaging(memory=memory, channel={"budget": budget}), np.random.default_rng(1)
    wire = Knowledge(comms.load(name), messaging, SENSORS_BY_NAME[sensor]).wire
    for step in range(25):
        sets, moment = random_set(rng, bool(memory)), Moment(np.array([step]), step % 3)
        (sent, lengths), data = wire.transmit(sets, moment), wire.write(sets, moment)
        read, made = wire.read(data, moment.round)
        assert made == step and len(data) == lengths[0] <= (budget or np.inf)
        batch, node, size = wire.decode(sent), wire.decode(read), sent.sizes[0]
        assert node.sizes[0] == size and bool(size) == bool(sets.sizes[0])
        np.testing.assert_allclose(node.objects, batch.objects, atol=1e-4)
        shared = (
            [AGE, HOPS] + [ERROR] * wire.measures + {"noisy": [SENSORS], "signed": [SENDER]}.get(sensor, [])
        )
        assert np.array_equal(node.tags[0, :size, shared], batch.tags[0, :size, shared])
        if wire.measures and size:
            gaps = (node.objects[0, :size, None] - sets.objects[0, : sets.sizes[0]]) / wire.unit
            assert (
                np.linalg.norm(gaps, axis=2).min(1) <= 1.01 * ERRORS[node.tags[0, :size, ERROR]] + 1e-4
            ).all()


@pytest.mark.parametrize("sensor", SENSORS_BY_NAME)
def test_any_body_is_refused_or_gives_objects_in_range(sensor):
    messaging, rng = Messaging(memory=1, channel={"budget": 40}), np.random.default_rng(2)
    wire, read = Knowledge(comms.load("pisa-96"), messaging, SENSORS_BY_NAME[sensor]).wire, 0
    for _ in range(4000):
        body = Body(int(rng.integers(3)), int(rng.integers(256)), rng.bytes(rng.integers(12)))
        try:
            objects = wire.decode(wire.parsed(body, 0)).objects
        except UsageError:
            continue
        read += body.size > 0
        assert np.abs(objects).max() <= 100
    assert read


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"precision": [0.1, 0.1]}, "1 or 6 numbers"),
        ({"precision": -1}, "at least 0"),
        ({"budget": 6}, "too small"),
        ({"budget": 9}, "one object takes 10 bytes"),
        ({"budget": 12, "precision": 0.001}, "too small"),
    ],
)
def test_a_bad_precision_or_budget_is_refused(options, cause):
    with pytest.raises(UsageError, match=cause):
        comms.Node(comms.load("pisa-96"), 0, **options)


@pytest.mark.filterwarnings("ignore:a message is empty")
@pytest.mark.parametrize("options", [{}, {"noise": 0.05}, {"bounds": [[-40] * 6, [40] * 6]}, {"memory": 2}])
@pytest.mark.parametrize("name", ["pisa-96", "pisa-48"])
def test_a_tiny_budget_is_refused_or_gives_no_ghost(name, options):
    scheme, arrived = comms.load(name), 0
    for budget in range(7, 15):
        try:
            sender, receiver = (comms.Node(scheme, i, budget=budget, **options) for i in (0, 1))
        except UsageError:
            assert budget < 14
            continue
        for objects in [*OBJECTS.reshape(4, 4, 6), *10 * OBJECTS.reshape(4, 4, 6)]:
            sender.reset(), receiver.reset(), sender.observe(objects)
            receiver.receive(sender.message())
            gaps = np.sqrt(np.square(receiver.known()[:, None] - objects).mean(2)).min(1)
            assert (gaps < (0.5 if name == "pisa-96" else 0.6 * objects.std())).all()  # a latent is scaled
            arrived += len(gaps)
    assert arrived >= 8


def test_an_object_too_far_out_for_the_budget_is_not_left_out_in_silence():
    with pytest.warns(UserWarning, match="not even one object fits"):
        assert len(passed_on(30 * OBJECTS[:1], budget=10)[0]) == 0


def test_a_node_with_another_precision_is_found_out():
    a, b = (comms.Node(comms.load("pisa-96"), 0, precision=precision) for precision in (0.1, 0.2))
    with pytest.raises(UsageError, match="other settings"):
        b.receive(a.message())
