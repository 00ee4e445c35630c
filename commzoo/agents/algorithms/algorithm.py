"""What every algorithm is, and the gradient step that they share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import torch
from torch import Tensor

from commzoo import ranks
from commzoo.agents.algorithms.experience import Experience
from commzoo.agents.team import Team
from commzoo.errors import UsageError
from commzoo.options import Between, Fraction, Options
from commzoo.stateful import Stateful


@dataclass(frozen=True, kw_only=True)
class AlgorithmOptions(Options):
    rollout: Annotated[int, Between(1, 4096)] = 16
    """Steps of every world between updates."""
    learning_rate: Fraction = 5e-3
    discount: Fraction = 0.95


class Algorithm(Stateful, ABC):
    """Improves `team.actors` from the experience that they collect.

    Every attribute that a subclass sets is kept in checkpoints, so each must be set in `__init__`. It may
    be a module, an optimiser, a tensor, an array, a plain value, or a list of those. Draws from torch's
    global generator are seeded anew for each update.
    """

    Options: ClassVar[type[AlgorithmOptions]] = AlgorithmOptions
    central: ClassVar[bool] = False
    """Whether it needs the worlds' state. If not, `state_size` is 0."""

    def __init__(self, team: Team, options: Any, state_size: int) -> None:
        self.team, self.options, self.state_size = team, options, state_size

    @property
    def kept(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(name for name in vars(self) if name not in ("team", "options", "state_size"))

    @abstractmethod
    def update(self, experiences: Sequence[Experience], remaining: float) -> dict[str, float]:
        """Learn from one rollout, which has an `Experience` for each actor. Returns the metrics to log.

        `remaining` is the share of training that was left before this rollout.
        """

    def descend(self, optimiser: torch.optim.Optimizer, loss: Tensor, max_norm: float = 0.5) -> None:
        """One step down `loss`, with the gradient averaged over all ranks and clipped to `max_norm`."""
        weights = [weight for group in optimiser.param_groups for weight in group["params"]]
        gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
        ranks.average(gradients)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.grad = gradient.contiguous()
        if not torch.nn.utils.clip_grad_norm_(weights, max_norm, foreach=True).isfinite():
            raise UsageError("the loss is not finite: look for NaN in the env, or lower the learning rate")
        optimiser.step()
