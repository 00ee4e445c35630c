"""Proximal policy optimisation, in which each agent is a single-agent learner of its group's policy."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import torch

from commzoo.agents.rollout import Rollouts, Samples
from commzoo.agents.team import ActorCritic, Team
from commzoo.envs.worlds import Worlds
from commzoo.errors import UsageError
from commzoo.options import Between, Count, Fraction, NonNegative, Options


@dataclass(frozen=True, kw_only=True)
class PPO(Options):
    rollout: Annotated[int, Between(1, 4096)] = 16
    """Steps of every world between updates."""
    epochs: Count = 2
    minibatch: Annotated[int, Between(2)] = 1024
    learning_rate: Annotated[float, Between(0, 1)] = 5e-3
    """At the start; it falls linearly to zero."""
    discount: Fraction = 0.95
    trace: Fraction = 0.8
    """The lambda of generalised advantage estimation."""
    clip: NonNegative = 0.2
    entropy: NonNegative = 0.01
    """Weight of the entropy bonus."""
    value: NonNegative = 0.1
    """Weight of the critic's loss, on standardised targets."""
    hidden: Annotated[int, Between(1, 4096)] = 64
    """Width of the two hidden layers of the actor, and of the critic."""


def update(
    policy: ActorCritic,
    optimiser: torch.optim.Optimizer,
    samples: Samples,
    ppo: PPO,
    generator: torch.Generator,
) -> dict[str, float]:
    """Some epochs of minibatches. Returns the mean of each loss."""
    size, gains = len(samples.actions), samples.advantages
    samples = samples._replace(advantages=(gains - gains.mean()) / (gains.std(correction=0) + 1e-8))
    policy.values.observe(samples.targets[:, None])
    losses = []
    for _ in range(ppo.epochs):
        for rows in torch.randperm(size, generator=generator).tensor_split(max(size // ppo.minibatch, 1)):
            batch = samples.take(rows)
            outputs, values = policy(batch.inputs)
            log_p, entropy = policy.head.judge(outputs, batch.actions)
            ratio = (log_p - batch.log_p).exp()
            clipped = ratio.clamp(1 - ppo.clip, 1 + ppo.clip)
            policy_loss = -torch.minimum(ratio * batch.advantages, clipped * batch.advantages).mean()
            value_loss = (policy.values(values) - policy.values(batch.targets)).square().mean()
            optimiser.zero_grad()
            (policy_loss + ppo.value * value_loss - ppo.entropy * entropy.mean()).backward()
            if not torch.nn.utils.clip_grad_norm_(policy.parameters(), 0.5, foreach=True).isfinite():
                raise UsageError(
                    "the loss is not finite: look for NaN in the env, or lower the learning rate"
                )
            optimiser.step()
            losses.append(torch.stack([policy_loss, value_loss, entropy.mean()]).detach())
    return dict(
        zip(("policy_loss", "value_loss", "entropy"), torch.stack(losses).mean(0).tolist(), strict=True)
    )


def learn(team: Team, worlds: Worlds, ppo: PPO, steps: int, seed: int) -> Iterator[dict[str, float]]:
    """Train `team` for `steps` agent-steps, rounded up to whole updates. Yields each update's metrics."""
    optimisers = [torch.optim.Adam(policy.parameters(), eps=1e-5, fused=True) for policy in team.policies]
    rollouts, per_update = Rollouts(worlds, team, seed), ppo.rollout * worlds.n_worlds * worlds.n_agents
    for done in range(0, steps, per_update):
        samples, metrics = rollouts.collect(ppo.rollout, ppo.discount, ppo.trace)
        for policy, optimiser, group in zip(team.policies, optimisers, samples, strict=True):
            if not len(group.actions):
                continue
            optimiser.param_groups[0]["lr"] = ppo.learning_rate * (1 - done / steps)
            for name, value in update(policy, optimiser, group, ppo, team.generator).items():
                metrics[name] = metrics.get(name, 0) + value / len(samples)
            # Only now, so that the update's first minibatch meets the very policy that acted.
            policy.reader.normaliser.observe(group.inputs[0])
        yield {"steps": done + per_update, **metrics}
