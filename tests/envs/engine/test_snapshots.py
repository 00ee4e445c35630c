"""Going back to a moment of an episode, and starting from a chosen state."""

import pickle
from copy import deepcopy

import numpy as np
import pytest
from toy_tasks import BOARDS, SHIPPED, Counter, Shifts, assert_same, batch, scheme_for

from commzoo import comms
from commzoo.envs.policies import RandomPolicy, ScriptedPolicy
from commzoo.errors import UsageError


def play(worlds, steps):
    team, blank = (
        RandomPolicy(worlds.action_spaces, 0),
        {"self": np.zeros((worlds.n_worlds, worlds.n_agents))},
    )
    return [worlds.step(team(blank, None)) for _ in range(steps)]


@pytest.mark.parametrize(
    ("name", "talking"),
    [*((name, False) for name in SHIPPED + BOARDS), ("Track-v0", True), ("Explore-v0", True)],
)
def test_restoring_replays_the_same_steps_across_resets(name, talking):
    def make():
        worlds = batch(name, 3, noise=0.02, max_cycles=6)
        return (
            comms.wrap(worlds, scheme_for(name), memory=3, channel={"loss": 0.3, "delay": 2})
            if talking
            else worlds
        )

    worlds, other = make(), make()
    worlds.reset(0)
    play(worlds, 3)
    snapshot = worlds.snapshot()
    expected = play(worlds, 8)
    for each, moment in (worlds, snapshot), (worlds, snapshot), (other, pickle.loads(pickle.dumps(snapshot))):
        each.restore(moment)
        assert_same(play(each, 8), expected)


def test_presence_and_masks_are_restored():
    worlds = batch(Shifts, 1)
    worlds.reset(0)
    snapshot, first = worlds.snapshot(), worlds.step([[1, 1, 1]])
    worlds.restore(snapshot)
    assert_same(worlds.step([[1, 1, 1]]), first)


def test_a_snapshot_of_other_worlds_is_refused_and_changes_nothing():
    worlds = batch(Counter, 2)
    with pytest.raises(UsageError, match=r"reset\(\)"):
        worlds.snapshot()
    worlds.reset(0)
    before = worlds.snapshot()
    others = {"shape": batch(Counter, 1), "of Shifts": batch(Shifts, 2), "Latent": batch(Counter, 2, True)}
    for message, other in others.items():
        other.reset(1)
        with pytest.raises(UsageError, match=message):
            worlds.restore(other.snapshot())
    with pytest.raises(UsageError, match="not a dict"):
        worlds.restore({})
    assert_same(worlds.snapshot().state, before.state)


@pytest.mark.parametrize("talking", [False, True])
def test_a_chosen_start_is_sensed_and_lasts_for_one_episode(talking):
    worlds, twin = (batch(Counter, 2, talking, radio_range=0.3, max_cycles=1) for _ in range(2))
    agents = np.float32([[0, 0, 0, 1], [0.25, 0, 0, 2], [1, 1, 0, 0]])
    view, drawn = worlds.start_from({"agents": agents}, seed=5), twin.reset(5)
    assert_same(view.obs[1, :, :4] if talking else view.obs["self"][1], agents)
    assert view.links.T.tolist() == [[0, 1], [3, 4]]
    assert_same(view.state[:, 12:], drawn.state[:, 12:])
    assert_same(play(worlds, 1)[0].view, play(twin, 1)[0].view)
    assert_same(worlds.reset(5), drawn)


# Explore's maps begin anew.
@pytest.mark.parametrize("name", [name for name in SHIPPED + BOARDS if name != "Explore-v0"])
def test_starting_from_a_state_that_play_reached_continues_it(name):
    exact = {"noise": 0} | ({"camera": False} if name == "Find-v0" else {})  # each patch is a new draw
    worlds, other = batch(name, 16, **exact), batch(name, 16, **exact)
    view, team = worlds.reset(0), ScriptedPolicy(worlds.task, 0)
    for t in range(15):
        view = worlds.step(team(view.obs, np.full(16, t == 0))).view
    start = {"agents": worlds.agents, "objects": worlds.objects, "grid": worlds.grids}
    started = other.start_from(start, seed=1)
    assert_same((started.obs, started.links), (view.obs, view.links))
    if name == "Rescue-v0":  # a step of it draws nothing
        assert_same(play(other, 1)[0].final_obs, play(worlds, 1)[0].final_obs)


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ({"agent": 0}, "did you mean 'agents'"),
        ({"agents": np.zeros(3)}, r"shape \(1, 15\) or \(2, 1, 15\)"),
        ({"objects": "here"}, "array of numbers"),
        ({"objects": [[0, 0, 0, 0, 2, 0]]}, r"column 4 of object 0 to 2.0, but object_bounds\(\) allows"),
        ({"objects": [[np.nan] * 6]}, "column 0 of object 0 to nan"),
        ({"objects": [[1, -1, 0, 0, 0, 0]]}, "object 0 in a wall"),
        ({"grid": np.zeros((15, 15))}, "border of wall"),
        ({"grid": np.full((15, 15), 1.5)}, "whole numbers"),
        ([], "is a dict"),
    ],
)
def test_a_bad_start_is_refused_and_changes_nothing(start, message):
    worlds = batch("MazeSearch-v0", 2, n_agents=1)
    worlds.reset(0)
    twin = deepcopy(worlds)
    with pytest.raises(UsageError, match=message):
        worlds.start_from(start, seed=1)
    assert_same((play(worlds, 2), worlds.reset()), (play(twin, 2), twin.reset()))
