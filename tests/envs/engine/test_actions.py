"""A task's rules get any ordinary action as a flat row."""

import numpy as np
import pytest
from gymnasium import spaces
from toy_tasks import ACTION_SPACES, Echo, assert_same, batch

from commzoo.envs.engine.actions import ActionCheck
from commzoo.envs.policies import RandomPolicy
from commzoo.errors import UsageError


@pytest.mark.parametrize("name", ACTION_SPACES)
def test_rules_get_the_rows_that_were_given(name):
    worlds = batch(Echo, 4, space=name)
    actions = RandomPolicy(worlds.action_spaces, 0)(worlds.reset(0).obs, np.ones(4, bool))
    rows = actions.reshape(4, 3, -1)
    assert_same(worlds.step(actions).obs["self"][..., 2 : 2 + rows.shape[2]], rows, 1e-6)


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("shifted", 2),
        ("choices", [0, 0, 0, 0]),
        ("flags", [0, 0.5, 1]),
        ("bytes", [3, 3, 3, 201]),
        ("bytes", [3, 3, 3, 3.5]),
        ("half-bounded", [5, 4.9]),
        ("half-bounded", [5, np.inf]),
        ("dict", [0.5, 0.5, 0.5]),
        ("tuple", [0, 1, 1]),
    ],
)
def test_an_action_outside_its_space_is_refused(name, row):
    with pytest.raises(UsageError, match="agent_0 in world 0 is not in"):
        ActionCheck(ACTION_SPACES[name])([[row]])


@pytest.mark.parametrize(
    ("space", "value"),
    [
        (spaces.Box(0, 2**40, (1,), np.int64), 2**40 - 1),
        (spaces.Box(0, 1, (1,), np.float64), 0.1),
        (spaces.Box(0, 1, (1,), np.bool_), True),
    ],
)
def test_no_action_is_rounded(space, value):
    assert ActionCheck(space)([[[value]]]).item() == value


def test_actions_may_keep_the_shape_of_their_space():
    rows = ActionCheck(ACTION_SPACES["bytes"])(np.uint8([[[[3, 4], [5, 6]]]]))
    assert rows.tolist() == [[[3, 4, 5, 6]]]
