"""Agents that come and go, action masks, and an episode's figures."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import pytest
from toy_tasks import ROTA, Counter, MaskedEcho, Shifts, assert_in_spaces, assert_same, batch, world_of

from commzoo.envs.policies import RandomPolicy, ScriptedPolicy
from commzoo.errors import UsageError


def everyone(action, n_worlds=2):
    return np.full((n_worlds, 3), action)


def test_absent_agents_sense_nothing_and_have_no_links():
    worlds = batch(Shifts, 2)
    views = [worlds.reset(0), *(worlds.step(everyone(1 + t % 2)).final for t in range(4))]
    for view, holders in zip(views, ROTA, strict=True):
        here = np.flatnonzero(holders).tolist()
        assert view.present.tolist() == [(holders > 0).tolist()] * 2
        assert_same(view.obs["mask"].sum(2), 2 * view.present)
        assert not view.obs["objects"][~view.present].any()
        links = sorted(world_of(view, 1)[1].T.tolist())
        assert links == [[a, b] for a in here for b in here if a < b]
        assert_in_spaces(worlds, view)


def test_leaving_or_being_replaced_ends_an_agents_own_episode():
    worlds = batch(Shifts, 2)
    worlds.reset(0)
    steps = [worlds.step(everyone(1 + t % 2)) for t in range(4)]
    acted, terminated, truncated = np.array([step.turns for step in steps])[:, :, 1].swapaxes(0, 1)
    assert_same(acted, ROTA[:4] > 0)
    assert np.argwhere(terminated).tolist() == [[1, 0], [1, 2], [3, 2]]
    assert np.argwhere(truncated).tolist() == [[3, 1]]
    assert [step.ended[1] for step in steps] == [False, False, False, True]
    assert steps[-1].present[1].tolist() == [True, False, True]


def test_whatever_an_absent_agent_is_told_the_rules_get_zero():
    worlds = batch(Shifts, 1)
    worlds.reset(0).present[:] = True  # the caller's own copy
    assert worlds.step([[1, np.nan, 2]]).obs["self"][0, :, 3].tolist() == [1, 0, 2]


def test_masks_follow_the_state_through_resets_of_some_worlds():
    worlds = batch(Shifts, 2)
    worlds.reset(0)
    worlds.clock[0] = 3
    step = worlds.step(everyone(2))
    assert step.final.action_mask.tolist() == [[[1, 1, 0], [0, 1, 1], [1, 1, 0]]] * 2
    assert step.action_mask[0].tolist() == [[0, 1, 1], [1, 1, 1], [0, 1, 1]]
    assert_same(step.action_mask[1], step.final.action_mask[1])
    assert_same(step.obs["action_mask"], step.action_mask)
    assert_same(step.figures["worked"], np.array([2, np.nan]))


def test_a_forbidden_action_is_refused_and_changes_nothing():
    worlds = batch(Shifts, 2)
    view = worlds.reset(0)
    twin = deepcopy(worlds)
    view.action_mask[:] = True  # the caller's own copy
    with pytest.raises(UsageError, match="action 0 of agent_2 in world 1 is forbidden by its action mask"):
        worlds.step([[1, 1, 1], [1, 1, 0]])
    assert_same(worlds.step(everyone(1)), twin.step(everyone(1)))


@pytest.mark.parametrize(
    ("space", "allowed", "forbidden"),
    [("shifted", 0, -1), ("choices", [1, 1, -2, 0], [0, 3, 1, 1]), ("dict", [0, 0, 1], [1, 1, 0])],
)
def test_a_mask_counts_alternatives_from_each_choices_start(space, allowed, forbidden):
    worlds = batch(MaskedEcho, 1, space=space, n_agents=1)
    worlds.reset(0)
    worlds.step([[allowed]])
    with pytest.raises(UsageError, match="forbidden"):
        worlds.step([[forbidden]])


@dataclass(frozen=True, kw_only=True)
class Cornered(Counter):
    def mask_actions(self, world, agent, allowed):
        allowed[:] = world.agents[agent, 2] == 0


def test_a_mask_must_leave_a_choice_unless_the_task_is_over():
    worlds = batch(Cornered, 1)
    worlds.reset(0)
    assert worlds.step(everyone(2, 1)).terminated.all()
    with pytest.raises(UsageError, match="mask_actions leaves agent_0 in world 0 nothing to choose"):
        worlds.step(everyone(1, 1))


def test_a_random_team_obeys_the_masks_and_each_episode_has_its_figure():
    worlds = batch(Shifts, 8)
    view, team, worked = worlds.reset(0), RandomPolicy(worlds.action_spaces, 0), []
    for _ in range(8):
        step = worlds.step(team(view.obs, np.zeros(8, bool)))
        view = step.view
        worked += step.figures["worked"][step.ended].tolist()
    assert worked == [np.count_nonzero(ROTA[:4])] * 16


@pytest.mark.parametrize(("name", "options"), [("MazeSearch-v0", {"max_cycles": 12}), ("Rescue-v0", {})])
def test_success_is_reaching_every_goal_in_time(name, options):
    worlds = batch(name, 64, n_agents=2, distance=4, **options)
    view, team, fresh, outcomes = worlds.reset(0), ScriptedPolicy(worlds.task, 0), np.ones(64, bool), set()
    for _ in range(40):
        step = worlds.step(team(view.obs, fresh))
        view, fresh = step.view, step.ended
        if fresh.any():
            assert_same(step.figures["success"], np.where(fresh, step.terminated, np.nan))
            outcomes |= set(step.figures["success"][fresh])
    assert outcomes == {0, 1}
