"""The short coder: its arithmetic, its prior, its header, and what it makes of any bytes."""

import itertools
import math
from collections import Counter
from copy import deepcopy
from functools import cache

import numpy as np
import pytest
from plain import same_set

from commzoo import comms
from commzoo.comms import controls
from commzoo.comms.network.multisets import Share, set_at, share_of_set
from commzoo.comms.network.prior import Prior
from commzoo.errors import UsageError

BOUNDS = [-1, -1, 0, 0, 0, 0], [1, 1, 7, 0, 0, 0]


@cache
def scheme(name="pisa-96"):
    return comms.load(name)


def food(count, seed=0):
    rng = np.random.default_rng(seed)
    return np.c_[rng.uniform(-1, 1, (count, 2)), rng.integers(8, size=count), np.zeros((count, 3))]


def with_prior(objects, bounds=None):
    twin = deepcopy(scheme())
    bounds = None if bounds is None else np.array(bounds)
    twin.card["prior"] = Prior.learned(objects, np.ones(6), bounds).as_record()
    return twin


def node(identity=0, of=None, **options):
    return comms.Node(of or scheme(), identity, **{"coder": "short", "drift": 0} | options)


def message(objects, **options):
    sender = node(**options)
    sender.observe(objects)
    return sender.message()


def heard(data, **options):
    receiver = node(1, **options)
    receiver.observe([])
    receiver.receive(data)
    return receiver.known()


@pytest.mark.parametrize("size", [1, 2, 4])
def test_sets_share_all_sequences_between_them_each_with_those_that_spell_it(size):
    shares = [Share(0, 2), Share(2, 1), Share(3, 3)]
    owner = [k for k, share in enumerate(shares) for _ in range(share.width)]
    spelt = Counter(tuple(sorted(sequence)) for sequence in itertools.product(owner, repeat=size))
    for objects, sequences in spelt.items():
        start, width = share_of_set(shares[k] for k in objects)
        assert width == sequences
        for point in range(start, start + width):
            found = set_at(point, size, lambda at: (owner[at], shares[owner[at]]))
            assert tuple(k for k, _ in found) == objects


def test_a_set_costs_its_objects_bits_less_those_of_their_order():
    options = {
        "bounds": ([0] * 6, [255, 255, 0, 0, 0, 0]),
        "precision": 0.5,
        "of": controls.raw(scheme().codec, ([0] * 6, [255, 255, 0, 0, 0, 0])),
    }
    objects = np.pad(np.random.default_rng(0).integers(256, size=(16, 2)), [(0, 0), (0, 4)])
    data = message(objects, **options)
    count = math.log2(17 * 18)  # with the flag for own readings
    assert 0 <= len(data) - 2 - (16 * 16 - math.log2(math.factorial(16)) + count) / 8 < 1.3
    assert message(objects[::-1], **options) == data and same_set(heard(data, **options), objects)


@pytest.mark.parametrize("options", [{}, {"bounds": BOUNDS}, {"noise": 0.01}, {"checksum": False}])
@pytest.mark.parametrize("precision", [1e-4, 0.02, [0.1, 0.3, 0.4, 0.001, 1, 5]])
def test_every_value_arrives_within_its_precision_however_unlikely_it_is(options, precision):
    rng = np.random.default_rng(1)
    for objects in food(5), np.repeat(food(2), 3, axis=0), rng.uniform(-90, 90, (16, 6)):
        arrived = heard(message(objects, precision=precision, **options), precision=precision, **options)
        assert same_set(arrived / precision, objects / precision, 1.1)


def test_a_prior_makes_usual_objects_short_and_exact_where_they_are_discrete_and_still_sends_others():
    def scene(count, seed):
        objects = food(count, seed)
        objects[:, 0], objects[:, 1] = objects[:, 0] / 4, objects[:, 2] / 4 - 0.9 + objects[:, 1] / 100
        return objects

    learned, usual = with_prior(scene(2000, 0), BOUNDS), scene(16, 1)
    assert learned.prior.columns[2].parent == 1 and learned.prior.columns[1].parent == -1
    data = message(usual, of=learned)
    assert len(data) < 0.6 * len(message(usual, bounds=BOUNDS))
    assert same_set(heard(data, of=learned)[:, 2:], usual[:, 2:], 0)
    odd = np.array([[0.9, 30, 2.5, -4, 0.123, 0]])
    assert np.abs(heard(message(odd, of=learned), of=learned) - odd).max(0)[2:].max() < 1e-3


def test_the_bytes_are_those_that_every_machine_must_give():
    data = message(np.array([[0.5, -0.25, 3, 0, 0, 0], [-0.75, 0.125, 6, 0, 0, 0]]), bounds=BOUNDS)
    assert data.hex() == "011885b741c4bd"


