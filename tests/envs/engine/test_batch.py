"""What every batch promises, whatever its task, bare or wrapped."""

import multiprocessing
import subprocess
import sys
import time
from copy import deepcopy

import numpy as np
import pytest
from toy_tasks import (
    BOARDS,
    SHIPPED,
    Counter,
    assert_in_spaces,
    assert_same,
    batch,
    leaves,
    random_actions,
    world_of,
)

import commzoo
from commzoo.envs.engine import kernel
from commzoo.envs.tally import Tally
from commzoo.errors import UsageError
from commzoo.threads import in_parts

every_task = pytest.mark.parametrize("name", SHIPPED + BOARDS)
both = pytest.mark.parametrize("talking", [False, True], ids=["bare", "comms"])


def play(worlds, steps, seed=0):
    rng = np.random.default_rng(0)
    return [worlds.reset(seed), *(worlds.step(random_actions(worlds, rng)) for _ in range(steps))]


@every_task
@both
def test_the_final_view_is_that_of_a_twin_that_does_not_reset(name, talking):
    worlds, twin = (batch(name, 3, talking, max_cycles=3, noise=0.02) for _ in range(2))
    last, rng = play(worlds, 3)[-1], np.random.default_rng(0)
    twin.reset(0)
    unreset = [twin.advance(random_actions(twin, rng)) for _ in range(3)][-1]
    assert last.truncated.all() and not last.terminated.any()
    assert_same(last.final, unreset.view)
    assert (last.final_state[:, -1] == 1).all() and (last.state[:, -1] == 0).all()


@both
def test_only_the_worlds_that_ended_are_reset(talking):
    worlds = batch(Counter, 3, talking)
    first = worlds.reset(0)
    step = worlds.step([[0, 2, 2], [2, 0, 0], [1, 1, 1]])
    assert step.terminated.tolist() == [False, True, False] and not step.truncated.any()
    for untouched in (0, 2):
        assert_same(world_of(step.view, untouched), world_of(step.final, untouched))
    assert step.final_state[1, 2] == 1 and step.state[1, 2] == 0
    assert step.state[1, 0] != first.state[1, 0] == step.final_state[1, 0]


def test_a_reset_does_not_link_the_other_worlds_again():
    """A `hears` that draws random numbers would make their episodes depend on the rest of the batch."""
    worlds = batch(Counter, 3, radio_range=1.0)
    worlds.reset(0)
    step = worlds.advance([[0, 0, 0], [2, 0, 0], [0, 0, 0]])
    worlds.agents[:, :2, :2] = (0, 0), (1, 1)  # out of range, if anyone were to look
    assert worlds.restart(step).links.tolist() == [[0, 0, 1, 3, 3, 4, 6, 6, 7], [1, 2, 2, 4, 5, 5, 7, 8, 8]]


def test_success_on_the_last_step_is_termination():
    worlds = batch(Counter, 2, max_cycles=1)
    worlds.reset(0)
    step = worlds.step([[2, 0, 0], [0, 0, 0]])
    assert (step.terminated.tolist(), step.truncated.tolist()) == ([True, False], [False, True])


@pytest.mark.parametrize(
    ("name", "options"), [(Counter, {}), ("MazeSearch-v0", {"n_agents": 2, "distance": 2})]
)
def test_a_loop_compiled_for_one_size_plays_the_same_episodes(monkeypatch, name, options):
    general = batch(name, 40, **options)
    monkeypatch.setattr(kernel, "MANY_WORLDS", 40)
    special = batch(name, 40, **options)
    assert special._sizes.agents == special.n_agents and not general._sizes.agents
    steps = play(special, 30)
    assert any(0 < step.ended.sum() < 40 for step in steps[1:])
    assert_same(steps, play(general, 30))
    assert batch(name, 50, **options, radio_range=0.3, max_cycles=7)._sizes == special._sizes


def test_episode_statistics():
    worlds, tally = batch(Counter, 2), Tally(2, 3)
    worlds.reset(0)
    for t in range(1, 10):
        returns, lengths = tally.add(worlds.step(np.zeros((2, 3), int)))
        assert (returns.tolist(), lengths.tolist()) == (([[3, 6, 9]] * 2, [3, 3]) if t % 3 == 0 else ([], []))


@every_task
@both
def test_returned_arrays_are_the_callers(name, talking):
    worlds, twin = (batch(name, 2, talking, max_cycles=3) for _ in range(2))
    kept, rng = play(twin, 7), np.random.default_rng(0)
    result = worlds.reset(0)
    for expected in kept:
        assert_same(result, expected)
        for array in leaves(result):
            if array is not None:
                array[...] = 1
        result = worlds.step(random_actions(worlds, rng))


@pytest.mark.parametrize("name", [*SHIPPED, "PredatorPrey-v0"])
def test_seeds_reproduce_and_share_no_world(name):
    worlds = batch(name, 50)
    zero, following, one, again = (worlds.reset(seed).state for seed in (0, None, 1, 0))
    assert_same(zero, again)
    assert_same(following, worlds.reset().state)
    assert len(np.unique(np.concatenate([zero, following, one]), axis=0)) == 150
    assert (batch(name, 1).reset().state != batch(name, 1).reset().state).any()


