"""What every algorithm is, and the gradient step that they share."""

import math
from abc import ABC, abstractmethod
from collections import deque, namedtuple
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Annotated, Any, ClassVar

import torch
from torch import Tensor

from commzoo import ranks
from commzoo.agents.algorithms.experience import Experience, Pending
from commzoo.agents.models.networks import Observed
from commzoo.agents.team import Team
from commzoo.errors import UsageError
from commzoo.options import Between, Fraction, Options


@dataclass(frozen=True, kw_only=True)
class AlgorithmOptions(Options):
    rollout: Annotated[int, Between(1, 4096)] = 16
    """Steps of every world between updates."""
    learning_rate: Fraction = 5e-3
    discount: Fraction = 0.95


class Algorithm(ABC):
    """Improves `team.actors` from the experience that they collect.

    Every attribute that a subclass sets is kept in checkpoints, so each must be set in `__init__`. It may
    be a module, an optimiser, a tensor, an array, a plain value, an `Experience`, or a container of those.
    Draws from torch's global generator are seeded anew for each update.
    """

    Options: ClassVar[type[AlgorithmOptions]] = AlgorithmOptions
    central: ClassVar[bool] = False
    """Whether it needs the worlds' state. If not, `state_size` is 0."""
    compiled: ClassVar[bool] = False
    """Whether its own networks are small `MLP`s, whose kernels should have the cores and not torch."""

    def __init__(self, team: Team, options: Any, state_size: int) -> None:
        self.team, self.options, self.state_size = team, options, state_size

    @property
    def kept(self) -> tuple[str, ...]:
        return tuple(name for name in vars(self) if name not in ("team", "options", "state_size"))

    def state_dict(self) -> dict[str, Any]:
        return {name: _packed(getattr(self, name)) for name in self.kept}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        device = self.team.actors[0].device
        for name in self.kept:
            setattr(self, name, _unpacked(getattr(self, name), state[name], device))

    @abstractmethod
    def update(self, experiences: Sequence[Experience], remaining: float) -> dict[str, float]:
        """Learn from one rollout, which has an `Experience` for each actor. Returns the metrics to log.

        `remaining` is the share of training that was left before this rollout.
        """

    def descend(self, optimiser: torch.optim.Optimizer, loss: Tensor, max_norm: float = 0.5) -> None:
        """One step down `loss`, with the gradient averaged over all ranks and clipped to `max_norm`."""
        weights = unfrozen(weight for group in optimiser.param_groups for weight in group["params"])
        gradient = averaged_and_clipped(flat_gradient(weights, [loss]), max_norm)
        for weight, part in zip(weights, gradient.split([each.numel() for each in weights]), strict=True):
            weight.grad = part.view_as(weight).to(weight.dtype)
        optimiser.step()


def unfrozen(weights: Iterable[Tensor]) -> list[Tensor]:
    return [weight for weight in weights if weight.requires_grad]


def averaged_and_clipped(gradient: Tensor, max_norm: float = 0.5) -> Tensor:
    """The mean of a `flat_gradient` over all ranks, at most `max_norm` long. It is overwritten."""
    norm = float(torch.linalg.vector_norm(ranks.summed(gradient))) / ranks.rank_count()
    if not math.isfinite(norm):
        raise UsageError("the loss is not finite: look for NaN in the env, or lower the learning rate")
    return gradient.mul_(min(max_norm / (norm + 1e-6), 1) / ranks.rank_count())


def flat_gradient(
    weights: Sequence[Tensor], results: Sequence[Tensor], of_results: Sequence[Tensor] | None = None
) -> Tensor:
    """A loss's, by all `weights`, as one vector. The loss is `results`, or has the gradient `of_results`."""
    gradients = torch.autograd.grad(results, weights, of_results, materialize_grads=True)
    return torch.cat([each.flatten() for each in gradients])


_RECORD, _DEQUE = "commzoo:record", "commzoo:deque"
_KNOWN_RECORDS = {kind.__name__: kind for kind in (Experience, Observed, Pending)}


def _packed(part: Any) -> Any:
    """In the dicts, lists and tuples that a checkpoint holds."""
    if hasattr(part, "state_dict"):
        return part.state_dict()
    if hasattr(part, "_fields"):
        return {_RECORD: type(part).__name__, "fields": _packed(part._asdict())}
    if isinstance(part, deque):
        return {_DEQUE: part.maxlen, "entries": _packed(list(part))}
    if isinstance(part, dict):
        return {name: _packed(each) for name, each in part.items()}
    return type(part)(map(_packed, part)) if isinstance(part, list | tuple) else part


def _unpacked(part: Any, state: Any, device: torch.device) -> Any:
    """`part` is what a new algorithm has in this place, if anything. Loading imports no class."""
    if hasattr(part, "load_state_dict"):
        part.load_state_dict(state)
        return part
    if isinstance(state, Tensor):
        if getattr(part, "requires_grad", False):  # an optimiser may hold this very tensor
            part.detach().copy_(state)
            return part
        return state.to(getattr(part, "device", device))
    if isinstance(state, list | tuple):
        parts = part if isinstance(part, list | tuple) else ()
        pairs = zip_longest(parts[: len(state)], state)
        return type(state)(_unpacked(*pair, device) for pair in pairs)
    if not isinstance(state, dict):
        return state
    if _DEQUE in state:
        return deque(_unpacked(None, state["entries"], device), state[_DEQUE])
    if _RECORD in state:
        fields = _unpacked(part._asdict() if hasattr(part, "_fields") else None, state["fields"], device)
        known = type(part) if hasattr(part, "_fields") else _KNOWN_RECORDS.get(state[_RECORD])
        return (known or namedtuple(state[_RECORD], fields))(**fields)
    named = part if isinstance(part, dict) else {}
    return {name: _unpacked(named.get(name), each, device) for name, each in state.items()}
