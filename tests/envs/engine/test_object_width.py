"""An object's width is the task's choice."""

from dataclasses import dataclass

import numpy as np
import pytest
from toy_tasks import Counter, assert_in_spaces, assert_same, batch

import commzoo
from commzoo.envs.policies import ScriptedPolicy


@dataclass(frozen=True, kw_only=True)
class Wide(Counter):
    """Column c of object j holds (c + j) / 16. The script counts the objects whose last column it knows."""

    width: int = 9

    def object_bounds(self):
        return [0] * self.width, [1] * self.width

    def reset(self, world):
        for j in range(2):
            for c in range(self.width):
                world.objects[j, c] = (c + j) / 16

    def script(self, me, known, memory, rng, action):
        for j in range(len(known)):
            action[0] += known[j, -1] == (self.width - 1 + j) / 16


@pytest.mark.parametrize("width", [2, 9])
def test_sensing_scripts_and_pictures_take_any_width(width):
    worlds = batch(Wide, 1, width=width)
    view = worlds.reset(0)
    assert worlds.sensor.width == len(worlds.sensor.noise) == len(worlds.task.object_drift()) == width
    assert_same(view.obs["objects"][0, 1], np.add.outer([0, 1], range(width)) / 16)
    assert_in_spaces(worlds, view)
    assert ScriptedPolicy(worlds.task)(view.obs, np.ones(1, bool)).tolist() == [[2, 2, 2]]
    env = commzoo.make(Wide, width=width, noise=0.5, render_mode="rgb_array")
    assert env.observation_space("agent_0").contains(env.reset(seed=0)[0]["agent_0"])
    assert env.render().std() > 0
