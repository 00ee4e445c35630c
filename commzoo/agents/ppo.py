"""Proximal policy optimisation. A central critic makes it MAPPO, and choices that last make it a manager."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor

from commzoo import ranks
from commzoo.agents.networks import Actor, Critic
from commzoo.agents.rollout import Samples
from commzoo.errors import UsageError
from commzoo.options import Between, Count, Fraction, NonNegative, Options


@dataclass(frozen=True, kw_only=True)
class PPO(Options):
    rollout: Annotated[int, Between(1, 4096)] = 16
    """Steps of every world between updates."""
    epochs: Count | None = None
    """Default: 2 on a task, and 6 on other envs, whose samples cost more."""
    minibatch: Annotated[int, Between(2)] | None = None
    """Agent-steps. Default: 1,024 on a task, and 128 on other envs."""
    learning_rate: Fraction = 5e-3
    """At the start; it falls linearly to zero."""
    scheme_rate: Fraction | None = None
    """The learning rate of messages. Default: 0.001 if they are learned from reward, 1e-6 if fine-tuned."""
    decay: Annotated[float, Between(0, 100)] = 0.5
    """Weight decay of the `latent` reader's linear map, as in AdamW."""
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

    def passes(self, slow_env: bool = False) -> tuple[int, int]:
        """`epochs` and `minibatch`, or their defaults."""
        epochs, minibatch = (6, 128) if slow_env else (2, 1024)
        return self.epochs or epochs, self.minibatch or minibatch


def strands(chose: Tensor, recurrent: bool, together: bool) -> Tensor:
    """Rows that must share a minibatch, as [strands, steps, agents], from `chose` [steps, worlds, members].

    A `recurrent` actor needs an agent's consecutive steps, and messages or a central critic need a team
    `together`. Strands without a choice are left out, unless that is all of them.
    """
    steps, _, members = chose.shape
    rows = torch.arange(chose.numel(), device=chose.device).view(steps, -1, members if together else 1)
    rows = rows.transpose(0, 1) if recurrent else rows.flatten(0, 1)[:, None]
    return rows if chose.all() or not chose.any() else rows[chose.flatten()[rows].flatten(1).any(1)]


def _minibatches(found: Tensor, ppo: PPO, generator: torch.Generator) -> Iterator[Tensor]:
    """The rows of each, as [steps, rows]. Every rank gets equally many."""
    epochs, minibatch = ppo.passes()
    size = int(ranks.summed(torch.tensor(found.numel(), device=found.device))) // ranks.rank_count()
    count = max(size // max(minibatch, found[0].numel()), 1)
    found = found.repeat(-(-count // len(found)), 1, 1)  # where this rank has fewer strands than that
    for _ in range(epochs):
        for chosen in torch.randperm(len(found), generator=generator).tensor_split(count):
            yield found[chosen].transpose(0, 1).flatten(1)


def update(
    actor: Actor,
    critic: Critic,
    optimiser: torch.optim.Optimizer,
    samples: Samples,
    states: Tensor,
    ppo: PPO,
    generator: torch.Generator,
) -> dict[str, float]:
    """Some epochs of minibatches. Returns the mean of each loss."""
    chose, members = samples.chose, len(samples.chose) // len(states)
    if not ranks.summed(chose.sum()):
        return {}
    weights = [*actor.parameters(), *critic.parameters()]
    gains = samples.advantages[chose] if chose.any() else samples.advantages
    samples = samples._replace(
        advantages=(samples.advantages - gains.mean()) / gains.std(correction=0).clamp(min=1e-30)
    )
    critic.values.observe(samples.targets[chose, None])
    together = actor.reader.talks or critic.central
    found = strands(chose.view(ppo.rollout, -1, members), actor.cell is not None, together)
    losses = []
    for rows in _minibatches(found, ppo, generator):
        batch = samples.take(rows.flatten())
        features = actor.features(actor.read(batch.inputs), batch.memory[: rows.shape[1]], batch.fresh)
        log_p, entropy = actor.head.judge(actor(features, batch.inputs), batch.actions)
        ratio = (log_p - batch.log_p).exp()
        clipped = ratio.clamp(1 - ppo.clip, 1 + ppo.clip)
        surrogate = -torch.minimum(ratio * batch.advantages, clipped * batch.advantages)
        error = critic.error(features, states[rows.flatten()[::members] // members], batch.targets).square()
        loss = torch.stack([surrogate, error, entropy]) @ (batch.chose / batch.chose.sum().clamp(min=1))
        total = loss @ loss.new_tensor([1, ppo.value, -ppo.entropy])
        gradients = torch.autograd.grad(total, weights, materialize_grads=True)
        ranks.average(gradients)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.grad = gradient.contiguous()
        if not torch.nn.utils.clip_grad_norm_(weights, 0.5, foreach=True).isfinite():
            raise UsageError("the loss is not finite: look for NaN in the env, or lower the learning rate")
        optimiser.step()
        losses.append(loss.detach())
    # Only now, so that the first minibatch meets the very policy that acted.
    actor.reader.observe(samples.inputs, chose)
    critic.states.observe(states)
    means = torch.stack(losses).mean(0).tolist()
    return dict(zip(("policy_loss", "value_loss", "entropy"), means, strict=True))