@every_task
@both
def test_an_episode_depends_on_neither_batch_size_nor_threads(name, talking):
    options = {"n_agents": 6, "max_cycles": 2, "noise": 0.02}
    few, many, split = (
        batch(name, size, talking, threads=threads, **options)
        for size, threads in [(2, 1), (770, 1), (770, 3)]
    )
    tolerance, rng = 1e-4 if talking else 0, np.random.default_rng(0)  # matrix products round by size
    for worlds in (few, many, split):
        worlds.reset(5)
    for _ in range(3):
        actions = random_actions(many, rng)
        small, large = few.step(actions[:2]), many.step(actions)
        assert_same(split.step(actions), large)
        assert_same(world_of(small.view, 1), world_of(large.view, 1), tolerance)
        assert_same(small.reward, large.reward[:2])


@every_task
@both
def test_heavy_noise_and_held_actions_stay_in_the_spaces(name, talking):
    options = {"continuous": True} if hasattr(batch(name, 1).task, "continuous") else {}
    worlds = batch(name, 8, talking, noise=3.0, max_cycles=45, **options)
    assert_in_spaces(worlds, worlds.reset(0))
    actions = random_actions(worlds, np.random.default_rng(0))
    for _ in range(46):
        assert_in_spaces(worlds, worlds.step(actions).final)


@pytest.mark.parametrize("name", SHIPPED)
def test_a_lone_agent_has_no_links_and_no_penalty(name):
    for step in play(batch(name, 20, n_agents=1), 10)[1:]:
        assert step.links.shape == (2, 0) and (step.reward >= 0).all()


def with_last(value, *shape):
    actions = np.zeros((2, 3, *shape), type(value))
    actions[-1, -1] = value
    return actions


@both
@pytest.mark.parametrize(
    ("continuous", "actions", "message"),
    [
        (False, np.zeros((3, 2), int), r"shape \(2, 3\), not \(3, 2\)"),
        (False, np.zeros((2, 3, 1), int), "shape"),
        (False, [[0, 0, 0], [0, 0]], "rows differ"),
        (False, None, "numeric"),
        (False, [["0"] * 3] * 2, "numeric"),
        *[(False, with_last(v), "agent_2 in world 1") for v in (9, -1, 2**40, 0.5, np.nan, np.inf)],
        (True, np.zeros((2, 3)), r"shape \(2, 3, 2\)"),
        *[(True, with_last(v, 2), "agent_2 in world 1") for v in (1.01, np.nan, -np.inf)],
    ],
)
def test_a_bad_action_is_refused_and_changes_nothing(talking, continuous, actions, message):
    worlds = batch("Forage-v0", 2, talking, n_agents=3, continuous=continuous, noise=0.02)
    worlds.reset(0)
    twin, good = deepcopy(worlds), random_actions(worlds, np.random.default_rng(0))
    with pytest.raises(UsageError, match=message):
        worlds.step(actions)
    assert_same(worlds.step(good), twin.step(good))


@every_task
@both
def test_a_step_before_reset_is_refused(name, talking):
    worlds = batch(name, 2, talking)
    with pytest.raises(UsageError, match=r"reset\(\)"):
        worlds.step(np.zeros((2, worlds.n_agents), int))
    assert not worlds.world().agents.any()


@every_task
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_agent": 3}, "did you mean 'n_agents'.*max_cycles"),
        ({"n_agents": 1001}, "n_agents must be"),
        ({"noise": float("nan")}, "noise must be finite"),
        ({"render_mode": "rgb"}, "rgb_array"),
    ],
)
def test_a_bad_option_is_refused(name, options, message):
    with pytest.raises(UsageError, match=message):
        commzoo.make(name, **options)


def test_bad_ids_sizes_and_seeds_are_refused():
    for call, message in [
        (lambda: commzoo.make("forage"), "Forage-v0"),
        (lambda: commzoo.make(dict), "not a subclass"),
        (lambda: batch("Forage-v0", 0), "n_worlds"),
        (lambda: batch("Forage-v0", 10**9), "GiB"),
        (lambda: batch("Forage-v0", 1).reset(-1), "seed"),
    ]:
        with pytest.raises(UsageError, match=message):
            call()


def test_an_error_is_raised_only_once_every_thread_has_stopped():
    finished = []

    def work(start, stop):
        if start == 0:
            raise UsageError("first part")
        time.sleep(0.05)
        finished.append(start)

    with pytest.raises(UsageError, match="first part"):
        in_parts(work, 2, 2)
    assert finished == [1]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork:DeprecationWarning")
def test_a_threaded_batch_works_in_a_forked_worker():
    worlds = batch("Forage-v0", 800, threads=2)
    expected = play(worlds, 2)  # starts the threads that the child will lack
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_same(pool.apply_async(play, (worlds, 2)).get(60), expected)


def test_make_imports_neither_torch_nor_wandb():
    code = """
import sys, commzoo
for name in sys.argv[1:]:
    env = commzoo.make(name, render_mode="rgb_array")
    env.reset(), env.step(dict.fromkeys(env.agents, 0)), env.render()
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", code, *SHIPPED, *BOARDS], text=True).split()
    assert "numba" in loaded and not {"torch", "wandb"} & set(loaded)
