import numpy as np
import pytest
import torch
from gymnasium import spaces
from third_party import Whisper
from toy_worlds import Signs, Toy, taught, team_for

from commzoo.agents.evaluation import play
from commzoo.agents.heads import Choice, Gaussian
from commzoo.agents.networks import Actor, Group
from commzoo.agents.pooling import max_pool, scattered_max
from commzoo.agents.ppo import strands
from commzoo.agents.readers import READERS, PlainReader, in_unit_box
from commzoo.agents.rollout import Rollouts, targets
from commzoo.agents.team import Team
from commzoo.comms.foreign import Foreign
from commzoo.errors import UsageError


def collected(worlds, value, steps, discount, trace, groups=(slice(None),)):
    """Experience under a critic that is a known function of `self` and the state."""
    spaces = getattr(worlds, "action_spaces", [worlds.action_space] * worlds.n_agents)
    size = worlds.reset(0).obs["self"].shape[2]
    actors = [Actor(Group(g, np.array(spaces, object)[g][0]), PlainReader(size), 8) for g in groups]

    def critic(own, states):
        return value(own, states.repeat_interleave(len(own) // len(states), 0))

    critic.central = True
    return Rollouts(worlds, Team(actors), [critic] * len(groups), 0).collect(steps, discount, trace)


def test_returns_by_hand():
    rewards, values = torch.tensor([[1.0], [2], [3]]), torch.tensor([[10.0], [20], [30], [40]])
    stops, last = torch.tensor([[False], [True], [False]]), torch.tensor([[0.0], [6], [0]])
    errors = [1 + 0.5 * 20 - 10, 2 + 0.5 * 6 - 20, 3 + 0.5 * 40 - 30]
    advantages = targets(rewards, stops, last, torch.ones_like(stops), values, 0.5, 0.8) - values[:-1]
    assert advantages[:, 0].tolist() == pytest.approx([errors[0] + 0.5 * 0.8 * errors[1], *errors[1:]])


@pytest.mark.parametrize(("stop", "last", "following"), [(False, 0, 40), (True, 7, 7), (True, 0, 0)])
def test_a_choice_that_lasts_three_steps_is_discounted_three_times(stop, last, following):
    rewards, values = torch.tensor([[1.0], [2], [4], [8]]), torch.tensor([[10.0], [-99], [-99], [40], [50]])
    stops, chose = torch.tensor([[0], [0], [stop], [0]]).bool(), torch.tensor([[1], [0], [0], [1]]).bool()
    returns = targets(rewards, stops, stops * float(last), chose, values, 0.9, trace=0)
    assert returns[0, 0] == pytest.approx(1 + 0.9 * 2 + 0.9**2 * 4 + 0.9**3 * following)


@pytest.mark.parametrize(("terminates", "target"), [(False, 1 + 0.9 * 7), (True, 1)])
def test_a_time_limit_is_not_the_end_of_the_world(terminates, target):
    worlds = Toy([3], terminates=terminates)
    (samples,) = collected(worlds, lambda own, state: torch.full((len(own),), 7.0), 3, 0.9, 0.95).groups
    assert samples.targets[-1] == pytest.approx(target)


def test_no_target_reaches_across_a_reset_and_rows_agree_on_their_tags():
    def value(own, state):
        assert torch.equal(own[:, 0] // 100 * 100, state[:, 0])
        return own[:, 0] + 1000 * own[:, 1] + own[:, 2]

    (samples,), states, _ = collected(Toy([2, 3, 5], n_agents=12), value, 11, 0.5, 0.0)
    rows = torch.randperm(len(samples.actions), generator=torch.Generator().manual_seed(0))[:200]
    batch = samples.take(rows)
    own = batch.inputs[0]
    # Each row's own reward, and the value of the next moment of its own episode.
    torch.testing.assert_close(batch.targets, own[:, 0] + 1 + 0.5 * (value(own, states[rows // 12]) + 1))


@pytest.mark.parametrize("recurrent", [False, True])
@pytest.mark.parametrize("together", [False, True])
def test_strands_hold_every_choice_once_and_keep_steps_and_teams_in_order(recurrent, together):
    chose = torch.rand(5, 7, 3, generator=torch.Generator().manual_seed(0)) < 0.1
    found = strands(chose, recurrent, together)
    assert found.shape[1:] == (5 if recurrent else 1, 3 if together else 1)
    assert chose.flatten()[found].sum() == chose.sum() and len(found.unique()) == found.numel() < 105
    assert (found.diff(dim=1) == 21).all() and (found.diff(dim=2) == 1).all()
    assert not together or (found[..., 0] % 3 == 0).all()


def test_a_three_step_task_with_reward_one_logs_three_and_three():
    worlds = Toy([3])
    rollouts = taught(team_for(worlds), worlds, steps=0).rollouts
    for _ in range(3):
        assert rollouts.collect(4, 0.9, 0.9).metrics == {"return": 3, "episode_length": 3}


def test_evaluation_does_not_favour_short_episodes():
    worlds = Toy([2, 20])
    episodes = play(team_for(worlds), worlds, seed=0)
    assert episodes.lengths.mean() == 11 and episodes.returns.tolist() == [2, 20 * 101]


def test_evaluation_in_pieces_counts_each_episode_once_and_takes_a_new_seed_for_each():
    worlds, seeds = Toy([2, 20, 5]), []
    worlds.reset = lambda seed: seeds.append(seed) or Toy.reset(worlds)
    episodes = play(team_for(worlds), worlds, seed=7, episodes=7)
    assert episodes.lengths.tolist() == [2, 20, 5, 2, 20, 5, 2]
    assert seeds[0] == 7 and len(set(seeds)) == 3


def test_a_final_observation_is_worth_no_more_than_any_that_the_critic_learns_on():
    (samples,) = collected(Toy([3]), lambda own, state: 10 ** (3 * own[:, 2]), 3, 0.5, 0.0).groups
    assert samples.targets[-1] == 1 + 0.5 * 1e6


def test_agents_that_leave_early_give_no_samples_and_end_in_their_own_way():
    worlds = Foreign(Whisper, 1)
    assert worlds.groups() == [[0], [1, 2]]
    speaker, others = collected(
        worlds, lambda own, state: torch.full((len(own),), 8.0), 4, 0.5, 0.0, worlds.groups()
    ).groups
    assert speaker.targets.tolist() == [4] * 4  # truncated at the end, so still bootstrapped
    assert others.chose.view(4, 2).sum(0).tolist() == [4, 2]
    assert others.targets.view(4, 2)[:2, 1].tolist() == [4, 0]  # terminated on its second step


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("continuous", [False, True])
def test_ppo_learns_to_read_an_object(reader, continuous):
    worlds = Signs(continuous)
    team = team_for(worlds, reader)
    before = play(team, worlds, seed=0).returns.mean()
    taught(team, worlds, learning_rate=0.01)
    assert before < 2.5 and play(team, worlds, seed=0).returns.mean() > 3.2


@pytest.mark.parametrize(("scale", "shift"), [(1000, 0), (0.001, 0), (1, -10)])
def test_the_units_of_reward_do_not_matter(scale, shift):
    worlds = Signs()
    worlds.terminates = False
    worlds.reward = lambda actions: scale * Signs.reward(worlds, actions) + shift
    team = taught(team_for(worlds), worlds).team
    assert play(team, Signs(), seed=0).returns.mean() > 3.6


class Recall(Signs):
    """The sign is shown in the first step alone, and naming it pays in the three after."""

    def view(self):
        before, view = getattr(self, "sign", 0), super().view()
        self.sign = np.where(self.t[:, None] == 0, self.sign, before)
        view.obs["mask"][self.t > 0] = False
        return view

    def reward(self, actions):
        return super().reward(actions) * (self.t[:, None] > 0)


@pytest.mark.parametrize(("recurrent", "low", "high"), [(False, 1, 2), (True, 2.8, 3)])
def test_only_a_recurrent_policy_recalls(recurrent, low, high):
    worlds = Recall()
    team = taught(team_for(worlds, recurrent=recurrent), worlds, 10_000, rollout=6, minibatch=96).team
    assert low <= play(team, worlds, seed=0).returns.mean() <= high


def test_a_replayed_sequence_gives_the_features_that_acted():
    worlds = Toy([2, 3, 5], n_agents=2)
    stage = taught(team_for(worlds, recurrent=True), worlds, steps=20)
    (samples,), actor = stage.rollouts.collect(7, 0.9, 0.9).groups, stage.team.actors[0]
    features = actor.features(actor.read(samples.inputs), samples.memory[:6], samples.fresh)
    torch.testing.assert_close(actor.head.judge(actor(features, ()), samples.actions)[0], samples.log_p)
    torch.testing.assert_close(actor.memory_in(features)[:-6], samples.memory[6:])


@pytest.mark.parametrize(("groups", "low", "high"), [([slice(None)], 1.5, 2.5), ([[0], [1]], 3.8, 4)])
def test_only_separate_policies_let_alike_agents_differ(groups, low, high):
    worlds = Signs(n_agents=2)
    worlds.reward = lambda actions: actions == [0, 1]
    team = taught(team_for(worlds, groups=groups), worlds, 8000).team
    assert low <= play(team, worlds, seed=0).returns.mean() <= high


@pytest.mark.parametrize(("central", "low", "high"), [(False, 0.5, 2), (True, 0, 0.1)])
def test_only_a_central_critic_predicts_what_no_agent_sees(central, low, high):
    worlds = Signs(n_agents=3)
    worlds.state = lambda: np.arange(64, dtype=np.float32)[:, None] % 2
    worlds.reward = lambda actions: (actions == worlds.sign) + 10 * worlds.state()
    stage = taught(team_for(worlds), worlds, 20_000, central, discount=0, value=1)
    stage.steps *= 2
    assert low <= stage.update()["value_loss"] <= high
    assert not central or play(stage.team, Signs(), seed=0).returns.mean() > 3.4


def test_bounded_columns_of_self_look_alike_in_any_arena():
    low, high = np.array([-4, 0, -np.inf, 2]), np.array([4, 10, np.inf, 2])
    assert in_unit_box(np.array([2, 0, 7, 2]), low, high).tolist() == [0.5, -1, 7, 2]


def test_an_episode_that_never_ends_is_refused():
    with pytest.raises(UsageError, match="time limit"):
        play(lambda obs, fresh: None, Toy([10**9]), seed=0)


def test_a_reward_of_nan_stops_training_before_it_reaches_the_weights():
    worlds = Toy([3])
    worlds.reward = lambda actions: np.full((1, 1), np.nan)
    team = team_for(worlds)
    with pytest.raises(UsageError, match="not finite"):
        taught(team, worlds, 100)
    assert all(weight.isfinite().all() for weight in team.weights.parameters())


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


@pytest.mark.parametrize("pool", [max_pool, scattered_max])
def test_max_pooling_and_its_gradient_match_plain_torch(pool):
    rows = torch.randn(9, 5, generator=torch.Generator().manual_seed(0), requires_grad=True)
    sizes, weights = [2, 0, 6, 1], torch.arange(20.0).view(4, 5)
    plain = torch.stack([torch.cat([part, torch.zeros(1, 5)]).amax(0) for part in rows.split(sizes)])
    pooled = pool(rows, torch.tensor(sizes))
    assert torch.equal(pooled, plain)
    assert torch.equal(*(torch.autograd.grad(each, rows, weights)[0] for each in (pooled, plain)))
