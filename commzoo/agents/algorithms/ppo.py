"""Proximal policy optimisation (Schulman and others, 2017)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from commzoo import ranks
from commzoo.agents.algorithms.adam import Adam, Weights
from commzoo.agents.algorithms.algorithm import (
    Algorithm,
    AlgorithmOptions,
    averaged_and_clipped,
    flat_gradient,
)
from commzoo.agents.algorithms.experience import Experience
from commzoo.agents.algorithms.ppo_kernel import KernelGradient
from commzoo.agents.algorithms.ppo_loss import METRICS, SAMPLE, LossSettings, ppo_loss
from commzoo.agents.algorithms.waiting import WaitingCritic, waiting_features
from commzoo.agents.models.networks import Actor, Critic
from commzoo.agents.team import Team
from commzoo.comms.arrays import beside, to_numpy
from commzoo.comms.kernels.gathering import rows_of
from commzoo.envs.engine.jit import njit
from commzoo.options import Between, Count, Fraction, NonNegative

type Array = np.ndarray
_ROWS_AT_ONCE = 8192  # through a critic; more would leave the CPU's cache
_WAITING_RATE, _WAITING_STEPS = 3e-3, 8  # of a waiting critic, which learns on all its rows at once


@dataclass(frozen=True, kw_only=True)
class PPOOptions(AlgorithmOptions):
    epochs: Count | None = None
    """Default: 2 on a task or VMAS, and 6 on other envs, whose samples cost more."""
    minibatch: Annotated[int, Between(2)] | None = None
    """Agent-steps. Default: 1,024 on a task or VMAS, and 128 on other envs."""
    learning_rate: Fraction = 5e-3
    """At the start; it falls linearly to zero."""
    scheme_rate: Fraction | None = None
    """The learning rate of messages. Default: 0.001 if they are learned from reward, 1e-6 if fine-tuned."""
    decay: Annotated[float, Between(0, 100)] = 0.5
    """Weight decay of the `latent` reader's linear map, as in AdamW."""
    trace: Fraction = 0.8
    """The lambda of generalised advantage estimation."""
    clip: NonNegative = 0.2
    entropy: NonNegative = 0.01
    """Weight of the entropy bonus."""
    value: NonNegative = 0.1
    """Weight of the critic's loss, on standardised targets."""

    def passes(self, costly_samples: bool = False) -> tuple[int, int]:
        """`epochs` and `minibatch`, or their defaults."""
        epochs, minibatch = (6, 128) if costly_samples else (2, 1024)
        return self.epochs or epochs, self.minibatch or minibatch


def lambda_returns(experience: Experience, values: Tensor, discount: float, trace: float) -> Tensor:
    """The targets of generalised advantage estimation (Schulman and others, 2016), [steps, worlds, members].

    `values` has one for each row of `experience.observed`. A choice lasts until the agent's next. If that
    is k steps on, it earns their discounted rewards, and then discount^k times what follows.
    """
    rewards, (steps, worlds, members) = experience.rewards, experience.rewards.shape
    visited = values[: (steps + 1) * worlds * members].view(steps + 1, worlds, members)
    # No critic is trained on final observations, so beyond its other values it is only guessing.
    final = values[experience.successors].clamp(visited.min(), visited.max())
    final = final.masked_fill(experience.terminated, 0)
    ended = experience.terminated | experience.truncated

    given = map(to_numpy, (rewards, visited, final, ended, experience.chose))
    return beside(rewards, _look_back(*given, float(discount), float(trace)))


@njit(cache=True, nogil=True)
def _look_back(
    rewards: Array, visited: Array, final: Array, ended: Array, chose: Array, discount: float, trace: float
) -> Array:
    returns, following = np.empty_like(rewards), visited[-1].copy()
    for t in range(len(rewards) - 1, -1, -1):
        for agent in np.ndindex(following.shape):
            earned = rewards[t][agent] + discount * (final[t][agent] if ended[t][agent] else following[agent])
            returns[t][agent] = earned
            following[agent] = trace * earned + (1 - trace) * visited[t][agent] if chose[t][agent] else earned
    return returns


