import numpy as np
import pytest
import torch
from third_party import Whisper
from toy_worlds import Signs, Toy, taught, team_for

from commzoo.agents.algorithms import Experience
from commzoo.agents.algorithms.collector import Collector
from commzoo.agents.algorithms.ppo import PPO, PPOOptions, lambda_returns, sequences
from commzoo.agents.evaluation import play
from commzoo.agents.models.networks import Actor, Group
from commzoo.agents.models.readers import READERS, PlainReader, in_unit_box
from commzoo.agents.team import Team
from commzoo.agents.trainer import Stage
from commzoo.envs.external.worlds import ExternalWorlds
from commzoo.errors import UsageError


def collected(worlds, steps, groups=(slice(None),)):
    """Experience in which the features are `self` as it is."""
    spaces = worlds.action_spaces
    size = worlds.reset(0).obs["self"].shape[2]
    actors = [Actor(Group(g, np.array(spaces, object)[g][0]), PlainReader(size), 8) for g in groups]
    return Collector(worlds, Team(actors), 0, with_state=True).collect(steps).experiences


def constant(value, experience):
    return torch.full((len(experience.features),), float(value))


def lone(rewards, values, discount, trace, terminated=(), truncated=(), waits=()):
    """One agent's returns. The last of `values` is that of the final observation. The others name steps."""
    steps = torch.arange(len(rewards)).view(-1, 1, 1)
    terminated, truncated, waits = (
        torch.isin(steps, torch.tensor(each)) for each in (terminated, truncated, waits)
    )
    successors = torch.where(truncated, len(values) - 1, steps + 1)
    rewards = torch.tensor(rewards).float().view_as(steps)
    experience = Experience(None, None, None, successors, None, None, rewards, terminated, truncated, ~waits)
    return lambda_returns(experience, torch.tensor(values).float(), discount, trace).flatten()


def test_returns_by_hand():
    errors = [1 + 0.5 * 20 - 10, 2 + 0.5 * 16 - 20, 3 + 0.5 * 40 - 30]
    advantages = lone([1, 2, 3], [10, 20, 30, 40, 16], 0.5, 0.8, truncated=[1]) - torch.tensor([10, 20, 30])
    assert advantages.tolist() == pytest.approx([errors[0] + 0.5 * 0.8 * errors[1], *errors[1:]])


@pytest.mark.parametrize(
    ("ending", "following"), [({}, 40), ({"truncated": [2]}, 7), ({"terminated": [2]}, 0)]
)
def test_a_choice_that_lasts_three_steps_is_discounted_three_times(ending, following):
    returns = lone([1, 2, 4, 8], [10, -99, -99, 40, 50, 7], 0.9, 0, waits=[1, 2], **ending)
    assert returns[0] == pytest.approx(1 + 0.9 * 2 + 0.9**2 * 4 + 0.9**3 * following)


def test_a_final_observation_is_worth_no_more_than_any_that_the_critic_learns_on():
    assert lone([1], [4, 6, 1e9], 0.5, 0, truncated=[0]) == 1 + 0.5 * 6


@pytest.mark.parametrize(("terminates", "target"), [(False, 1 + 0.9 * 7), (True, 1)])
def test_a_time_limit_is_not_the_end_of_the_world(terminates, target):
    (experience,) = collected(Toy([3], terminates=terminates), 3)
    assert lambda_returns(experience, constant(7, experience), 0.9, 0.95)[-1] == pytest.approx(target)


def test_no_successor_lies_across_a_reset_and_rows_agree_on_their_tags():
    (experience,) = collected(Toy([2, 3, 5], n_agents=12), 11)
    (own,), (every,) = experience.acted_on().inputs, experience.observed.inputs
    assert torch.equal(experience.rewards.flatten(), own[:, 0] + 1)
    assert torch.equal(experience.states.repeat_interleave(12), every[:, 0] // 100 * 100)
    assert torch.equal(every[experience.successors.flatten()], own + torch.tensor([0, 0, 1]))


@pytest.mark.parametrize("recurrent", [False, True])
@pytest.mark.parametrize("together", [False, True])
def test_sequences_hold_every_choice_once_and_keep_steps_and_teams_in_order(recurrent, together):
    chose = torch.rand(5, 7, 3, generator=torch.Generator().manual_seed(0)) < 0.1
    found = sequences(chose, recurrent, together)
    assert found.shape[1:] == (5 if recurrent else 1, 3 if together else 1)
    assert chose.flatten()[found].sum() == chose.sum() and len(found.unique()) == found.numel() < 105
    assert (found.diff(dim=1) == 21).all() and (found.diff(dim=2) == 1).all()
    assert not together or (found[..., 0] % 3 == 0).all()


def test_a_three_step_task_with_reward_one_logs_three_and_three():
    worlds = Toy([3])
    rollouts = taught(team_for(worlds), worlds, steps=0).collector
    for _ in range(3):
        assert rollouts.collect(4).metrics == {"return": 3, "episode_length": 3}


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


def test_agents_that_leave_early_make_no_choices_and_end_in_their_own_way():
    worlds = ExternalWorlds(Whisper, 1)
    assert worlds.groups == [[0], [1, 2]]
    speaker, others = collected(worlds, 4, worlds.groups)
    # Truncated at the end, so still bootstrapped.
    assert lambda_returns(speaker, constant(8, speaker), 0.5, 0).flatten().tolist() == [4] * 4
    assert others.chose.sum(0).tolist() == [[4, 2]]
    assert lambda_returns(others, constant(8, others), 0.5, 0)[:2, 0, 1].tolist() == [4, 0]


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
    (experience,), actor = stage.collector.collect(7).experiences, stage.team.actors[0]
    observed = experience.acted_on()
    features = actor.features(observed, steps=7)
    log_probs = actor(observed, features).log_prob(experience.actions.flatten(0, 2))
    torch.testing.assert_close(log_probs, experience.log_probs.flatten())
    torch.testing.assert_close(actor.memory_in(features)[:-6], observed.memory[6:])


def test_the_diagnostics_are_zero_for_a_policy_that_stays_and_grow_with_its_steps():
    def logged(rate):
        worlds = Signs()
        return Stage(
            team_for(worlds), worlds, PPO, PPOOptions(rollout=4, minibatch=32, learning_rate=rate), 10**6, 0
        ).update()

    still, hasty = logged(0), logged(0.05)
    assert still["approx_kl"] == pytest.approx(0, abs=1e-6) and still["clip_fraction"] == 0
    assert hasty["approx_kl"] > 0.02 and 0.1 < hasty["clip_fraction"] <= 1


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
    logged = stage.update()
    assert low <= logged["value_loss"] <= high
    assert logged["explained_variance"] == pytest.approx(float(central), abs=0.1)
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
