import numpy as np
import pytest
import torch
from gymnasium import spaces
from third_party import Whisper

from commzoo import comms
from commzoo.agents.evaluation import play
from commzoo.agents.heads import Choice, Gaussian
from commzoo.agents.normaliser import Normaliser
from commzoo.agents.pooling import max_pool
from commzoo.agents.ppo import PPO, learn
from commzoo.agents.readers import READERS, Senses
from commzoo.agents.rollout import Rollouts, advantages
from commzoo.agents.team import ActorCritic, Group, Team
from commzoo.comms.foreign import Foreign
from commzoo.comms.sensor import Sensor
from commzoo.envs.worlds import Step, View, Worlds
from commzoo.errors import UsageError


class Toy(Worlds):
    """World w ends after `lengths[w]` steps. `self` is (100 w + agent, episode, t)."""

    task = None

    def __init__(self, lengths, n_agents=1, terminates=False):
        self.lengths, self.terminates = np.array(lengths), terminates
        self.n_worlds, self.n_agents, self.action_space = len(lengths), n_agents, spaces.Discrete(2)
        self.tags = 100 * np.arange(self.n_worlds)[:, None] + np.arange(n_agents)

    def view(self):
        columns = np.broadcast_arrays(self.tags, self.episode[:, None], self.t[:, None])
        shape = (self.n_worlds, self.n_agents, 1)
        obs = {"self": np.stack(columns, -1).astype(np.float32), "objects": np.zeros((*shape, 6), np.float32)}
        return View(obs | {"mask": np.zeros(shape, bool)}, None, None, None)

    def reward(self, actions):
        return self.tags + 1

    def reset(self, seed=None):
        self.t, self.episode = np.zeros((2, self.n_worlds), int)
        return self.view()

    def advance(self, actions):
        reward = self.reward(actions).astype(np.float32)
        self.t += 1
        ended, view = self.t == self.lengths, self.view()
        return Step(view, view, reward, ended & self.terminates, ended & (not self.terminates))

    def restart(self, step):
        self.t[step.ended], self.episode = 0, self.episode + step.ended
        return self.view()

    def world(self, index=0):
        raise NotImplementedError


class Signs(Toy):
    """The one object says which action pays."""

    def __init__(self, continuous):
        super().__init__([4] * 64, terminates=True)
        self.rng = np.random.default_rng(0)
        self.action_space = spaces.Box(2, 4, (1,)) if continuous else self.action_space

    def view(self):
        view, self.sign = super().view(), self.rng.integers(2, size=(self.n_worlds, 1))
        view.obs["self"][:], view.obs["objects"][..., 0, 3], view.obs["mask"][:] = 0, 2 * self.sign - 1, True
        return view

    def reward(self, actions):
        return actions == self.sign if actions.ndim == 2 else 1 - np.abs(actions[..., 0] - 2.5 - self.sign)


def team_for(worlds, reader="set"):
    torch.manual_seed(0)
    senses = Senses(comms.load("pisa-96").codec, Sensor(6), 3)
    return Team([ActorCritic(Group(slice(None), worlds.action_space), READERS[reader](senses), 32)])


def with_critic(team, value):
    """Make the critic a known function of the first three inputs."""
    policy = team.policies[0]
    policy.forward = lambda inputs: (torch.zeros(len(inputs[0]), policy.head.size), value(inputs[0][:, :3]))
    return team


def test_advantages_by_hand():
    rewards, values = torch.tensor([[1.0], [2], [3]]), torch.tensor([[10.0], [20], [30], [40]])
    stops, last = torch.tensor([[False], [True], [False]]), torch.tensor([[0.0], [6], [0]])
    errors = [1 + 0.5 * 20 - 10, 2 + 0.5 * 6 - 20, 3 + 0.5 * 40 - 30]
    expected = [errors[0] + 0.5 * 0.8 * errors[1], errors[1], errors[2]]
    assert advantages(rewards, values, stops, last, 0.5, 0.8)[:, 0].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(("terminates", "target"), [(False, 1 + 0.9 * 7), (True, 1)])
def test_a_time_limit_is_not_the_end_of_the_world(terminates, target):
    worlds = Toy([3], terminates=terminates)
    team = with_critic(team_for(worlds), lambda own: torch.full((len(own),), 7.0))
    (samples,), _ = Rollouts(worlds, team, 0).collect(3, 0.9, 0.95)
    assert samples.targets[-1] == pytest.approx(target)


def test_no_target_reaches_across_a_reset_and_rows_agree_on_their_tags():
    worlds = Toy([2, 3, 5], n_agents=12)

    def value(own):
        return own[:, 0] + 1000 * own[:, 1] + own[:, 2]

    (samples,), _ = Rollouts(worlds, with_critic(team_for(worlds), value), 0).collect(11, 0.5, 0.0)
    batch = samples.take(
        torch.randperm(len(samples.actions), generator=torch.Generator().manual_seed(0))[:200]
    )
    own = batch.inputs[0]
    # Each row's own reward, and the value of the next moment of its own episode.
    torch.testing.assert_close(batch.targets, own[:, 0] + 1 + 0.5 * (value(own) + 1))


