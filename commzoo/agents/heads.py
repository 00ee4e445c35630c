"""Distributions over actions, from an actor's outputs. Every action is stored as float32 [k]."""

import math

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from commzoo.errors import UsageError


class Choice(nn.Module):
    """One of n actions."""

    def __init__(self, space: spaces.Discrete) -> None:
        super().__init__()
        self.size, self.start = int(space.n), int(space.start)

    def sample(self, logits: Tensor, generator: torch.Generator) -> Tensor:
        shares, draw = logits.softmax(1).cumsum(1), torch.rand(len(logits), 1, generator=generator)
        # Scaled by the total, so that its rounding never picks a last action that has no chance.
        return (shares[:, :-1] < draw.to(logits.device) * shares[:, -1:]).sum(1, keepdim=True).float()

    def judge(self, logits: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Log-probability of `actions`, and entropy, for each row."""
        log_p = logits.log_softmax(1)
        return log_p.gather(1, actions.long())[:, 0], -(log_p.exp() * log_p).sum(1)

    def to_env(self, actions: Tensor) -> np.ndarray:
        return actions[:, 0].long().numpy() + self.start


class Gaussian(nn.Module):
    """A Box. Samples are in units of its half-width, and are clipped only on their way to the env."""

    def __init__(self, space: spaces.Box) -> None:
        super().__init__()
        self.size, self.low, self.high = space.low.size, space.low.ravel(), space.high.ravel()
        bounded = (space.bounded_below & space.bounded_above).ravel()
        low, high = np.where(bounded, self.low, -1), np.where(bounded, self.high, 1)
        self.middle, self.reach = (high + low) / 2, (high - low) / 2
        self.log_deviation = nn.Parameter(torch.full((self.size,), -0.5))

    def sample(self, mean: Tensor, generator: torch.Generator) -> Tensor:
        return mean + self.log_deviation.exp() * torch.randn(mean.shape, generator=generator).to(mean.device)

    def judge(self, mean: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        constant = (self.log_deviation + 0.5 * math.log(2 * math.pi)).sum()
        log_p = -0.5 * ((actions - mean) / self.log_deviation.exp()).square().sum(1) - constant
        return log_p, (constant + 0.5 * self.size).expand(len(mean))

    def to_env(self, actions: Tensor) -> np.ndarray:
        return (self.middle + self.reach * actions.numpy()).clip(self.low, self.high)


def head_for(space: spaces.Space) -> Choice | Gaussian:
    if isinstance(space, spaces.Discrete):
        return Choice(space)
    if isinstance(space, spaces.Box):
        return Gaussian(space)
    raise UsageError(f"the learner takes Discrete or Box actions, not {space}")