def test_the_header_takes_two_bytes_and_six_on_a_link_without_a_checksum_which_then_finds_all_damage():
    checked = message(food(3), checksum=False)
    assert len(checked) - len(message(food(3))) == 4 and len(message(food(1), bounds=BOUNDS)) == 2 + 3
    receiver = node(1, checksum=False)
    for bit in range(8 * len(checked)):
        with pytest.raises(UsageError, match="wrong checksum"):
            receiver.receive((int.from_bytes(checked) ^ 1 << bit).to_bytes(len(checked)))


def test_nodes_of_other_schemes_and_settings_are_found_out():
    others = [
        {"of": scheme(name)} for name in comms.shipped() if name.startswith("pisa") and name != "pisa-96"
    ]
    others += [{"of": with_prior(food(100))}, {"coder": "plain"}, {"checksum": False}, {"noise": 0.1}]
    others += [{"budget": budget} for budget in range(20, 84)]  # so that some have the same mark
    receiver, taken = node(1), []
    for options in others:
        sender, accepted = node(**options), 0
        for step in range(20):
            sender.observe(food(1 + step % 3, step))
            try:
                receiver.receive(sender.message())
                accepted += 1
            except UsageError:
                pass
        taken.append(accepted)
    assert max(taken) <= 5 and np.mean(np.array(taken) == 0) > 0.9


def test_late_repeated_and_reordered_messages_give_the_newest_sighting_at_its_true_age():
    sender, receiver = (node(i, memory=20, drift=[0.1, 0.1, 0, 0, 0, 0], bounds=BOUNDS) for i in range(2))
    messages = []
    for step in range(300):
        sender.observe([[0.08 * (step % 10), 0, 3, 0, 0, 0]] if step in (10, 290, 291, 292) else [])
        receiver.observe([])
        messages.append(sender.message())
    assert messages[0] == b"" and messages[10]
    for step in 291, 292, 10, 290, 292, 0:
        receiver.receive(messages[step])
    assert receiver.ages().tolist() == [7]


@pytest.mark.parametrize(
    "options", [{}, {"noise": 0.02, "budget": 11}, {"of": with_prior(food(500), BOUNDS)}]
)
def test_any_bytes_give_a_refusal_that_changes_nothing_or_a_valid_set(options):
    rng, receiver = np.random.default_rng(0), node(1, send="news", **options)
    real = [message(food(1 + seed % 6, seed), send="news", **options) for seed in range(20)]
    accepted = 0
    for trial in range(1500):
        if trial % 10 == 0:
            receiver.reset()
            receiver.observe(food(2))
        data = bytearray(real[trial % 20])
        if trial % 3 == 0:
            data[rng.integers(len(data))] ^= 1 << rng.integers(8)
        else:  # mostly behind a good header, or few would reach the decoder
            data = data[: 2 * (trial % 10 > 0)] + rng.bytes(rng.choice([1, 2, 3, 4, 6, 20, 2000]))
        before = receiver.known(), receiver.ages(), receiver._step, receiver._sender.notes.copy()
        try:
            receiver.receive(data)
        except UsageError:
            after = receiver.known(), receiver.ages(), receiver._step, receiver._sender.notes
            assert all(map(np.array_equal, before, after, strict=True))
        else:
            accepted += 1
            assert len(receiver.known()) <= 16 and np.abs(receiver.known()).max() < 101
    assert 30 < accepted < 500


def test_a_budget_holds_the_youngest_objects_that_fit_and_one_too_small_for_any_is_refused():
    sender = node(memory=5, budget=11, bounds=BOUNDS)
    sender.observe(food(8))
    sender.observe(fresh := food(2, seed=5))
    arrived = heard(data := sender.message(), memory=5, budget=11, bounds=BOUNDS)
    assert 9 <= len(data) <= 11 and 2 < len(arrived) < 10
    assert all(np.abs(arrived - each).max(1).min() < 0.25 for each in fresh)
    with pytest.raises(UsageError, match="one object takes 5 bytes or more, not 4"):
        node(budget=4, bounds=BOUNDS)


@pytest.mark.parametrize(
    "damage",
    [{"parent": 3}, {"counts": [[-1] * 32]}, {"counts": [[1]]}, {"low": "x"}, {"values": [2, 1]}, {"n": 1}],
)
def test_a_damaged_prior_is_refused(damage):
    damaged = with_prior(food(100))
    damaged.card["prior"]["columns"][1] |= damage
    with pytest.raises(UsageError, match="card is damaged in its prior"):
        node(of=damaged)
