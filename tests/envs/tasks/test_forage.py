import numpy as np
import pytest

import commzoo
from commzoo import comms
from commzoo.agents.evaluation import play
from commzoo.comms.fusion.knowledge import Messaging
from commzoo.comms.wrappers.fused import FusedWorlds
from commzoo.envs.policies import ScriptedPolicy

STAY, EAST, NORTH = 0, 1, 3


def staged(agents, food, **options):
    """Two agents, of kinds 0 and 1, and food of kinds 0, 1, 0, ... at these places."""
    worlds = commzoo.make_batch("Forage-v0", 1, n_agents=2, n_objects=len(food), **options)
    worlds.reset(seed=0)
    worlds.world().agents[:, :2], worlds.world().objects[:, :2] = agents, food
    return worlds


def test_an_agent_gathers_speed_and_stops_at_the_edge():
    worlds = staged([(0, 0), (0, 0.99)], [(-1, -1)])
    assert worlds.step([[EAST, NORTH]]).obs["self"][0, :, :4] == pytest.approx(
        np.array([[0.03, 0, 0.5, 0], [0, 1, 0, 0]])
    )
    assert worlds.step([[EAST, STAY]]).obs["self"][0, 0, :4] == pytest.approx([0.075, 0, 0.75, 0])


def test_a_continuous_thrust_is_cut_to_length_one():
    worlds = staged([(0, 0), (0.5, 0.5)], [(-1, -1)], continuous=True)
    velocity = worlds.step([[[1.0, 1.0], [0.2, 0.0]]]).obs["self"][0, :, 2:4]
    assert velocity == pytest.approx(np.array([[0.5**1.5, 0.5**1.5], [0.1, 0]]))


def test_only_food_of_an_agents_own_kind_pays_and_regrows():
    worlds = staged([(0, 0), (0.5, 0.5)], [(0.05, 0), (0, 0.05)])
    assert worlds.step([[STAY, STAY]]).reward.tolist() == [[1, 0]]
    assert worlds.world().objects[0, :2] != pytest.approx([0.05, 0])
    assert worlds.world().objects[1, :2] == pytest.approx([0, 0.05])


def test_two_agents_of_one_kind_that_arrive_together_are_paid_alike():
    worlds = staged([(0, 0), (0.1, 0)], [(0.05, 0)], n_kinds=1)
    assert worlds.step([[STAY, STAY]]).reward.tolist() == [[1, 1]]


def test_own_food_is_seen_only_from_close_by():
    worlds = staged([(0, 0), (0.9, 0.9)], [(0.2, 0), (0.4, 0), (0.09, 0), (0.5, 0)])
    assert sorted(worlds.step([[STAY, STAY]]).view.ids[0, 0]) == [-1, -1, 1, 2]


def test_messages_and_relaying_matter_at_default_settings():
    scheme, returns, known = comms.load("pisa-96"), {}, {}
    for rounds in (0, 1, 3):
        worlds = FusedWorlds(commzoo.make_batch("Forage-v0", 64), scheme, Messaging(rounds=rounds))
        known[rounds] = worlds.reset(seed=5).obs["mask"].sum()
        returns[rounds] = play(ScriptedPolicy(worlds.task, seed=5), worlds, seed=5).returns.mean()
    assert returns[3] > 2 * returns[0] > 0
    assert known[3] > 1.3 * known[1]
