import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import distributions

from commzoo.agents.models.distributions import Head
from commzoo.envs import flat_actions
from commzoo.errors import UsageError

ROWS = 20_000
SPACES = [
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([[2, 5], [3, 1]], start=[[0, 7], [-2, 0]]),
    spaces.MultiBinary([2, 2]),
    spaces.Box(0, 255, (2, 2), np.uint8),
    spaces.Box(0, 1, (2,), bool),
    spaces.Box(np.array([5, -np.inf, -np.inf]), np.array([np.inf, -9, np.inf]), dtype=np.float64),
    spaces.Box(-np.finfo("f").max, np.finfo("f").max, ()),
    spaces.Dict(
        a=spaces.Box(2, 3, (2,)),
        b=spaces.Tuple([spaces.Discrete(4), spaces.Box(-1, 0), spaces.MultiBinary(2)]),
    ),
]


@pytest.fixture
def generator():
    return torch.Generator().manual_seed(0)


def test_a_mixed_distribution_agrees_with_torchs(generator):
    head = Head(spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 1, (2,)), spaces.Discrete(2)]))
    outputs = torch.tensor([[0.0, 1, -2, 0.5, 0, 3, -3]]).expand(ROWS, -1)
    first, second = (
        distributions.Categorical(logits=outputs[:, :3]),
        distributions.Categorical(logits=outputs[:, 3:5]),
    )
    normal = distributions.Independent(distributions.Normal(outputs[:, 5:], head.log_deviation.exp()), 1)
    ours = head(outputs)
    drawn = ours.sample(generator)
    expected = first.log_prob(drawn[:, 0]) + second.log_prob(drawn[:, 1]) + normal.log_prob(drawn[:, 2:])
    torch.testing.assert_close(ours.log_prob(drawn), expected)
    torch.testing.assert_close(ours.entropy(), first.entropy() + second.entropy() + normal.entropy())
    torch.testing.assert_close(drawn[:, 0].long().bincount() / ROWS, first.probs[0], atol=0.01, rtol=0)
    assert ours.mode()[0].tolist() == [1, 0, 3, -3]
    assert head.to_env(ours.mode())[0].tolist() == [1, 1, -1, 0]


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_an_untrained_head_explores_inside_its_space(space, generator):
    head = Head(space)
    rows = head.to_env(head(torch.zeros(200, head.size)).sample(generator)).reshape(200, -1)
    actions = [flat_actions.from_row(space, row) for row in rows]
    assert all(map(space.contains, actions))
    np.testing.assert_allclose([flat_actions.to_row(space, action) for action in actions], rows, rtol=1e-6)
    fixed = sum(getattr(part, "n", 0) == 1 for part in flat_actions.parts(space))
    assert (np.ptp(rows, axis=0) == 0).sum() == fixed
    assert np.abs(rows).max() < 1000


def test_a_masked_action_is_never_drawn_and_has_no_part_in_the_entropy(generator):
    mask = torch.rand(ROWS, 5, generator=generator) < 0.5
    mask[:, [1, 4]] = True
    ours = Head(spaces.MultiDiscrete([3, 2]))(torch.zeros(ROWS, 5), mask)
    assert mask.gather(1, ours.sample(generator).long() + torch.tensor([0, 3])).all()
    torch.testing.assert_close(ours.entropy(), (mask[:, :3].sum(1) * mask[:, 3:].sum(1)).log())


def test_a_space_of_no_fixed_size_is_refused():
    with pytest.raises(UsageError, match="not Text"):
        Head(spaces.Tuple([spaces.Text(5)]))