def sequences(chose: Tensor, recurrent: bool, together: bool) -> Tensor:
    """Rows that must share a minibatch, as [sequences, steps, agents], from `chose` [steps, worlds, members].

    A `recurrent` actor needs an agent's consecutive steps, and messages or a central critic need a team
    `together`. Sequences without a choice are left out, unless that is all of them.
    """
    steps, _, members = chose.shape
    rows = torch.arange(chose.numel(), device=chose.device).view(steps, -1, members if together else 1)
    rows = rows.transpose(0, 1) if recurrent else rows.flatten(0, 1)[:, None]
    return rows if chose.all() or not chose.any() else rows[chose.flatten()[rows].flatten(1).any(1)]


def _optimiser(actor: Actor, critic: Critic, options: PPOOptions) -> Adam:
    slow, decayed = actor.reader.scheme_weights(), actor.reader.decayed()
    apart = {*slow, *decayed}
    rest = [weight for weight in (*actor.parameters(), *critic.parameters()) if weight not in apart]
    scheme_rate = actor.reader.scheme_rate if options.scheme_rate is None else options.scheme_rate
    rate = options.learning_rate
    return Adam(Weights(rest, rate), Weights(slow, scheme_rate), Weights(decayed, rate, options.decay))


class PPO(Algorithm):
    """Each agent's critic sees what its policy sees (independent PPO)."""

    Options: ClassVar[type[AlgorithmOptions]] = PPOOptions
    compiled: ClassVar[bool] = True
    options: PPOOptions

    def __init__(self, team: Team, options: PPOOptions, state_size: int) -> None:
        super().__init__(team, options, state_size)
        critics = [Critic(actor.size, actor.hidden, state_size).to(actor.device) for actor in team.actors]
        self.critics: Any = torch.nn.ModuleList(critics)
        self.optimisers = [_optimiser(*pair, options) for pair in zip(team.actors, critics, strict=True)]
        self.waiting_critics = [WaitingCritic(actor).to(actor.device) for actor in team.actors]
        self.waiting_optimisers = [
            Adam(Weights([*each.parameters()], _WAITING_RATE), eps=1e-8) for each in self.waiting_critics
        ]

    def update(self, experiences: Sequence[Experience], remaining: float) -> dict[str, float]:
        groups = []
        for k, experience in enumerate(experiences):
            values = self._values(k, experience)
            returns = lambda_returns(experience, values, self.options.discount, self.options.trace).flatten()
            self._learn_waiting(k, experience, returns)
            if ranks.summed(experience.chose.sum()):
                groups.append(self._learn(k, experience, values[: len(returns)], returns, remaining))
        return (
            {name: sum(each[name] for each in groups) / len(groups) for name in groups[0]} if groups else {}
        )

    @torch.no_grad()
    def _values(self, k: int, experience: Experience) -> Tensor:
        """Of group k, for each row of `experience.observed`."""
        critic, members = self.critics[k], experience.chose.shape[2]
        if not critic.states.seen:
            critic.states.observe(experience.states)
        teams = max(_ROWS_AT_ONCE // members, 1)
        parts = zip(experience.features.split(teams * members), experience.states.split(teams), strict=True)
        values = torch.cat([critic(features, states) for features, states in parts])
        if experience.pending is not None:
            rows = experience.pending.waiting.nonzero()[:, 0]
            features = waiting_features(self.team.actors[k], experience, rows)
            values[rows] = self.waiting_critics[k](features, features[:, :0])
        return values

    def _learn_waiting(self, k: int, experience: Experience, returns: Tensor) -> None:
        critic, optimiser = self.waiting_critics[k], self.waiting_optimisers[k]
        rows = torch.zeros(0, dtype=torch.int64, device=returns.device)
        features = returns.new_zeros(0, critic.size)
        if experience.pending is not None:
            rows = experience.pending.waiting[: len(returns)].nonzero()[:, 0]
            features = waiting_features(self.team.actors[k], experience, rows)
        if ranks.summed(rows.new_tensor(len(rows))):
            critic.values.observe(returns[rows, None])
            for _ in range(_WAITING_STEPS):
                errors = critic.standardised(features, features[:, :0]) - critic.targets(returns[rows])
                gradient = flat_gradient(optimiser.weights, [errors.square().sum() / max(len(rows), 1)])
                optimiser.step(averaged_and_clipped(gradient))

    def _learn(
        self, k: int, experience: Experience, values: Tensor, returns: Tensor, remaining: float
    ) -> dict[str, float]:
        actor, critic, chose = self.team.actors[k], self.critics[k], experience.chose.flatten()
        used = chose if chose.any() else ~chose  # a rank without choices must still keep step with the others
        advantages = returns - values
        variance = returns[used].var(correction=0)
        error, mean = torch.var_mean(advantages[used], correction=0)
        explained_variance = 1 - error / variance if variance else 0
        advantages = (advantages - mean) / error.sqrt().clamp(min=1e-30)
        critic.values.observe(returns[chose, None])
        columns = chose, experience.log_probs.flatten(), advantages, critic.targets(returns)
        samples = to_numpy(torch.stack(columns, dim=1)).view(SAMPLE)[:, 0]

        options, optimiser, counts, logged = self.options, self.optimisers[k], to_numpy(chose), []
        by_kernel = KernelGradient.of(actor, critic, optimiser.weights, experience, samples)
        gradient_of = by_kernel or partial(self._by_autograd, k, experience, samples)
        for minibatch in self._minibatches(actor, experience.chose):
            share = 1 / max(int(np.count_nonzero(counts.take(minibatch))), 1)
            loss = LossSettings(share, options.clip, options.value, options.entropy)
            gradient, metrics = gradient_of(minibatch, loss)
            optimiser.step(averaged_and_clipped(gradient), remaining)
            logged.append(metrics)
        critic.states.observe(experience.states[: len(chose) // experience.chose.shape[2]])
        means = dict(zip(METRICS, np.mean(logged, axis=0).tolist(), strict=True))
        return means | {"explained_variance": float(explained_variance)}

    def _by_autograd(
        self, k: int, experience: Experience, samples: Array, minibatch: Array, loss: LossSettings
    ) -> tuple[Tensor, Array]:
        """The gradient of the loss on a `minibatch` of `sequences`, and its METRICS."""
        actor, critic, members = self.team.actors[k], self.critics[k], experience.chose.shape[2]
        chosen = minibatch.swapaxes(0, 1).ravel()
        rows, states = beside(experience.chose, chosen), experience.states
        if self.central:
            states = rows_of(states, beside(states, chosen[::members] // members))
        observed, actions = experience.observed.take(rows), rows_of(experience.actions.flatten(0, 2), rows)
        with actor.learning():
            features = actor.features(observed, steps=minibatch.shape[1])
            log_probs, entropies = actor(observed, features).scores(actions)
            results = log_probs, entropies, critic.standardised(features, states)
        metrics = np.zeros(len(METRICS))
        gradient = ppo_loss(samples.take(chosen), *map(to_numpy, results), loss, metrics)
        return flat_gradient(self.optimisers[k].weights, results, beside(rows, gradient).unbind()), metrics

    def _minibatches(self, actor: Actor, chose: Tensor) -> Iterator[Array]:
        """The `sequences` of each, through all epochs. Every rank gets equally many."""
        epochs, minibatch = self.options.passes()
        found = to_numpy(
            sequences(chose, actor.cell is not None, together=actor.reader.talks or self.central)
        )
        size = int(ranks.summed(torch.tensor(found.size, device=chose.device))) // ranks.rank_count()
        count = max(size // max(minibatch, found[0].size), 1)
        if len(found) < count:  # this rank has fewer sequences than the others
            found = np.tile(found, (-(-count // len(found)), 1, 1))
        for _ in range(epochs):
            order = torch.randperm(len(found), generator=self.team.generator).numpy()
            yield from np.array_split(found.take(order, axis=0), count)


class MAPPO(PPO):
    """PPO whose critic also sees the world's state (Yu and others, 2022)."""

    central: ClassVar[bool] = True
