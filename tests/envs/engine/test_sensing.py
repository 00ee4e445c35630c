"""Sensing and links against plain NumPy, and what must hold for any options."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from toy_tasks import BOARDS, SHIPPED, Counter, assert_in_spaces, assert_same, batch, random_actions, world_of

from commzoo.envs.cells import side_for
from commzoo.errors import UsageError

ROUNDING = 1e-5  # a gap this near to a range, relatively, may fall on either side in float32


def gaps(a, b):
    return np.linalg.norm(a[:, None, :2].astype(float) - b[None, :, :2], axis=-1)


def assert_within(chosen, distances, reach, allowed):
    """`chosen` [n, m] is exactly the `allowed` pairs within `reach`."""
    sure = np.abs(distances - reach) > ROUNDING * max(reach, 1)
    np.testing.assert_array_equal(chosen[sure], (allowed & (distances <= reach))[sure])


def assert_as_reference(worlds, view, index):
    task, world = worlds.task, worlds.world(index)
    distances, ids, mask = gaps(world.agents, world.objects), view.ids[index], view.obs["mask"][index]
    visible, sensed = np.zeros(distances.shape, bool), np.zeros(distances.shape, bool)
    present = np.array([task.is_present(world, i) for i in range(task.n_agents)])
    for i, j in np.argwhere(distances <= task.object_range + 0.01):
        visible[i, j] = present[i] and task.sees(world, i, j)
    for i, (row, filled) in enumerate(zip(ids, mask, strict=True)):
        sensed[i, row[filled]] = True
        assert filled.tolist() == (np.arange(task.view_size) < sensed[i].sum()).tolist()  # first, and once
        reach = min(distances[i, row].max(), task.object_range) if filled.all() else task.object_range
        assert_within(sensed[i], distances[i], reach, visible[i])
    obs = view.told or view.obs
    readings = obs["objects"][index]
    assert (ids[~mask] == -1).all() and not readings[~mask].any()
    exact = np.equal(task.object_noise(), 0)
    assert_same(readings[mask][:, exact], world.objects[ids[mask]][:, exact])
    assert_same(obs["self"][index], world.agents)
    assert_same(view.state[index, :-1], np.r_[world.agents.ravel(), world.objects.ravel()])

    links, linked = world_of(view, index)[1], np.zeros((task.n_agents, task.n_agents), bool)
    linked[links[0], links[1]] = True
    assert linked.sum() == links.shape[1] and not linked.diagonal().any()
    heard = [[i != j and task.hears(world, i, j) for j in range(task.n_agents)] for i in range(task.n_agents)]
    assert_within(
        linked, gaps(world.agents, world.agents), task.radio_range, heard & np.outer(present, present)
    )


@pytest.mark.parametrize("name", SHIPPED)
@pytest.mark.parametrize("max_objects", [2, 1024])
@pytest.mark.parametrize(("n_agents", "arena"), [(11, 2.0), (120, 7.0)], ids=["one cell", "cell grid"])
def test_sensing_and_links(name, n_agents, arena, max_objects):
    options = {"radio_range": 1.0} if name == "Explore-v0" else {}  # whose own would need no cell grid
    worlds = batch(name, 2, n_agents=n_agents, arena=arena, max_objects=max_objects, max_cycles=3, **options)
    task, rng = worlds.task, np.random.default_rng(0)
    sides = side_for(task.object_count, arena, task.object_range), side_for(n_agents, arena, task.radio_range)
    assert (min(sides) > 1) == (n_agents > 100)
    worlds.reset(0)
    for _ in range(4):
        view = worlds.step(random_actions(worlds, rng)).view
        assert view.obs["mask"].any() and view.links.size
        assert_as_reference(worlds, view, 1)


def test_links_run_from_sender_to_receiver_however_many():
    view = batch(Counter, 2, n_agents=60).reset(0)
    expected = [(i + first, j + first) for first in (0, 60) for i in range(60) for j in range(i + 1, 60)]
    assert sorted(map(tuple, view.links.T.tolist())) == expected


def test_noise_has_its_stated_size_and_differs_between_agents():
    worlds = batch("Forage-v0", 400, noise=0.02, arena=20.0, sense_range=30.0, own_range=30.0, n_agents=2)
    view = worlds.reset(0)
    truth = worlds.objects[np.arange(400)[:, None, None], view.ids]
    errors = (view.obs["objects"] - truth)[..., :2]
    assert errors.std() == pytest.approx(0.02, rel=0.05) and abs(errors.mean()) < 0.001
    assert abs(np.corrcoef(errors[:, 0].ravel(), errors[:, 1].ravel())[0, 1]) < 0.06


OPTIONS = {
    "n_agents": st.integers(1, 50),
    "max_cycles": st.integers(1, 5),
    "arena": st.floats(0.1, 9),
    "sense_range": st.floats(0, 3),
    "radio_range": st.floats(0, 3),
    "noise": st.floats(0, 2),
    "max_objects": st.integers(1, 40),
    # Only some tasks have these.
    "continuous": st.booleans(),
    "speed": st.floats(0.001, 1),
    "n_objects": st.integers(1, 150),
    "n_kinds": st.integers(1, 16),
    "n_targets": st.integers(1, 60),
    "target_speed": st.floats(0, 1),
    "cell": st.floats(0.1, 3),
    "aspect": st.floats(0.01, 1),
    "distance": st.integers(1, 40),
    "walls": st.floats(0, 1),
    "room": st.integers(2, 8),
    "level": st.sampled_from(["easy", "medium", "hard"]),
    "arrival": st.floats(0, 1),
}


@pytest.mark.parametrize("name", SHIPPED + BOARDS)
@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(data=st.data(), seed=st.integers(0, 2**64))
def test_any_options_are_refused_or_honoured(name, data, seed):
    known = batch(name, 1).task.as_dict()
    options = data.draw(st.fixed_dictionaries({}, optional={k: v for k, v in OPTIONS.items() if k in known}))
    try:
        worlds = batch(name, 3, **options)
    except UsageError:
        assume(False)
    rng, ages = np.random.default_rng(seed), np.zeros(3)
    assert_in_spaces(worlds, worlds.reset(seed))
    for _ in range(6):
        step = worlds.step(random_actions(worlds, rng))
        assert_in_spaces(worlds, step.final)
        assert np.isfinite(step.reward).all()
        assert_same(step.truncated, (ages + 1 == worlds.task.max_cycles) & ~step.terminated)
        ages = (ages + 1) * ~step.ended
    assert_as_reference(worlds, step.view, 2)
