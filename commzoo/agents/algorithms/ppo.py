"""Proximal policy optimisation (Schulman and others, 2017)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import torch
from torch import Tensor

from commzoo import ranks
from commzoo.agents.algorithms.algorithm import Algorithm, AlgorithmOptions
from commzoo.agents.algorithms.experience import Experience
from commzoo.agents.algorithms.waiting import WaitingCritic, waiting_features
from commzoo.agents.models.networks import Actor, Critic
from commzoo.agents.team import Team
from commzoo.options import Between, Count, Fraction, NonNegative

_ROWS_AT_ONCE = 8192  # through a critic; more would leave the CPU's cache
_WAITING_RATE, _WAITING_STEPS = 3e-3, 8  # of a waiting critic, which learns on all its rows at once
_METRICS = ("policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction")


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

    returns, following = torch.empty_like(rewards), visited[-1]
    for t in reversed(range(steps)):
        returns[t] = rewards[t] + discount * torch.where(ended[t], final[t], following)
        following = torch.where(experience.chose[t], visited[t].lerp(returns[t], trace), returns[t])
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


class _Adam(torch.optim.AdamW):
    """Its state is the moments alone, in a list: the rates follow from the steps done."""

    def __init__(self, actor: Actor, critic: Critic, options: PPOOptions) -> None:
        slow, decayed = actor.reader.scheme_weights(), actor.reader.decayed()
        apart = {*slow, *decayed}
        rest = [weight for weight in (*actor.parameters(), *critic.parameters()) if weight not in apart]
        scheme_rate = actor.reader.scheme_rate if options.scheme_rate is None else options.scheme_rate
        groups = [
            {"params": rest, "peak": options.learning_rate},
            {"params": slow, "peak": scheme_rate},
            {"params": decayed, "peak": options.learning_rate, "weight_decay": options.decay},
        ]
        super().__init__([group for group in groups if group["params"]], eps=1e-5, weight_decay=0, fused=True)

    def anneal(self, remaining: float) -> None:
        for group in self.param_groups:
            group["lr"] = group["peak"] * remaining

    def state_dict(self) -> dict[str, Any]:
        return {"moments": [moments for _, moments in sorted(super().state_dict()["state"].items())]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(super().state_dict() | {"state": dict(enumerate(state["moments"]))})


class PPO(Algorithm):
    """Each agent's critic sees what its policy sees (independent PPO)."""

    Options: ClassVar[type[AlgorithmOptions]] = PPOOptions
    options: PPOOptions

    def __init__(self, team: Team, options: PPOOptions, state_size: int) -> None:
        super().__init__(team, options, state_size)
        critics = [Critic(actor.size, actor.hidden, state_size).to(actor.device) for actor in team.actors]
        self.critics: Any = torch.nn.ModuleList(critics)
        self.optimisers = [_Adam(*pair, options) for pair in zip(team.actors, critics, strict=True)]
        self.waiting_critics = [WaitingCritic(actor).to(actor.device) for actor in team.actors]
        self.waiting_optimisers = [
            torch.optim.Adam(each.parameters(), _WAITING_RATE) for each in self.waiting_critics
        ]

    def update(self, experiences: Sequence[Experience], remaining: float) -> dict[str, float]:
        groups = []
        for k, experience in enumerate(experiences):
            self.optimisers[k].anneal(remaining)
            values = self._values(k, experience)
            returns = lambda_returns(experience, values, self.options.discount, self.options.trace).flatten()
            self._learn_waiting(k, experience, returns)
            if ranks.summed(experience.chose.sum()):
                groups.append(self._learn(k, experience, values[: len(returns)], returns))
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
        critic, rows = self.waiting_critics[k], torch.zeros(0, dtype=torch.int64, device=returns.device)
        features = returns.new_zeros(0, critic.size)
        if experience.pending is not None:
            rows = experience.pending.waiting[: len(returns)].nonzero()[:, 0]
            features = waiting_features(self.team.actors[k], experience, rows)
        if ranks.summed(rows.new_tensor(len(rows))):
            critic.values.observe(returns[rows, None])
            for _ in range(_WAITING_STEPS):
                errors = critic.standardised(features, features[:, :0]) - critic.targets(returns[rows])
                self.descend(self.waiting_optimisers[k], errors.square().sum() / max(len(rows), 1))

    def _learn(self, k: int, experience: Experience, values: Tensor, returns: Tensor) -> dict[str, float]:
        actor, critic, optimiser = self.team.actors[k], self.critics[k], self.optimisers[k]
        options, members = self.options, experience.chose.shape[2]
        chose, actions = experience.chose.flatten(), experience.actions.flatten(0, 2)
        old_log_probs, states = experience.log_probs.flatten(), experience.states[: len(chose) // members]
        advantages = returns - values
        used = chose if chose.any() else ~chose  # a rank without choices must still keep step with the others
        variance = returns[used].var(correction=0)
        explained_variance = 1 - advantages[used].var(correction=0) / variance if variance else 0
        advantages = (advantages - advantages[used].mean()) / advantages[used].std(correction=0).clamp(
            min=1e-30
        )
        critic.values.observe(returns[chose, None])
        samples = chose, actions, old_log_probs, advantages, critic.targets(returns)

        logged = []
        for sequence_rows in self._minibatches(actor, experience.chose):
            rows = sequence_rows.flatten()
            observed = experience.observed.take(rows)
            features = actor.features(observed, steps=len(sequence_rows))
            distribution = actor(observed, features)
            counts, action, old_log_prob, advantage, target = (each.index_select(0, rows) for each in samples)
            weights = counts / counts.sum().clamp(min=1)  # `x @ weights` is a mean over choices

            log_ratio = distribution.log_prob(action) - old_log_prob
            ratio = log_ratio.exp()
            clipped = ratio.clamp(1 - options.clip, 1 + options.clip)
            policy_loss = -torch.minimum(ratio * advantage, clipped * advantage) @ weights
            value = critic.standardised(features, states.index_select(0, rows[::members] // members))
            value_loss = (value - target).square() @ weights
            entropy = distribution.entropy() @ weights
            self.descend(optimiser, policy_loss + options.value * value_loss - options.entropy * entropy)

            with torch.no_grad():
                approx_kl = (ratio - 1 - log_ratio) @ weights
                clip_fraction = (ratio != clipped).float() @ weights
                logged.append(torch.stack([policy_loss, value_loss, entropy, approx_kl, clip_fraction]))
        critic.states.observe(states)
        means = dict(zip(_METRICS, torch.stack(logged).mean(0).tolist(), strict=True))
        return means | {"explained_variance": float(explained_variance)}

    def _minibatches(self, actor: Actor, chose: Tensor) -> Iterator[Tensor]:
        """The rows of each, as [steps, rows], through all epochs. Every rank gets equally many."""
        epochs, minibatch = self.options.passes()
        found = sequences(chose, actor.cell is not None, together=actor.reader.talks or self.central)
        size = int(ranks.summed(torch.tensor(found.numel(), device=found.device))) // ranks.rank_count()
        count = max(size // max(minibatch, found[0].numel()), 1)
        found = found.repeat(-(-count // len(found)), 1, 1)  # where this rank has fewer sequences than that
        for _ in range(epochs):
            for chosen in torch.randperm(len(found), generator=self.team.generator).tensor_split(count):
                yield found[chosen].transpose(0, 1).flatten(1)


class MAPPO(PPO):
    """PPO whose critic also sees the world's state (Yu and others, 2022)."""

    central: ClassVar[bool] = True