def test_a_three_step_task_with_reward_one_logs_three_and_three():
    worlds = Toy([3])
    rollouts = Rollouts(worlds, team_for(worlds), 0)
    for _ in range(3):
        assert rollouts.collect(4, 0.9, 0.9)[1] == {"return": 3, "episode_length": 3}


def test_evaluation_does_not_favour_short_episodes():
    worlds = Toy([2, 20])
    episodes = play(team_for(worlds), worlds, seed=0)
    assert episodes.lengths.mean() == 11 and episodes.returns.tolist() == [2, 20 * 101]


def test_agents_that_leave_early_give_no_samples_and_end_in_their_own_way():
    worlds = Foreign(Whisper, 1)
    assert worlds.groups() == [[0], [1, 2]]
    senses = Senses(comms.load("pisa-96").codec, worlds.elements.sensor, 4)
    policies = [
        ActorCritic(Group(g, worlds.action_spaces[g[0]]), READERS["set"](senses), 8) for g in worlds.groups()
    ]
    for policy in policies:
        policy.prepare = lambda obs, policy=policy: (torch.from_numpy(policy.rows(obs["self"])),)
        with_critic(Team([policy]), lambda own: torch.full((len(own),), 8.0))
    (speaker, others), _ = Rollouts(worlds, Team(policies), 0).collect(4, 0.5, 0.0)
    assert speaker.targets.tolist() == [4] * 4  # truncated at the end, so still bootstrapped
    assert others.targets[others.inputs[0][:, 0] == 2].tolist() == [4, 0]  # terminated on its second step


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("continuous", [False, True])
def test_ppo_learns_to_read_an_object(reader, continuous):
    worlds = Signs(continuous)
    team = team_for(worlds, reader)
    before = play(team, worlds, seed=0).returns.mean()
    for _ in learn(team, worlds, PPO(rollout=4, minibatch=64, entropy=0, learning_rate=0.01), 15_000, seed=0):
        pass
    assert before < 2.5 and play(team, worlds, seed=0).returns.mean() > 3.4


@pytest.mark.parametrize(("scale", "shift"), [(1000, 0), (0.001, 0), (1, -10)])
def test_the_units_of_reward_do_not_matter(scale, shift):
    worlds, plain = Signs(continuous=False), Signs(continuous=False)
    worlds.terminates = False
    worlds.reward = lambda actions: scale * Signs.reward(worlds, actions) + shift
    team = team_for(worlds)
    for _ in learn(team, worlds, PPO(rollout=4, minibatch=64, entropy=0), 15_000, seed=0):
        pass
    assert play(team, plain, seed=0).returns.mean() > 3.6


def test_an_episode_that_never_ends_is_refused():
    with pytest.raises(UsageError, match="time limit"):
        play(lambda obs, fresh: None, Toy([10**9]), seed=0)


def test_a_reward_of_nan_stops_training_before_it_reaches_the_weights():
    worlds = Toy([3])
    worlds.reward = lambda actions: np.full((1, 1), np.nan)
    team = team_for(worlds)
    with pytest.raises(UsageError, match="not finite"):
        next(learn(team, worlds, PPO(), 100, seed=0))
    assert all(weight.isfinite().all() for weight in team.parameters())


def test_heads_agree_with_torchs_distributions():
    generator = torch.Generator().manual_seed(0)
    logits, gaussian = torch.tensor([[0.0, 1, -2]]).expand(20_000, 3), Gaussian(spaces.Box(-1, 1, (3,)))
    normal = torch.distributions.Independent(
        torch.distributions.Normal(logits, gaussian.log_deviation.exp()), 1
    )
    drawn = gaussian.sample(logits, generator)
    torch.testing.assert_close(gaussian.judge(logits, drawn), (normal.log_prob(drawn), normal.entropy()))
    choice, categorical = Choice(spaces.Discrete(3)), torch.distributions.Categorical(logits=logits)
    drawn = choice.sample(logits, generator)
    torch.testing.assert_close(
        choice.judge(logits, drawn), (categorical.log_prob(drawn[:, 0]), categorical.entropy())
    )
    torch.testing.assert_close(
        drawn[:, 0].long().bincount() / 20_000, logits[0].softmax(0), atol=0.01, rtol=0
    )


def test_the_normaliser_holds_the_moments_of_all_that_it_saw():
    rows, normaliser = 3 + 2 * torch.randn(100, 4, generator=torch.Generator().manual_seed(0)), Normaliser(4)
    for part in rows.split([1, 9, 90]):
        normaliser.observe(part)
    torch.testing.assert_close(
        (normaliser.mean, normaliser.variance), (rows.mean(0), rows.var(0, correction=0))
    )


def test_max_pooling_and_its_gradient_match_plain_torch():
    rows = torch.randn(9, 5, generator=torch.Generator().manual_seed(0), requires_grad=True)
    sizes, weights = [2, 0, 6, 1], torch.arange(20.0).view(4, 5)
    plain = torch.stack([torch.cat([part, torch.zeros(1, 5)]).amax(0) for part in rows.split(sizes)])
    pooled = max_pool(rows, torch.tensor(sizes))
    assert torch.equal(pooled, plain)
    assert torch.equal(*(torch.autograd.grad(each, rows, weights)[0] for each in (pooled, plain)))
