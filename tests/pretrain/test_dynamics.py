"""Motion, sensing and exits are learned from frames that hold no identities."""

import numpy as np
import pytest
from plain import same_set

import commzoo
from commzoo import comms
from commzoo.comms.fusion.knowledge import Messaging
from commzoo.comms.fusion.linking import link, motion_of
from commzoo.comms.wrappers.fused import FusedWorlds
from commzoo.envs.registry import make_task
from commzoo.errors import UsageError
from commzoo.jobs.pretrain import pretrain
from commzoo.pretrain.data import from_task
from commzoo.pretrain.recipe import Pretraining, Recipe


def wandering(rng, persistence, noise, step=0.1):
    """Frames of x, y and a fixed kind, in random order, from which a tenth of the objects is missing."""
    objects, velocity = rng.uniform(0, 30, (12, 3)), step * rng.standard_normal((12, 2))
    for _ in range(300):
        velocity = persistence * velocity + step * (1 - persistence**2) ** 0.5 * rng.standard_normal((12, 2))
        objects[:, :2] += velocity
        yield rng.permutation((objects + noise * rng.standard_normal((12, 3)))[rng.random(12) < 0.9])


@pytest.fixture(scope="module")
def corridor(tmp_path_factory):
    """A scheme for people who walk along x at 0.5 a step, and leave at 10."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("corridor")
    walks = [(start, rng.random() / 2, rng.uniform(0, 6)) for start in range(400)]
    rows = [(start + t, x + t / 2, y + 0.01 * t) for start, x, y in walks for t in range(20)]
    np.savetxt(folder / "people.csv", rows, delimiter=",")
    pretrain(
        data=str(folder / "people.csv"), codec="sort-pad", steps=100, out=folder / "scheme", progress=False
    )
    return comms.load(folder / "scheme")


@pytest.fixture(scope="module")
def forage():
    return Pretraining(from_task(make_task("Forage-v0"), None, 0), Recipe(codec="sort-pad", steps=100)).run()


@pytest.mark.parametrize("persistence", [0, 0.9])
@pytest.mark.parametrize(("noise", "declared"), [(0, 0), (0.03, 0.03), (0, 0.1)])
def test_the_motion_that_made_the_frames_is_found(persistence, noise, declared):
    frames = list(wandering(np.random.default_rng(1), persistence, noise * np.array([1, 1, 0])))
    scale, declared = np.full(3, 9.0), declared * np.array([1, 1, 0])
    motion = motion_of(link([frames], scale, declared), scale, declared)
    assert motion.step == pytest.approx([0.1, 0.1, 0], abs=0.015) and motion.drift[2] == 0
    assert motion.persistence[:2] == pytest.approx(persistence, abs=0.15)
    assert ((motion.drift[:2] > 0.24) & (motion.drift[:2] < 0.8)).all()


def test_objects_that_only_come_and_go_do_not_move():
    rng = np.random.default_rng(2)
    objects, frames = rng.random((5, 2)), []
    for _ in range(200):
        objects = np.where(rng.random((5, 1)) < 0.1, rng.random((5, 2)), objects)
        frames.append(rng.permutation(objects))
    assert not motion_of(link([frames], np.ones(2), np.zeros(2)), np.ones(2), np.zeros(2)).drift.any()


@pytest.mark.parametrize(("last_seen", "expected"), [(5.0, [[6.0, 3.02]]), (9.8, [])])
def test_a_recording_teaches_how_people_walk_and_where_they_leave(corridor, last_seen, expected):
    node = comms.Node(corridor, 0, memory=5)
    for frame in [[[last_seen - 0.5, 2.99]], [[last_seen, 3]], [], []]:
        node.observe(frame)
    assert same_set(node.known(), expected, 0.02)


def test_play_teaches_that_food_lies_still_and_how_far_each_kind_is_sensed(forage):
    task, (reach, (others, own)) = make_task("Forage-v0"), forage.sensing
    middles = (np.arange(len(own)) + 0.5) * reach / len(own)
    assert not forage.motion.drift.any() and reach == pytest.approx(task.sense_range, rel=0.01)
    assert others.min() > 0.95 and np.array_equal(own > 0.5, middles < task.own_range)


def test_a_node_drops_what_it_should_sense_and_keeps_what_is_out_of_range_or_may_be_hidden(forage):
    food = np.array([[0.05, 0, 1, 0, 0, 0], [0.3, 0, 2, 0, 0, 0], [0.7, 0, 3, 0, 0, 0]])
    node, teammate = (comms.Node(forage, identity, memory=5) for identity in (0, 1))
    node.observe(food), teammate.observe(food)
    node.observe([], position=[0, 0]), teammate.observe([])
    node.receive(teammate.message())  # which still remembers all three
    assert same_set(node.known(), food[1:])


def test_a_team_drops_food_that_has_gone_from_before_its_eyes(forage):
    def phantoms_in_view(scheme):
        bare, rng = commzoo.make_batch("Forage-v0", 16), np.random.default_rng(0)
        worlds, count = FusedWorlds(bare, scheme, Messaging(memory=10)), 0
        worlds.reset(seed=0)
        for _ in range(20):
            obs = worlds.step(rng.integers(9, size=(16, 8))).view.obs
            offsets = obs["objects"][..., :3] - obs["self"][:, :, None, [0, 1, 4]]
            plain = (np.linalg.norm(offsets[..., :2], axis=3) < 0.44) & (np.abs(offsets[..., 2]) > 0.5)
            count += (plain & obs["mask"] & (obs["age"] > 0)).sum()
        return count

    assert phantoms_in_view(comms.load("pisa-96")) > 20 and phantoms_in_view(forage) == 0


@pytest.mark.parametrize("name", ["motion", "sensing", "exits"])
@pytest.mark.parametrize("record", [3, {}, {"drift": "a", "reach": "a", "leaving": 3}])
def test_a_damaged_card_is_refused(name, record):
    scheme = comms.load("pisa-96")
    scheme.card[name] = record
    with pytest.raises(UsageError, match=f"damaged in its {name}"):
        comms.Node(scheme, 0)
